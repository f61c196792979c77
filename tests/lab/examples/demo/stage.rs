//! The servers and objects of the demo, and how to observe them.

use std::path::Path;
use std::time::Duration;

use queuewake_lab::{
    Adapter, Cluster, ClusterOptions, Hpa, MetricsApi, Mode, Namespace, Proxy, QueueType, RabbitMq, Redis, Worker,
};
use serde_json::{Value, json};

use crate::timeline::Timeline;

pub const SYNC_PERIOD: Duration = Duration::from_secs(1);
pub const SCALE_DOWN_WINDOW: Duration = Duration::from_secs(10);
pub const LINGER: Duration = Duration::from_secs(2);
const RECOVERY: Duration = Duration::from_secs(8);
const WORK_TIME: Duration = Duration::from_millis(500);
const MESSAGES_PER_WORKER: u32 = 10;

/// A queue. Its QueueBroker, QueueSignal, Deployment and HPA all bear its name.
#[derive(Clone, Copy)]
pub enum Queue {
    Emails,
    Orders,
}

impl Queue {
    pub const ALL: [Self; 2] = [Self::Emails, Self::Orders];

    pub fn name(self) -> &'static str {
        match self {
            Self::Emails => "emails",
            Self::Orders => "orders",
        }
    }

    pub fn broker(self) -> &'static str {
        match self {
            Self::Emails => "Redis",
            Self::Orders => "RabbitMQ",
        }
    }
}

/// How things stand for one queue.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// Unfinished messages, as the broker itself tells.
    pub messages: u64,
    /// The QueueSignal's state.
    pub state: String,
    pub replicas: i32,
    pub pods: usize,
}

pub struct Stage {
    pub namespace: Namespace,
    pub adapter: Adapter,
    pub cluster: Cluster,
    pub redis: Redis,
    pub rabbitmq: RabbitMq,
    /// Between queuewake and Redis, AMQP and the management API. Workers connect directly.
    links: [Proxy; 3],
}

pub fn introduction() -> String {
    format!(
        "Real: etcd, the API server, the HPA, the scheduler, Redis, RabbitMQ, queuewake and the workers.
A stand-in: the node, which runs each pod as a local process.
Timers shortened for the demo:
  the HPA's sync period        {SYNC_PERIOD:>4?}  usually 15s
  the HPA's scale-down window  {SCALE_DOWN_WINDOW:>4?}  usually 5m, and its scale-up policies count over 1s, not 15s
  the signals' linger          {LINGER:>4?}  usually 30s
  the signals' recovery        {RECOVERY:>4?}  usually 5m"
    )
}

impl Stage {
    pub async fn set(queuewake: &Path, timeline: &Timeline) -> Self {
        timeline.heading("Starting the servers, on loopback.");
        let kubernetes = async {
            let cluster =
                Cluster::start_with(ClusterOptions { hpa_sync_period: SYNC_PERIOD, ..Default::default() }).await;
            let version = cluster.version();
            timeline.line(format!("Kubernetes {}.{} is up", version.major, version.minor));
            let adapter = Adapter::start(&cluster, queuewake).await;
            timeline.line("queuewake serves the metrics APIs");
            (cluster, adapter)
        };
        let brokers = async {
            let brokers = tokio::join!(Redis::start(), RabbitMq::start());
            timeline.line("Redis and RabbitMQ are up");
            brokers
        };
        let ((cluster, adapter), (redis, rabbitmq)) = tokio::join!(kubernetes, brokers);
        let links = [
            Proxy::start(redis.address()).await,
            Proxy::start(rabbitmq.amqp_address()).await,
            Proxy::start(rabbitmq.management_address()).await,
        ];
        let stage = Self { namespace: cluster.namespace_named("demo").await, adapter, cluster, redis, rabbitmq, links };
        stage.rabbitmq.default_vhost().declare(Queue::Orders.name(), QueueType::Classic).await;
        for queue in Queue::ALL {
            stage.deploy(queue).await;
        }
        stage
    }

    async fn deploy(&self, queue: Queue) {
        let name = queue.name();
        let [redis, amqp, management] = self.links.each_ref().map(Proxy::address);
        let (broker, source, worker) = match queue {
            Queue::Emails => (
                json!({"redis": {"url": format!("redis://{redis}")}}),
                json!({"redisList": {"keys": [name], "processingKeys": [format!("{name}:processing")]}}),
                Worker::redis_list(name, &self.redis.url(), name),
            ),
            Queue::Orders => (
                json!({"rabbitmq": {
                    "url": self.rabbitmq.default_vhost().amqp_url_via(amqp),
                    "managementUrl": format!("http://{management}"),
                }}),
                json!({"rabbitmq": {"queues": [name]}}),
                Worker::rabbitmq(name, &self.rabbitmq.amqp_url(), name),
            ),
        };
        let signal = json!({
            "broker": name, "source": source, "linger": format!("{LINGER:?}"), "recovery": format!("{RECOVERY:?}"),
            // An empty list leaves no trace, and the story begins with a sleep.
            "sleepDespite": ["NeverSeen"],
        });
        for (kind, spec) in [("QueueBroker", broker), ("QueueSignal", signal)] {
            let object =
                json!({"apiVersion": "queuewake.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
            self.namespace.apply(object).await;
        }
        self.namespace.apply(worker.work_time(WORK_TIME)).await;
        let hpa = Hpa::new(name).metric(MetricsApi::External, name, "queue_depth", MESSAGES_PER_WORKER);
        self.namespace.apply(hpa.scale_down_window(SCALE_DOWN_WINDOW)).await;
    }

    pub async fn publish(&self, queue: Queue, count: usize) {
        match queue {
            Queue::Emails => self.redis.run(&[vec!["LPUSH", queue.name()], vec!["hello"; count]].concat()).await,
            Queue::Orders => self.rabbitmq.default_vhost().publish(queue.name(), "hello", count).await,
        }
    }

    pub async fn set_links(&self, mode: Mode) {
        for link in &self.links {
            link.set(mode).await;
        }
    }

    pub async fn status(&self, queue: Queue) -> Value {
        let path =
            format!("/apis/queuewake.dev/v1alpha1/namespaces/{}/queuesignals/{}", self.namespace.name(), queue.name());
        self.cluster.get(&path).await.expect("read the demo's QueueSignal")["status"].take()
    }

    pub async fn view(&self, queue: Queue) -> View {
        let name = queue.name();
        View {
            messages: self.messages(queue).await,
            state: self.status(queue).await["state"].as_str().unwrap_or("-").to_owned(),
            replicas: self.namespace.replicas(name).await,
            pods: self.namespace.pods(name).await.len(),
        }
    }

    async fn messages(&self, queue: Queue) -> u64 {
        let name = queue.name();
        match queue {
            Queue::Emails => {
                let mut lengths = redis::pipe();
                lengths.atomic().llen(name).llen(format!("{name}:processing"));
                let (ready, in_flight): (u64, u64) =
                    lengths.query_async(&mut self.redis.connect().await).await.expect("read the list's length");
                ready + in_flight
            }
            Queue::Orders => self.rabbitmq.default_vhost().messages(name).await,
        }
    }
}
