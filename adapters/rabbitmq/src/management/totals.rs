//! Gets the counts of the queues of one read, and calls a queue missing only with proof.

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

use super::client::{MAX_SINGLE_READS, Reply, RequestKind, Requester, has_own_url, needs_no_escape};
use super::rows::{NAMES_QUERY, Named, TOTALS_QUERY, TotalsRow};
use crate::errors;
use crate::queue::{QueueTotals, QueueType, TrackedQueue};

/// After this long with no answer, check the vhost too: one queue may be stuck while the broker is healthy.
const SLOW_AFTER: Duration = Duration::from_secs(1);

/// A large read gets this much longer for each queue, up to the limit. A loaded broker needs that for its list, and to
/// ask for thousands one by one would swamp it.
const TIME_PER_QUEUE: Duration = Duration::from_millis(1);
const MOST_EXTRA_TIME: Duration = Duration::from_secs(10);

/// A request for one queue costs the broker as much as this many rows of a list.
const ROWS_PER_REQUEST: usize = 25;

/// A node that joins hosts no queue at first, so the size of the cluster may be this old.
const ONLY_NODE_TTL: Duration = Duration::from_secs(5);

/// A request that is made at most once a read, and only if a queue needs it.
type LazyRequest<'a, T> = Shared<BoxFuture<'a, Result<T, ReadError>>>;

type Rows = HashMap<String, Result<QueueTotals, ReadError>>;

pub(crate) struct TotalsReader<'a> {
    requester: Requester,
    uses_list: bool,
    /// What its size adds to the deadline.
    pub extra_time: Duration,
    /// Until then only the list is waited for.
    list_due: Instant,
    slow_at: Instant,
    /// `None` if the broker failed to make the list.
    list: LazyRequest<'a, Option<Arc<Rows>>>,
    names: LazyRequest<'a, Arc<HashSet<String>>>,
    vhost: LazyRequest<'a, ()>,
    only_node: LazyRequest<'a, Option<String>>,
}

/// The outcome of asking for one queue by its own URL.
enum SingleReply {
    /// `None` is a queue that does not exist.
    Known(Option<QueueTotals>),
    AskTheList,
}

impl<'a> TotalsReader<'a> {
    pub(super) fn new(requester: Requester, only_node_cache: &'a OnlyNodeCache, queues: usize) -> Self {
        let vhost_size = requester.vhost_size().unwrap_or(0);
        let uses_list = queues > MAX_SINGLE_READS.max(vhost_size / ROWS_PER_REQUEST);
        let rows = if uses_list { queues.max(vhost_size) } else { queues };
        let extra_time = TIME_PER_QUEUE.saturating_mul(rows.try_into().unwrap_or(u32::MAX)).min(MOST_EXTRA_TIME);
        let slow_at = Instant::now() + SLOW_AFTER;
        let vhost = check_vhost(requester.clone()).boxed().shared();
        Self {
            list: list(requester.clone(), vhost.clone()).boxed().shared(),
            names: names(requester.clone()).boxed().shared(),
            only_node: only_node_cache.only_node(requester.clone()).boxed().shared(),
            vhost,
            requester,
            uses_list,
            extra_time,
            // For the largest reads this is past the deadline, so they never fall back on single requests.
            list_due: slow_at + extra_time.mul_f64(1.2),
            slow_at,
        }
    }

    /// `None` is a queue that does not exist.
    pub async fn counts(&self, queue: &TrackedQueue, deadline: Instant) -> Result<Option<QueueTotals>, ReadError> {
        self.with_deadline(deadline, self.find(queue), || errors::queue_hangs(&queue.name)).await
    }

    /// Waits for the list once for all queues. If each waited itself, every chunk of the reply would wake them all.
    pub async fn await_list(&self, deadline: Instant) {
        if self.uses_list {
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
        self.with_deadline(deadline, declared, errors::list_hangs).await
    }

    /// Runs a request. At the deadline the error is `hangs` if the broker answers other requests, and else a time-out.
    async fn with_deadline<T>(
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
            None => Err(self.requester.fail(self.requester.endpoint().timed_out())),
        })
    }

    /// Drives the vhost check once the read is slow. It never returns.
    async fn check_when_slow<T>(&self) -> T {
        sleep_until(self.slow_at).await;
        let _ = self.vhost.clone().await;
        pending().await
    }

    async fn find(&self, queue: &TrackedQueue) -> Result<Option<QueueTotals>, ReadError> {
        // One stuck queue holds up the whole list, and one broken queue can fail it. Then each is asked alone.
        let use_list =
            self.uses_list && matches!(timeout_at(self.list_due, self.list.clone()).await, Ok(Ok(Some(_)) | Err(_)));
        let single = if use_list {
            SingleReply::AskTheList
        } else {
            tokio::select! {
                Ok(Some(_)) = self.list.clone(), if self.uses_list => SingleReply::AskTheList,
                // Boxed, since a read of ten thousand queues seldom needs it.
                single = self.single(queue).boxed() => single?,
            }
        };
        match single {
            SingleReply::Known(counts) => Ok(counts),
            SingleReply::AskTheList => self.listed(&queue.name).await,
        }
    }

    async fn single(&self, queue: &TrackedQueue) -> Result<SingleReply, ReadError> {
        let name = queue.name.as_str();
        if !has_own_url(name) {
            return Ok(SingleReply::AskTheList);
        }
        let reply = {
            let _lock = queue.http_lock.lock().await;
            self.requester
                .get::<TotalsRow>(RequestKind::Queue, &["queues", self.requester.vhost(), name], TOTALS_QUERY)
                .await?
        };
        match reply {
            Reply::Found { body, .. } if body.name == name => {
                let counts = body.counts()?;
                // Asked for one quorum queue, a node that does not lead it answers 0. The list asks the leader.
                if counts.kind == QueueType::Quorum && !self.is_only_node(body.only_member()).await {
                    return Ok(SingleReply::AskTheList);
                }
                Ok(SingleReply::Known(Some(counts)))
            }
            Reply::NotFound if needs_no_escape(name) => self.vhost.clone().await.map(|()| SingleReply::Known(None)),
            // A proxy that decodes the path turns `ns%2Fjobs` into another resource.
            Reply::Found { .. } | Reply::NotFound => Ok(SingleReply::AskTheList),
            // A healthy broker answers 500 for a classic queue whose node is down.
            Reply::Crashed => self.vhost.clone().await.and_then(|()| Err(errors::queue_down(name))),
        }
    }

    /// Whether the queue's only replica is on the only running node. The node count alone would also fit the last
    /// survivor of a cluster.
    async fn is_only_node(&self, member: Option<&str>) -> bool {
        let Some(member) = member else { return false };
        matches!(self.only_node.clone().await, Ok(Some(node)) if node == member)
    }

    async fn listed(&self, name: &str) -> Result<Option<QueueTotals>, ReadError> {
        let rows = self.list.clone().await?.ok_or_else(|| self.requester.unavailable())?;
        if let Some(counts) = rows.get(name) {
            return counts.clone().map(Some);
        }
        // The list of totals leaves out a queue that fails to answer, and is empty for some users with no access.
        self.vhost.clone().await?;
        if self.names.clone().await?.contains(name) { Err(errors::queue_down(name)) } else { Ok(None) }
    }
}

async fn list(requester: Requester, vhost: LazyRequest<'_, ()>) -> Result<Option<Arc<Rows>>, ReadError> {
    match requester.get::<Vec<TotalsRow>>(RequestKind::List, &["queues", requester.vhost()], TOTALS_QUERY).await? {
        Reply::Found { body, .. } => {
            requester.note_list(body.len());
            Ok(Some(Arc::new(body.into_iter().map(|row| (row.name.clone(), row.counts())).collect())))
        }
        Reply::NotFound => vhost.await.and_then(|()| Err(requester.not_rabbitmq())),
        Reply::Crashed => Ok(None),
    }
}

/// Every declared queue, from the broker's metadata alone.
async fn names(requester: Requester) -> Result<Arc<HashSet<String>>, ReadError> {
    match requester.get::<Vec<Named>>(RequestKind::List, &["queues", requester.vhost()], NAMES_QUERY).await? {
        Reply::Found { body, .. } => Ok(Arc::new(body.into_iter().map(|queue| queue.name).collect())),
        Reply::NotFound => Err(requester.not_rabbitmq()),
        Reply::Crashed => Err(requester.unavailable()),
    }
}

/// Proves that this is RabbitMQ, that the vhost exists and that the user may see it, by an exchange that all have.
async fn check_vhost(requester: Requester) -> Result<(), ReadError> {
    const EXCHANGE: &str = "amq.direct";
    let vhost = requester.vhost();
    match requester
        .get::<Named>(RequestKind::VhostCheck, &["exchanges", vhost, EXCHANGE], "disable_stats=true&columns=name")
        .await?
    {
        Reply::Found { body, .. } if body.name == EXCHANGE => Ok(()),
        Reply::Found { .. } => Err(requester.not_rabbitmq()),
        Reply::Crashed => Err(requester.unavailable()),
        Reply::NotFound => {
            let fix = "check vhost and the vhost in url, the path in managementUrl, and that no proxy decodes %2F";
            Err(ReadError::new(ErrorKind::Settings, format!("{} has no vhost {vhost:?}; {fix}", requester.endpoint())))
        }
    }
}

/// The broker's running node if it has just one, and when that was learnt.
#[derive(Default)]
pub(super) struct OnlyNodeCache(Mutex<Option<(Instant, Option<String>)>>);

impl OnlyNodeCache {
    async fn only_node(&self, requester: Requester) -> Result<Option<String>, ReadError> {
        /// `/api/nodes` needs the tag monitoring, but any user sees on which nodes its vhosts run.
        #[derive(Deserialize)]
        struct Vhost {
            cluster_state: HashMap<String, IgnoredAny>,
        }
        if let Some((_, node)) = self.0.lock().clone().filter(|(learnt, _)| learnt.elapsed() < ONLY_NODE_TTL) {
            return Ok(node);
        }
        let reply = requester
            .get::<Vec<Vhost>>(RequestKind::VhostCheck, &["vhosts"], "disable_stats=true&columns=cluster_state")
            .await?;
        let vhosts = if let Reply::Found { body, .. } = reply { body } else { Vec::new() };
        let nodes: HashSet<_> = vhosts.into_iter().flat_map(|vhost| vhost.cluster_state.into_keys()).collect();
        let node = if nodes.len() == 1 { nodes.into_iter().next() } else { None };
        *self.0.lock() = Some((Instant::now(), node.clone()));
        Ok(node)
    }
}
