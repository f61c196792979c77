//! The types that every layer shares: the custom resources, and the Kubernetes values that go with them.
//!
//! Doc comments on a resource's fields are what `kubectl explain` shows.

mod broker;
mod canary;
mod clock;
mod job_waker;
mod metric;
mod schema;
mod signal;
#[cfg(test)]
mod tests;
mod values;
mod wake;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use broker::{Connection, QueueBroker, QueueBrokerSpec, QueueBrokerStatus, SecretValues, join_ports, secret_text};
pub use canary::{
    BaselineStatus, CanaryPolicy, CanaryPolicySpec, CanaryPolicyStatus, Check, CheckResult, DependencySpec,
    LimitedQuery, Measures, OnFailure, PackedJson, Phase,
};
pub use clock::Now;
pub use job_waker::{
    ContainerSize, JobEntry, JobStep, JobWaker, JobWakerSpec, JobWakerStatus, Resizing, Resources, Tier, WAKER_LABEL,
    WhenResizeUnsupported,
};
pub use metric::{Metric, MetricUnavailable, MetricValue, Milli};
pub use signal::{
    AWAKE_UNTIL, BusyPodStatus, Day, Pin, QueueSignal, QueueSignalSpec, QueueSignalStatus, QueueStatus, SizingStatus,
    SleepMode, Source, SourceSpec, State, TIME_ZONE_RULE, WakeMode, Warm, WarmWindow, WarningStatus, WhenMissing,
    WhenStale, awake_until, time_zone,
};
pub use values::conditions::{ConditionBuilder, find_condition, true_condition};
pub use values::duration::GoDuration;
pub use values::key::{Key, in_namespace};
pub use values::names;
pub use values::pod::{DELETION_COST, Exit, Pod, PodStage};
pub use values::quantity::ExactQuantity;
pub use values::scale::{Scale, ScaleTarget};
pub use values::selector::Selector;
pub use values::selector::index::{LabelIndex, NameIndex, SelectorIndex};
pub use wake::lookup::{Lookup, LookupResult};
pub use wake::record::{Stuck, Timeline, Trigger, WakeOutcome, WakeRecord};

pub const GROUP: &str = "queuewake.dev";
pub const API_VERSION: &str = "queuewake.dev/v1alpha1";

/// The definitions of all our resources.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![QueueBroker::crd(), QueueSignal::crd(), CanaryPolicy::crd(), JobWaker::crd()]
}
