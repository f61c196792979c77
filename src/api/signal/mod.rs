//! `QueueSignal`: which queues to read, and what to serve for them.

#![allow(clippy::duplicated_attributes, reason = "clippy takes two printer columns of one type for a repeat")]

mod keep_warm;
mod source;
mod status;

use kube::CustomResource;
use queuewake_core::AwakeReason;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::keep_warm::{Day, TIME_ZONE_RULE, Warm, WarmWindow, time_zone};
pub use self::source::{Source, SourceSpec};
pub use self::status::{BusyPodStatus, QueueSignalStatus, QueueStatus, SizingStatus, State, WarningStatus};
use crate::api::GoDuration;
use crate::api::schema::rules::{OBJECT_NAME, between, object_name, rule};

/// The backlog of some queues, served to HPAs as queue_depth and oldest_message_age_seconds.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "queuewake.dev", version = "v1alpha1", kind = "QueueSignal", namespaced)]
#[kube(status = "QueueSignalStatus", shortname = "qs", category = "queuewake")]
#[kube(doc = "The backlog of some queues, served to HPAs as queue_depth and oldest_message_age_seconds.")]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.state"))]
#[kube(printcolumn(name = "Depth", type_ = "integer", json_path = ".status.depth"))]
#[kube(printcolumn(name = "Oldest", type_ = "date", json_path = ".status.oldestSince"))]
#[kube(printcolumn(name = "Served", type_ = "integer", json_path = ".status.servedDepth"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[kube(validation = Rule::new("size(self.metadata.name) <= 63")
    .message("shorten metadata.name to at most 63 characters: HPAs select it as the label value in signal=<name>"))]
#[schemars(transform = object_name("broker", "QueueBroker"))]
#[schemars(transform = rule(
    "!has(self.sleep) || self.sleep != 'Direct' || !has(self.wake) || self.wake != 'HPA'",
    "an HPA does not wake what sleep: Direct has put to sleep, so remove wake: HPA",
).at("wake"))]
#[schemars(transform = rule(
    &format!("!has(self.hpa) || self.hpa.matches('{OBJECT_NAME}')"),
    "write the name of an HPA in this namespace",
).at("hpa"))]
#[serde(rename_all = "camelCase")]
pub struct QueueSignalSpec {
    /// The QueueBroker to read, in this namespace.
    #[schemars(length(max = 253))]
    pub broker: String,
    /// What to read. Give exactly one.
    pub source: SourceSpec,
    /// The longest that an item should wait. With it, the signal also serves desired_replicas: the fewest pods that keep
    /// that wait, for an HPA target of AverageValue: 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(transform = between("1s", "8760h"))]
    pub max_wait: Option<GoDuration>,
    /// Where the source shows who holds a job, a scale-down spares that pod until the job has run for this long. 0s
    /// turns that off.
    #[serde(default = "seconds::<3600>")]
    #[schemars(transform = between("0s", "8760h"))]
    pub protect_busy_pods_for: GoDuration,
    /// A reading older than this is not served.
    #[serde(default = "seconds::<60>")]
    #[schemars(transform = between("1s", "8760h"))]
    pub max_sample_age: GoDuration,
    /// After a blind period, scale-down waits for as long as that period lasted, and at most this long.
    #[serde(default = "seconds::<300>")]
    #[schemars(transform = between("0s", "8760h"))]
    pub recovery: GoDuration,
    /// The served depth stays at 1 or more for this long after work or traffic was seen. Left out, it is 30s where
    /// running jobs can be seen, and 30m where they cannot: there, set it to the longest job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(transform = between("0s", "8760h"))]
    pub linger: Option<GoDuration>,
    /// Reasons of the condition KeptAwake that you accept, so that the workload sleeps all the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub sleep_despite: Vec<AwakeReason>,
    /// Delayed work counts as depth when its time is nearer than this.
    #[serde(default = "seconds::<30>")]
    #[schemars(transform = between("0s", "8760h"))]
    pub look_ahead: GoDuration,
    /// While the broker cannot be read, Hold keeps the replicas as they are; KeepOne also wakes a sleeping workload.
    #[serde(default)]
    pub when_stale: WhenStale,
    /// For a RabbitMQ queue that does not exist, Hold withholds the metrics, Empty reads 0 and Wake reads 1.
    /// Empty also lets the workload of a Redis queue that was never seen sleep.
    #[serde(default)]
    pub when_missing: WhenMissing,
    /// Who takes the workload up from 0.
    #[serde(default)]
    pub wake: WakeMode,
    /// Who takes the workload to 0. HPA needs minReplicas: 0. With Direct, the HPA keeps a minimum of 1 or more, which
    /// every cluster accepts, and queuewake takes the last step.
    #[serde(default)]
    pub sleep: SleepMode,
    /// With sleep: Direct, how long 0 must have been served first. Left out, it is the HPA's scale-down window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(transform = between("0s", "8760h"))]
    pub sleep_after: Option<GoDuration>,
    /// Times of the week at which replicas are asked for, with or without work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub keep_warm: Vec<WarmWindow>,
    /// The HPA that reads this signal through Prometheus. One that asks queuewake's metrics APIs need not be named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub hpa: Option<String>,
    /// Asleep serves 0 whatever waits. Awake serves a depth of at least 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<Pin>,
}

fn seconds<const N: u64>() -> GoDuration {
    GoDuration::seconds(N)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenStale {
    #[default]
    Hold,
    KeepOne,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenMissing {
    #[default]
    Hold,
    Empty,
    Wake,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WakeMode {
    #[default]
    Direct,
    #[serde(rename = "HPA")]
    Hpa,
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SleepMode {
    #[default]
    #[serde(rename = "HPA")]
    Hpa,
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Pin {
    Asleep,
    Awake,
}

/// The annotation by which `queuewake wake` keeps a signal at 1 or more until a time.
pub const AWAKE_UNTIL: &str = "queuewake.dev/awake-until";

pub fn awake_until(signal: &kube::api::ObjectMeta) -> Option<jiff::Timestamp> {
    signal.annotations.as_ref()?.get(AWAKE_UNTIL)?.parse().ok()
}
