//! Finds the server that holds each key: the only one, the primary that Sentinels name, or a cluster's node.
//!
//! A primary that was replaced while it was cut off still calls itself one. So with Sentinel or Cluster each read begins
//! with a survey, which asks other servers.

mod cluster;
#[cfg(test)]
mod fuzz;
mod node;
mod redirect;
mod sentinel;
mod slots;
mod witness;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use parking_lot::Mutex;
use queuewake_core::{ErrorKind, READ_DEADLINE, ReadError};
use tokio::time::Instant;

use self::cluster::Cluster;
pub use self::node::{Node, Route};
pub use self::redirect::{MOST_REDIRECTS, Redirect, key_of, unsettled};
use self::sentinel::Sentinels;
use self::slots::SlotMap;
use crate::connection::Listener;
use crate::settings::{Access, Address, Topology};
use crate::{Settings, errors, time};

/// How long a node with no slots keeps its connections after the last redirect to it. Longer than a poll.
const GUEST_STAY: Duration = Duration::from_secs(120);

/// One node's clock serves for all, so that time does not jump between replies, until it is unheard for this long.
const CLOCK_TERM: Duration = Duration::from_secs(60);

/// Who holds which keys, as one survey found it.
pub struct View(SlotMap<Arc<Node>>);

impl View {
    pub fn primaries(&self) -> Vec<Arc<Node>> {
        let distinct: HashMap<_, _> = self.0.each_owner().map(|node| (node.counts.address(), node)).collect();
        distinct.into_values().cloned().collect()
    }

    pub fn owner(&self, key: &[u8]) -> Result<Route, ReadError> {
        let node = self.0.owner_of(key).ok_or_else(cluster::no_owner)?;
        Ok(Route { node: node.clone(), asking: false })
    }
}

pub type Surveyed = Result<Arc<View>, ReadError>;

enum Finder {
    Single(Address),
    Sentinel(Sentinels),
    Cluster(Cluster),
}

struct Surveys {
    finder: Finder,
    /// When the latest began, and its outcome.
    latest: Option<(Instant, Surveyed)>,
    owners: Option<SlotMap<Address>>,
}

struct Known {
    node: Arc<Node>,
    /// When a redirect last led to it.
    redirected: Option<Instant>,
}

struct Clock {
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
    nodes: Mutex<HashMap<Address, Known>>,
    surveys: tokio::sync::Mutex<Surveys>,
    clock: Mutex<Option<Clock>>,
}

impl Servers {
    pub fn new(Settings { topology, server: access }: Settings, listener: Arc<dyn Listener>) -> Self {
        let finder = match topology.clone() {
            Topology::Single(address) => Finder::Single(address),
            Topology::Sentinel { master, addresses, access } => {
                Finder::Sentinel(Sentinels::new(master, addresses, &access))
            }
            Topology::Cluster(seeds) => Finder::Cluster(Cluster::new(seeds, access.clone())),
        };
        let surveys = tokio::sync::Mutex::new(Surveys { finder, latest: None, owners: None });
        Self { topology, access, listener, nodes: Mutex::default(), surveys, clock: Mutex::default() }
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

    /// A view that is no older than this call. Reads that overlap share a survey.
    pub fn view(self: &Arc<Self>) -> BoxFuture<'static, Surveyed> {
        if let Topology::Single(address) = &self.topology {
            return ready(Ok(Arc::new(View(SlotMap::whole(self.node(address, None)))))).boxed();
        }
        let (servers, asked) = (self.clone(), Instant::now());
        // In a task of its own, so that a survey that is too slow for this read still prepares the next.
        async move {
            let survey = tokio::spawn(servers.clone().survey(asked));
            survey.await.unwrap_or_else(|_| Err(servers.timeout()))
        }
        .boxed()
    }

    async fn survey(self: Arc<Self>, asked: Instant) -> Surveyed {
        let surveys = &mut *self.surveys.lock().await;
        if let Some((_, outcome)) = surveys.latest.as_ref().filter(|(began, _)| *began > asked) {
            return outcome.clone();
        }
        let began = Instant::now();
        let owners = match &mut surveys.finder {
            Finder::Single(address) => Ok(SlotMap::whole(address.clone())),
            Finder::Sentinel(sentinels) => sentinels.primary().await.map(SlotMap::whole),
            Finder::Cluster(cluster) => cluster.owners().await,
        };
        let outcome = owners.map(|owners| {
            let view = View(owners.map(|address| self.node(address, None)));
            let is_guest = |redirected: Instant| redirected.elapsed() < GUEST_STAY;
            let holders = owners.holders();
            self.nodes
                .lock()
                .retain(|address, known| holders.contains(address) || known.redirected.is_some_and(is_guest));
            // A key's new server pushes nothing until the key has been read there.
            if surveys.owners.as_ref().is_some_and(|before| *before != owners) {
                self.listener.lost();
            }
            surveys.owners = Some(owners);
            Arc::new(view)
        });
        surveys.latest = Some((began, outcome.clone()));
        outcome
    }

    fn node(&self, address: &Address, redirected: Option<Instant>) -> Arc<Node> {
        let mut nodes = self.nodes.lock();
        let known = nodes.entry(address.clone()).or_insert_with(|| {
            let announced = !matches!(self.topology, Topology::Single(_));
            Known { node: Arc::new(Node::new(address, &self.access, announced, self.listener.clone())), redirected }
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
        let (mut clock, address) = (self.clock.lock(), node.counts.address());
        let gives_way =
            |clock: &Clock| !self.is_cluster() || clock.of == *address || clock.read_at.elapsed() > CLOCK_TERM;
        if clock.as_ref().is_none_or(gives_way) {
            *clock = Some(Clock { of: address.clone(), read_at: Instant::now(), offset: node.counts.clock_offset() });
        }
    }
}

/// An address as a Sentinel or a node writes it.
fn announced(host: &str, port: u16) -> Option<Address> {
    let host = match host.parse() {
        Ok(ip) => url::Host::Ipv6(ip),
        Err(_) => url::Host::parse(host).ok()?,
    };
    (port != 0).then_some(Address { host, port })
}
