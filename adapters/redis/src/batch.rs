//! Runs the reads of many sources side by side, and sends what they ask for as shared pipelines.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::Poll;
use std::time::Duration;

use futures::channel::oneshot;
use futures::stream::{self, BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use queuewake_core::{Answer, LONGEST_READ, ReadError, Sample, SourceId};
use redis::Cmd;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until};

use crate::errors;
use crate::payloads::BytesFetched;
use crate::routing::{Replies, Routing};
use crate::scan::Scans;
use crate::topology::{Node, Servers};
use crate::watches::Watches;

/// Leaves the timer room to be late.
const TIMEOUT: Duration = LONGEST_READ.saturating_sub(Duration::from_millis(150));

/// A pipeline ends with the source that reaches this many commands. It takes Redis a few milliseconds, which is the
/// most that a wake, or any other client, waits behind a poll.
const PIPELINE_COMMANDS: usize = 2048;

/// An answer that several sources need.
pub type SharedAnswer = Arc<OnceCell<Arc<dyn Any + Send + Sync>>>;

struct PendingRequest {
    node: Arc<Node>,
    commands: Vec<Cmd>,
    replies: oneshot::Sender<Replies>,
}

/// What the sources of one read share.
pub struct Batch {
    pub routing: Routing,
    pub bytes_fetched: Arc<BytesFetched>,
    pub scans: Arc<Scans>,
    pub watches: Arc<Watches>,
    /// Keyed by the answer's name, and by whether it belongs to the second read.
    pub shared: Mutex<HashMap<(String, bool), SharedAnswer>>,
    pub lists_examined: AtomicUsize,
    pub began: Instant,
    pub deadline: Instant,
    requests: Mutex<Vec<PendingRequest>>,
}

impl Batch {
    pub fn new(servers: Arc<Servers>, scans: Arc<Scans>, watches: Arc<Watches>) -> Self {
        let began = Instant::now();
        Self {
            routing: Routing::new(servers),
            bytes_fetched: Arc::default(),
            scans,
            watches,
            shared: Mutex::default(),
            lists_examined: AtomicUsize::new(0),
            began,
            deadline: began + TIMEOUT,
            requests: Mutex::default(),
        }
    }

    /// Adds commands to the next pipeline of their keys' server, in order and side by side.
    pub async fn request(&self, commands: Vec<Cmd>) -> Replies {
        self.routing.request(commands, |node, commands| self.request_from(node, commands)).await
    }

    async fn request_from(&self, node: Arc<Node>, commands: Vec<Cmd>) -> Replies {
        let (replies, replied) = oneshot::channel();
        self.requests.lock().push(PendingRequest { node: node.clone(), commands, replies });
        let replies = replied.await.unwrap_or_else(|_| Err(errors::connection(node.counts.address())))?;
        self.routing.servers.read_clock(&node);
        Ok(replies)
    }

    /// Yields each read's answer as it ends, and a time-out for those that have not ended by the deadline.
    pub fn run<'a>(
        self: Arc<Self>,
        reads: impl Iterator<Item = (SourceId, impl Future<Output = Result<Sample, ReadError>> + Send + 'a)>,
    ) -> BoxStream<'a, Answer> {
        let mut unanswered = BTreeMap::new();
        let mut running = FuturesUnordered::new();
        for (index, (id, read)) in reads.enumerate() {
            unanswered.insert(index, id);
            running.push(read.map(move |result| (index, (id, result))));
        }
        let deadline = self.deadline;
        let mut timer = async move { sleep_until(deadline).await }.boxed().fuse();
        Box::pin(stream::poll_fn(move |cx| {
            match running.poll_next_unpin(cx) {
                Poll::Ready(Some((index, answer))) => {
                    unanswered.remove(&index);
                    return Poll::Ready(Some(answer));
                }
                Poll::Ready(None) => {}
                Poll::Pending if pin!(&mut timer).poll(cx).is_ready() => running.clear(),
                Poll::Pending => {
                    self.flush();
                    return Poll::Pending;
                }
            }
            Poll::Ready(unanswered.pop_first().map(|(_, id)| (id, Err(self.routing.servers.timeout()))))
        }))
    }

    /// Sends each node's commands from a task of its own, so that a slow node delays no other, and a silent connection
    /// is noticed even if the read is dropped.
    fn flush(&self) {
        let mut requests = std::mem::take(&mut *self.requests.lock());
        while let Some(node) = requests.first().map(|pending| pending.node.clone()) {
            let for_node = requests.extract_if(.., |pending| Arc::ptr_eq(&pending.node, &node)).collect();
            tokio::spawn(send(node, for_node));
        }
    }
}

async fn send(node: Arc<Node>, requests: Vec<PendingRequest>) {
    let mut requests = requests.into_iter().filter(|pending| !pending.replies.is_canceled());
    loop {
        let mut commands = Vec::new();
        let mut waiters = Vec::new();
        while commands.len() < PIPELINE_COMMANDS
            && let Some(pending) = requests.next()
        {
            waiters.push((pending.commands.len(), pending.replies));
            commands.extend(pending.commands);
        }
        if waiters.is_empty() {
            return;
        }
        match node.counts.exchange(commands).await {
            Ok((values, features)) => {
                let mut values = values.into_iter();
                for (count, waiter) in waiters {
                    let _ = waiter.send(Ok((values.by_ref().take(count).collect(), features)));
                }
            }
            Err(error) => {
                for waiter in
                    waiters.into_iter().map(|(_, waiter)| waiter).chain(requests.map(|pending| pending.replies))
                {
                    let _ = waiter.send(Err(error.clone()));
                }
                return;
            }
        }
    }
}
