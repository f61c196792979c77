//! The flags that choose a cluster and a namespace, as kubectl's do.

use std::path::PathBuf;

use anyhow::ensure;

use crate::api::names::is_namespace;
use crate::k8s;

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
pub struct Connection {
    pub client: kube::Client,
    pub namespace: String,
}

impl Args {
    /// The value of `-n`, for a command that reads files.
    pub fn given_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let config = k8s::configure(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        let namespace = self.namespace.as_ref().filter(|name| !name.is_empty()).unwrap_or(&config.default_namespace);
        ensure!(
            is_namespace(namespace),
            "{namespace:?} is not a namespace's name: use lower-case letters, digits and '-'"
        );
        Ok(Connection { namespace: namespace.clone(), client: k8s::connect(&config).await? })
    }
}
