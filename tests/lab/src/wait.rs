//! Waiting for conditions. A check is an async closure whose error says what it saw instead.

use std::fmt::Debug;
use std::io::Write;
use std::panic::Location;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use tokio::time::{sleep, timeout};

use crate::exit_watch;

/// The bound of an ordinary wait, which takes seconds. The rest allows for an overloaded machine.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The bound of a server's start, of one request or command, and of a wait in [`with_long_timeout`].
pub const LONG_TIMEOUT: Duration = Duration::from_secs(180);

/// If this variable is set, each wait that passes after more than [`SLOW`] is printed.
const SHOW_SLOW_WAITS: &str = "QUEUEWAKE_LAB_SLOW_WAITS";
const SLOW: Duration = Duration::from_secs(20);

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

tokio::task_local! {
    static TIMEOUT: Duration;
}

/// Raises the bound of each [`eventually`] in `future` from one minute to [`LONG_TIMEOUT`].
///
/// Use it where a wait takes over 20 s by design: for a linger, a Lease, a backoff, a canary's run or a rollout.
pub fn with_long_timeout<F: Future>(future: F) -> impl Future<Output = F::Output> {
    TIMEOUT.scope(LONG_TIMEOUT, Box::pin(future))
}

/// Repeats `check` until it passes and returns its value. Panics with its last error after a minute, or as soon as
/// the test's queuewake has exited by itself.
///
/// `ensure!(depth == 3)` makes an error that shows both sides.
#[track_caller]
pub fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> impl Future<Output = T> {
    // An `async fn` cannot track its caller.
    let caller = Location::caller();
    async move {
        let bound = TIMEOUT.try_get().unwrap_or(DEFAULT_TIMEOUT);
        let started = Instant::now();
        let value = within(bound, what, check).await.unwrap_or_else(|error| panic!("{caller}: {error}"));
        report_if_slow(started.elapsed(), bound, what, caller);
        value
    }
}

/// Like [`eventually`], until `observe` returns `expected`.
#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq<E>, E: Debug>(
    what: &str,
    expected: E,
    mut observe: impl AsyncFnMut() -> T,
) -> impl Future<Output = ()> {
    eventually(what, async move || {
        let seen = observe().await;
        ensure!(seen == expected, "{seen:?}, not {expected:?}");
        Ok(())
    })
}

/// Like [`eventually`], with a bound of your own and an error in place of the panic.
pub async fn within<T>(bound: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let mut last = anyhow!("nothing, as the first check never returned");
    let attempts = async {
        let mut pause = FIRST_PAUSE;
        loop {
            match check().await {
                Ok(value) => return Ok(value),
                Err(error) => last = error,
            }
            if let Some(exit) = exit_watch::unexpected_exit() {
                return Err(anyhow!("stopped waiting until {what}, because {exit}"));
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    };
    let outcome = timeout(bound, attempts).await;
    outcome.unwrap_or_else(|_| Err(anyhow!("waited {bound:?} in vain until {what}; last seen: {last:#}")))
}

fn report_if_slow(took: Duration, bound: Duration, what: &str, caller: &Location<'_>) {
    if took <= SLOW || std::env::var_os(SHOW_SLOW_WAITS).is_none() {
        return;
    }
    // The harness names each test's thread after the test.
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("?");
    let line = format!("SLOW WAIT: {} s of {} s, {caller}, {test}: {what}\n", took.as_secs(), bound.as_secs());
    // The harness hides what a passing test gives to `eprintln!`, but not this.
    std::io::stderr().write_all(line.as_bytes()).expect("report a slow wait");
}

/// Panics unless `check` passes before, repeatedly during, and after `meanwhile`, whose value it returns.
pub async fn steady<T>(
    what: &str,
    meanwhile: impl Future<Output = T>,
    mut check: impl AsyncFnMut() -> Result<()>,
) -> T {
    let mut assert_holds =
        async || check().await.unwrap_or_else(|error| panic!("it did not stay true that {what}: {error:#}"));
    assert_holds().await;
    let value = tokio::select! {
        value = meanwhile => value,
        never = async { loop { sleep(LONGEST_PAUSE / 2).await; assert_holds().await } } => never,
    };
    assert_holds().await;
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_wait_that_fails_shows_what_it_last_saw() {
        let waited = within(Duration::from_millis(30), "the queue is empty", async || -> Result<()> {
            anyhow::bail!("depth 7");
        });
        assert_eq!(
            waited.await.unwrap_err().to_string(),
            "waited 30ms in vain until the queue is empty; last seen: depth 7"
        );
    }

    #[tokio::test]
    async fn a_long_timeout_covers_only_its_own_future() {
        let bound = async || {
            tokio::task::yield_now().await;
            TIMEOUT.try_get().ok()
        };
        assert_eq!(tokio::join!(with_long_timeout(bound()), bound()), (Some(LONG_TIMEOUT), None));
    }

    #[tokio::test]
    #[should_panic(expected = "it did not stay true that all is well: check 3")]
    async fn steady_notices_a_lapse() {
        let mut checks = 0;
        steady("all is well", sleep(LONG_TIMEOUT), async || {
            checks += 1;
            ensure!(checks != 3, "check {checks}");
            Ok(())
        })
        .await;
    }
}
