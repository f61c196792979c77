//! The part of a QueueSignal that says what to read.

use std::time::Duration;

use queuewake_core::AwakeReason;

use crate::api::{QueueSignalSpec, Source, WhenMissing};

#[derive(Clone, Debug, PartialEq)]
pub struct ReadSpec {
    pub broker: String,
    pub source: Source,
    pub look_ahead: Duration,
    pub when_missing: WhenMissing,
}

impl ReadSpec {
    pub fn of(spec: &QueueSignalSpec) -> Option<Self> {
        // Such a queue is deleted with each sleep, so waking a worker to declare it would never end.
        let is_gone_in_sleep = spec.sleep_despite.contains(&AwakeReason::QueueWouldBeDeleted);
        Some(Self {
            broker: spec.broker.clone(),
            source: spec.source.only()?,
            look_ahead: spec.look_ahead.0,
            when_missing: if is_gone_in_sleep { WhenMissing::Empty } else { spec.when_missing },
        })
    }

    pub fn has_same_queues(&self, other: &Self) -> bool {
        self.broker == other.broker && self.source == other.source
    }

    /// Whether a queue's name stands for the same items in both, so that its history stays true.
    pub fn can_share_history(&self, other: &Self) -> bool {
        let same_kind = match &self.source {
            Source::Redis(ours) => matches!(&other.source, Source::Redis(theirs) if ours.shares_a_queue_with(theirs)),
            Source::RabbitMq(_) => matches!(other.source, Source::RabbitMq(_)),
        };
        self.broker == other.broker && same_kind
    }

    /// Whether a queue exists before its first item, so that a wrong name shows as a missing queue.
    pub fn has_declared_queues(&self) -> bool {
        match self.source {
            Source::Redis(_) => false,
            Source::RabbitMq(_) => true,
        }
    }

    /// Whether an item can pass with no sign but a push.
    pub fn leaves_no_trace(&self) -> bool {
        match &self.source {
            Source::Redis(source) => source.leaves_no_trace(),
            Source::RabbitMq(_) => false,
        }
    }
}
