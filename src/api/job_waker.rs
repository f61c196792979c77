//! `JobWaker`: which suspended Jobs a signal resumes, how many, and at what size.

#![allow(clippy::duplicated_attributes, reason = "clippy takes two printer columns of one type for a repeat")]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::CustomResource;
use schemars::transform::Transform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::duration::GoDuration;
use super::job_waker_status::JobWakerStatus;
use super::rules::{Rule, between, object_name, rule};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tier {
    /// The depth from which it is called for. The lowest tier also serves any smaller depth.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub min_depth: u32,
    /// Containers and init containers, by name. What a tier does not name stays as the Job has it.
    #[schemars(length(min = 1, max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    #[schemars(transform = sound_sizes)]
    pub containers: Vec<ContainerSize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContainerSize {
    /// A container or an init container of the Job.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Its requests and limits.
    pub resources: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// As in a container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub requests: BTreeMap<String, Quantity>,
    /// As in a container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub limits: BTreeMap<String, Quantity>,
}

fn quantities(_: &mut SchemaGenerator) -> Schema {
    let pattern = "^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$";
    json_schema!({
        "type": "object",
        "maxProperties": 16,
        "additionalProperties": {"x-kubernetes-int-or-string": true, "pattern": pattern, "maxLength": 40, "minimum": 0},
    })
}

/// On the list, because the status holds sizes too, and those are the Job's own.
fn sound_sizes(list: &mut Schema) {
    let Some(Ok(size)) = list.get_mut("items").map(<&mut Schema>::try_from) else { return };
    for mut rule in [under_request(), fractional("requests"), fractional("limits")] {
        rule.transform(size);
    }
}

fn under_request() -> Rule {
    let (requests, limits) = ("self.resources.requests", "self.resources.limits");
    let is_under =
        format!("r in {limits} && quantity(string({limits}[r])).isLessThan(quantity(string({requests}[r])))");
    rule(
        &format!("!has({requests}) || !has({limits}) || !{requests}.exists(r, {is_under})"),
        "a limit is under its request: raise it",
    )
    .naming(&format!(
        "'the limit of %s for container %s is under its request: raise it'.format([{requests}.filter(r, {is_under})[0], self.name])"
    ))
}

/// An extended resource has a domain in its name.
fn fractional(field: &str) -> Rule {
    let values = format!("self.resources.{field}");
    // isInteger() is false for 2000m and for 2.0.
    let number = format!("quantity(string({values}[r])).asApproximateFloat()");
    let is_part = format!("r.contains('/') && !r.contains('kubernetes.io/') && {number} != double(int({number}))");
    rule(&format!("!has({values}) || !{values}.exists(r, {is_part})"), "a GPU or other device is not a whole number")
        .naming(&format!(
            "'%s for container %s is fractional: write a whole number'.format([{values}.filter(r, {is_part})[0], self.name])"
        ))
}
