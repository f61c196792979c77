//! Finds the server that holds each key: the only one, the primary that Sentinels name, or a cluster's node.
//!
//! A primary that was replaced while it was cut off still calls itself one.
//! So with Sentinel or Cluster each read begins with a lookup, which asks other servers.

mod address;
mod cluster;
mod discovery_node;
#[cfg(test)]
mod fuzz;
mod node;
mod redirect;
mod sentinel;
mod slots;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use parking_lot::Mutex;
use queuewake_core::{Address, ErrorKind, READ_DEADLINE, ReadError};
use tokio::time::Instant;

use self::cluster::Cluster;
pub use self::node::{Node, Route};
pub use self::redirect::{MAX_REDIRECTS, Redirect, unsettled};
use self::sentinel::Sentinels;
use self::slots::SlotMap;
use crate::connection::Listener;
use crate::settings::{Access, Topology};
use crate::{Settings, errors, time};

/// How long a node with no slots keeps its connections after the last redirect to it. Longer than a poll.
const REDIRECT_TTL: Duration = Duration::from_secs(120);

/// One node's clock serves for all, so that time does not jump between replies, until it is silent for this long.
const CLOCK_TTL: Duration = Duration::from_secs(60);

/// Who holds which keys, as one lookup found it.
pub struct TopologyView(SlotMap<Arc<Node>>);

impl TopologyView {
    pub fn primaries(&self) -> Vec<Arc<Node>> {
        let distinct: HashMap<_, _> = self.0.each_owner().map(|node| (node.counts.address(), node)).collect();
        distinct.into_values().cloned().collect()
    }

    pub fn owner(&self, key: &[u8]) -> Result<Route, ReadError> {
        let node = self.0.owner_of(key).ok_or_else(cluster::no_owner)?;
        Ok(Route { node: node.clone(), asking: false })
    }
}

pub type ViewResult = Result<Arc<TopologyView>, ReadError>;

enum PrimaryFinder {
    Single(Address),
    Sentinel(Sentinels),
    Cluster(Cluster),
}

struct Lookups {
    finder: PrimaryFinder,
    /// When the latest began, and its outcome.
    latest: Option<(Instant, ViewResult)>,
    owners: Option<SlotMap<Address>>,
}

struct KnownNode {
    node: Arc<Node>,
    /// When a redirect last led to it.
    redirected: Option<Instant>,
}

struct ServerClock {
    of: Address,
    read_at: Instant,
    /// Seconds by which it is ahead of ours.
    offset: f64,
}

/// All the servers of one broker, and the connections to them.
pub struct Servers {
    topology: Topology,
    access: Access,
    listener: Arc<dyn Listener>,
    nodes: Mutex<HashMap<Address, KnownNode>>,
    lookups: tokio::sync::Mutex<Lookups>,
    clock: Mutex<Option<ServerClock>>,
}

impl Servers {
    pub fn new(Settings { topology, server: access }: Settings, listener: Arc<dyn Listener>) -> Self {
        let finder = match topology.clone() {
            Topology::Single(address) => PrimaryFinder::Single(address),
            Topology::Sentinel { master, addresses, access } => {
                PrimaryFinder::Sentinel(Sentinels::new(master, addresses, &access))
            }
            Topology::Cluster(seeds) => PrimaryFinder::Cluster(Cluster::new(seeds, access.clone())),
        };
        let lookups = tokio::sync::Mutex::new(Lookups { finder, latest: None, owners: None });
        Self { topology, access, listener, nodes: Mutex::default(), lookups, clock: Mutex::default() }
    }

    /// As configured.
    pub fn addresses(&self) -> &[Address] {
        match &self.topology {
            Topology::Single(address) => std::slice::from_ref(address),
            Topology::Sentinel { addresses, .. } | Topology::Cluster(addresses) => addresses,
        }
    }

    /// The number of the database that is read.
    pub fn database(&self) -> u32 {
        self.access.database
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.topology, Topology::Cluster(_))
    }

    /// For a read that ran out of time, at whichever server.
    pub fn timeout(&self) -> ReadError {
        if let Topology::Single(address) = &self.topology {
            return errors::timeout(address);
        }
        let message = format!(
            "a Redis primary did not answer within {READ_DEADLINE:?}; check the network, its policies and the servers' load"
        );
        ReadError::new(ErrorKind::Timeout, message)
    }

    /// A view that is no older than this call. Reads that overlap share a lookup.
    pub fn view(self: &Arc<Self>) -> BoxFuture<'static, ViewResult> {
        if let Topology::Single(address) = &self.topology {
            return ready(Ok(Arc::new(TopologyView(SlotMap::whole(self.node(address, None)))))).boxed();
        }
        let servers = self.clone();
        let asked = Instant::now();
        // In a task of its own, so that a lookup that is too slow for this read still prepares the next.
        async move {
            let lookup = tokio::spawn(servers.clone().lookup(asked));
            lookup.await.unwrap_or_else(|_| Err(servers.timeout()))
        }
        .boxed()
    }

    async fn lookup(self: Arc<Self>, asked: Instant) -> ViewResult {
        let lookups = &mut *self.lookups.lock().await;
        if let Some((_, outcome)) = lookups.latest.as_ref().filter(|(began, _)| *began > asked) {
            return outcome.clone();
        }
        let began = Instant::now();
        let owners = match &mut lookups.finder {
            PrimaryFinder::Single(address) => Ok(SlotMap::whole(address.clone())),
            PrimaryFinder::Sentinel(sentinels) => sentinels.primary().await.map(SlotMap::whole),
            PrimaryFinder::Cluster(cluster) => cluster.owners().await,
        };
        let outcome = owners.map(|owners| {
            let view = TopologyView(owners.map(|address| self.node(address, None)));
            let is_recent = |redirected: Instant| redirected.elapsed() < REDIRECT_TTL;
            let holders = owners.holders();
            self.nodes
                .lock()
                .retain(|address, known| holders.contains(address) || known.redirected.is_some_and(is_recent));
            // A key's new server pushes nothing until the key has been read there.
            if lookups.owners.as_ref().is_some_and(|before| *before != owners) {
                self.listener.lost();
            }
            lookups.owners = Some(owners);
            Arc::new(view)
        });
        lookups.latest = Some((began, outcome.clone()));
        outcome
    }

    fn node(&self, address: &Address, redirected: Option<Instant>) -> Arc<Node> {
        let mut nodes = self.nodes.lock();
        let known = nodes.entry(address.clone()).or_insert_with(|| {
            let announced = !matches!(self.topology, Topology::Single(_));
            KnownNode { node: Arc::new(Node::new(address, &self.access, announced, self.listener.clone())), redirected }
        });
        known.redirected = redirected.or(known.redirected);
        known.node.clone()
    }

    /// Where a cluster's node sent us.
    pub fn follow(&self, redirect: &Redirect) -> Route {
        Route { node: self.node(&redirect.to, Some(Instant::now())), asking: redirect.asking }
    }

    /// The server's time, carried forward from its last reply.
    pub fn now(&self) -> f64 {
        time::local() + self.clock.lock().as_ref().map_or(0.0, |clock| clock.offset)
    }

    /// Call it when a node has answered.
    pub fn read_clock(&self, node: &Node) {
        let mut clock = self.clock.lock();
        let address = node.counts.address();
        let is_replaceable =
            |clock: &ServerClock| !self.is_cluster() || clock.of == *address || clock.read_at.elapsed() > CLOCK_TTL;
        if clock.as_ref().is_none_or(is_replaceable) {
            *clock =
                Some(ServerClock { of: address.clone(), read_at: Instant::now(), offset: node.counts.clock_offset() });
        }
    }
}
