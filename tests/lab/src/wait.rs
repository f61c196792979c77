//! Waiting for conditions. A check is an async closure whose error says what it saw instead.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio::time::{sleep, timeout};

/// How long the lab waits for anything. Only a failing test pays it, so it allows for a badly overloaded machine.
pub const PATIENCE: Duration = Duration::from_secs(180);

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Repeats `check` until it passes and returns its value. After [`PATIENCE`], panics with its last error.
///
/// `ensure!(depth == 3)` makes an error that shows both sides.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> T {
    within(PATIENCE, what, check).await.unwrap_or_else(|error| panic!("{error}"))
}

/// Repeats `observe` until it returns `expected`. After [`PATIENCE`], panics with the last value.
pub async fn eventually_eq<T: Debug + PartialEq<E>, E: Debug>(
    what: &str,
    expected: E,
    mut observe: impl AsyncFnMut() -> T,
) {
    eventually(what, async || {
        let seen = observe().await;
        ensure!(seen == expected, "{seen:?}, not {expected:?}");
        Ok(())
    })
    .await;
}

/// Like [`eventually`], with a bound of your own and an error in place of the panic.
pub async fn within<T>(bound: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let mut last = anyhow!("nothing, as the first check never returned");
    let attempts = async {
        let mut pause = FIRST_PAUSE;
        loop {
            match check().await {
                Ok(value) => return value,
                Err(error) => last = error,
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    };
    let outcome = timeout(bound, attempts).await;
    outcome.map_err(|_| anyhow!("waited {bound:?} in vain until {what}; last seen: {last:#}"))
}

/// Panics unless `check` passes before, repeatedly during, and after `meanwhile`, whose value it returns.
pub async fn steady<T>(
    what: &str,
    meanwhile: impl Future<Output = T>,
    mut check: impl AsyncFnMut() -> Result<()>,
) -> T {
    let mut insist =
        async || check().await.unwrap_or_else(|error| panic!("it did not stay true that {what}: {error:#}"));
    insist().await;
    let value = tokio::select! {
        value = meanwhile => value,
        never = async { loop { sleep(LONGEST_PAUSE / 2).await; insist().await } } => never,
    };
    insist().await;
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
    #[should_panic(expected = "it did not stay true that all is well: check 3")]
    async fn steady_notices_a_lapse() {
        let mut checks = 0;
        steady("all is well", sleep(PATIENCE), async || {
            checks += 1;
            ensure!(checks != 3, "check {checks}");
            Ok(())
        })
        .await;
    }
}
