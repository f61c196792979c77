//! What the Redis and RabbitMQ triggers have in common.

use serde_json::Value;

use crate::api::Metric;

/// The note for KEDA's activation settings.
pub const ANY_WORK_WAKES: &str = "there is no activation threshold, so one message wakes the workload";

/// A converted trigger.
pub struct QueueTrigger {
    /// The spec of its QueueBroker.
    pub broker: Value,
    /// The `source` of its QueueSignal.
    pub source: Value,
    pub metric: Metric,
    /// The metric's amount for each pod.
    pub target: f64,
}
