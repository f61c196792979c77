use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::StreamExt;
use lapin::message::BasicGetMessage;
use lapin::options::BasicGetOptions;
use queuewake_core::{Broker, History, Login, Query, ReadError, Reading, Sample, SourceId};
use queuewake_lab::{self as lab, Vhost, unique};
use queuewake_rabbitmq::{RabbitMq, Settings, Source};
use secrecy::SecretString;

pub const PASSWORD: &str = "p@:/#%hunter";

pub type Site = SiteOn<'static>;

/// A vhost, and a user with the tag `management` and three empty patterns in it.
pub struct SiteOn<'a> {
    pub node: &'a lab::RabbitMq,
    pub vhost: Vhost<'a>,
    pub user: String,
}

impl<'a> SiteOn<'a> {
    pub async fn new() -> Self {
        Self::named(&unique("vhost")).await
    }

    pub async fn named(vhost: &str) -> Self {
        Self::on(lab::RabbitMq::shared().await, vhost).await
    }

    pub async fn on(node: &'a lab::RabbitMq, vhost: &str) -> Self {
        let (vhost, user) = (node.add_vhost(vhost).await, unique("corp\\reader"));
        node.add_user(&user, PASSWORD, "management").await;
        vhost.permit(&user, "").await;
        Self { node, vhost, user }
    }

    pub fn via(&self, amqp: Option<SocketAddr>, management: Option<SocketAddr>) -> RabbitMq {
        RabbitMq::new(self.settings(amqp, management))
    }

    pub fn settings(&self, amqp: Option<SocketAddr>, management: Option<SocketAddr>) -> Settings {
        let (amqp, management) = (amqp.map(|at| format!("amqp://{at}")), management.map(|at| format!("http://{at}")));
        settings(amqp.as_deref(), management.as_deref(), Some((&self.user, PASSWORD)), Some(self.vhost.name()))
    }

    pub fn amqp(&self) -> RabbitMq {
        self.via(Some(self.node.amqp_address()), None)
    }

    pub fn management(&self) -> RabbitMq {
        self.via(None, Some(self.node.management_address()))
    }

    pub fn both(&self) -> RabbitMq {
        self.via(Some(self.node.amqp_address()), Some(self.node.management_address()))
    }

    /// Takes one message as a worker does. It stays unacknowledged for as long as the connection lives.
    pub async fn take(&self, queue: &str) -> (lapin::Connection, lapin::Channel, BasicGetMessage) {
        let connection = self.vhost.connect().await;
        let channel = connection.create_channel().await.unwrap();
        let message = channel.basic_get(queue.into(), BasicGetOptions::default()).await.unwrap().unwrap();
        (connection, channel, message)
    }
}

pub fn client(
    url: Option<&str>,
    management: Option<&str>,
    login: Option<(&str, &str)>,
    vhost: Option<&str>,
) -> RabbitMq {
    RabbitMq::new(settings(url, management, login, vhost))
}

fn settings(url: Option<&str>, management: Option<&str>, login: Option<(&str, &str)>, vhost: Option<&str>) -> Settings {
    let login = Login { username: login.map(|login| login.0.into()), password: login.map(|login| login.1.into()) };
    let (url, management) = (url.map(SecretString::from), management.map(SecretString::from));
    Settings::new(url.as_ref(), management.as_ref(), login, vhost).unwrap()
}

pub fn query(queues: &[&str]) -> Query<Source> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let source = Arc::new(Source { queues: queues.iter().map(ToString::to_string).collect(), ..Source::default() });
    Query {
        id: SourceId(NEXT.fetch_add(1, Ordering::Relaxed)),
        source,
        look_ahead: Duration::ZERO,
        urgency: Default::default(),
    }
}

pub fn matching(pattern: &str) -> Query<Source> {
    Query { source: Arc::new(Source { pattern: Some(pattern.into()), ..Source::default() }), ..query(&[]) }
}

/// One read, whatever its outcome.
pub async fn try_read(broker: &RabbitMq, queues: &[&str]) -> Result<Sample, ReadError> {
    let mut answers: Vec<_> = broker.read(vec![query(queues)]).collect().await;
    assert_eq!(answers.len(), 1);
    answers.remove(0).1
}

/// The first outcome that is no time-out, which an overloaded machine can cause at any moment.
pub async fn read(broker: &RabbitMq, queues: &[&str]) -> Result<Sample, ReadError> {
    read_all(broker, &[query(queues)]).await.remove(0)
}

/// The same for a batch, in the order of the queries.
pub async fn read_all(broker: &RabbitMq, queries: &[Query<Source>]) -> Vec<Result<Sample, ReadError>> {
    lab::eventually("the broker answers in time", async || {
        let mut answers: Vec<_> = broker.read(queries.to_vec()).collect().await;
        answers.sort_by_key(|(id, _)| *id);
        assert!(answers.iter().map(|(id, _)| *id).eq(queries.iter().map(|query| query.id)));
        let texts = answers.iter().flat_map(|(_, answer)| match answer {
            Ok(sample) => sample.warnings.iter().map(|warning| &warning.message).collect(),
            Err(error) => vec![&error.message],
        });
        for text in texts {
            assert!(!text.contains("hunter"), "{text}");
            lab::ensure!(!text.contains("within 3s"), "{text}");
        }
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    })
    .await
}

/// Ready and in flight, of a source with one queue.
pub async fn counts(broker: &RabbitMq, queue: &str) -> (u64, Option<u64>) {
    let queue = read(broker, &[queue]).await.unwrap().queues.remove(0);
    (queue.ready, queue.in_flight.reported())
}

pub fn reasons(sample: &Sample) -> Vec<&'static str> {
    sample.warnings.iter().map(|warning| warning.reason).collect()
}

/// Reads a queue again and again, as a signal does.
pub struct Watcher {
    broker: RabbitMq,
    query: Query<Source>,
    history: History,
}

impl Watcher {
    pub fn new(broker: RabbitMq, queue: &str) -> Self {
        Self { broker, query: query(&[queue]), history: History::default() }
    }

    pub async fn next(&mut self) -> (Sample, Reading) {
        let asked = Instant::now();
        let sample = read_all(&self.broker, std::slice::from_ref(&self.query)).await.remove(0).unwrap();
        (sample.clone(), self.history.observe(sample, asked, Instant::now()))
    }
}
