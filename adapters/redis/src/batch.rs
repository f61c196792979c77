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
use crate::payloads::Spent;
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
pub type Shared = Arc<OnceCell<Arc<dyn Any + Send + Sync>>>;

struct Ask {
    node: Arc<Node>,
    commands: Vec<Cmd>,
    replies: oneshot::Sender<Replies>,
}

/// What the sources of one read share.
pub struct Batch {
    pub routing: Routing,
    pub spent: Arc<Spent>,
    pub scans: Arc<Scans>,
    pub watches: Arc<Watches>,
    /// By its name, and whether it is for a second look.
    pub shared: Mutex<HashMap<(String, bool), Shared>>,
    pub lists_examined: AtomicUsize,
    pub began: Instant,
    pub deadline: Instant,
    asks: Mutex<Vec<Ask>>,
}

impl Batch {
    pub fn new(servers: Arc<Servers>, scans: Arc<Scans>, watches: Arc<Watches>) -> Self {
        let (began, (spent, shared, lists_examined, asks)) = (Instant::now(), Default::default());
        let routing = Routing::new(servers);
        Self { routing, scans, watches, spent, shared, lists_examined, began, deadline: began + TIMEOUT, asks }
    }

    /// Adds commands to the next pipeline of their keys' server, in order and side by side.
    pub async fn ask(&self, commands: Vec<Cmd>) -> Replies {
        self.routing.ask(commands, |node, commands| self.ask_node(node, commands)).await
    }

    async fn ask_node(&self, node: Arc<Node>, commands: Vec<Cmd>) -> Replies {
        let (replies, replied) = oneshot::channel();
        self.asks.lock().push(Ask { node: node.clone(), commands, replies });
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
        let mut late = async move { sleep_until(deadline).await }.boxed().fuse();
        Box::pin(stream::poll_fn(move |cx| {
            match running.poll_next_unpin(cx) {
                Poll::Ready(Some((index, answer))) => {
                    unanswered.remove(&index);
                    return Poll::Ready(Some(answer));
                }
                Poll::Ready(None) => {}
                Poll::Pending if pin!(&mut late).poll(cx).is_ready() => running.clear(),
                Poll::Pending => {
                    self.flush();
                    return Poll::Pending;
                }
            }
            Poll::Ready(unanswered.pop_first().map(|(_, id)| (id, Err(self.routing.servers.timeout()))))
        }))
    }

    /// Sends from a task a node, which notices a silent connection even if the read is dropped, and delays no other.
    fn flush(&self) {
        let mut asks = std::mem::take(&mut *self.asks.lock());
        while let Some(node) = asks.first().map(|ask| ask.node.clone()) {
            let its_own = asks.extract_if(.., |ask| Arc::ptr_eq(&ask.node, &node)).collect();
            tokio::spawn(send(node, its_own));
        }
    }
}

async fn send(node: Arc<Node>, asks: Vec<Ask>) {
    let mut asks = asks.into_iter().filter(|ask| !ask.replies.is_canceled());
    loop {
        let (mut commands, mut askers) = (Vec::new(), Vec::new());
        while commands.len() < PIPELINE_COMMANDS
            && let Some(ask) = asks.next()
        {
            askers.push((ask.commands.len(), ask.replies));
            commands.extend(ask.commands);
        }
        if askers.is_empty() {
            return;
        }
        match node.counts.exchange(commands).await {
            Ok((values, features)) => {
                let mut values = values.into_iter();
                for (count, asker) in askers {
                    let _ = asker.send(Ok((values.by_ref().take(count).collect(), features)));
                }
            }
            Err(error) => {
                for asker in askers.into_iter().map(|(_, asker)| asker).chain(asks.map(|ask| ask.replies)) {
                    let _ = asker.send(Err(error.clone()));
                }
                return;
            }
        }
    }
}
