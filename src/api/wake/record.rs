//! One wake, as a status keeps it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One step of a workload from 0 replicas to more. What was not observed is absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WakeRecord {
    /// The workload's HPA. Absent for a Job.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hpa: String,
    /// The Job, where a JobWaker resumed one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Who raised the replicas: queuewake (Direct), the HPA, or someone else.
    pub trigger: Trigger,
    /// Abandoned went back to zero first. Unobserved ended while queuewake could not see its pods.
    pub outcome: WakeOutcome,
    /// When the replicas were raised.
    pub raised_at: MicroTime,
    /// The same in words.
    pub summary: String,
    /// From work to replicas raised. Absent if there was no work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake_latency_seconds: Option<f64>,
    /// From replicas raised to the first Ready pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cold_start_seconds: Option<f64>,
    /// From work to the first item taken off the queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_to_first_work_seconds: Option<f64>,
    /// How long it had been at zero.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slept_seconds: Option<f64>,
    /// How long the pod's images took to pull, by its Events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_pull_seconds: Option<f64>,
    /// Each step, in seconds after raisedAt.
    #[serde(default)]
    pub timeline: Timeline,
    /// What it is stuck on, or was when it was given up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stuck: Option<Stuck>,
}

impl WakeRecord {
    pub fn has_ended(&self) -> bool {
        self.outcome != WakeOutcome::InProgress
    }

    /// Adds it to a list of the latest wakes, or brings its entry there up to date.
    pub fn keep_in(&self, wakes: &mut Vec<Self>, most: usize) {
        match wakes.iter_mut().find(|kept| kept.is_same_wake(self)) {
            Some(kept) => kept.clone_from(self),
            None => wakes.push(self.clone()),
        }
        wakes.drain(..wakes.len().saturating_sub(most));
    }

    pub fn is_same_wake(&self, other: &Self) -> bool {
        (&self.hpa, &self.raised_at) == (&other.hpa, &other.raised_at)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Trigger {
    Direct,
    #[serde(rename = "HPA")]
    Hpa,
    Other,
}

impl Trigger {
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "Direct",
            Self::Hpa => "HPA",
            Self::Other => "Other",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WakeOutcome {
    InProgress,
    Completed,
    Abandoned,
    TimedOut,
    Unobserved,
}

impl WakeOutcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::InProgress => "InProgress",
            Self::Completed => "Completed",
            Self::Abandoned => "Abandoned",
            Self::TimedOut => "TimedOut",
            Self::Unobserved => "Unobserved",
        }
    }

    /// It was given up, so the steps that it lacks never came.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Abandoned | Self::TimedOut)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    /// The oldest item became ready, where the broker stores that time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work_enqueued: Option<f64>,
    /// A read first found work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work_seen: Option<f64>,
    /// The pod was created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_created: Option<f64>,
    /// Its last scheduling gate was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gates_removed: Option<f64>,
    /// It was bound to a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduled: Option<f64>,
    /// Its init containers were done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initialized: Option<f64>,
    /// All its containers had started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<f64>,
    /// It was Ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<f64>,
    /// A read found that an item had been taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_work: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Stuck {
    /// A stable name for the cause.
    pub reason: String,
    /// The cause in words.
    pub message: String,
}

impl Stuck {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        // Other controllers write these messages, and a status must stay small.
        let mut message: String = message.into();
        message.truncate(message.floor_char_boundary(1024));
        Self { reason: reason.into(), message }
    }
}
