//! Counts the messages of a quorum queue that have left `ready` but may not be in its late totals yet.

use std::collections::VecDeque;
use std::time::Instant;

use super::replies::{QUORUM_LAG, QueueTotals};

#[derive(Debug, Default)]
pub(super) struct InFlightEstimator {
    /// The highest live ready count since the read before, and the unacknowledged count that went with it.
    last: Option<(u64, u64)>,
    /// Oldest first. A read adds one at most, and none outlives [`QUORUM_LAG`].
    falls: VecDeque<Fall>,
}

/// A fall of the ready count. What left may still be with a worker.
#[derive(Debug)]
struct Fall {
    /// Counted from the read that saw the fall, since it may have happened just before.
    until: Instant,
    work_before: u64,
    lowest_ready: u64,
}

impl InFlightEstimator {
    /// Notes a live count between reads, so that the next read knows of work that came and was taken meanwhile.
    pub fn note_ready(&mut self, ready: u64) {
        let (highest, _) = self.last.get_or_insert_default();
        *highest = ready.max(*highest);
    }

    /// How many messages may be in flight, beside `live_ready`, or beside the totals' ready count without it.
    pub fn in_flight(&mut self, totals: QueueTotals, live_ready: Option<u64>, now: Instant) -> u64 {
        let ready = live_ready.unwrap_or(totals.ready);
        self.falls.retain(|fall| now < fall.until);
        if let Some((ready_before, unacked)) = self.last.filter(|&(ready_before, _)| ready < ready_before) {
            let work_before = ready_before.saturating_add(unacked);
            self.falls.push_back(Fall { until: now + QUORUM_LAG, work_before, lowest_ready: ready });
        }
        self.last = live_ready.map(|ready| (ready, totals.unacked));

        // This also covers a passive declare that says 0 because the queue's leader was slow to answer it.
        let mut most = totals.unacked.saturating_add(totals.ready.saturating_sub(ready));
        for fall in &mut self.falls {
            fall.lowest_ready = fall.lowest_ready.min(ready);
            most = most.max(fall.work_before - fall.lowest_ready);
        }
        most
    }
}
