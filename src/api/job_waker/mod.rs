//! `JobWaker`: which suspended Jobs a signal resumes, how many, and at what size.

#![allow(clippy::duplicated_attributes, reason = "clippy takes two printer columns of one type for a repeat")]

mod status;
mod tier;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::status::{JobEntry, JobStep, JobWakerStatus, Resizing};
pub use self::tier::{ContainerSize, Resources, Tier};
use crate::api::GoDuration;
use crate::api::schema::rules::{between, object_name};

/// On a Job, the name of the JobWaker that may resume it.
pub const WAKER_LABEL: &str = "queuewake.dev/waker";

/// Resumes suspended Jobs while a queue has a backlog, sized to the backlog and the quota.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "queuewake.dev", version = "v1alpha1", kind = "JobWaker", namespaced)]
#[kube(status = "JobWakerStatus", category = "queuewake")]
#[kube(doc = "Resumes suspended Jobs while a queue has a backlog, sized to the backlog and the quota.")]
#[kube(printcolumn(name = "Signal", type_ = "string", json_path = ".spec.signal"))]
#[kube(printcolumn(name = "Wanted", type_ = "integer", json_path = ".status.wanted"))]
#[kube(printcolumn(name = "Active", type_ = "integer", json_path = ".status.active"))]
#[kube(printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waiting"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message"))]
#[kube(validation = kube::core::Rule::new("size(self.metadata.name) <= 63")
    .message("use a name of at most 63 characters: Jobs carry it in a label"))]
#[schemars(transform = object_name("signal", "QueueSignal"))]
#[serde(rename_all = "camelCase")]
pub struct JobWakerSpec {
    /// The QueueSignal, in this namespace.
    #[schemars(length(min = 1, max = 253))]
    pub signal: String,
    /// One Job runs for each this many items of depth, rounded up.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub depth_per_job: u32,
    /// The most Jobs that run at once. 0 resumes none.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = 256))]
    pub max_active: u32,
    /// A resumed Job with no pod scheduled after this long goes down one tier.
    #[serde(default = "default_step_down_after")]
    #[schemars(transform = between("1s", "24h"))]
    pub step_down_after: GoDuration,
    /// What becomes of a Job whose server will not change its resources, as before Kubernetes 1.36.
    #[serde(default)]
    pub when_resize_unsupported: WhenResizeUnsupported,
    /// Sizes, by depth. Without any, a Job is resumed as it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["minDepth"]))]
    pub tiers: Vec<Tier>,
}

fn one() -> u32 {
    1
}

fn default_step_down_after() -> GoDuration {
    GoDuration::seconds(120)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenResizeUnsupported {
    #[default]
    Resume,
    Wait,
}
