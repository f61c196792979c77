//! Asks Sentinels, or a cluster's nodes, who the primaries are.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use queuewake_core::{ErrorKind, READ_DEADLINE, ReadError};
use redis::{Pipeline, Value};
use tokio::time::{Instant, timeout};

use crate::connection::{Link, Options};
use crate::errors;
use crate::settings::{Access, Address};

/// Room for a cluster in which no two neighbouring slots have the same owner.
const BYTE_LIMIT: usize = 16 << 20;

/// A server that is asked about others, on a connection of its own.
pub struct Witness {
    link: Link,
    /// Its last answer did not come.
    is_absent: AtomicBool,
}

impl Witness {
    pub fn new(address: &Address, access: &Access) -> Arc<Self> {
        let link = Link::new(address, access, Options { byte_limit: BYTE_LIMIT, listener: None });
        Arc::new(Self { link, is_absent: AtomicBool::new(false) })
    }

    async fn ask(self: Arc<Self>, questions: Arc<Pipeline>) -> Result<Vec<Value>, ReadError> {
        let replies = self.exchange(&questions).await;
        self.is_absent.store(replies.is_err(), Relaxed);
        replies
    }

    async fn exchange(&self, questions: &Pipeline) -> Result<Vec<Value>, ReadError> {
        let (asked, address) = (Instant::now(), self.link.address());
        let connection = self.link.connection().await?;
        let give_up = |error| self.link.failed(&connection, error, asked);
        connection.meter.reset();
        let mut sender = connection.commands.clone();
        let replies = timeout(READ_DEADLINE, sender.send_packed_commands(questions, 0, questions.len())).await;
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

pub struct Canvass<T> {
    pub answers: Vec<T>,
    /// The failure that says most, and of those the first witness's, so that the words stay the same.
    pub failure: Option<ReadError>,
}

/// Asks all at once. One that was absent the last time is waited for only while the answers are not `enough`, so a
/// silent server delays one read and not each.
pub async fn canvass<T>(
    witnesses: &[Arc<Witness>],
    questions: Pipeline,
    parse: impl Fn(&[Value], &Address) -> Result<T, ReadError>,
    enough: impl Fn(&[T]) -> bool,
) -> Canvass<T> {
    let questions = Arc::new(questions);
    let expected: Vec<_> = witnesses.iter().map(|witness| !witness.is_absent.load(Relaxed)).collect();
    let mut awaited = expected.iter().filter(|&&expected| expected).count();
    let asks = witnesses.iter().enumerate().map(|(index, witness)| {
        let ask = tokio::spawn(witness.clone().ask(questions.clone()));
        async move { (index, ask.await) }
    });
    let mut asks: FuturesUnordered<_> = asks.collect();
    let (mut answers, mut failures) = (Vec::new(), Vec::new());
    while (awaited > 0 || !enough(&answers))
        && let Some((index, replies)) = asks.next().await
    {
        awaited -= usize::from(expected[index]);
        let address = witnesses[index].link.address();
        match replies.unwrap_or_else(|_| Err(errors::connection(address))).and_then(|replies| parse(&replies, address))
        {
            Ok(answer) => answers.push(answer),
            Err(error) => failures.push((index, error)),
        }
    }
    let is_network =
        |error: &ReadError| matches!(error.kind, ErrorKind::Dns | ErrorKind::Connection | ErrorKind::Timeout);
    let failure = failures.into_iter().min_by_key(|(index, error)| (is_network(error), *index));
    Canvass { answers, failure: failure.map(|(_, error)| error) }
}
