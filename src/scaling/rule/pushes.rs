//! Whether a push from Redis is traffic on our queue. Redis pushes for a key of the same name in any database.

use std::time::{Duration, Instant};

/// A framework's counters have shown a job by then. Sidekiq's are the latest, at 10 s.
const CONFIRMED_WITHIN: Duration = Duration::from_secs(15);

/// A push stands in for the counters until they have had time to move. If they do not, later pushes count for nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pushes {
    unconfirmed_since: Option<Instant>,
}

impl Pushes {
    /// Says whether this push counts as traffic, for a source whose own counts show what passes through.
    pub fn is_traffic(&mut self, now: Instant) -> bool {
        now < *self.unconfirmed_since.get_or_insert(now) + CONFIRMED_WITHIN
    }

    /// A read has found work, or a counter has moved.
    pub fn confirm(&mut self) {
        self.unconfirmed_since = None;
    }
}
