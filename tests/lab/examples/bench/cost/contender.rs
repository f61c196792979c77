//! The autoscaler that is measured, as processes and addresses.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use queuewake_lab::{Adapter, Cluster, Namespace, Port, Process};

use crate::keda::{Keda, Release};

/// Either one runs as this user, so that the audit log tells its writes from all others.
pub const USER: &str = "system:serviceaccount:queuewake:queuewake";

/// At its default of 20 requests a second, KEDA would take minutes to set up a thousand. Sleepers make none.
const KEDA_CLIENT_LIMITS: [&str; 2] = ["--kube-api-qps=500", "--kube-api-burst=1000"];

pub enum Contender {
    Queuewake(Adapter),
    Keda { operator: Keda, server: (Process, [Port; 2]), _namespace: Namespace },
}

impl Contender {
    pub async fn start(cluster: &Cluster, queuewake: &Path, keda: Option<&Release>) -> Result<Self> {
        let Some(release) = keda else { return Ok(Self::Queuewake(Adapter::start(cluster, queuewake).await)) };
        let namespace = cluster.namespace_named("queuewake").await;
        let kubeconfig = cluster.kubeconfig_for(&namespace.token("queuewake").await);
        let grant = ["create", "clusterrolebinding", "keda", "--clusterrole=cluster-admin", "--user", USER];
        cluster.kubectl(&grant).await.ok();
        let operator = Keda::start(release, cluster, &kubeconfig, &KEDA_CLIENT_LIMITS).await?;
        let server = operator.serve_metrics(release, &kubeconfig).await?;
        Ok(Self::Keda { operator, server, _namespace: namespace })
    }

    pub fn processes(&self) -> Vec<&Process> {
        match self {
            Self::Queuewake(adapter) => vec![adapter.process()],
            Self::Keda { operator, server, .. } => vec![&operator.process, &server.0],
        }
    }

    /// Where it serves the external metrics API.
    pub fn api_address(&self) -> SocketAddr {
        match self {
            Self::Queuewake(adapter) => adapter.secure_address(),
            Self::Keda { server, .. } => server.1[0].address(),
        }
    }

    /// Reads its `/metrics`, as Prometheus does.
    pub async fn scrape(&self) -> Result<String> {
        let address = match self {
            Self::Queuewake(adapter) => adapter.metrics_address(),
            Self::Keda { operator, .. } => operator.metrics_address(),
        };
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(http.get(format!("http://{address}/metrics")).send().await?.error_for_status()?.text().await?)
    }
}

/// How many series of a metric have this value.
pub fn count(metrics: &str, name: &str, value: &str) -> usize {
    let values = metrics.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once(' '));
    values.filter(|(_, found)| *found == value).count()
}
