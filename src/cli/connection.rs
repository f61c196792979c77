//! The flags that choose a cluster and a namespace, as kubectl's do.

use std::path::PathBuf;

use anyhow::{Context, ensure};

use crate::api::names::is_namespace;
use crate::k8s;
use crate::scaling::workload::needs_scaled_to_zero;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Cluster")]
pub struct Args {
    /// A kubeconfig [default: KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// One of the kubeconfig's contexts [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
}

/// A cluster that has answered.
pub struct ClusterConnection {
    pub client: kube::Client,
    pub namespace: String,
}

impl ClusterConnection {
    /// Whether this cluster's HPAs wake only the workloads that they took to zero themselves.
    pub async fn needs_scaled_to_zero(&self) -> anyhow::Result<bool> {
        let version = k8s::within_deadline(self.client.apiserver_version()).await;
        Ok(needs_scaled_to_zero(&version.context("cannot read the cluster's version")?))
    }
}

impl Args {
    /// The value of `-n`, for a command that reads files.
    pub fn given_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    pub async fn connect(&self) -> anyhow::Result<ClusterConnection> {
        let config = k8s::configure(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        let namespace = self.given_namespace().unwrap_or(&config.default_namespace);
        ensure!(
            is_namespace(namespace),
            "{namespace:?} is not a namespace's name: use lower-case letters, digits and '-'"
        );
        Ok(ClusterConnection { namespace: namespace.to_owned(), client: k8s::connect(&config).await? })
    }
}
