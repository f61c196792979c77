//! Exponential backoff with jitter.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

const FIRST_WAIT: Duration = Duration::from_millis(250);

/// More doublings than any cap needs.
const MAX_DOUBLINGS: usize = 32;

/// Waits between retries. Each is drawn from the upper half of a bound that doubles up to a cap.
#[derive(Clone, Debug)]
pub struct Backoff {
    base: Duration,
    cap: Duration,
    first_retry_is_immediate: bool,
    failures: usize,
}

impl Backoff {
    /// Retries the first failure at once, since a connection may merely have broken. Then the bound starts at `base`.
    pub const fn new(base: Duration, cap: Duration) -> Self {
        Self { base, cap, first_retry_is_immediate: true, failures: 0 }
    }

    /// For reconnecting to a broker. The cap is low because work waits unseen for that long.
    pub const fn reconnect() -> Self {
        Self::new(FIRST_WAIT, Duration::from_secs(5))
    }

    /// Waits after every failure, with a bound that starts at 250 ms.
    pub const fn up_to(cap: Duration) -> Self {
        Self { base: FIRST_WAIT, cap, first_retry_is_immediate: false, failures: 0 }
    }

    /// Counts a failure and says how long to wait before the next try.
    pub fn fail(&mut self) -> Duration {
        let mut doublings = self.failures;
        self.failures = (self.failures + 1).min(MAX_DOUBLINGS);
        if self.first_retry_is_immediate {
            if doublings == 0 {
                return Duration::ZERO;
            }
            doublings -= 1;
        }
        // backon's jitter adds up to 100% after it has applied the cap, so it is given half of each bound.
        let mut waits = ExponentialBuilder::new()
            .with_min_delay(self.base / 2)
            .with_max_delay(self.cap / 2)
            .with_jitter()
            .without_max_times()
            .build();
        // It multiplies in floating point, which can round up.
        waits.nth(doublings).map_or(self.cap, |wait| wait.min(self.cap))
    }

    /// Forgets all failures.
    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_cap_and_start_again_after_a_success() {
        let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(10));
        assert_eq!(backoff.fail(), Duration::ZERO);
        for longest in [2, 4, 8].into_iter().chain([10; 100]).map(Duration::from_secs) {
            let wait = backoff.fail();
            assert!((longest / 2..=longest).contains(&wait), "{wait:?} for {longest:?}");
        }
        backoff.reset();
        assert_eq!(backoff.fail(), Duration::ZERO);
    }

    #[test]
    fn up_to_waits_from_the_first_failure_and_never_exceeds_the_cap() {
        for cap in [100, 3000].map(Duration::from_millis) {
            let mut backoff = Backoff::up_to(cap);
            for _ in 0..100 {
                for bound in [250, 500, 1000, 2000, 4000, 8000].map(Duration::from_millis) {
                    let bound = bound.min(cap);
                    let wait = backoff.fail();
                    assert!((bound / 2..=bound).contains(&wait), "{wait:?} for {bound:?}");
                }
                backoff.reset();
            }
        }
    }

    #[test]
    fn two_backoffs_do_not_wait_in_step() {
        let waits = || {
            let mut backoff = Backoff::up_to(Duration::from_secs(3));
            [backoff.fail(), backoff.fail(), backoff.fail()]
        };
        assert_ne!(waits(), waits());
    }
}
