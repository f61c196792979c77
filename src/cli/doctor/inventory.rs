//! What the checks work on: the objects of a cluster or of some files.

use std::collections::BTreeMap;

use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscaler, HorizontalPodAutoscalerCondition};
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use serde_json::Value;

use super::report::Unchecked;
use crate::api::{JobWaker, Key, QueueBroker, QueueSignal, QueueSignalStatus, SleepMode};
use crate::runtime::metrics_api::Api;
use crate::scaling::workload::{Hpa, Labels, Route};

/// A fact, or why it is not known.
pub type Gathered<T> = Result<T, String>;

pub struct Inventory {
    pub signals: Gathered<BTreeMap<Key, QueueSignal>>,
    pub brokers: Gathered<BTreeMap<Key, QueueBroker>>,
    /// What is wrong with a broker's Secrets, where files hold them. In a cluster the broker's status says.
    pub secret_faults: BTreeMap<Key, String>,
    /// Every HPA, ours or not.
    pub hpas: Vec<HorizontalPodAutoscaler>,
    pub autoscalers: Vec<Autoscaler>,
    pub wakers: Gathered<Vec<JobWaker>>,
    pub services: Gathered<Vec<Service>>,
    /// `None` for files.
    pub cluster: Option<Installation>,
    pub unchecked: Vec<Unchecked>,
}

/// An HPA that reads one of our metrics.
pub struct Autoscaler {
    pub key: Key,
    pub object: HorizontalPodAutoscaler,
    pub hpa: Hpa,
    /// `None` if it does not exist.
    pub workload: Gathered<Option<TargetWorkload>>,
}

pub struct TargetWorkload {
    pub object: Value,
    /// `None` for files.
    pub replicas: Option<u32>,
    /// The reason for each pod that is stuck in Pending.
    pub pending: Gathered<Vec<String>>,
}

pub struct Installation {
    pub has_crds: bool,
    pub allows_zero: Gathered<bool>,
    /// From 1.36 an HPA wakes only what it put to sleep itself.
    pub needs_scaled_to_zero: bool,
    pub api_services: Gathered<Vec<ApiService>>,
    pub permissions: Vec<(Permission, Gathered<bool>)>,
}

pub struct ApiService {
    pub api: Api,
    pub name: String,
    /// `None` where kube-apiserver itself answers.
    pub service: Option<Key>,
    pub is_ours: bool,
    /// `None` while it is available.
    pub unavailable_because: Option<String>,
}

/// An RBAC permission that an account needs. An empty part stands for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub account: Key,
    pub verb: &'static str,
    pub group: String,
    /// With its subresource, as in `deployments/scale`.
    pub resource: String,
    pub object: Key,
}

impl Inventory {
    /// The signals that a metric of this HPA selects.
    pub fn selected<'a>(&'a self, hpa: &'a Key, route: &'a Route) -> impl Iterator<Item = &'a QueueSignal> {
        let from_namespace = self.signals.iter().flat_map(|signals| signals.range(hpa.sibling("")..));
        from_namespace
            .take_while(|(key, _)| key.namespace == hpa.namespace)
            .filter(|(key, signal)| route.selects(Labels { key, labels: signal.labels() }))
            .map(|(_, signal)| signal)
    }

    pub fn signals_of<'a>(&'a self, autoscaler: &'a Autoscaler) -> impl Iterator<Item = &'a QueueSignal> {
        autoscaler.hpa.metrics.iter().flat_map(|metric| self.selected(&autoscaler.key, &metric.route))
    }

    /// One of its signals has `sleep: Direct`, and it leaves the last step to queuewake.
    pub fn has_direct_sleep(&self, autoscaler: &Autoscaler) -> bool {
        autoscaler.hpa.min_replicas > 0 && self.signals_of(autoscaler).any(|it| it.spec.sleep == SleepMode::Direct)
    }
}

impl Autoscaler {
    pub fn title(&self) -> String {
        format!("HorizontalPodAutoscaler {}", self.key)
    }

    pub fn workload_title(&self) -> String {
        format!("{} {}", self.hpa.target.kind, self.key.sibling(&self.hpa.target.name))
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
