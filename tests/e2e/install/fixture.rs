//! A cluster of its own in which queuewake runs as pods, and ways to look at them.

use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::{Api, ResourceExt};
use queuewake_lab::{Cluster, ClusterOptions, Kubectl, ensure, eventually, with_long_timeout};
use serde_json::{Value, json};

use crate::stage::{BINARY, condition};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/queuewake");
pub const EXTERNAL: &str = "v1beta1.external.metrics.k8s.io";
pub const CUSTOM: [&str; 2] = ["v1beta1.custom.metrics.k8s.io", "v1beta2.custom.metrics.k8s.io"];

pub struct Fixture {
    pub cluster: Cluster,
    pub namespace: &'static str,
}

impl Fixture {
    pub async fn start(namespace: &'static str) -> Self {
        Self::start_as(namespace, "queuewake").await
    }

    pub async fn start_as(namespace: &'static str, account: &str) -> Self {
        let audited_user = Some(format!("system:serviceaccount:{namespace}:{account}"));
        // As on OpenShift.
        let api_server_arguments = vec!["--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into()];
        let options = ClusterOptions { route_services: true, audited_user, api_server_arguments, ..Default::default() };
        let cluster = Cluster::start_with(options).await;
        cluster.map_command("/queuewake", BINARY);
        Self { cluster, namespace }
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.cluster.kubectl(&[&["--namespace", self.namespace], arguments].concat()).await.ok()
    }

    /// Installs or upgrades the release, and waits for its pods.
    pub async fn release(&self, chart: &Path, values: &Value) {
        let folder = queuewake_lab::scratch("values");
        let file = folder.path().join("values.json");
        std::fs::write(&file, values.to_string()).unwrap();
        let (chart, file) = (chart.to_str().unwrap(), file.to_str().unwrap());
        self.cluster.helm(&["upgrade", "--install", "autoscaling", chart, "-n", self.namespace, "-f", file]).await.ok();
        self.await_rollout().await;
    }

    /// Waits until there are two ready pods of the current version, and no others.
    pub async fn await_rollout(&self) {
        self.await_pods(2).await;
    }

    async fn await_pods(&self, count: usize) {
        with_long_timeout(eventually("queuewake has rolled out", async || {
            let path = format!("/apis/apps/v1/namespaces/{}/deployments/queuewake", self.namespace);
            let (deployment, pods) = (self.cluster.get(&path).await?, self.pods().await);
            let status = &deployment["status"];
            let current = status["observedGeneration"] == deployment["metadata"]["generation"];
            let states = json!(Vec::from_iter(pods.iter().map(|pod| &pod.status)));
            let ready = status["updatedReplicas"] == count && status["readyReplicas"] == count && pods.len() == count;
            ensure!(current && ready, "{status} {states}");
            Ok(())
        }))
        .await;
    }

    /// Fails as soon as queuewake is refused a request.
    pub async fn with_no_request_forbidden<T>(&self, meanwhile: impl Future<Output = T>) -> T {
        queuewake_lab::steady("no permission is missing", Box::pin(meanwhile), async || {
            self.assert_nothing_forbidden();
            Ok(())
        })
        .await
    }

    pub fn assert_nothing_forbidden(&self) {
        for request in self.cluster.audited_requests("Forbidden") {
            let (code, message) =
                (&request["responseStatus"]["code"], request["responseStatus"]["message"].to_string());
            // A namespace that is being deleted takes no Event from anyone.
            assert!(*code != 403 || message.contains("being terminated"), "queuewake was refused: {message}");
        }
    }

    pub fn pod_api(&self) -> Api<Pod> {
        Api::namespaced(self.cluster.client(), self.namespace)
    }

    pub async fn pods(&self) -> Vec<Pod> {
        self.pod_api().list(&Default::default()).await.unwrap().items
    }

    /// Waits until a pod that exists holds the Lease.
    pub async fn leader(&self) -> Pod {
        let leases = Api::<Lease>::namespaced(self.cluster.client(), self.namespace);
        with_long_timeout(eventually("a pod leads", async || {
            let holder = leases.get("queuewake").await?.spec.and_then(|spec| spec.holder_identity).unwrap_or_default();
            self.pods().await.into_iter().find(|pod| holder.starts_with(&pod.name_any())).context(holder)
        }))
        .await
    }

    /// Behind a slow API server a follower may win a wake, which the leader then takes for someone else's.
    pub async fn with_no_follower(&self, meanwhile: impl Future<Output = ()>) {
        self.kubectl(&["scale", "deployment/queuewake", "--replicas=1"]).await;
        self.await_pods(1).await;
        self.leader().await;
        meanwhile.await;
        self.kubectl(&["scale", "deployment/queuewake", "--replicas=2"]).await;
        self.await_rollout().await;
    }

    pub async fn api_service(&self, name: &str) -> Option<APIService> {
        Api::all(self.cluster.client()).get_opt(name).await.unwrap()
    }

    /// Waits until the API is ours, with a checked certificate, and the API server reaches it.
    pub async fn await_serving(&self, name: &str) {
        with_long_timeout(eventually(&format!("{name} is available"), async || {
            let api = json!(self.api_service(name).await);
            ensure!(condition(&api["status"], "Available")["status"] == "True", "{}", api["status"]);
            assert_eq!(api["spec"]["service"]["namespace"], self.namespace);
            assert_ne!(api["spec"]["insecureSkipTLSVerify"], true);
            let (version, group) = name.split_once('.').unwrap();
            Ok(self.cluster.get(&format!("/apis/{group}/{version}")).await?)
        }))
        .await;
    }

    pub async fn await_unregistered(&self, name: &str) {
        with_long_timeout(queuewake_lab::eventually_eq(&format!("{name} is gone"), false, async || {
            self.api_service(name).await.is_some()
        }))
        .await;
    }

    /// The authorities that the API server trusts for an API, as PEM.
    pub async fn ca_bundle(&self, name: &str) -> String {
        let bundle = self.api_service(name).await.and_then(|api| api.spec?.ca_bundle).unwrap_or_default();
        String::from_utf8(bundle.0).unwrap()
    }

    /// Calls each pod on a new connection, which the API server would not open while its old one lasts.
    pub async fn call_pods(&self, authorities: &str, token: &str, path: &str) -> Result<()> {
        let folder = queuewake_lab::scratch("trust");
        let (kubeconfig, ca) = (folder.path().join("kubeconfig"), folder.path().join("ca.crt"));
        std::fs::write(&kubeconfig, "")?;
        std::fs::write(&ca, authorities)?;
        for pod in self.pods().await {
            let arguments = [
                format!("--server=https://{}:6443", ip(&pod)),
                format!("--tls-server-name=queuewake.{}.svc", self.namespace),
                format!("--certificate-authority={}", ca.display()),
                format!("--token={token}"),
                "get".into(),
                format!("--raw={path}"),
            ];
            let call = Kubectl::run(&kubeconfig, &arguments.each_ref().map(String::as_str)).await;
            ensure!(call.success, "{}", call.stderr);
        }
        Ok(())
    }
}

pub fn ip(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.pod_ip.as_deref()).expect("the pod has an address")
}

/// The text of a pod's `/metrics`.
pub async fn metrics(pod: &Pod) -> Result<String> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    Ok(client.get(format!("http://{}:8080/metrics", ip(pod))).send().await?.error_for_status()?.text().await?)
}
