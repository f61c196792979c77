//! A real Kubernetes control plane, with one stand-in node.

mod access;
mod apply;
mod audit;
mod control_plane;
mod kubectl;
mod namespace;
mod release;
mod services;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DynamicObject;
use kube::{Api, Client};
use serde_json::Value;
use tokio::task::JoinSet;

use self::control_plane::ControlPlane;
pub use self::kubectl::Kubectl;
pub use self::namespace::Namespace;
pub use self::release::KubernetesRelease;
use crate::node::Node;
use crate::{Pki, Process, Shared, eventually, unique, with_long_timeout};

/// How a [`Cluster`] differs from the usual one.
#[derive(Clone, Debug)]
pub struct ClusterOptions {
    /// Which control plane runs.
    pub release: KubernetesRelease,
    /// How often the HPA reads its metrics: 1 s by default, where a real cluster has 15 s.
    pub hpa_sync_period: Duration,
    /// More arguments for kube-apiserver.
    pub api_server_arguments: Vec<String>,
    /// More arguments for kube-controller-manager.
    pub controller_manager_arguments: Vec<String>,
    /// Whether a Deployment gets its pods. Without that, thousands of them cost the control plane little.
    pub run_deployments: bool,
    /// A port on loopback where kube-scheduler serves its metrics. By default it serves nothing.
    pub scheduler_port: Option<u16>,
    /// Lets the API server reach pods through Services, and nothing else: an [`Adapter`](crate::Adapter) cannot run.
    pub route_services: bool,
    /// A user whose requests [`Cluster::audited_requests`] returns.
    pub audited_user: Option<String>,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self {
            release: KubernetesRelease::Current,
            hpa_sync_period: Duration::from_secs(1),
            api_server_arguments: Vec::new(),
            controller_manager_arguments: Vec::new(),
            run_deployments: true,
            scheduler_port: None,
            route_services: false,
            audited_user: None,
        }
    }
}

/// A Kubernetes release, such as 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// The 1 of 1.34.
    pub major: u32,
    /// The 34 of 1.34.
    pub minor: u32,
}

/// Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, and a node that runs pods as processes.
pub struct Cluster {
    node: Node,
    _services: Option<JoinSet<()>>,
    _scheduler: Process,
    controller_manager: Process,
    api_server: Process,
    _etcd: Process,
    client: Client,
    version: Version,
    plane: ControlPlane,
}

impl Cluster {
    /// Starts a cluster of your own. That costs some ten seconds of CPU, so prefer [`shared`](Self::shared).
    pub async fn start() -> Self {
        Self::start_with(ClusterOptions::default()).await
    }

    /// Starts a cluster of your own, with options.
    pub async fn start_with(options: ClusterOptions) -> Self {
        let plane = ControlPlane::new(options);
        let client = access::client(&plane.kubeconfig).await;
        let etcd = plane.etcd().await;
        let api_server = plane.api_server(&client).await;
        let (controller_manager, scheduler) = (plane.controller_manager(), plane.scheduler());
        let node = Node::start(client.clone(), plane.url()).await;
        let services = plane.services(&client);

        let config_maps = Api::<ConfigMap>::namespaced(client.clone(), "kube-system");
        api_server.ready(async || Ok(config_maps.get("extension-apiserver-authentication").await?)).await;
        controller_manager.ready(async || Ok(config_maps.get("kube-root-ca.crt").await?)).await;
        let version = with_long_timeout(eventually("the API server tells its version", async || {
            let info = client.apiserver_version().await?;
            Ok(Version { major: info.major.parse()?, minor: info.minor.trim_end_matches('+').parse()? })
        }))
        .await;
        assert!(scheduler.exit_status().is_none(), "kube-scheduler has ended");
        Self {
            node,
            _services: services,
            _scheduler: scheduler,
            controller_manager,
            api_server,
            _etcd: etcd,
            client,
            version,
            plane,
        }
    }

    /// The cluster that all tests share. Keep to a [`namespace`](Self::namespace).
    pub async fn shared() -> &'static Self {
        static SHARED: Shared<Cluster> = Shared::new();
        SHARED.get(Self::start).await
    }

    /// The API server's release.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The authorities that the cluster trusts.
    pub fn pki(&self) -> &Pki {
        &self.plane.pki
    }

    /// `https://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.plane.url()
    }

    /// An administrator's client. It works from any runtime, and never retries.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.plane.kubeconfig
    }

    /// Writes a kubeconfig that logs in with a token, such as one from [`Namespace::token`].
    pub fn kubeconfig_for(&self, token: &str) -> PathBuf {
        self.plane.kubeconfig_for(token)
    }

    /// A client like [`client`](Self::client) that logs in with a token.
    pub async fn client_for(&self, token: &str) -> Client {
        access::client(&self.kubeconfig_for(token)).await
    }

    /// Runs kubectl as an administrator.
    pub async fn kubectl(&self, arguments: &[&str]) -> Kubectl {
        Kubectl::run(self.kubeconfig(), arguments).await
    }

    /// Runs helm as an administrator.
    pub async fn helm(&self, arguments: &[&str]) -> Kubectl {
        Kubectl::run_program("helm", self.kubeconfig(), arguments).await
    }

    /// The audit events of [`ClusterOptions::audited_user`]'s answered requests whose JSON contains the text.
    pub fn audited_requests(&self, containing: &str) -> Vec<Value> {
        audit::answered(&self.plane.audit_log(), containing)
    }

    /// Reads JSON from a path such as `/apis/external.metrics.k8s.io/v1beta1`, as an administrator.
    pub async fn get(&self, path: &str) -> kube::Result<Value> {
        self.client.request(get(path)).await
    }

    /// Applies YAML or JSON documents. A namespaced object that names no namespace goes to `default`.
    pub async fn apply(&self, manifest: impl ToString) -> Vec<DynamicObject> {
        self.try_apply(manifest).await.unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Like [`apply`](Self::apply), but returns the server's refusal. An unknown field is refused.
    pub async fn try_apply(&self, manifest: impl ToString) -> anyhow::Result<Vec<DynamicObject>> {
        apply::apply(&self.client, "default", &manifest.to_string()).await
    }

    /// Creates a namespace with a unique name that starts with `prefix`.
    pub async fn namespace(&self, prefix: &str) -> Namespace {
        self.namespace_named(&unique(prefix)).await
    }

    /// Creates a namespace with exactly this name.
    pub async fn namespace_named(&self, name: &str) -> Namespace {
        Namespace::create(self, name).await
    }

    /// Makes the node run `program` for a container whose command starts with `name`.
    pub fn map_command(&self, name: &str, program: impl Into<PathBuf>) {
        self.node.map_command(name, program.into());
    }

    /// Kills the API server. Its port stays reserved.
    pub async fn stop_api_server(&mut self) {
        self.api_server.kill().await;
    }

    /// Kills the API server if it runs, and starts it on the same port with the same data.
    pub async fn restart_api_server(&mut self) {
        self.stop_api_server().await;
        self.api_server = self.plane.api_server(&self.client).await;
    }

    /// The process of kube-apiserver.
    pub fn api_server(&self) -> &Process {
        &self.api_server
    }

    /// The process of kube-controller-manager, where the HPA runs.
    pub fn controller_manager(&self) -> &Process {
        &self.controller_manager
    }
}

fn get(path: &str) -> http::Request<Vec<u8>> {
    http::Request::get(path).body(Vec::new()).unwrap_or_else(|error| panic!("{path} is no path: {error}"))
}

/// Passes where the object's status has this condition set to `True`.
pub(crate) fn ensure_condition(object: &Value, condition: &str) -> anyhow::Result<()> {
    let conditions = object["status"]["conditions"].as_array().context("no conditions yet")?;
    let found = conditions.iter().find(|found| found["type"] == condition).context("no such condition yet")?;
    ensure!(found["status"] == "True", "{found}");
    Ok(())
}
