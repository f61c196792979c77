//! Gets the counts of the queues of one read, and makes sure of it before calling a queue missing.

use std::collections::{HashMap, HashSet};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use queuewake_core::{ErrorKind, ReadError};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::client::{Lane, Reply, Visit, needs_no_escape};
use super::rows::{NAMES_QUERY, Named, TOTALS_QUERY, TotalsRow};
use super::{MOST_SINGLE_READS, has_own_url};
use crate::errors;
use crate::queue::{Counts, Kind};
use crate::registry::Queue;

/// After this long with no answer, ask in another way: a queue may be stuck while the broker is well.
const SLOW: Duration = Duration::from_secs(1);

/// The list gets this much longer for each queue that is read: to ask for thousands one by one would swamp the broker.
const SLOWER_BY_QUEUE: Duration = Duration::from_micros(200);

/// A node that joins hosts no queue at first, so the size of the cluster may be this old.
const CLUSTER_SIZE_LIFE: Duration = Duration::from_secs(5);

/// A request that is made at most once a read, and only if a queue needs it.
type Once<'a, T> = Shared<BoxFuture<'a, Result<T, ReadError>>>;

type Rows = HashMap<String, Result<Counts, ReadError>>;

pub(crate) struct Totals<'a> {
    visit: Visit,
    many: bool,
    /// Until then only the list is waited for.
    list_due: Instant,
    slow_at: Instant,
    /// `None` if the broker failed to make the list.
    list: Once<'a, Option<Arc<Rows>>>,
    names: Once<'a, Arc<HashSet<String>>>,
    vhost: Once<'a, ()>,
    only_node: Once<'a, Option<String>>,
}

/// The outcome of asking for one queue by its own URL.
enum Single {
    /// `None` is a queue that does not exist.
    Known(Option<Counts>),
    AskTheList,
}

impl<'a> Totals<'a> {
    pub(super) fn new(visit: Visit, cluster_size: &'a ClusterSize, queues: usize) -> Self {
        let rows = u32::try_from(queues).unwrap_or(u32::MAX);
        let slow_at = Instant::now() + SLOW;
        let vhost = check_vhost(visit.clone()).boxed().shared();
        Self {
            list: list(visit.clone(), vhost.clone()).boxed().shared(),
            names: names(visit.clone()).boxed().shared(),
            only_node: cluster_size.only_node(visit.clone()).boxed().shared(),
            vhost,
            visit,
            many: queues > MOST_SINGLE_READS,
            list_due: slow_at + SLOWER_BY_QUEUE * rows,
            slow_at,
        }
    }

    /// `None` is a queue that does not exist.
    pub async fn counts(&self, queue: &Queue, deadline: Instant) -> Result<Option<Counts>, ReadError> {
        self.within(deadline, self.find(queue), || errors::queue_hangs(&queue.name)).await
    }

    /// Waits for the list on behalf of all the queues. Each piece of its reply would wake every one that waited itself.
    pub async fn await_list(&self, deadline: Instant) {
        if self.many {
            tokio::select! {
                _ = timeout_at(self.list_due.min(deadline), self.list.clone()) => {}
                never = self.check_when_slow() => never,
            }
        }
    }

    /// The name of every queue of the vhost, whether or not it runs.
    pub async fn declared(&self, deadline: Instant) -> Result<Arc<HashSet<String>>, ReadError> {
        let declared = async {
            let names = self.names.clone().await;
            // No names may also mean no such vhost, or no access to it.
            if !names.as_ref().is_ok_and(|names| !names.is_empty()) {
                self.vhost.clone().await?;
            }
            names
        };
        self.within(deadline, declared, errors::list_hangs).await
    }

    /// Tells a request that `hangs` from a broker that is silent.
    async fn within<T>(
        &self,
        deadline: Instant,
        request: impl Future<Output = Result<T, ReadError>>,
        hangs: impl FnOnce() -> ReadError,
    ) -> Result<T, ReadError> {
        let found = tokio::select! {
            found = timeout_at(deadline, request) => found,
            never = self.check_when_slow() => never,
        };
        found.unwrap_or_else(|_| match self.vhost.peek() {
            Some(Ok(())) => Err(hangs()),
            Some(Err(error)) => Err(error.clone()),
            None => Err(self.visit.fail(self.visit.peer().silent())),
        })
    }

    async fn check_when_slow<T>(&self) -> T {
        sleep_until(self.slow_at).await;
        let _ = self.vhost.clone().await;
        pending().await
    }

    async fn find(&self, queue: &Queue) -> Result<Option<Counts>, ReadError> {
        // One stuck queue holds up the whole list, and one broken queue can fail it. Then each is asked alone.
        let use_list =
            self.many && matches!(timeout_at(self.list_due, self.list.clone()).await, Ok(Ok(Some(_)) | Err(_)));
        let single = if use_list {
            Single::AskTheList
        } else {
            tokio::select! {
                Ok(Some(_)) = self.list.clone(), if self.many => Single::AskTheList,
                // Boxed, since a read of ten thousand queues seldom needs it.
                single = self.single(queue).boxed() => single?,
            }
        };
        match single {
            Single::Known(counts) => Ok(counts),
            Single::AskTheList => self.listed(&queue.name).await,
        }
    }

    async fn single(&self, queue: &Queue) -> Result<Single, ReadError> {
        let name = queue.name.as_str();
        if !has_own_url(name) {
            return Ok(Single::AskTheList);
        }
        let reply = {
            let _turn = queue.http_turn.lock().await;
            self.visit.get::<TotalsRow>(Lane::Queue, &["queues", self.visit.vhost(), name], TOTALS_QUERY).await?
        };
        match reply {
            Reply::Found { body, .. } if body.name == name => {
                let counts = body.counts()?;
                // Asked for one quorum queue, a node that does not lead it answers 0. The list asks the leader.
                if counts.kind == Kind::Quorum && !self.is_only_node(body.only_member()).await {
                    return Ok(Single::AskTheList);
                }
                Ok(Single::Known(Some(counts)))
            }
            Reply::NotFound if needs_no_escape(name) => self.vhost.clone().await.map(|()| Single::Known(None)),
            // A proxy that decodes the path turns `ns%2Fjobs` into another resource.
            Reply::Found { .. } | Reply::NotFound => Ok(Single::AskTheList),
            // So answers a broker that is well for a classic queue whose node is down.
            Reply::Crashed => self.vhost.clone().await.and_then(|()| Err(errors::queue_down(name))),
        }
    }

    /// The broker names only the nodes that run, so the last one left of a cluster is told by the queue's replicas.
    async fn is_only_node(&self, member: Option<&str>) -> bool {
        let Some(member) = member else { return false };
        matches!(self.only_node.clone().await, Ok(Some(node)) if node == member)
    }

    async fn listed(&self, name: &str) -> Result<Option<Counts>, ReadError> {
        let rows = self.list.clone().await?.ok_or_else(|| self.visit.unavailable())?;
        if let Some(counts) = rows.get(name) {
            return counts.clone().map(Some);
        }
        // The list of totals leaves out a queue that fails to answer, and is empty for some users with no access.
        self.vhost.clone().await?;
        if self.names.clone().await?.contains(name) { Err(errors::queue_down(name)) } else { Ok(None) }
    }
}

async fn list(visit: Visit, vhost: Once<'_, ()>) -> Result<Option<Arc<Rows>>, ReadError> {
    match visit.get::<Vec<TotalsRow>>(Lane::List, &["queues", visit.vhost()], TOTALS_QUERY).await? {
        Reply::Found { body, .. } => {
            visit.note_list(body.len());
            Ok(Some(Arc::new(body.into_iter().map(|row| (row.name.clone(), row.counts())).collect())))
        }
        Reply::NotFound => vhost.await.and_then(|()| Err(visit.not_rabbitmq())),
        Reply::Crashed => Ok(None),
    }
}

/// Every declared queue, from the broker's metadata alone.
async fn names(visit: Visit) -> Result<Arc<HashSet<String>>, ReadError> {
    match visit.get::<Vec<Named>>(Lane::List, &["queues", visit.vhost()], NAMES_QUERY).await? {
        Reply::Found { body, .. } => Ok(Arc::new(body.into_iter().map(|queue| queue.name).collect())),
        Reply::NotFound => Err(visit.not_rabbitmq()),
        Reply::Crashed => Err(visit.unavailable()),
    }
}

/// Proves that this is RabbitMQ, that the vhost exists and that the user may see it, by an exchange that all have.
async fn check_vhost(visit: Visit) -> Result<(), ReadError> {
    const EXCHANGE: &str = "amq.direct";
    let vhost = visit.vhost();
    match visit.get::<Named>(Lane::Check, &["exchanges", vhost, EXCHANGE], "disable_stats=true&columns=name").await? {
        Reply::Found { body, .. } if body.name == EXCHANGE => Ok(()),
        Reply::Found { .. } => Err(visit.not_rabbitmq()),
        Reply::Crashed => Err(visit.unavailable()),
        Reply::NotFound => {
            let fix = "check vhost and the vhost in url, the path in managementUrl, and that no proxy decodes %2F";
            Err(ReadError::new(ErrorKind::Settings, format!("{} has no vhost {vhost:?}; {fix}", visit.peer())))
        }
    }
}

/// The broker's running node if it has just one, and when that was learnt.
#[derive(Default)]
pub(super) struct ClusterSize(Mutex<Option<(Instant, Option<String>)>>);

impl ClusterSize {
    async fn only_node(&self, visit: Visit) -> Result<Option<String>, ReadError> {
        /// `/api/nodes` needs the tag monitoring, but any user sees on which nodes its vhosts run.
        #[derive(Deserialize)]
        struct Vhost {
            cluster_state: HashMap<String, IgnoredAny>,
        }
        if let Some((_, node)) = self.0.lock().clone().filter(|(learnt, _)| learnt.elapsed() < CLUSTER_SIZE_LIFE) {
            return Ok(node);
        }
        let reply =
            visit.get::<Vec<Vhost>>(Lane::Check, &["vhosts"], "disable_stats=true&columns=cluster_state").await?;
        let vhosts = if let Reply::Found { body, .. } = reply { body } else { Vec::new() };
        let nodes: HashSet<_> = vhosts.into_iter().flat_map(|vhost| vhost.cluster_state.into_keys()).collect();
        let node = Some(nodes).filter(|nodes| nodes.len() == 1).and_then(|nodes| nodes.into_iter().next());
        *self.0.lock() = Some((Instant::now(), node.clone()));
        Ok(node)
    }
}
