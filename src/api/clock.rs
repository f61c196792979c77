//! One moment on both clocks, so that decisions can take the time as an argument.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

/// Durations are measured on `mono`. `wall` only translates the times that cross the API server.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub mono: Instant,
    pub wall: Timestamp,
}

impl Now {
    pub fn read() -> Self {
        Self { mono: Instant::now(), wall: Timestamp::now() }
    }

    pub fn instant_of(self, time: Timestamp) -> Instant {
        let ahead = time.duration_since(self.wall);
        let shifted = if ahead.is_negative() {
            self.mono.checked_sub(ahead.unsigned_abs())
        } else {
            self.mono.checked_add(ahead.unsigned_abs())
        };
        shifted.unwrap_or(self.mono)
    }

    pub fn wall_of(self, instant: Instant) -> Timestamp {
        let shifted = match instant.checked_duration_since(self.mono) {
            Some(ahead) => self.wall.checked_add(ahead),
            None => self.wall.checked_sub(self.mono - instant),
        };
        shifted.unwrap_or(self.wall)
    }

    /// To the nearest second, as Kubernetes stores a time. A time that was read back rounds to itself.
    pub fn second_of(self, instant: Instant) -> Timestamp {
        let nudged = self.wall_of(instant).checked_add(SignedDuration::from_millis(500)).unwrap_or(self.wall);
        Timestamp::from_second(nudged.as_second()).unwrap_or(nudged)
    }

    /// A clock for tests, `elapsed` after a fixed start.
    #[cfg(test)]
    pub fn at(elapsed: std::time::Duration) -> Self {
        static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
        Self { mono: *START + elapsed, wall: Timestamp::constant(1_800_000_000, 0) + elapsed }
    }
}
