//! Decides when a classic queue's `head_message_timestamp`, which is a late statistic, is about the present head.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::replies::{QueueTotals, STATISTICS_LAG, Statistics};

/// Stamps and the `Date` header count whole seconds, so two correct clocks can differ by this much.
const CLOCK_RESOLUTION: Duration = Duration::from_secs(2);

/// A run of live reads in which messages waited and none was seen to leave.
#[derive(Clone, Copy, Debug)]
pub(super) struct UnchangedHead {
    since: Instant,
    first_ready: u64,
    last_ready: u64,
}

impl UnchangedHead {
    pub fn next(before: Option<Self>, counts: QueueTotals, now: Instant) -> Option<Self> {
        if counts.ready == 0 || counts.unacked > 0 {
            return None;
        }
        Some(match before {
            Some(run) if counts.ready >= run.last_ready => Self { last_ready: counts.ready, ..run },
            _ => Self { since: now, first_ready: counts.ready, last_ready: counts.ready },
        })
    }

    /// The age of the head, if the statistics were taken during this run.
    pub fn exact_age(&self, statistics: &Statistics, now: Instant) -> Option<Duration> {
        let head = statistics.head?;
        let taken_in_run = self.since + STATISTICS_LAG <= statistics.asked
            && (self.first_ready..=self.last_ready).contains(&head.ready);
        let age = head.age + now.saturating_duration_since(statistics.asked);
        // A stamp younger than the run comes from a clock that is ahead. The estimate is nearer the truth.
        let credible = age + CLOCK_RESOLUTION >= now.saturating_duration_since(self.since);
        if taken_in_run && credible { Some(age) } else { None }
    }
}

/// The age of a message by its `timestamp` property, which producers fill in any unit from seconds to nanoseconds.
///
/// Our own clock is finer than the broker's `Date` header, so it serves for as long as the two agree.
pub(crate) fn timestamp_age(stamp: u64, our_clock: Timestamp, broker_clock: Option<Timestamp>) -> Option<Duration> {
    // From 2001 to 5138. In this range no two units overlap.
    const SECONDS: std::ops::Range<u64> = 1_000_000_000..100_000_000_000;
    let per_second = [1, 1_000, 1_000_000, 1_000_000_000].into_iter().find(|unit| SECONDS.contains(&(stamp / unit)))?;
    let stamp = i128::from(stamp) * i128::from(1_000_000_000 / per_second);
    let now = broker_clock.filter(|broker| broker.duration_since(our_clock).unsigned_abs() > CLOCK_RESOLUTION);
    u64::try_from(now.unwrap_or(our_clock).as_nanosecond() - stamp).ok().map(Duration::from_nanos)
}
