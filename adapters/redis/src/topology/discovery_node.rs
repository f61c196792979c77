//! Asks Sentinels, or a cluster's nodes, who the primaries are.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use queuewake_core::{Address, ErrorKind, READ_DEADLINE, ReadError};
use redis::{Pipeline, Value};
use tokio::time::{Instant, timeout};

use crate::connection::{ConnectionOptions, Link};
use crate::errors;
use crate::settings::Access;

/// Room for a cluster in which no two neighbouring slots have the same owner.
const BYTE_LIMIT: usize = 16 << 20;

/// A Sentinel or cluster node that is asked for the topology, on a connection of its own.
pub struct DiscoveryNode {
    link: Link,
    /// Its last answer did not come.
    last_query_failed: AtomicBool,
}

impl DiscoveryNode {
    pub fn new(address: &Address, access: &Access) -> Arc<Self> {
        let link = Link::new(address, access, ConnectionOptions { byte_limit: BYTE_LIMIT, listener: None });
        Arc::new(Self { link, last_query_failed: AtomicBool::new(false) })
    }

    async fn request(self: Arc<Self>, commands: Arc<Pipeline>) -> Result<Vec<Value>, ReadError> {
        let replies = self.exchange(&commands).await;
        self.last_query_failed.store(replies.is_err(), Relaxed);
        replies
    }

    async fn exchange(&self, commands: &Pipeline) -> Result<Vec<Value>, ReadError> {
        let asked = Instant::now();
        let address = self.link.address();
        let connection = self.link.connection().await?;
        let give_up = |error| self.link.failed(&connection, error, asked);
        connection.meter.reset();
        let mut sender = connection.commands.clone();
        let replies = timeout(READ_DEADLINE, sender.send_packed_commands(commands, 0, commands.len())).await;
        let replies = replies.map_err(|_| give_up(errors::timeout(address)))?;
        let replies = replies.map_err(|error| give_up(errors::transport(&error, address)))?;
        if let Some(Value::ServerError(error)) = replies.first()
            && let Some(error) = errors::server_state(error.code(), error.details())
        {
            return Err(give_up(error));
        }
        self.link.succeeded();
        Ok(replies)
    }
}

pub struct Answers<T> {
    pub answers: Vec<T>,
    /// A refusal in preference to a network error, and then the first node's, so that the message stays the same.
    pub failure: Option<ReadError>,
}

/// Asks all at once. A node that failed the last time is waited for only while the answers are not `enough`, so a
/// silent server delays one read and not each.
pub async fn query_all<T>(
    discovery_nodes: &[Arc<DiscoveryNode>],
    commands: Pipeline,
    parse: impl Fn(&[Value], &Address) -> Result<T, ReadError>,
    enough: impl Fn(&[T]) -> bool,
) -> Answers<T> {
    let commands = Arc::new(commands);
    let expected: Vec<_> = discovery_nodes.iter().map(|node| !node.last_query_failed.load(Relaxed)).collect();
    let mut awaited = expected.iter().filter(|&&expected| expected).count();
    let requests = discovery_nodes.iter().enumerate().map(|(index, node)| {
        let request = tokio::spawn(node.clone().request(commands.clone()));
        async move { (index, request.await) }
    });
    let mut requests: FuturesUnordered<_> = requests.collect();
    let mut answers = Vec::new();
    let mut failures = Vec::new();
    while (awaited > 0 || !enough(&answers))
        && let Some((index, replies)) = requests.next().await
    {
        awaited -= usize::from(expected[index]);
        let address = discovery_nodes[index].link.address();
        match replies.unwrap_or_else(|_| Err(errors::connection(address))).and_then(|replies| parse(&replies, address))
        {
            Ok(answer) => answers.push(answer),
            Err(error) => failures.push((index, error)),
        }
    }
    let is_network =
        |error: &ReadError| matches!(error.kind, ErrorKind::Dns | ErrorKind::Connection | ErrorKind::Timeout);
    let failure = failures.into_iter().min_by_key(|(index, error)| (is_network(error), *index));
    Answers { answers, failure: failure.map(|(_, error)| error) }
}
