//! A cluster of its own, and replicas that register themselves in it.

use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Event, Secret};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{Api, ListParams, Patch, PatchParams};
use queuewake_lab::{
    Adapter, Cluster, ClusterOptions, Namespace, Port, Process, ensure, eventually, eventually_eq, with_long_timeout,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::stage::BINARY;

pub const EXTERNAL: &str = "v1beta1.external.metrics.k8s.io";
pub const CUSTOM: &str = "v1beta2.custom.metrics.k8s.io";
pub const OLD_CUSTOM: &str = "v1beta1.custom.metrics.k8s.io";
pub const ALL: [&str; 3] = [EXTERNAL, CUSTOM, OLD_CUSTOM];
pub const OWNER: &str = "queuewake-registration";
pub const RBAC: &str = include_str!("../../lab/src/adapter/rbac.yaml");
/// This also makes the replicas check their registration every second.
pub const SELF_MADE: &[&str] = &["--certificate-lifetime=60s"];

/// A cluster with the CRDs, the lab's permissions and a Service, but no APIService.
pub struct Fixture {
    pub namespace: Namespace,
    kubeconfig: std::path::PathBuf,
    pub cluster: Cluster,
}

impl Fixture {
    pub async fn new() -> Self {
        // As on OpenShift.
        let api_server_arguments = vec!["--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into()];
        let cluster = Cluster::start_with(ClusterOptions { api_server_arguments, ..Default::default() }).await;
        cluster.apply(include_str!("../../../deploy/crds/queuewake.yaml")).await;
        let namespace = cluster.namespace_named("queuewake").await;
        cluster.apply(RBAC).await;
        let spec = json!({"type": "ExternalName", "externalName": "localhost"});
        namespace
            .apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "queuewake"}, "spec": spec}))
            .await;
        Self { kubeconfig: cluster.kubeconfig_for(&namespace.token("queuewake").await), namespace, cluster }
    }

    /// The API server sends its requests to the port `routed`.
    pub fn launch(&self, secure: Port, routed: u16, flags: &[&str]) -> Replica {
        let (mut command, metrics) = (Command::new(BINARY), Port::reserve());
        command.args(["serve", "--namespace=queuewake", "--bind-address=127.0.0.1", "--register-apis=external,custom"]);
        command.args([format!("--secure-port={secure}"), format!("--service-port={routed}")]);
        command.args([format!("--metrics-address={}", metrics.address()), format!("--api-owner={OWNER}")]);
        command.arg("--kubeconfig").arg(&self.kubeconfig).args(flags).env_clear();
        Replica { process: Process::spawn("queuewake", &mut command), secure, metrics }
    }

    /// Two replicas that start at the same moment. The API server sends its requests to the first.
    pub fn launch_pair(&self, flags: &[&str]) -> [Replica; 2] {
        let ports = [Port::reserve(), Port::reserve()];
        let routed = ports[0].number();
        let pair = ports.map(|port| self.launch(port, routed, flags));
        for replica in &pair {
            replica.process.fail_waits_on_exit();
        }
        pair
    }

    /// Points an APIService at a Service that does not exist, as another adapter's manifest would.
    pub async fn give_to(&self, namespace: &str, name: &str) {
        let (version, group) = name.split_once('.').unwrap();
        let spec = json!({
            "group": group,
            "version": version,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": {"namespace": namespace, "name": "adapter", "port": 443},
        });
        let kind = "APIService";
        let object =
            json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.cluster.apply(object).await;
    }

    pub async fn events_naming(&self, adapter: &str) -> usize {
        let ours = ListParams::default().fields("reason=OwnedByAnotherAdapter");
        let events = Api::<Event>::all(self.cluster.client()).list(&ours).await.unwrap();
        events.iter().filter(|event| event.message.as_ref().is_some_and(|it| it.contains(adapter))).count()
    }

    pub fn api_services(&self) -> Api<APIService> {
        Api::all(self.cluster.client())
    }

    pub async fn api_service(&self, name: &str) -> Option<APIService> {
        self.api_services().get_opt(name).await.unwrap()
    }

    pub async fn bundle(&self, name: &str) -> Vec<CertificateDer<'static>> {
        let bundle = self.api_service(name).await.unwrap().spec.unwrap().ca_bundle.unwrap();
        certificates(&String::from_utf8(bundle.0).unwrap())
    }

    /// Asks for a value through the API server. There are no signals, and only the adapter says so.
    pub async fn read(&self, name: &str) -> Result<()> {
        let (version, group) = name.split_once('.').unwrap();
        let metric = if name == EXTERNAL {
            "queue_depth?labelSelector=signal"
        } else {
            "queuesignals.queuewake.dev/a/queue_depth"
        };
        let answer = self.cluster.get(&format!("/apis/{group}/{version}/namespaces/default/{metric}")).await;
        ensure!(matches!(&answer, Err(kube::Error::Api(it)) if it.message.starts_with("no QueueSignal")), "{answer:?}");
        Ok(())
    }

    /// After a failed check, the API server may wait 30 s before it tries an APIService again.
    pub async fn await_answer(&self, name: &str) {
        with_long_timeout(eventually(&format!("{name} answers"), async || self.read(name).await)).await;
    }

    pub async fn stored(&self, key: &str) -> String {
        let mut data = self.namespace.api::<Secret>().get("queuewake-ca").await.unwrap().data.unwrap();
        String::from_utf8(data.remove(key).unwrap().0).unwrap()
    }

    pub async fn store(&self, data: Value) {
        let patch = Patch::Merge(json!({"stringData": data}));
        self.namespace.api::<Secret>().patch("queuewake-ca", &PatchParams::default(), &patch).await.unwrap();
    }
}

pub struct Replica {
    pub process: Process,
    pub secure: Port,
    metrics: Port,
}

impl Replica {
    /// The certificate that a new connection gets, if this CA alone verifies it.
    pub async fn certificate_signed_by(&self, ca: &CertificateDer<'static>) -> Result<CertificateDer<'static>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(ca.clone())?;
        let provider = rustls::crypto::CryptoProvider::get_default().expect("the lab installs one").clone();
        let config = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(roots).with_no_client_auth();
        let stream = tokio::net::TcpStream::connect(self.secure.address()).await?;
        let stream =
            tokio_rustls::TlsConnector::from(Arc::new(config)).connect(Adapter::HOST.try_into()?, stream).await?;
        Ok(stream.get_ref().1.peer_certificates().context("no certificate")?[0].clone())
    }

    pub async fn await_signed_by(&self, ca: &CertificateDer<'static>) {
        self.process.ready(async || self.certificate_signed_by(ca).await).await;
    }

    pub async fn metrics(&self) -> String {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.get(format!("http://{}/metrics", self.metrics.address())).send().await.unwrap().text().await.unwrap()
    }

    pub async fn await_metric_line(&self, line: &str) {
        eventually_eq(&format!("/metrics has {line}"), true, async || self.metrics().await.contains(line)).await;
    }

    pub async fn await_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), async || {
            let logs = self.process.logs();
            ensure!(logs.contains(text), "{logs}");
            Ok(())
        })
        .await;
    }
}

pub fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::unwrap).collect()
}
