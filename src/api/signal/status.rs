//! The status of a `QueueSignal`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::schema::lenient;
use crate::api::{GoDuration, WakeRecord};

/// What queuewake last read and serves. What is unknown is absent. Numbers are refreshed slowly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueSignalStatus {
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Fresh is served. Stale is withheld. Recovering is served unless it could lower replicas.
    #[serde(default, deserialize_with = "lenient::if_known", skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// Why the metrics are held, or why the served depth differs from the depth.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Ready, in flight and due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub depth: Option<i64>,
    /// The depth that HPAs get.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served_depth: Option<i64>,
    /// With maxWait: the desired_replicas that HPAs get.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub desired_replicas: Option<i64>,
    /// With maxWait: how that is worked out, and what has been learned of the workers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sizing: Option<SizingStatus>,
    /// The pods that are in a long job, longest first. At most 20 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub busy_pods: Vec<BusyPodStatus>,
    /// Items that a worker could take now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<i64>,
    /// Items being worked on. Absent where the source cannot show them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_flight: Option<i64>,
    /// Delayed items whose time is less than lookAhead away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<i64>,
    /// A part of the queues was not read, so there may be more work, and replicas do not fall.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lower_bound: Option<bool>,
    /// How long the oldest waiting item had waited at readAt, in seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_age_seconds: Option<f64>,
    /// Since when it has waited. Absent while nothing has waited for a second.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_since: Option<Time>,
    /// Exact, Estimated, or UpperBound where departures cannot be counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub age_kind: Option<String>,
    /// Items that came, a second, over the last minute. Absent where they cannot be counted, or both rates are 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrival_rate: Option<f64>,
    /// The same for items that were finished, or left in any other way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub processing_rate: Option<f64>,
    /// The Ready pods of the workloads that read this signal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_pods: Option<i64>,
    /// Items in flight that are known to wait in a worker's prefetch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefetched: Option<i64>,
    /// The highest prefetch count of a RabbitMQ consumer, while items are in flight. 0 is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefetch_limit: Option<i64>,
    /// Each queue's own part. Of more than 256 queues, only the 20 deepest are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<QueueStatus>,
    /// How many queues count in the totals, but are not listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queues_omitted: Option<i64>,
    /// When these numbers were read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_at: Option<Time>,
    /// Scale-down waits until this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovering_until: Option<Time>,
    /// The linger that applies.
    #[serde(default, deserialize_with = "lenient::if_known", skip_serializing_if = "Option::is_none")]
    pub linger: Option<GoDuration>,
    /// Why that one: Set in the spec, InFlightSeen or InFlightUnseen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linger_reason: Option<String>,
    /// Though the queue is empty, 1 is served until this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linger_until: Option<Time>,
    /// The HPAs that read this signal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hpas: Vec<String>,
    /// Risks in how this signal is read, each with its fix.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<WarningStatus>,
    /// The workloads at zero that an HPA or queuewake put to sleep, and no person stopped, such as deployment/orders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sleepers: Vec<String>,
    /// The workloads that sleep: Direct is about to take to zero. One that is found there is a sleeper.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub going_to_sleep: Vec<String>,
    /// The last few wakes, oldest first.
    #[serde(default, deserialize_with = "lenient::known_items", skip_serializing_if = "Vec::is_empty")]
    pub wakes: Vec<WakeRecord>,
    /// Ready, Held, NeverSeen, KeptAwake, PodsCrashing, BusyPodsProtected, DirectWake, WakeStuck and Stranded. With
    /// sleep: Direct also DirectSleep, and with maxWait, NotDraining.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum State {
    Fresh,
    Stale,
    Recovering,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueStatus {
    /// The queue or key.
    pub name: String,
    /// Items that a worker could take, were the queue not paused.
    pub ready: i64,
    /// Items being worked on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_flight: Option<i64>,
    /// Delayed items that are due.
    pub due: i64,
    /// Workers may take nothing from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SizingStatus {
    /// The sum in one line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Items that keep coming, a second. A batch that came at once is left out.
    #[serde(default)]
    pub arrival_rate: f64,
    /// Items that one pod finishes, a second, while it has work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_rate: Option<f64>,
    /// How long a job takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_seconds: Option<f64>,
    /// The items that one pod has been seen to hold at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<f64>,
    /// The replicas at which the pods became slow, while it is being tried whether more of them help.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slow_at_replicas: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BusyPodStatus {
    /// The pod.
    pub name: String,
    /// Since when it has had its oldest job.
    pub since: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WarningStatus {
    /// A stable name for the risk.
    pub reason: String,
    /// The risk and the fix.
    pub message: String,
}
