//! The threads that a command runs on.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// Two threads carry ten thousand signals, and each further one costs memory on a large node.
const WORKER_THREADS: usize = 2;

/// tokio hands blocking work to its idle threads in rotation. With its default of 10 s, a trickle of work would keep
/// alive every thread that a burst started, each with its heap.
const BLOCKING_THREAD_IDLE: Duration = Duration::from_millis(100);

pub fn build() -> std::io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(WORKER_THREADS)
        .thread_keep_alive(BLOCKING_THREAD_IDLE)
        .enable_all()
        .build()
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};
    use std::thread;

    use super::*;

    #[test]
    fn a_trickle_of_blocking_work_does_not_keep_the_threads_of_a_burst() {
        const BURST: usize = 12;
        let runtime = build().unwrap();
        let together = Arc::new(Barrier::new(BURST));
        let burst = [(); BURST].map(|()| {
            let together = together.clone();
            runtime.spawn_blocking(move || (together.wait(), thread::current().id()).1)
        });
        let of_the_burst = burst.map(|task| runtime.block_on(task).unwrap());

        // As often as the CA's file is read. A new thread is made only when none is idle.
        let mut trickle = (0..100).map(|_| {
            thread::sleep(Duration::from_millis(250));
            runtime.block_on(runtime.spawn_blocking(|| thread::current().id())).unwrap()
        });
        assert!(trickle.any(|thread| !of_the_burst.contains(&thread)));
    }
}
