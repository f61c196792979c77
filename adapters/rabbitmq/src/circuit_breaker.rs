//! Fails reads at once while a broker that has just failed is being backed off from.

use std::time::Instant;

use queuewake_core::{Backoff, ReadError};

#[derive(Debug)]
pub(crate) struct CircuitBreaker {
    backoff: Backoff,
    /// Until when the circuit is open, and the error that opened it.
    open: Option<(Instant, ReadError)>,
    current: Attempt,
}

/// Requests that start together share an attempt, so that their failures count as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attempt(u64);

impl CircuitBreaker {
    pub fn new() -> Self {
        Self { backoff: Backoff::reconnect(), open: None, current: Attempt(0) }
    }

    /// Fails with the last error until its wait is over.
    pub fn enter(&self, now: Instant) -> Result<Attempt, ReadError> {
        match &self.open {
            Some((until, error)) if now < *until => Err(error.clone()),
            _ => Ok(self.current),
        }
    }

    /// Says whether this was the attempt's first failure.
    pub fn fail(&mut self, attempt: Attempt, error: &ReadError, now: Instant) -> bool {
        let first = attempt == self.current;
        if first {
            self.current.0 += 1;
            self.open = Some((now + self.backoff.fail(), error.clone()));
        }
        first
    }

    pub fn succeed(&mut self, attempt: Attempt) {
        if attempt == self.current {
            self.backoff.reset();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use queuewake_core::ErrorKind;

    use super::*;

    #[test]
    fn failures_of_one_attempt_count_once_and_a_second_attempt_opens_the_circuit() {
        let (mut breaker, now) = (CircuitBreaker::new(), Instant::now());
        let error = ReadError::new(ErrorKind::Connection, "refused");
        let first = breaker.enter(now).unwrap();
        assert!(breaker.fail(first, &error, now));
        assert!(!breaker.fail(first, &error, now));

        let second = breaker.enter(now).unwrap();
        breaker.fail(second, &error, now);
        assert_eq!(breaker.enter(now), Err(error.clone()));

        let later = now + Duration::from_millis(250);
        let third = breaker.enter(later).unwrap();
        breaker.succeed(third);
        breaker.fail(third, &error, later);
        assert!(breaker.enter(later).is_ok());
    }
}
