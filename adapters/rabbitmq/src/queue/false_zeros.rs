//! RabbitMQ reports 0 for a quorum queue whose counts it does not know. For a while, the last count is used instead.

use std::time::{Duration, Instant};

use super::replies::{DeclareCounts, QUORUM_LAG, QueueTotals};

/// Outlasts an election. It is short because a purge, or a worker that polls with basic.get, looks just the same.
const KEEP_WITHOUT_CONSUMERS: Duration = Duration::from_secs(30);

/// Outlasts the restart of a node. Work and all of its consumers seldom vanish at the same moment.
const KEEP_WITH_CONSUMERS: Duration = Duration::from_secs(300);

/// With no leader, or one that takes over 250 ms, a passive declare says no messages and no consumers.
#[derive(Debug, Default)]
pub(super) struct DeclareZeroGuard {
    /// The last answer that showed a message or a consumer, which only the queue itself can give.
    last: Option<DeclareCounts>,
    empty_since: Option<Instant>,
}

/// The ready count to use in place of a zero.
pub(super) struct KeptCount {
    pub ready: u64,
    pub lag: Duration,
}

impl DeclareZeroGuard {
    pub fn note(&mut self, live: DeclareCounts) {
        if live.ready > 0 || live.consumers > 0 {
            *self = Self { last: Some(live), empty_since: None };
        }
    }

    /// `None` where the answer is believed.
    pub fn check(&mut self, live: DeclareCounts, now: Instant) -> Option<KeptCount> {
        self.note(live);
        let last = self.last.filter(|last| last.ready > 0 && live.ready == 0)?;
        let empty_for = now.saturating_duration_since(*self.empty_since.get_or_insert(now));
        let limit = if last.consumers > 0 { KEEP_WITH_CONSUMERS } else { KEEP_WITHOUT_CONSUMERS };
        // The lag is never 0, which would mark the count as live.
        let lag = empty_for.max(Duration::from_millis(1));
        if empty_for < limit { Some(KeptCount { ready: last.ready, lag }) } else { None }
    }
}

/// A node that has just begun to lead a queue, after an election or a restart, has totals of 0 until it publishes some.
#[derive(Debug, Default)]
pub(super) struct TotalsZeroGuard {
    last: Option<QueueTotals>,
    interrupted: bool,
    until: Option<Instant>,
}

impl TotalsZeroGuard {
    pub fn interrupt(&mut self) {
        self.interrupted = true;
    }

    /// The totals to go by.
    pub fn check(&mut self, mut counts: QueueTotals, now: Instant) -> QueueTotals {
        let interrupted = std::mem::take(&mut self.interrupted);
        if counts.ready == 0
            && counts.unacked == 0
            && let Some(last) = self.last
        {
            // Failed reads start the timer only once for a run of zeros, so they cannot keep a count for ever.
            if last.leader != counts.leader || (interrupted && self.until.is_none()) {
                self.until = Some(now + QUORUM_LAG);
            }
            if self.until.is_some_and(|until| now < until) {
                counts = QueueTotals { leader: counts.leader, ..last };
            }
        } else {
            self.until = None;
        }
        self.last = Some(counts);
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::QueueType;

    #[test]
    fn an_empty_declare_is_distrusted_for_a_while_after_work() {
        // Each step: second, ready, consumers, and the count that stands in.
        type Step = (u64, u64, u64, Option<u64>);
        let stories: [(&str, &[Step]); 5] = [
            ("always empty", &[(0, 0, 0, None), (1, 0, 0, None)]),
            ("purged", &[(0, 5, 0, None), (60, 0, 0, Some(5)), (89, 0, 0, Some(5)), (90, 0, 0, None)]),
            ("consumers vanish too", &[(0, 5, 2, None), (1, 0, 0, Some(5)), (300, 0, 0, Some(5)), (301, 0, 0, None)]),
            ("a consumer proves it", &[(0, 5, 0, None), (1, 0, 0, Some(5)), (2, 0, 1, None), (3, 0, 0, None)]),
            ("twice", &[(0, 5, 0, None), (1, 0, 0, Some(5)), (29, 3, 0, None), (40, 0, 0, Some(3))]),
        ];
        for (title, steps) in stories {
            let (mut guard, start) = (DeclareZeroGuard::default(), Instant::now());
            for &(at, ready, consumers, expected) in steps {
                let kept = guard.check(DeclareCounts { ready, consumers }, start + Duration::from_secs(at));
                assert_eq!(kept.map(|kept| kept.ready), expected, "{title}, at {at} s");
            }
        }
    }

    #[test]
    fn zero_totals_are_distrusted_after_an_election_or_a_failed_read() {
        // Each step: second, whether a read failed before, leader, ready, and the count to go by.
        type Step = (u64, bool, u64, u64, u64);
        let stories: [(&str, &[Step]); 4] = [
            ("drained", &[(0, false, 1, 5, 5), (1, false, 1, 0, 0)]),
            ("elected", &[(0, false, 1, 5, 5), (1, false, 2, 0, 5), (7, false, 2, 0, 5), (8, false, 2, 0, 0)]),
            ("restarted", &[(0, false, 1, 5, 5), (60, true, 1, 0, 5), (66, true, 1, 0, 5), (67, true, 1, 0, 0)]),
            ("published", &[(0, false, 1, 5, 5), (1, true, 2, 0, 5), (2, false, 2, 3, 3), (3, false, 2, 0, 0)]),
        ];
        for (title, steps) in stories {
            let (mut guard, start) = (TotalsZeroGuard::default(), Instant::now());
            for &(at, failed, leader, ready, expected) in steps {
                if failed {
                    guard.interrupt();
                }
                let counts = QueueTotals {
                    kind: QueueType::Quorum,
                    ready,
                    unacked: 0,
                    leader: Some(leader),
                    is_temporary: false,
                };
                assert_eq!(guard.check(counts, start + Duration::from_secs(at)).ready, expected, "{title}, at {at} s");
            }
        }
    }
}
