//! Whether a signal's last good reading may still be used.

use std::time::{Duration, Instant};

use queuewake_core::{LONGEST_READ, READ_DEADLINE, ReadError};

use super::values::Values;

/// A read and its retry, with a second to spare.
const READ_AND_RETRY: Duration = READ_DEADLINE.saturating_mul(2).saturating_add(Duration::from_secs(1));

#[derive(Clone, Debug)]
pub(super) struct Freshness {
    pub max_sample_age: Duration,
    /// When the last good read began, or else when we began to try.
    pub last_success: Instant,
    /// What that read found.
    pub values: Option<Values>,
    /// Why the latest read failed, if it did.
    pub failure: Option<ReadError>,
    /// How long after one read began the next must have ended, well or not.
    next_read_within: Option<Duration>,
    last_read_took: Duration,
    /// How long the broker is expected to take over a read.
    expected_read_time: Duration,
}

impl Freshness {
    pub fn new(max_sample_age: Duration, now: Instant) -> Self {
        Self {
            max_sample_age,
            last_success: now,
            values: None,
            failure: None,
            next_read_within: None,
            last_read_took: Duration::ZERO,
            expected_read_time: Duration::ZERO,
        }
    }

    pub fn expect_reads_every(&mut self, interval: Duration) {
        self.next_read_within = Some(interval + READ_AND_RETRY);
    }

    /// Learns how slow the broker is. Says whether this answer is young enough to be used as it arrives.
    pub fn time_read(&mut self, asked: Instant, now: Instant) -> bool {
        let took = now.saturating_duration_since(asked).min(LONGEST_READ);
        // One very late answer may have waited for a frozen process. Only a second shows that the broker is slow.
        let is_very_late = now > asked + self.lifetime();
        self.expected_read_time = if is_very_late { took.min(self.last_read_took) } else { took };
        self.last_read_took = took;
        now <= asked + self.lifetime()
    }

    pub fn is_fresh(&self, now: Instant) -> bool {
        self.values.is_some() && self.failure.is_none() && now <= self.expires_at()
    }

    pub fn expires_at(&self) -> Instant {
        self.last_success + self.lifetime()
    }

    /// The words stay the same for as long as the cause does, so that the status is not written again.
    pub fn stale_cause(&self) -> &str {
        if let Some(error) = &self.failure {
            &error.message
        } else if self.values.is_none() {
            "it has not been read yet"
        } else if self.lifetime() < self.max_sample_age {
            "its next read is overdue: check whether queuewake was frozen or is short of CPU"
        } else {
            "its last good reading is older than maxSampleAge"
        }
    }

    /// How long a reading lasts: until the next one is overdue, and `maxSampleAge` at most.
    fn lifetime(&self) -> Duration {
        match (self.values, self.next_read_within) {
            // A slow broker took that long over this read, and will again over the next.
            (Some(_), Some(within)) => self.max_sample_age.min(within + 2 * self.expected_read_time),
            _ => self.max_sample_age,
        }
    }
}
