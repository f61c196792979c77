//! One three-node cluster goes through every fault, while a client on each path reads and fast-polls without a pause.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use parking_lot::Mutex;
use queuewake_core::{Broker, ErrorKind, Presence, ReadError, Sample};
use queuewake_lab::{self as lab, Proxy, QueueType, ensure, eventually};
use queuewake_rabbitmq::RabbitMq;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::RwLock;

use crate::fixture::{PASSWORD, client, matching, query, reasons};

const VHOST: &str = "shop";

/// Each queue, with the node that first holds or leads it. Clients reach the cluster through node 2.
const QUEUES: [(&str, usize); 6] =
    [("classic", 0), ("quorum", 0), ("unreplicated", 0), ("second", 1), ("near", 2), ("changing", 1)];

/// How long the docs say that AMQP alone doubts a zero, where the queue had no consumer.
const DOUBT: Duration = Duration::from_secs(30);

/// The messages in each queue that exists. Reads wait while it is changed.
type Truth = RwLock<BTreeMap<&'static str, u64>>;

/// A client with a user and proxies of its own.
struct Reader {
    path: &'static str,
    broker: RabbitMq,
    amqp: Proxy,
    http: Proxy,
    latest: Mutex<BTreeMap<&'static str, Result<Sample, ReadError>>>,
}

impl Reader {
    async fn new(path: &'static str, node: &lab::RabbitMq) -> Self {
        node.add_user(path, PASSWORD, "management").await;
        node.vhost(VHOST).permit(path, "").await;
        let (amqp, http) = (Proxy::start(node.amqp_address()).await, Proxy::start(node.management_address()).await);
        let url = (path != "management").then(|| format!("amqp://{}", amqp.address()));
        let management = (path != "amqp").then(|| format!("http://{}", http.address()));
        let broker = client(url.as_deref(), management.as_deref(), Some((path, PASSWORD)), Some(VHOST));
        Self { path, broker, amqp, http, latest: Mutex::default() }
    }

    /// Never returns. Panics at the first reading that is below the truth.
    async fn watch(&self, truth: &Truth) {
        let reads = join_all(QUEUES.map(|(name, _)| self.watch_queue(name, truth)));
        tokio::join!(reads, self.watch_pattern(), self.broker.hints().count());
    }

    /// The broker's list leaves out the queues of a lost node, which must not make a smaller sum.
    async fn watch_pattern(&self) {
        if self.path == "amqp" {
            return;
        }
        let query = matching("^(classic|quorum|unreplicated|second|near)$");
        loop {
            let (_, answer) = self.broker.read(vec![query.clone()]).next().await.unwrap();
            if let Ok(sample) = &answer {
                let depth: u64 = sample.queues.iter().map(|it| it.ready + it.in_flight.reported().unwrap_or(0)).sum();
                assert!(depth >= 25, "the pattern has 25 by {}: {sample:?}", self.path);
            }
            self.latest.lock().insert("pattern", answer);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn watch_queue(&self, name: &'static str, truth: &Truth) {
        let (query, mut believed) = (query(&[name]), Instant::now());
        query.urgency.set(true);
        loop {
            let truth = truth.read().await;
            let asked = Instant::now();
            let (_, answer) = self.broker.read(vec![query.clone()]).next().await.unwrap();
            if let (Ok(sample), Some(&messages)) = (&answer, truth.get(name)) {
                let queue = &sample.queues[0];
                let excused = self.path == "amqp" && believed.elapsed() >= DOUBT;
                let enough = queue.ready + queue.in_flight.reported().unwrap_or(0) >= messages;
                assert!(queue.presence == Presence::Present, "{}: {sample:?}", self.path);
                assert!(enough || excused, "{} has {messages} by {}: {sample:?}", name, self.path);
                if enough && queue.count_lag.is_zero() {
                    believed = asked;
                }
            }
            self.latest.lock().insert(name, answer);
            drop(truth);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Waits for a new answer about a queue that passes the check.
    async fn sees(&self, name: &str, what: &str, check: impl Fn(&Result<Sample, ReadError>) -> bool) {
        self.latest.lock().remove(name);
        queuewake_lab::with_long_timeout(eventually(&format!("{name} is {what} by {}", self.path), async || {
            let answer = self.latest.lock().get(name).cloned();
            ensure!(answer.as_ref().is_some_and(&check), "{answer:?}");
            Ok(())
        }))
        .await;
    }

    async fn reads_exactly(&self, name: &str, messages: u64) {
        self.sees(name, "right", |answer| {
            answer.as_ref().is_ok_and(|sample| {
                let troubled = reasons(sample).iter().any(|it| ["AmqpFailed", "EmptyUnconfirmed"].contains(it));
                let queue = &sample.queues[0];
                !troubled && (queue.ready, queue.in_flight.reported().unwrap_or(0)) == (messages, 0)
            })
        })
        .await;
    }

    async fn keeps_its_bounds(&self, node: &lab::RabbitMq) {
        let (amqp, http) = (usize::from(self.path != "management"), usize::from(self.path != "amqp"));
        queuewake_lab::with_long_timeout(eventually(
            &format!("{} keeps to its connections and channels", self.path),
            async || {
                ensure!(self.amqp.connections() == amqp);
                ensure!((http..=20 * http).contains(&self.http.connections()), "{} for HTTP", self.http.connections());
                let channels = node.api(Method::GET, &["channels"], Value::Null).await;
                let channels = channels.as_array().unwrap().iter().filter(|it| it["user"] == self.path).count();
                ensure!((amqp..=16 * amqp).contains(&channels), "{channels} channels");
                Ok(())
            },
        ))
        .await;
    }
}

struct Scene<'a> {
    nodes: [lab::RabbitMq; 3],
    readers: &'a [Reader; 3],
    truth: &'a Truth,
}

impl Scene<'_> {
    async fn all_read_exactly(&self, names: &[&str]) {
        let truth = self.truth.read().await.clone();
        let reads = self.readers.iter().flat_map(|it| names.iter().map(|name| it.reads_exactly(name, truth[name])));
        join_all(reads).await;
    }

    async fn all_is_well(&self, stage: &str) {
        eprintln!("waiting for all to be well {stage}");
        self.all_read_exactly(&QUEUES.map(|(name, _)| name)).await;
        join_all(self.readers[1..].iter().map(|reader| reader.sees("pattern", "read", Result::is_ok))).await;
        join_all(self.readers.iter().map(|reader| reader.keeps_its_bounds(&self.nodes[2]))).await;
    }

    async fn the_management_api_calls_down(&self, names: &[&str]) {
        let down = |answer: &Result<Sample, ReadError>| {
            answer.as_ref().is_err_and(|it| it.kind == ErrorKind::Unavailable && it.message.contains("not running"))
        };
        join_all(self.readers[1..].iter().flat_map(|it| names.iter().map(|name| it.sees(name, "down", down)))).await;
    }

    async fn a_queue_is_deleted_and_declared_again(&self) {
        let vhost = self.nodes[1].vhost(VHOST);
        // No read sees the gap between these.
        for (kind, messages) in [(QueueType::Quorum, 7), (QueueType::Classic, 9)] {
            let mut truth = self.truth.write().await;
            vhost.delete("changing").await;
            vhost.declare("changing", kind).await;
            fill(&self.nodes[1], "changing", messages).await;
            truth.insert("changing", messages);
            drop(truth);
            self.all_read_exactly(&["changing"]).await;
        }

        self.truth.write().await.remove("changing");
        vhost.delete("changing").await;
        let missing = |it: &Result<Sample, _>| it.as_ref().is_ok_and(|it| it.queues[0].presence == Presence::Missing);
        join_all(self.readers.iter().map(|reader| reader.sees("changing", "missing", missing))).await;
        vhost.declare("changing", QueueType::Classic).await;
        fill(&self.nodes[1], "changing", 2).await;
        self.truth.write().await.insert("changing", 2);
        self.all_is_well("with a new queue").await;
    }

    async fn memory_runs_short(&self) {
        let node = &self.nodes[2];
        node.set_memory_watermark(0.0).await;
        logs(node, "memory resource limit alarm set").await;
        // Clients have to connect during the alarm, too.
        for proxy in self.readers.iter().flat_map(|reader| [&reader.amqp, &reader.http]) {
            proxy.set(lab::Mode::Refuse).await;
            proxy.set(lab::Mode::Forward).await;
        }
        self.all_is_well("during a memory alarm").await;
        node.set_memory_watermark(0.9).await;
        logs(node, "memory resource limit alarm cleared").await;
    }

    async fn a_node_freezes(&self) {
        self.nodes[1].process().pause();
        join_all(self.readers.iter().map(|reader| reader.sees("changing", "unreadable", Result::is_err))).await;
        self.readers[0].reads_exactly("second", 5).await;
        self.nodes[1].process().resume();
        self.all_is_well("after a node froze").await;
    }

    async fn a_node_and_then_the_majority_is_lost(&mut self) {
        let [amqp, ..] = self.readers;
        self.nodes[0].process().kill().await;
        let doubted = |it: &Result<Sample, _>| it.as_ref().is_ok_and(|it| reasons(it).contains(&"EmptyUnconfirmed"));
        amqp.sees("unreplicated", "in doubt", doubted).await;
        amqp.sees("classic", "unreadable", Result::is_err).await;
        self.the_management_api_calls_down(&["classic", "unreplicated"]).await;
        self.all_read_exactly(&["quorum", "second", "near", "changing"]).await;

        self.nodes[1].process().kill().await;
        self.the_management_api_calls_down(&["quorum", "second"]).await;
        self.all_read_exactly(&["near"]).await;
        lab::RabbitMq::revive(&mut self.nodes).await;
        self.all_is_well("with the nodes back").await;
    }

    async fn the_node_in_use_restarts(&mut self) {
        self.nodes[2].stop().await;
        join_all(self.readers.iter().map(|reader| reader.sees("quorum", "unreadable", Result::is_err))).await;
        lab::RabbitMq::revive(&mut self.nodes).await;
        self.all_is_well("after a restart").await;
    }
}

async fn logs(node: &lab::RabbitMq, words: &str) {
    queuewake_lab::with_long_timeout(lab::eventually_eq(words, true, async || node.process().logs().contains(words)))
        .await;
}

/// Publishes lasting messages through the queue's own node, and waits until its totals show them.
async fn fill(node: &lab::RabbitMq, queue: &str, messages: u64) {
    let (vhost, lasting) = (node.vhost(VHOST), lapin::BasicProperties::default().with_delivery_mode(2));
    vhost.publish_with(queue, "work", messages.try_into().unwrap(), lasting).await;
    queuewake_lab::with_long_timeout(lab::eventually_eq("the totals show the work", messages, async || {
        vhost.messages(queue).await
    }))
    .await;
}

#[tokio::test]
async fn no_fault_of_a_cluster_gives_a_count_below_the_truth_and_each_heals_by_itself() {
    let nodes = lab::RabbitMq::start_cluster::<3>().await;
    nodes[2].add_vhost(VHOST).await;
    for (name, home) in QUEUES {
        let arguments = match name {
            "quorum" | "second" => json!({"x-queue-type": "quorum"}),
            "unreplicated" => json!({"x-queue-type": "quorum", "x-quorum-initial-group-size": 1}),
            _ => json!({"x-queue-type": "classic"}),
        };
        nodes[home].vhost(VHOST).declare_with(name, arguments).await;
    }
    join_all(QUEUES.map(|(name, home)| fill(&nodes[home], name, 5))).await;
    let truth = Truth::new(QUEUES.iter().map(|&(name, _)| (name, 5)).collect());
    let entry = &nodes[2];
    let readers =
        [Reader::new("amqp", entry).await, Reader::new("management", entry).await, Reader::new("both", entry).await];

    let mut scene = Scene { nodes, readers: &readers, truth: &truth };
    let faults = async {
        scene.all_is_well("at first").await;
        scene.a_queue_is_deleted_and_declared_again().await;
        scene.memory_runs_short().await;
        scene.a_node_freezes().await;
        scene.a_node_and_then_the_majority_is_lost().await;
        scene.the_node_in_use_restarts().await;
    };
    tokio::select! {
        () = faults => {}
        _ = join_all(readers.iter().map(|reader| reader.watch(&truth))) => unreachable!("readers never stop"),
    }
}
