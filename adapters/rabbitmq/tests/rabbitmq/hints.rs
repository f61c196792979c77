use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use lapin::options::QueueDeclareOptions;
use queuewake_core::{Broker, Hint, Presence, Query, Sample};
use queuewake_lab::{Mode, Proxy, QueueType, ensure, eventually};
use queuewake_rabbitmq::{RabbitMq, Source, WakePoll};
use reqwest::Method;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;

use crate::fixture::{Site, query, read_all, reasons};

/// A client whose hints are followed in the background, as the collector does.
pub struct Follower {
    pub broker: Arc<RabbitMq>,
    hints: UnboundedReceiver<Hint>,
    _task: JoinSet<()>,
}

impl Follower {
    pub fn new(broker: RabbitMq) -> Self {
        let (broker, (sender, hints), mut task) = (Arc::new(broker), unbounded_channel(), JoinSet::new());
        let followed = Arc::clone(&broker);
        task.spawn(async move { followed.hints().for_each(async |hint| _ = sender.send(hint)).await });
        Self { broker, hints, _task: task }
    }

    /// A source of one queue, urgent and read once.
    pub async fn urgent(&self, queue: &str) -> Query<Source> {
        let query = query(&[queue]);
        query.urgency.set(true);
        self.read(&query).await;
        query
    }

    pub async fn read(&self, query: &Query<Source>) -> Sample {
        read_all(&self.broker, std::slice::from_ref(query)).await.remove(0).unwrap()
    }

    /// Asserts that the very next hint is this one.
    pub async fn expect(&mut self, query: &Query<Source>, traffic: bool) {
        let hint = tokio::time::timeout(Duration::from_secs(60), self.hints.recv()).await.expect("a hint");
        assert_eq!(hint, Some(Hint { id: query.id, traffic }), "{:?}", query.source);
    }
}

#[tokio::test]
async fn each_change_of_an_urgent_queue_is_hinted_once_on_every_live_path() {
    let site = Site::new().await;
    let (classic, quorum) = (QueueType::Classic, QueueType::Quorum);
    let paths = [(site.amqp(), classic), (site.management(), classic), (site.both(), classic)];
    for (index, (broker, kind)) in paths.into_iter().chain([(site.amqp(), quorum), (site.both(), quorum)]).enumerate() {
        let [jobs, stuck, other] = ["jobs", "stuck", "other"].map(|name| format!("{name}-{index}"));
        site.vhost.declare(&jobs, kind).await;
        site.vhost.declare(&stuck, classic).await;
        site.vhost.declare(&other, classic).await;
        site.vhost.publish(&stuck, "work", 1).await;
        let mut follower = Follower::new(broker);
        let source = follower.urgent(&jobs).await;
        follower.urgent(&stuck).await;
        follower.urgent("missing").await;
        let (awake, forgotten) = (follower.urgent(&other).await, follower.urgent(&other).await);
        awake.urgency.set(false);
        follower.broker.forget(forgotten.id);
        site.vhost.publish(&jobs, "work", 1).await;
        follower.expect(&source, true).await;
        assert_eq!(follower.read(&source).await.queues[0].ready, 1);

        site.vhost.publish(&other, "work", 1).await;
        let _worker = site.take(&jobs).await;
        follower.expect(&source, false).await;
        awake.urgency.set(true);
        follower.expect(&awake, true).await;
    }
}

#[tokio::test]
async fn first_work_is_read_from_the_fast_poll_and_still_counts_once_a_worker_has_it() {
    let site = Site::new().await;
    site.vhost.declare("jobs", QueueType::Quorum).await;
    let mut follower = Follower::new(site.both());
    let source = follower.urgent("jobs").await;
    site.vhost.publish("jobs", "work", 1).await;
    follower.expect(&source, true).await;
    let sample = eventually("the read needs no round trip", async || {
        let answer = follower.broker.read(vec![source.clone()]).next().now_or_never();
        Ok(answer.flatten().ok_or("it waits").map_err(std::io::Error::other)?.1?)
    })
    .await;
    assert_eq!(sample.queues[0].ready, 1);

    let _worker = site.take("jobs").await;
    let queue = follower.read(&source).await.queues.remove(0);
    assert_eq!((queue.ready, queue.in_flight.reported(), queue.lower_bound), (0, Some(1), false));
}

#[tokio::test]
async fn fast_polls_renew_no_lease_from_an_argument_or_either_kind_of_policy() {
    let site = Site::new().await;
    for (kind, queue) in [("policies", "policy"), ("operator-policies", "operator")] {
        let policy = json!({"pattern": format!("^{queue}$"), "definition": {"expires": 15_000}});
        site.node.api(Method::PUT, &[kind, site.vhost.name(), queue], policy).await;
        site.vhost.declare(queue, QueueType::Classic).await;
    }
    site.vhost.declare_with("argument", json!({"x-expires": 15_000})).await;
    // Each has a client to itself, for which a declare would be the cheapest read.
    join_all(["policy", "operator", "argument"].map(async |queue| {
        let follower = Follower::new(site.both());
        let source = follower.urgent(queue).await;
        eventually("the queue expires", async || {
            // The broker may answer 500 for a queue in the moment in which it expires. That is a failed read.
            let sample = read_all(&follower.broker, std::slice::from_ref(&source)).await.remove(0)?;
            ensure!(sample.queues[0].presence == Presence::Missing, "{queue} is still there");
            Ok(())
        })
        .await;
    }))
    .await;
}

#[tokio::test]
async fn a_refused_declare_falls_back_to_the_management_api() {
    let site = Site::new().await;
    site.vhost.declare("plain", QueueType::Classic).await;
    let owner = site.vhost.connect().await;
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    owner.create_channel().await.unwrap().queue_declare("own".into(), exclusive, Default::default()).await.unwrap();

    for (queue, mode) in [("own", Mode::Forward), ("plain", Mode::Refuse)] {
        let amqp = Proxy::start(site.node.amqp_address()).await;
        let mut follower = Follower::new(site.via(Some(amqp.address()), Some(site.node.management_address())));
        let source = follower.urgent(queue).await;
        eventually("the statistics show no lease, so the fast poll turns to AMQP", async || {
            follower.read(&source).await;
            ensure!(amqp.accepted() > 0);
            Ok(())
        })
        .await;
        amqp.set(mode).await;
        site.vhost.publish(queue, "work", 1).await;
        follower.expect(&source, true).await;
    }
}

#[tokio::test]
async fn a_budget_of_zero_gives_no_hint_and_a_tight_one_warns_while_the_source_is_urgent() {
    let site = Site::new().await;
    site.vhost.declare("jobs", QueueType::Classic).await;
    let with = |budget_percent| {
        let wake_poll = WakePoll { interval: Duration::from_millis(10), budget_percent };
        let settings = site.settings(None, Some(site.node.management_address()));
        Follower::new(RabbitMq::new(settings.with_wake_poll(wake_poll).unwrap()))
    };
    let (off, mut tight) = (with(0), with(1));
    let (unwatched, source) = (off.urgent("jobs").await, tight.urgent("jobs").await);
    site.vhost.publish("jobs", "work", 1).await;
    tight.expect(&source, true).await;
    assert!(reasons(&tight.read(&source).await).contains(&"WakePollStretched"));
    source.urgency.set(false);
    assert!(!reasons(&tight.read(&source).await).contains(&"WakePollStretched"));
    assert!(off.hints.is_empty() && !reasons(&off.read(&unwatched).await).contains(&"WakePollStretched"));
}
