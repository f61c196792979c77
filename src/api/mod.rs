//! The types that every layer shares: the custom resources, and the Kubernetes values that go with them.
//!
//! Doc comments on a resource's fields are what `kubectl explain` shows.

mod broker;
mod canary;
mod canary_status;
mod clock;
mod conditions;
mod connection;
mod duration;
mod job_waker;
mod job_waker_status;
mod later;
mod lookup;
mod metric;
pub mod names;
mod pod;
mod quantity;
mod rules;
mod scale;
mod selector;
mod signal;
mod signal_status;
#[cfg(test)]
mod tests;
mod tls;
mod wake_record;

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, Resource, ResourceExt};

pub use broker::{QueueBroker, QueueBrokerSpec, QueueBrokerStatus};
pub use canary::{CanaryPolicy, CanaryPolicySpec, DependencySpec, LimitedQuery, OnFailure};
pub use canary_status::{BaselineStatus, CanaryPolicyStatus, Check, CheckResult, Measures, Phase};
pub use clock::Now;
pub use conditions::{Conditions, find_condition, true_condition};
pub use connection::{Connection, SecretValues, secret_text};
pub use duration::GoDuration;
pub use job_waker::{ContainerSize, JobWaker, JobWakerSpec, Resources, Tier, WAKER_LABEL, WhenResizeUnsupported};
pub use job_waker_status::{JobEntry, JobStep, JobWakerStatus, Resizing};
pub use lookup::{Lookup, LookupResult};
pub use metric::{Metric, MetricUnavailable, MetricValue, Milli};
pub use pod::{Exit, Pod, Step};
pub use quantity::ExactQuantity;
#[cfg(test)]
pub use rules::OBJECT_NAME;
pub use scale::{Scale, ScaleTarget};
pub use selector::Selector;
pub use signal::{
    AWAKE_UNTIL, Pin, QueueSignal, QueueSignalSpec, Source, SourceSpec, WakeMode, WhenMissing, WhenStale, awake_until,
};
pub use signal_status::{QueueSignalStatus, QueueStatus, State, WarningStatus};
pub use wake_record::{Stuck, Timeline, Trigger, WakeOutcome, WakeRecord};

pub const GROUP: &str = "queuewake.dev";
pub const API_VERSION: &str = "queuewake.dev/v1alpha1";

/// The definitions of all our resources.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![QueueBroker::crd(), QueueSignal::crd(), CanaryPolicy::crd(), JobWaker::crd()]
}

/// The namespace and name of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &impl Resource) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }

    /// Another object in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(&self.namespace, name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The entries of one namespace, found without a scan of the others.
pub fn in_namespace<'a, V>(map: &'a BTreeMap<Key, V>, namespace: &str) -> impl Iterator<Item = (&'a Key, &'a V)> {
    map.range(Key::new(namespace, "")..).take_while(move |(key, _)| key.namespace == namespace)
}
