//! How long to wait before the API server is asked again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(250);

/// kube-apiserver asks for 32 s at most. A proxy that asks for an hour must not keep a wake waiting that long.
pub const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// Exponential backoff with full jitter: each wait is drawn between nothing and a bound that doubles.
#[derive(Clone, Debug)]
pub struct Backoff {
    cap: Duration,
    failures: u32,
}

impl Backoff {
    pub const fn up_to(cap: Duration) -> Self {
        Self { cap, failures: 0 }
    }

    /// Counts a failure and says how long to wait before the next try.
    pub fn fail(&mut self) -> Duration {
        let bound = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(self.cap);
        self.failures = self.failures.saturating_add(1);
        bound.mul_f64(fastrand::f64())
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// The wait that a `Retry-After` header asks for, in seconds or as a date. `None` if it asks for none.
pub fn retry_after(value: &str, now: jiff::Timestamp) -> Option<Duration> {
    let asked = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
            date.duration_since(now).try_into().ok()?
        }
    };
    (!asked.is_zero()).then(|| asked.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_cover_the_whole_range_below_a_bound_that_doubles_up_to_the_cap() {
        let mut backoff = Backoff::up_to(Duration::from_secs(3));
        for bound in [250, 500, 1000, 2000].into_iter().chain([3000; 40]).map(Duration::from_millis) {
            let mut waits: Vec<_> = (0..1000).map(|_| backoff.clone().fail()).collect();
            waits.sort();
            assert!(waits[0] < bound / 10 && (bound * 9 / 10..=bound).contains(&waits[999]), "for {bound:?}");
            backoff.fail();
        }
        backoff.reset();
        assert!(backoff.fail() <= FIRST);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = "2026-03-02T10:00:00Z".parse().unwrap();
        for (value, seconds) in [
            ("3", Some(3)),
            ("Mon, 02 Mar 2026 10:00:07 GMT", Some(7)),
            ("18446744073709551615", Some(60)),
            ("Mon, 02 Mar 2026 09:00:00 GMT", None),
            ("0", None),
            ("-1", None),
            ("soon", None),
            ("", None),
        ] {
            assert_eq!(retry_after(value, now), seconds.map(Duration::from_secs), "{value}");
        }
    }
}
