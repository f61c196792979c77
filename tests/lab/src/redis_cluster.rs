//! A Redis Cluster.

use anyhow::ensure;
use tempfile::TempDir;

use crate::{Authority, Port, Redis, eventually, scratch, with_long_timeout};

const SLOTS: [[&str; 2]; 3] = [["0", "5460"], ["5461", "10922"], ["10923", "16383"]];

/// Four real nodes: three primaries with a third of the slots each, in order, and a replica of the first.
///
/// No node is taken for failed until `cluster-node-timeout` is lowered, so a slow machine starts no failover.
#[derive(Debug)]
pub struct RedisCluster {
    /// By their plain ports.
    pub nodes: Vec<Redis>,
    /// Each node's name in the cluster.
    pub ids: Vec<String>,
    /// Each node's port for TLS.
    pub tls_ports: Vec<Port>,
    /// Signs the nodes' certificate, which is for `127.0.0.1`.
    pub authority: Authority,
    _folder: TempDir,
}

impl RedisCluster {
    /// Starts the nodes, and waits until all agree.
    pub async fn start() -> Self {
        let (authority, folder) = (Authority::new("lab-redis-cluster-ca"), scratch("redis-cluster"));
        let (certificate, key) = authority.server(&["127.0.0.1"]).write(folder.path(), "server");
        scratch::write(folder.path(), "ca.crt", authority.certificate());
        let [certificate, key, ca] =
            [certificate, key, folder.path().join("ca.crt")].map(|path| path.display().to_string());
        let (mut nodes, mut ids, mut tls_ports) = (Vec::<Redis>::new(), Vec::new(), Vec::new());
        for index in 0..4 {
            let tls_port = Port::reserve();
            let arguments = [
                ["--cluster-enabled", "yes"],
                ["--cluster-node-timeout", "600000"],
                // Gossip would otherwise be as slow as that time-out allows.
                ["--cluster-ping-interval", "200"],
                ["--repl-diskless-sync-delay", "0"],
                ["--enable-debug-command", "local"],
                ["--tls-port", &tls_port.to_string()],
                ["--tls-cert-file", &certificate],
                ["--tls-key-file", &key],
                ["--tls-ca-cert-file", &ca],
                ["--tls-auth-clients", "no"],
            ];
            let node = Redis::start_with(arguments.as_flattened()).await;
            node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]).await;
            if let Some([first, last]) = SLOTS.get(index) {
                node.run(&["CLUSTER", "ADDSLOTSRANGE", first, last]).await;
            }
            for other in &nodes {
                node.run(&["CLUSTER", "MEET", "127.0.0.1", &other.address().port().to_string()]).await;
            }
            ids.push(node.query(&["CLUSTER", "MYID"]).await);
            nodes.push(node);
            tls_ports.push(tls_port);
        }
        let cluster = Self { nodes, ids, tls_ports, authority, _folder: folder };
        cluster.settle(0).await;
        cluster.nodes[3].run(&["CLUSTER", "REPLICATE", &cluster.ids[0]]).await;
        cluster.settle(1).await;
        cluster
    }

    /// Waits until every node serves, and knows the others and this many replicas, which are in sync.
    pub async fn settle(&self, replicas: usize) {
        for node in &self.nodes {
            with_long_timeout(eventually("the cluster agrees", async || {
                let known: String = node.query(&["CLUSTER", "NODES"]).await;
                let roles = ["master", "slave"].map(|role| known.matches(role).count());
                ensure!(roles == [self.nodes.len() - replicas, replicas] && !known.contains("fail"), "{known}");
                let state: String = node.query(&["CLUSTER", "INFO"]).await;
                ensure!(state.contains("cluster_state:ok"), "{state}");
                let replication: String = node.query(&["INFO", "replication"]).await;
                ensure!(!replication.contains("master_link_status:down"), "{replication}");
                Ok(())
            }))
            .await;
        }
    }

    /// Cuts a node off from the others' gossip, or joins it again. Clients still reach it.
    pub async fn cut_off(&self, node: usize, is_cut_off: bool) {
        // It alone speaks TLS on the bus, so that neither side understands the other.
        self.nodes[node].run(&["CONFIG", "SET", "tls-cluster", if is_cut_off { "yes" } else { "no" }]).await;
        for other in self.ids.iter().filter(|id| **id != self.ids[node]) {
            self.nodes[node].run(&["DEBUG", "CLUSTERLINK", "KILL", "ALL", other]).await;
        }
    }

    /// Marks the slot of `key` as on its way between two nodes.
    pub async fn begin_move(&self, key: &str, from: usize, to: usize) {
        let slot = self.slot(key).await;
        self.nodes[to].run(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &self.ids[from]]).await;
        self.nodes[from].run(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &self.ids[to]]).await;
    }

    /// Moves one key of such a slot.
    pub async fn migrate(&self, key: &str, from: usize, to: usize) {
        let port = self.nodes[to].address().port().to_string();
        self.nodes[from].run(&["MIGRATE", "127.0.0.1", &port, key, "0", "60000"]).await;
    }

    /// Hands the slot over, once its keys have moved. The other nodes learn of it by gossip.
    pub async fn end_move(&self, key: &str, from: usize, to: usize) {
        let slot = self.slot(key).await;
        for node in [to, from] {
            self.nodes[node].run(&["CLUSTER", "SETSLOT", &slot, "NODE", &self.ids[to]]).await;
        }
    }

    async fn slot(&self, key: &str) -> String {
        self.nodes[0].query::<u16>(&["CLUSTER", "KEYSLOT", key]).await.to_string()
    }
}
