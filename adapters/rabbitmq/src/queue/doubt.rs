//! Zeros that RabbitMQ gives for a quorum queue when it does not know. The last count stands in for them for a while.

use std::time::{Duration, Instant};

use super::{Counts, Live, QUORUM_LAG};

/// Outlasts an election. It is short because a purge, or a worker that polls with basic.get, looks just the same.
const UNATTENDED_DOUBT: Duration = Duration::from_secs(30);

/// Outlasts the restart of a node. Work and all of its consumers seldom vanish at the same moment.
const ATTENDED_DOUBT: Duration = Duration::from_secs(300);

/// With no leader, or one that takes over 250 ms, a passive declare says no messages and no consumers.
#[derive(Debug, Default)]
pub(super) struct DeclareDoubt {
    /// The last answer that showed a message or a consumer, which only the queue itself can give.
    last: Option<Live>,
    blank_since: Option<Instant>,
}

/// A ready count that stands in for a zero.
pub(super) struct Kept {
    pub ready: u64,
    pub lag: Duration,
}

impl DeclareDoubt {
    pub fn note(&mut self, live: Live) {
        if live.ready > 0 || live.consumers > 0 {
            *self = Self { last: Some(live), blank_since: None };
        }
    }

    /// `None` where the answer is believed.
    pub fn check(&mut self, live: Live, now: Instant) -> Option<Kept> {
        self.note(live);
        let last = self.last.filter(|last| last.ready > 0 && live.ready == 0)?;
        let blank_for = now.saturating_duration_since(*self.blank_since.get_or_insert(now));
        let limit = if last.consumers > 0 { ATTENDED_DOUBT } else { UNATTENDED_DOUBT };
        // Even the first stand-in is older than the read.
        (blank_for < limit).then(|| Kept { ready: last.ready, lag: blank_for.max(Duration::from_millis(1)) })
    }
}

/// A node that has just begun to lead a queue, after an election or a restart, has totals of 0 until it publishes some.
#[derive(Debug, Default)]
pub(super) struct TotalsDoubt {
    last: Option<Counts>,
    interrupted: bool,
    until: Option<Instant>,
}

impl TotalsDoubt {
    pub fn interrupt(&mut self) {
        self.interrupted = true;
    }

    /// The totals to go by.
    pub fn check(&mut self, mut counts: Counts, now: Instant) -> Counts {
        let interrupted = std::mem::take(&mut self.interrupted);
        if let Some(last) = self.last.filter(|_| counts.ready == 0 && counts.unacked == 0) {
            // Armed once for a run of zeros on one leader, so that reads which keep failing cannot keep a count for ever.
            if last.leader != counts.leader || (interrupted && self.until.is_none()) {
                self.until = Some(now + QUORUM_LAG);
            }
            if self.until.is_some_and(|until| now < until) {
                counts = Counts { leader: counts.leader, ..last };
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
    use crate::queue::Kind;

    #[test]
    fn a_blank_declare_is_doubted_for_a_while_after_work() {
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
            let (mut doubt, start) = (DeclareDoubt::default(), Instant::now());
            for &(at, ready, consumers, expected) in steps {
                let kept = doubt.check(Live { ready, consumers }, start + Duration::from_secs(at));
                assert_eq!(kept.map(|kept| kept.ready), expected, "{title}, at {at} s");
            }
        }
    }

    #[test]
    fn zero_totals_are_doubted_after_an_election_or_a_failed_read() {
        // Each step: second, whether a read failed before, leader, ready, and the count to go by.
        type Step = (u64, bool, u64, u64, u64);
        let stories: [(&str, &[Step]); 4] = [
            ("drained", &[(0, false, 1, 5, 5), (1, false, 1, 0, 0)]),
            ("elected", &[(0, false, 1, 5, 5), (1, false, 2, 0, 5), (7, false, 2, 0, 5), (8, false, 2, 0, 0)]),
            ("restarted", &[(0, false, 1, 5, 5), (60, true, 1, 0, 5), (66, true, 1, 0, 5), (67, true, 1, 0, 0)]),
            ("published", &[(0, false, 1, 5, 5), (1, true, 2, 0, 5), (2, false, 2, 3, 3), (3, false, 2, 0, 0)]),
        ];
        for (title, steps) in stories {
            let (mut doubt, start) = (TotalsDoubt::default(), Instant::now());
            for &(at, failed, leader, ready, expected) in steps {
                if failed {
                    doubt.interrupt();
                }
                let counts =
                    Counts { kind: Kind::Quorum, ready, unacked: 0, leader: Some(leader), is_temporary: false };
                assert_eq!(doubt.check(counts, start + Duration::from_secs(at)).ready, expected, "{title}, at {at} s");
            }
        }
    }
}
