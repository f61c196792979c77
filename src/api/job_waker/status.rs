//! What a JobWaker reports, and the ledger by which any replica can go on with its work.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tier::ContainerSize;
use crate::api::WakeRecord;
use crate::api::schema::lenient;

/// Its Jobs, and why any that is called for does not run. A count that is unknown is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobWakerStatus {
    /// The generation of the spec that this is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What needs attention, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The Jobs that the depth calls for, at most maxActive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wanted: Option<u32>,
    /// Its Jobs that run, whoever resumed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active: Option<u32>,
    /// Its suspended Jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<u32>,
    /// Jobs with its label that are left alone, because another controller manages them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub foreign: Option<u32>,
    /// The depth beyond what the active Jobs cover, while another Job is wanted and none is left to resume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unserved_depth: Option<i64>,
    /// The unfinished Jobs that it has resumed or is about to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<JobEntry>,
    /// The timelines of the last few resumed Jobs, and of any that is still starting, oldest first.
    #[serde(default, deserialize_with = "lenient::known_items", skip_serializing_if = "Vec::is_empty")]
    pub wakes: Vec<WakeRecord>,
    /// Ready, Blocked, Starved and WakeStuck.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// One Job in the ledger. The entry is written before the Job is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobEntry {
    /// The Job.
    pub name: String,
    /// Its uid.
    pub uid: String,
    /// Resuming and Suspending are writes that may or may not have been made.
    pub step: JobStep,
    /// When the step began.
    pub since: MicroTime,
    /// The depth at that time.
    pub depth: i64,
    /// The minDepth of its tier. Absent if it runs as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<u32>,
    /// The minDepth of the last tier that the scheduler had no room for. Only smaller ones are tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub too_large: Option<u32>,
    /// The server can resize it, a smaller tier exists, and none of its pods is known to have been scheduled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_step_down: bool,
    /// Its own resources, over which each tier is laid.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub original: Vec<ContainerSize>,
    /// A resize that may or may not have been made, and has had no Event yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resizing: Option<Resizing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resizing {
    /// The containers as they are to be.
    pub to: Vec<ContainerSize>,
    /// Each value, old and new.
    pub changes: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum JobStep {
    Resuming,
    Resumed,
    Suspending,
    Suspended,
}
