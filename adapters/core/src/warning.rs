//! What the user should know about a read that succeeded.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One risk in how a source is read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// A stable name in UpperCamelCase.
    pub reason: &'static str,
    /// The risk and the fix. It holds no count or time, since each new wording is a status write.
    pub message: String,
    /// Set where sleeping would strand or lose work.
    pub keeps_awake: Option<AwakeReason>,
}

impl Warning {
    /// The reason of the warning that says why running work cannot be seen.
    pub const IN_FLIGHT_UNKNOWN: &str = "InFlightUnknown";

    /// A warning with the given reason.
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), keeps_awake: None }
    }

    /// Says why running work cannot be seen, and how to show it.
    pub fn in_flight_unknown(message: impl Into<String>) -> Self {
        Self::new(Self::IN_FLIGHT_UNKNOWN, message)
    }

    /// Says why one worker has to stay up, and how to remove the cause.
    pub fn keeps_awake(reason: AwakeReason, message: impl Into<String>) -> Self {
        Self { keeps_awake: Some(reason), ..Self::new(reason.name(), message) }
    }
}

/// Why sleeping would strand or lose work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the schema's enum into a oneOf")]
pub enum AwakeReason {
    NeverSeen,
    SchedulerInWorker,
    QueueWouldBeDeleted,
    Federated,
    TrafficUnseen,
}

impl AwakeReason {
    /// The name in a condition, a metric and `sleepDespite`.
    pub fn name(self) -> &'static str {
        match self {
            Self::NeverSeen => "NeverSeen",
            Self::SchedulerInWorker => "SchedulerInWorker",
            Self::QueueWouldBeDeleted => "QueueWouldBeDeleted",
            Self::Federated => "Federated",
            Self::TrafficUnseen => "TrafficUnseen",
        }
    }
}
