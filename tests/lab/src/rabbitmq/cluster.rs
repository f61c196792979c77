//! Several RabbitMQ nodes as one broker.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{Epmd, NodeSetup, RabbitMq};
use crate::{runtime, scratch, server};

impl RabbitMq {
    /// Starts a cluster of your own. Each node costs as much as one from [`start`](Self::start).
    pub async fn start_cluster<const NODES: usize>() -> [Self; NODES] {
        let epmd = Epmd::start().await;
        let setups: [_; NODES] = std::array::from_fn(|_| NodeSetup::new(server("rabbitmq-server"), epmd.clone()));
        let mut configuration = String::from("cluster_formation.peer_discovery_backend = classic_config\n");
        for (number, setup) in (1..).zip(&setups) {
            configuration += &format!("cluster_formation.classic_config.nodes.{number} = {}\n", setup.node_name());
        }
        let cookie: String = std::iter::repeat_with(fastrand::uppercase).take(32).collect();
        let nodes = setups.map(|setup| {
            setup.configure(&configuration);
            scratch::write(setup.folder.path(), ".erlang.cookie", &cookie);
            let file = setup.folder.path().join(".erlang.cookie");
            fs::set_permissions(file, fs::Permissions::from_mode(0o400)).expect("protect the cookie");
            Self { process: setup.launch(), setup, http: runtime::http() }
        });
        Self::all_ready(&nodes).await;
        nodes
    }

    /// Starts the nodes that have ended, all at once, since a node waits for a majority of its cluster.
    pub async fn revive(nodes: &mut [Self]) {
        for node in nodes.iter_mut().filter(|node| node.process.exit_status().is_some()) {
            node.process = node.setup.launch();
        }
        Self::all_ready(nodes).await;
    }

    async fn all_ready(nodes: &[Self]) {
        for node in nodes {
            node.ready().await;
        }
        for node in nodes {
            let joined = async || {
                let seen = node.try_api(reqwest::Method::GET, &["vhosts", "/"], serde_json::Value::Null).await?;
                let seen = &seen["cluster_state"];
                anyhow::ensure!(nodes.iter().all(|peer| seen[peer.name()] == "running"), "it sees {seen}");
                Ok(())
            };
            node.process.ready(joined).await;
        }
    }

    /// The node's name in its cluster.
    pub fn name(&self) -> String {
        self.setup.node_name()
    }

    /// A vhost that exists, as reached through this node.
    pub fn vhost(&self, name: &str) -> super::Vhost<'_> {
        super::Vhost::new(self, name)
    }

    /// Sets the share of memory above which the node raises its alarm. At 0 the whole cluster blocks publishers.
    pub async fn set_memory_watermark(&self, share: f64) {
        let mut command = self.setup.command("rabbitmqctl");
        command.args(["set_vm_memory_high_watermark", &share.to_string()]);
        let control = crate::Process::spawn("rabbitmqctl", &mut command);
        let status = tokio::time::timeout(crate::LONG_TIMEOUT, control.exited()).await;
        assert!(status.is_ok_and(|status| status.success()), "rabbitmqctl failed: {}", control.logs());
    }
}
