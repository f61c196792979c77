//! The status of a `CanaryPolicy`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::packed::PackedJson;

/// The verdict and its evidence. What is unknown is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CanaryPolicyStatus {
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Baseline while the workload may not sleep, then Running, and then a verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The phase, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What to do now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
    /// When the run began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When the run will end, or ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Time>,
    /// Each check, as it stands so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// Figures of the run that no check limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measures: Option<Measures>,
    /// The workload before the run, and what sleeping would have saved then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<BaselineStatus>,
    /// What the verdict is computed from. Its form depends on its version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub evidence: Option<PackedJson>,
    /// Finished is True once there is a verdict. Passed is True, False, or Unknown before that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// So that no release's CRD prunes another's evidence.
fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Baseline,
    Running,
    Passed,
    Failed,
    Inconclusive,
}

impl Phase {
    pub const ALL: [Self; 5] = [Self::Baseline, Self::Running, Self::Passed, Self::Failed, Self::Inconclusive];

    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "Baseline",
            Self::Running => "Running",
            Self::Passed => "Passed",
            Self::Failed => "Failed",
            Self::Inconclusive => "Inconclusive",
        }
    }

    pub fn is_verdict(self) -> bool {
        !matches!(self, Self::Baseline | Self::Running)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// A stable name.
    pub name: String,
    /// Unknown makes a run Inconclusive. Skipped had nothing to go on.
    pub result: CheckResult,
    /// What was found. A range is an estimate's bounds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<String>,
    /// What is allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
    /// The same figure before the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    /// How many samples the figure rests on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub samples: Option<i64>,
    /// Why, where the result is not Pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CheckResult {
    Pass,
    Fail,
    Unknown,
    Skipped,
}

impl CheckResult {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "Pass",
            Self::Fail => "Fail",
            Self::Unknown => "Unknown",
            Self::Skipped => "Skipped",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Measures {
    /// How long the run has lasted.
    pub elapsed_seconds: f64,
    /// Time at zero replicas.
    pub idle_seconds: f64,
    /// Time with no fresh reading.
    pub blind_seconds: f64,
    /// Replicas times hours, over the time that was observed.
    pub replica_hours: f64,
    /// The same as a daily rate, to compare with the baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica_hours_per_day: Option<f64>,
    /// Wakes that work caused.
    pub wakes: i64,
    /// Those whose sleep was shorter than the cold start that ended it.
    pub short_sleeps: i64,
    /// Items finished a second while workers were up and had work. Absent where they cannot be counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drained_per_second: Option<f64>,
    /// The SLO less the p95 of cold starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slo_left_seconds: Option<f64>,
    /// Idle time times podHour, less the wait on wakes times waitMinute.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saving: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BaselineStatus {
    /// How much time the record covers.
    pub observed_seconds: f64,
    /// How many busy periods it holds.
    pub busy_periods: i64,
    /// The p95 of their peak ages: its lower bound, or as stated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_age_p95_seconds: Option<f64>,
    /// As recorded, or as stated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica_hours_per_day: Option<f64>,
    /// How long it would have slept, given linger and the HPA's scale-down window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_hours_per_day: Option<f64>,
    /// How often it would have been woken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wakes_per_day: Option<f64>,
    /// That idle time times podHour, before the cost of cold starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saving_per_day: Option<f64>,
}
