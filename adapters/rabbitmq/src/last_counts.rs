//! The last ready counts of one source's queues, from reads and from the fast poll.
//!
//! They tell whether a polled count is a change, and let a wake skip its read.

use std::time::{Duration, Instant};

use queuewake_core::{Presence, Sample};

/// A polled count can replace a read for this long: two rounds at the default interval, for a source with several
/// queues.
const READY_COUNT_TTL: Duration = Duration::from_millis(250);

/// What the fast poll showed of one queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadyCount {
    pub asked: Instant,
    pub ready: u64,
    /// It has a consumer or an unacknowledged message, so the ready count is not all of its work.
    pub has_worker: bool,
}

#[derive(Debug)]
pub(crate) struct LastCounts {
    /// In the order of the source's queues.
    queues: Vec<QueueCounts>,
    /// The last read, if it succeeded and found no work.
    idle: Option<(Instant, Sample)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct QueueCounts {
    /// From the latest poll or read. `None` until a read finds the queue.
    ready: Option<u64>,
    polled_count: Option<ReadyCount>,
}

impl LastCounts {
    pub fn new(queues: usize) -> Self {
        Self { queues: vec![QueueCounts::default(); queues], idle: None }
    }

    /// Whether the queue was there when last seen. Asking for one that is not costs many times as much.
    pub fn has_found(&self, index: usize) -> bool {
        self.queues[index].ready.is_some()
    }

    /// Notes a read. `None` is one that failed.
    pub fn note_read(&mut self, sample: Option<&Sample>, now: Instant) {
        for (last, queue) in self.queues.iter_mut().zip(sample.iter().flat_map(|sample| &sample.queues)) {
            if queue.presence != Presence::Present {
                last.ready = None;
            } else if queue.count_lag.is_zero() || last.ready.is_none() {
                // A late count must not replace a polled one, or every poll would look like a change.
                last.ready = Some(queue.ready);
            }
            // The read is newer, so a polled count stays usable only if both say 0.
            last.polled_count.take_if(|polled_count| polled_count.ready > 0 || last.ready != Some(0));
        }
        let is_idle = |sample: &&Sample| sample.queues.iter().all(|queue| !queue.has_work());
        self.idle = sample.filter(is_idle).map(|sample| (now, sample.clone()));
    }

    /// Notes a polled count, where `None` is a queue that has gone.
    /// Returns whether it rose, or `None` if it is unchanged.
    pub fn note_poll(&mut self, index: usize, polled_count: Option<ReadyCount>) -> Option<bool> {
        let last = self.queues.get_mut(index)?;
        let before = last.ready?;
        let ready = polled_count.map(|polled_count| polled_count.ready);
        *last = QueueCounts { ready, polled_count };
        if ready == Some(before) { None } else { Some(ready > Some(before)) }
    }

    /// The sample of an idle source in which the fast poll has just found work and no worker. It is given once.
    pub fn take_first_work(&mut self, now: Instant) -> Option<Sample> {
        let age = |polled_count: &ReadyCount| now.saturating_duration_since(polled_count.asked);
        let usable = |last: &QueueCounts| {
            last.polled_count.filter(|polled_count| !polled_count.has_worker && age(polled_count) <= READY_COUNT_TTL)
        };
        let polled_counts: Vec<_> = self.queues.iter().map(usable).collect::<Option<_>>()?;
        if polled_counts.iter().all(|polled_count| polled_count.ready == 0) {
            return None;
        }
        let (read, mut sample) = self.idle.take()?;
        for (queue, polled_count) in sample.queues.iter_mut().zip(&polled_counts) {
            queue.ready = polled_count.ready;
            queue.count_lag = age(polled_count);
            for counter in [&mut queue.taken, &mut queue.published].into_iter().flatten() {
                counter.lag += now.saturating_duration_since(read);
            }
        }
        Some(sample)
    }
}

#[cfg(test)]
mod tests;
