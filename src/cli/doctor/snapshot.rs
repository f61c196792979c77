//! All that the checks know.

use std::collections::BTreeMap;

use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscaler, HorizontalPodAutoscalerCondition};
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use serde_json::Value;

use super::report::Unchecked;
use crate::api::{JobWaker, Key, QueueBroker, QueueSignal, QueueSignalStatus};
use crate::runtime::metrics_api::Api;
use crate::scaling::workload::{Hpa, Labels, Route};

/// A fact, or why it is not known.
pub type Seen<T> = Result<T, String>;

pub struct Snapshot {
    pub signals: Seen<BTreeMap<Key, QueueSignal>>,
    pub brokers: Seen<BTreeMap<Key, QueueBroker>>,
    /// What is wrong with a broker's Secrets, where files hold them. In a cluster the broker's status says.
    pub secret_faults: BTreeMap<Key, String>,
    /// Every HPA, ours or not.
    pub hpas: Vec<HorizontalPodAutoscaler>,
    pub scalers: Vec<Scaler>,
    pub wakers: Seen<Vec<JobWaker>>,
    pub services: Seen<Vec<Service>>,
    /// `None` for files.
    pub cluster: Option<Cluster>,
    pub unchecked: Vec<Unchecked>,
}

/// An HPA that reads one of our metrics.
pub struct Scaler {
    pub key: Key,
    pub object: HorizontalPodAutoscaler,
    pub hpa: Hpa,
    /// `None` if it does not exist.
    pub workload: Seen<Option<Workload>>,
}

pub struct Workload {
    pub object: Value,
    /// `None` for files.
    pub replicas: Option<u32>,
    /// Why each of its pods that is Pending for more than a moment is so.
    pub pending: Seen<Vec<String>>,
}

pub struct Cluster {
    pub has_crds: bool,
    pub allows_zero: Seen<bool>,
    /// From 1.36 an HPA wakes only what it put to sleep itself.
    pub needs_scaled_to_zero: bool,
    pub api_services: Seen<Vec<ApiService>>,
    pub rights: Vec<(Right, Seen<bool>)>,
}

pub struct ApiService {
    pub api: Api,
    pub name: String,
    /// `None` where kube-apiserver itself answers.
    pub service: Option<Key>,
    pub is_ours: bool,
    /// Why it is not available.
    pub trouble: Option<String>,
}

/// Something that an account must be allowed. An empty part stands for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub account: Key,
    pub verb: &'static str,
    pub group: String,
    /// With its subresource, as in `deployments/scale`.
    pub resource: String,
    pub object: Key,
}

impl Snapshot {
    /// The signals that a metric of this HPA selects.
    pub fn selected<'a>(&'a self, hpa: &'a Key, route: &'a Route) -> impl Iterator<Item = &'a QueueSignal> {
        let from_namespace = self.signals.iter().flat_map(|signals| signals.range(hpa.sibling("")..));
        from_namespace
            .take_while(|(key, _)| key.namespace == hpa.namespace)
            .filter(|(key, signal)| route.selects(Labels { key, labels: signal.labels() }))
            .map(|(_, signal)| signal)
    }

    pub fn signals_of<'a>(&'a self, scaler: &'a Scaler) -> impl Iterator<Item = &'a QueueSignal> {
        scaler.hpa.metrics.iter().flat_map(|metric| self.selected(&scaler.key, &metric.route))
    }
}

impl Scaler {
    pub fn title(&self) -> String {
        format!("HorizontalPodAutoscaler {}", self.key)
    }

    pub fn condition(&self, name: &str) -> Option<&HorizontalPodAutoscalerCondition> {
        self.object.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == name)
    }

    pub fn max_replicas(&self) -> u32 {
        u32::try_from(self.object.spec.max_replicas).unwrap_or(0)
    }
}

/// The status, if it describes the present spec.
pub fn current_status(signal: &QueueSignal) -> Option<&QueueSignalStatus> {
    signal.status.as_ref().filter(|status| status.observed_generation == signal.metadata.generation)
}

/// The API group through which a metric is asked for.
pub fn group_of(route: &Route) -> &'static str {
    match route {
        Route::External(_) => Api::External.group(),
        Route::Object(_) => Api::CustomV1beta2.group(),
    }
}
