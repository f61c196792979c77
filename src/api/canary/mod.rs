//! `CanaryPolicy`: what a workload must show before scale-to-zero is called safe for it.

#![allow(clippy::duplicated_attributes, reason = "clippy takes two printer columns of one type for a repeat")]

mod packed;
mod status;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::packed::PackedJson;
pub use self::status::{BaselineStatus, CanaryPolicyStatus, Check, CheckResult, Measures, Phase};
use crate::api::GoDuration;
use crate::api::broker::{Url, ValueFrom};
use crate::api::schema::rules::{between, object_name, rule, scheme};

/// Judges whether scale-to-zero is safe, and pays, for the workload of one HPA.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "queuewake.dev", version = "v1alpha1", kind = "CanaryPolicy", plural = "canarypolicies", namespaced)]
#[kube(status = "CanaryPolicyStatus", category = "queuewake")]
#[kube(doc = "Judges whether scale-to-zero is safe, and pays, for the workload of one HPA.")]
#[kube(printcolumn(name = "HPA", type_ = "string", json_path = ".spec.hpa"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Wakes", type_ = "integer", json_path = ".status.measures.wakes"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message"))]
#[schemars(transform = object_name("hpa", "HorizontalPodAutoscaler"))]
#[serde(rename_all = "camelCase")]
pub struct CanaryPolicySpec {
    /// The HPA, in this namespace. The run starts when its minReplicas is 0, or its signals have sleep: Direct.
    #[schemars(length(min = 1, max = 253))]
    pub hpa: String,
    /// The longest that a message may wait.
    #[schemars(transform = between("1s", "8760h"))]
    pub slo: GoDuration,
    /// How long the run lasts.
    #[serde(default = "hours::<24>")]
    #[schemars(transform = between("10s", "8760h"))]
    pub duration: GoDuration,
    /// The fewest wakes, caused by work, on which a run can pass.
    #[serde(default = "default_min_wakes")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub min_wakes: u32,
    /// The limit on the p95 of cold starts, as a share of the SLO.
    #[serde(default = "percent::<25>")]
    #[schemars(range(min = 0, max = 100))]
    pub max_cold_start_percent: f64,
    /// The share of the run that may lack fresh readings.
    #[serde(default = "percent::<5>")]
    #[schemars(range(min = 0, max = 100))]
    pub max_blind_percent: f64,
    /// KeepAwake serves this HPA a depth of at least 1 after a failure, until the policy is changed or deleted.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// What the run's waits are compared with.
    #[serde(default)]
    pub baseline: BaselineSpec,
    /// Limits on a service that the workers call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dependency: Option<DependencySpec>,
    /// Prices, in any one currency.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<CostSpec>,
}

fn hours<const N: u64>() -> GoDuration {
    GoDuration::seconds(N * 3600)
}

fn percent<const N: u8>() -> f64 {
    N.into()
}

fn default_min_wakes() -> u32 {
    5
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Report,
    KeepAwake,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BaselineSpec {
    /// How much of the time before the run is remembered.
    #[serde(default = "hours::<168>")]
    #[schemars(transform = between("10s", "8760h"))]
    pub window: GoDuration,
    /// How much the p95 of each busy period's peak age may exceed the baseline's.
    #[serde(default = "default_max_age_increase")]
    #[schemars(transform = between("0s", "8760h"))]
    pub max_age_increase: GoDuration,
    /// Without a baseline the run is Inconclusive, where otherwise the comparison is skipped.
    #[serde(default)]
    pub required: bool,
    /// The baseline's p95, stated. It wins over what was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(transform = between("0s", "8760h"))]
    pub oldest_age_p95: Option<GoDuration>,
    /// The baseline's replica-hours a day, stated. It wins over what was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub replica_hours_per_day: Option<f64>,
}

fn default_max_age_increase() -> GoDuration {
    GoDuration::seconds(30)
}

impl Default for BaselineSpec {
    fn default() -> Self {
        Self {
            window: hours::<168>(),
            max_age_increase: default_max_age_increase(),
            required: false,
            oldest_age_p95: None,
            replica_hours_per_day: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = scheme("prometheusUrl", &["http", "https"]))]
#[schemars(transform = rule("!self.prometheusUrl.matches('^[^/]*//[^/]*@')", "leave the login out, and use bearerTokenFrom").at("prometheusUrl"))]
#[schemars(transform = rule("has(self.errorRate) || has(self.saturation)", "give errorRate, saturation or both"))]
pub struct DependencySpec {
    /// Prometheus, as in `http://prometheus.monitoring:9090`, with any path prefix.
    pub prometheus_url: Url,
    /// A bearer token, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bearer_token_from: Option<ValueFrom>,
    /// The dependency's error rate. It is exported as queuewake_dependency_error_rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_rate: Option<LimitedQuery>,
    /// How full the dependency is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saturation: Option<LimitedQuery>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LimitedQuery {
    /// PromQL. Of several series, the highest counts.
    #[schemars(length(min = 1, max = 4096))]
    pub query: String,
    /// The run fails as soon as the result is above this.
    pub max: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CostSpec {
    /// One pod for one hour.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub pod_hour: f64,
    /// One minute for which work waits on a wake.
    #[serde(default)]
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub wait_minute: f64,
}
