//! Either broker behind one type, with a deadline of our own on every read.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use queuewake_core::{Answer, Broker, ErrorKind, Hint, LONGEST_READ, Query, ReadError, SourceId};
use queuewake_rabbitmq::RabbitMq;
use queuewake_redis::Redis;

use crate::api::{Connection, Source};
use crate::store::ReadOutcome;

/// An adapter keeps its own deadline and has better words for it. This only catches one that does not.
const BACKSTOP: Duration = LONGEST_READ.saturating_add(Duration::from_secs(1));

pub enum Client {
    Redis(Box<Redis>),
    RabbitMq(Box<RabbitMq>),
}

impl Client {
    pub fn new(connection: Connection) -> Self {
        match connection {
            Connection::Redis(settings) => Self::Redis(Box::new(Redis::new(settings))),
            Connection::RabbitMq(settings) => Self::RabbitMq(Box::new(RabbitMq::new(settings))),
        }
    }
}

impl Broker for Client {
    type Source = Source;

    fn read(&self, queries: Vec<Query<Source>>) -> BoxStream<'_, Answer> {
        match self {
            Self::Redis(redis) => read_own(&**redis, queries, "Redis", |source| match source {
                Source::Redis(source) => Some(source),
                Source::RabbitMq(_) => None,
            }),
            Self::RabbitMq(rabbitmq) => read_own(&**rabbitmq, queries, "RabbitMQ", |source| match source {
                Source::RabbitMq(source) => Some(source),
                Source::Redis(_) => None,
            }),
        }
    }

    fn hints(&self) -> BoxStream<'_, Hint> {
        match self {
            Self::Redis(redis) => redis.hints(),
            Self::RabbitMq(rabbitmq) => rabbitmq.hints(),
        }
    }

    fn reads_in_bulk(&self) -> bool {
        match self {
            Self::Redis(redis) => redis.reads_in_bulk(),
            Self::RabbitMq(rabbitmq) => rabbitmq.reads_in_bulk(),
        }
    }

    fn forget(&self, id: SourceId) {
        match self {
            Self::Redis(redis) => redis.forget(id),
            Self::RabbitMq(rabbitmq) => rabbitmq.forget(id),
        }
    }
}

/// Reads the sources that are of this broker's type, and refuses the others.
fn read_own<'a, B: Broker>(
    broker: &'a B,
    queries: Vec<Query<Source>>,
    name: &str,
    own: impl Fn(&Source) -> Option<&Arc<B::Source>>,
) -> BoxStream<'a, Answer> {
    let mut readable = Vec::with_capacity(queries.len());
    let mut refused = Vec::new();
    for Query { id, source, look_ahead, urgency } in queries {
        match own(&source) {
            Some(source) => readable.push(Query { id, source: Arc::clone(source), look_ahead, urgency }),
            None => {
                let message = format!("spec.broker is a {name}, which cannot read this spec.source: change either");
                refused.push((id, Err(ReadError::new(ErrorKind::Settings, message))));
            }
        }
    }
    let answers = (!readable.is_empty()).then(|| broker.read(readable));
    stream::iter(refused).chain(stream::iter(answers).flatten()).boxed()
}

/// Exactly one outcome a query, in bounded time, whatever the adapter does.
pub fn read<B: Broker>(broker: &B, queries: Vec<Query<B::Source>>) -> BoxStream<'_, ReadOutcome> {
    let started = tokio::time::Instant::now();
    let open: HashSet<_> = queries.iter().map(|query| query.id).collect();
    let answers = broker.read(queries).take_until(Box::pin(tokio::time::sleep_until(started + BACKSTOP))).fuse();
    let outcomes = stream::unfold((answers, open), move |(mut answers, mut open)| async move {
        let any_open = *open.iter().next()?;
        let (id, result) = answers.next().await.unwrap_or_else(|| {
            let message = format!("the broker gave no answer within {LONGEST_READ:?}: check its load and the network");
            (any_open, Err(ReadError::new(ErrorKind::Timeout, message)))
        });
        let outcome =
            open.remove(&id).then_some(ReadOutcome { id, asked: started.into_std(), interval: Duration::ZERO, result });
        Some((stream::iter(outcome), (answers, open)))
    });
    outcomes.flatten().boxed()
}
