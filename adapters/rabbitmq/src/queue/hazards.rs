//! What makes it unsafe to stop a queue's last worker, as far as its statistics have shown.

use std::time::{Duration, Instant};

use queuewake_core::{AwakeReason, Warning};

use super::replies::{Acks, Statistics};

/// Statistics that are on time show a delivery within this long. It must be well under the short linger.
const DELIVERY_SHOWS_WITHIN: Duration = Duration::from_secs(15);

/// This is kept when the statistics expire, since a sleeping workload has no consumer to show it again.
#[derive(Debug, Default)]
pub(super) struct Hazards {
    /// `None` until the first statistics.
    pub auto_ack: Option<bool>,
    /// The statistics have shown a consumer, and how it acknowledges.
    pub has_seen_consumer: bool,
    /// The counts or the statistics have shown that a message was delivered.
    has_seen_delivery: bool,
    /// When a read or the fast poll last found messages waiting.
    had_ready_at: Option<Instant>,
    taken_without_ack: u64,
    expires: bool,
    federated: bool,
}

impl Hazards {
    pub fn note(&mut self, statistics: &Statistics) {
        let Acks { all_consumers_ack, taken_without_ack } = statistics.acks;
        let has_taken_more = taken_without_ack > self.taken_without_ack;
        *self = Self {
            auto_ack: Some(has_taken_more || all_consumers_ack.map_or(self.auto_ack == Some(true), |all| !all)),
            has_seen_consumer: self.has_seen_consumer || all_consumers_ack.is_some(),
            has_seen_delivery: self.has_seen_delivery || statistics.taken.is_some_and(|taken| taken > 0),
            had_ready_at: self.had_ready_at,
            taken_without_ack,
            expires: statistics.expires,
            federated: statistics.federated,
        };
    }

    pub fn note_counts(&mut self, ready: u64, unacked: u64, now: Instant) {
        self.has_seen_delivery |= unacked > 0;
        if ready > 0 {
            self.had_ready_at = Some(now);
        }
    }

    /// Messages have left, and nothing shows how. With late statistics, that is all there is to see of a consumer that
    /// acknowledges automatically.
    pub fn has_unexplained_departure(&self, now: Instant) -> bool {
        let has_left = self.had_ready_at.is_some_and(|at| now.saturating_duration_since(at) > DELIVERY_SHOWS_WITHIN);
        has_left && !self.has_seen_consumer && !self.has_seen_delivery
    }

    /// `is_temporary` is what the totals say, which do not show policies.
    pub fn warnings(&self, name: &str, is_temporary: bool) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if is_temporary || self.expires {
            let message = format!(
                "queue {name:?} is auto-delete, exclusive or expires, so it would be deleted with its last consumer and later \
                 messages would be dropped; declare it without those options"
            );
            warnings.push(Warning::keeps_awake(AwakeReason::QueueWouldBeDeleted, message));
        }
        if self.federated {
            let message = format!(
                "queue {name:?} is federated, and pulls from upstream only while it has a consumer; give the HPA a \
                 signal for the upstream queue too, or move the messages with a shovel"
            );
            warnings.push(Warning::keeps_awake(AwakeReason::Federated, message));
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn automatic_acknowledgement_is_remembered_until_consumers_show_otherwise() {
        let mut hazards = Hazards::default();
        for (all_consumers_ack, taken_without_ack, expected) in [
            (None, 0, false),
            (Some(false), 0, true),
            (None, 0, true),
            (Some(true), 0, false),
            (Some(true), 3, true),
            (None, 3, true),
            (Some(true), 3, false),
            (None, 4, true),
        ] {
            hazards.note(&Statistics {
                asked: Instant::now(),
                consumers: 0,
                published: None,
                taken: None,
                head: None,
                never_expires: true,
                expires: false,
                federated: false,
                redelivered: None,
                prefetch_limit: None,
                has_priorities: false,
                acks: Acks { all_consumers_ack, taken_without_ack },
            });
            assert_eq!(hazards.auto_ack, Some(expected), "{all_consumers_ack:?}, {taken_without_ack}");
        }
    }
}
