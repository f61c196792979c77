use std::path::PathBuf;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscaler, HorizontalPodAutoscalerCondition};
use k8s_openapi::api::core::v1::{self as core, Event, Pod, ServiceAccount};
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};

use super::{Cluster, Kubectl, apply, audit};
use crate::runtime::RUNTIME;
use crate::{eventually, eventually_eq, with_long_timeout};

/// Long enough for a demo that is left running.
const TOKEN_SECONDS: u32 = 30 * 24 * 3600;

/// A namespace, used as an administrator. Dropping it starts its deletion, so that its HPAs and pods stop costing CPU.
pub struct Namespace {
    name: String,
    client: Client,
    kubeconfig: PathBuf,
    audit_log: PathBuf,
}

impl Namespace {
    pub(super) async fn create(cluster: &Cluster, name: &str) -> Self {
        cluster.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await;
        let namespace = Self {
            name: name.to_owned(),
            client: cluster.client(),
            kubeconfig: cluster.kubeconfig().to_owned(),
            audit_log: cluster.plane.audit_log(),
        };
        let accounts = namespace.api::<ServiceAccount>();
        with_long_timeout(eventually("the namespace can take pods", async || Ok(accounts.get("default").await?))).await;
        namespace
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its objects of one kind.
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType: Default>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    /// Applies YAML or JSON documents, a [`Worker`](crate::Worker) or an [`Hpa`](crate::Hpa).
    pub async fn apply(&self, manifest: impl ToString) -> Vec<DynamicObject> {
        self.try_apply(manifest).await.unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Like [`apply`](Self::apply), but returns the server's refusal. An unknown field is refused.
    pub async fn try_apply(&self, manifest: impl ToString) -> anyhow::Result<Vec<DynamicObject>> {
        apply::apply(&self.client, &self.name, &manifest.to_string()).await
    }

    /// Runs kubectl here.
    pub async fn kubectl(&self, arguments: &[&str]) -> Kubectl {
        Kubectl::run(&self.kubeconfig, &[&["--namespace", &self.name], arguments].concat()).await
    }

    /// A token for a service account, which is created, with no permissions, if it does not exist.
    pub async fn token(&self, account: &str) -> String {
        self.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}})).await;
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let accounts = self.api::<ServiceAccount>();
        let granted: Value =
            accounts.create_subresource("token", account, &PostParams::default(), &request).await.expect("get a token");
        granted["status"]["token"].as_str().expect("a granted request holds a token").to_owned()
    }

    /// The replicas that a Deployment or StatefulSet asks for.
    pub async fn replicas(&self, workload: &str) -> i32 {
        let scale = match self.api::<Deployment>().get_scale(workload).await {
            Err(kube::Error::Api(status)) if status.code == 404 => self.api::<StatefulSet>().get_scale(workload).await,
            other => other,
        };
        let scale = scale.unwrap_or_else(|error| panic!("cannot read the replicas of {workload}: {error}"));
        scale.spec.and_then(|spec| spec.replicas).unwrap_or(0)
    }

    /// Waits until [`replicas`](Self::replicas) is `count`.
    pub async fn await_replicas(&self, workload: &str, count: i32) {
        let what = format!("{}/{workload} has {count} replicas", self.name);
        eventually_eq(&what, count, async || self.replicas(workload).await).await;
    }

    /// Sets a Deployment's replicas, as `kubectl scale` does.
    pub async fn scale(&self, deployment: &str, replicas: i32) {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        let scaled = self.api::<Deployment>().patch_scale(deployment, &PatchParams::default(), &patch).await;
        scaled.unwrap_or_else(|error| panic!("cannot scale {deployment}: {error}"));
    }

    /// The pods labelled `app=WORKLOAD`, as a [`Worker`](crate::Worker)'s are, including those on their way out.
    pub async fn pods(&self, workload: &str) -> Vec<Pod> {
        let selector = ListParams::default().labels(&format!("app={workload}"));
        self.api().list(&selector).await.expect("list pods").items
    }

    /// The Events about objects of this name.
    pub async fn events(&self, object: &str) -> Vec<Event> {
        let selector = ListParams::default().fields(&format!("involvedObject.name={object}"));
        self.api().list(&selector).await.expect("list Events").items
    }

    /// One of an HPA's conditions, such as `ScalingActive`.
    pub async fn hpa_condition(&self, hpa: &str, kind: &str) -> Option<HorizontalPodAutoscalerCondition> {
        let hpa = self.api::<HorizontalPodAutoscaler>().get(hpa).await.expect("read the HPA");
        hpa.status?.conditions?.into_iter().find(|condition| condition.type_ == kind)
    }

    /// Waits until the one HPA of this Deployment or StatefulSet has begun and finished `count` syncs, counted from
    /// the first poll. With [`steady`](crate::steady), it shows that the HPA had its chance and did nothing.
    pub async fn hpa_syncs(&self, workload: &str, count: usize) {
        audit::hpa_syncs(&self.audit_log, &self.name, workload, count).await;
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let (namespaces, name) = (Api::<core::Namespace>::all(self.client.clone()), self.name.clone());
        RUNTIME.spawn(async move { namespaces.delete(&name, &DeleteParams::default()).await.map(drop) });
    }
}
