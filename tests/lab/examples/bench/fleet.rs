//! One scenario's workloads.
//!
//! Each is created asleep and woken once. Putting one back to sleep would either take the HPA's minutes, or go behind
//! the back of the autoscaler that is being measured.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams};
use queuewake_lab::{Cluster, Hpa, LONG_TIMEOUT, MetricsApi, Namespace, Version, Worker, unique, within};
use serde_json::{Value, json};

use crate::observer::Observer;
use crate::queues::Queues;
use crate::scenario::Scenario;

#[derive(Clone, Copy)]
struct Kind {
    group: &'static str,
    version: &'static str,
    name: &'static str,
}

const BROKER: Kind = Kind { group: "queuewake.dev", version: "v1alpha1", name: "QueueBroker" };
const SIGNAL: Kind = Kind { name: "QueueSignal", ..BROKER };
const HPA: Kind = Kind { group: "autoscaling", version: "v2", name: "HorizontalPodAutoscaler" };
const DEPLOYMENT: Kind = Kind { group: "apps", version: "v1", name: "Deployment" };
const SCALED_OBJECT: Kind = Kind { group: "keda.sh", version: "v1alpha1", name: "ScaledObject" };
const BROKER_NAME: &str = "main";

/// From this release, an HPA wakes only a workload that it took to zero itself.
const WAKES_ONLY_ITS_OWN: Version = Version { major: 1, minor: 36 };

/// As many as queuewake makes at once.
const WRITES_AT_ONCE: usize = 16;

/// A workload's Deployment, queue and autoscaling objects all bear its name.
pub struct Fleet<'a> {
    pub scenario: Scenario,
    cluster: &'a Cluster,
    namespace: &'a Namespace,
    queues: Queues<'a>,
    observer: Observer,
}

impl<'a> Fleet<'a> {
    pub async fn start(
        scenario: Scenario,
        cluster: &'a Cluster,
        namespace: &'a Namespace,
        queues: Queues<'a>,
    ) -> Result<Self> {
        let is_older = cluster.version() < WAKES_ONLY_ITS_OWN;
        ensure!(is_older, "workloads are created at zero, which needs Kubernetes 1.35 or older");
        let observer = Observer::start(cluster, namespace.name()).await?;
        let fleet = Self { scenario, cluster, namespace, queues, observer };
        if !scenario.is_keda() {
            fleet.create(BROKER, BROKER_NAME, fleet.queues.broker()).await?;
        }
        Ok(fleet)
    }

    /// Creates a Deployment at zero that nothing scales, and returns its name.
    pub async fn add_bare(&self) -> Result<String> {
        let name = unique("worker");
        self.post(DEPLOYMENT, Worker::idle(&name).replicas(0).manifest()).await?;
        Ok(name)
    }

    /// Creates a sleeping workload with an empty queue, and returns its name.
    pub async fn add(&self) -> Result<String> {
        let name = self.add_bare().await?;
        self.queues.create(&name).await;
        if self.scenario.is_keda() {
            let spec = json!({
                "scaleTargetRef": {"name": name},
                "pollingInterval": self.scenario.period().as_secs(),
                "triggers": [self.queues.trigger(&name)],
            });
            self.create(SCALED_OBJECT, &name, spec).await?;
        } else {
            let wake = if self.scenario == Scenario::Hpa { "HPA" } else { "Direct" };
            let spec = json!({"broker": BROKER_NAME, "source": self.queues.source(&name), "wake": wake,
                "linger": "30s", "sleepDespite": ["NeverSeen"]});
            self.create(SIGNAL, &name, spec).await?;
            self.post(HPA, Hpa::new(&name).metric(MetricsApi::External, &name, "queue_depth", 100).manifest()).await?;
        }
        Ok(name)
    }

    /// Waits until whoever is to wake the workload has seen its queue empty.
    pub async fn await_watched(&self, name: &str) -> Result<()> {
        let check = async || match self.scenario {
            Scenario::Keda | Scenario::KedaFast => self.has_condition(SCALED_OBJECT, name, "Active", "False").await,
            Scenario::Hpa => self.has_condition(HPA, name, "ScalingActive", "True").await,
            Scenario::Redis | Scenario::Classic | Scenario::Quorum => {
                let status = self.status(SIGNAL, name).await?;
                ensure!(status["state"] == "Fresh", "{status}");
                Ok(())
            }
        };
        within(LONG_TIMEOUT, &format!("the queue of {name} is watched"), check).await
    }

    /// Adds this many, and waits until all are watched.
    pub async fn add_watched(&self, count: usize) -> Result<Vec<String>> {
        let names: Vec<_> = stream::iter(0..count).map(|_| self.add()).buffered(WRITES_AT_ONCE).try_collect().await?;
        stream::iter(&names).map(|name| self.await_watched(name)).buffered(4).try_collect::<()>().await?;
        Ok(names)
    }

    /// Gives each of them work at once.
    pub async fn time_messages(&self, names: &[String]) -> Result<Duration> {
        let sends = stream::iter(names).map(|name| self.queues.send(name)).buffer_unordered(names.len());
        self.observer.time(names, sends.try_collect()).await
    }

    pub async fn time_bare_writes(&self, names: &[String]) -> Result<Duration> {
        let writes = stream::iter(names).map(|name| self.observer.raise(name)).buffer_unordered(WRITES_AT_ONCE);
        self.observer.time(names, writes.try_collect()).await
    }

    /// Returns once the pod is ready, so that the work of starting it does not fall into the next wake.
    pub async fn time_message(&self, name: &str) -> Result<Duration> {
        let took = self.time_messages(&[name.to_owned()]).await?;
        self.observer.await_pod(name).await.map(|()| took)
    }

    pub async fn time_bare_write(&self, name: &str) -> Result<Duration> {
        let took = self.time_bare_writes(&[name.to_owned()]).await?;
        self.observer.await_pod(name).await.map(|()| took)
    }

    /// The path at which its HPA reads a workload's depth.
    pub fn metric_path(&self, name: &str) -> String {
        let (metric, label) = match self.scenario.is_keda() {
            true => (format!("s0-{}-{name}", self.queues.scaler()), "scaledobject.keda.sh%2Fname"),
            false => ("queue_depth".to_owned(), "signal"),
        };
        let namespace = self.namespace.name();
        format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{metric}?labelSelector={label}%3D{name}")
    }

    /// Removes all of a workload that costs CPU. Its idle pod stays, as stopping it would disturb the next wake.
    pub async fn retire(&self, name: &str) -> Result<()> {
        let kinds: &[Kind] = if self.scenario.is_keda() { &[SCALED_OBJECT] } else { &[HPA, SIGNAL] };
        for &kind in kinds {
            self.api(kind).delete(name, &DeleteParams::default()).await?;
        }
        self.queues.delete(name).await;
        Ok(())
    }

    pub async fn stop(self) -> Result<()> {
        if !self.scenario.is_keda() {
            self.api(BROKER).delete(BROKER_NAME, &DeleteParams::default()).await?;
        }
        Ok(())
    }

    async fn create(&self, kind: Kind, name: &str, spec: Value) -> Result<()> {
        let version = format!("{}/{}", kind.group, kind.version);
        let object = json!({"apiVersion": version, "kind": kind.name, "metadata": {"name": name}, "spec": spec});
        self.post(kind, object).await
    }

    async fn post(&self, kind: Kind, object: Value) -> Result<()> {
        self.api(kind).create(&PostParams::default(), &serde_json::from_value(object)?).await?;
        Ok(())
    }

    async fn has_condition(&self, kind: Kind, name: &str, condition: &str, value: &str) -> Result<()> {
        let status = self.status(kind, name).await?;
        let conditions = status["conditions"].as_array().context("no conditions yet")?;
        ensure!(conditions.iter().any(|found| found["type"] == condition && found["status"] == value), "{status}");
        Ok(())
    }

    async fn status(&self, kind: Kind, name: &str) -> Result<Value> {
        Ok(self.api(kind).get(name).await?.data["status"].take())
    }

    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(kind.group, kind.version, kind.name));
        Api::namespaced_with(self.cluster.client(), self.namespace.name(), &resource)
    }
}
