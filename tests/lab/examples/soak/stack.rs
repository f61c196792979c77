//! Starts the servers, the two replicas and the workloads.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use queuewake_lab::{
    Adapter, ApiProxy, Cluster, ClusterOptions, Hpa, Namespace, Proxy, QueueType, RabbitMq, Redis, Worker, ensure,
    eventually, resource, scratch, unique,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::frameworks::{self, Framework};
use crate::network::Network;
use crate::queues::{Broker, MAX_REPLICAS, MESSAGES_PER_WORKER, POLL_SECONDS, Queue, RECOVERY_SECONDS, STREAM_GROUP};

/// How every password starts, by which the checker would know one in a log.
pub const PASSWORD: &str = "soak-password";
const USER: &str = "queuewake";

/// A fault keeps its target's lock for as long as it lasts.
pub struct Stack {
    pub namespace: Namespace,
    pub client: kube::Client,
    pub replicas: [Mutex<Adapter>; 2],
    pub cluster: Mutex<Cluster>,
    pub redis: Mutex<Redis>,
    pub rabbitmq: Mutex<RabbitMq>,
    pub api_proxy: Arc<ApiProxy>,
    pub network: Network,
    /// While it is on, Redis's producers pad their messages.
    pub large_payloads: AtomicBool,
    /// For workers and producers, which go direct.
    pub redis_url: String,
    pub amqp_url: String,
    pub frameworks: Vec<Framework>,
    _frameworks_redis: Redis,
    folder: TempDir,
}

impl Stack {
    pub async fn start(queuewake: &Path, with_frameworks: bool) -> Self {
        let kubernetes = async {
            // Without it, open watches keep the API server for a minute after SIGTERM.
            let api_server_arguments = vec!["--shutdown-send-retry-after".into()];
            let cluster = Cluster::start_with(ClusterOptions { api_server_arguments, ..Default::default() }).await;
            let api_proxy = ApiProxy::start(&cluster).await;
            let address = api_proxy.url.trim_start_matches("http://").parse().expect("the proxy's URL is an address");
            let links = Network::two_links_to(address).await;
            let urls = links.each_ref().map(|link| format!("http://{}", link.address()));
            (Adapter::start_pair_via(&cluster, queuewake, urls).await, cluster, api_proxy, links)
        };
        let folder = scratch("soak");
        let (((replicas, from_api_server), cluster, api_proxy, to_api_server), redis, rabbitmq) =
            tokio::join!(kubernetes, start_redis(folder.path()), start_rabbitmq());
        let frameworks_redis = Redis::start().await;
        let stack = Self {
            namespace: cluster.namespace_named("soak").await,
            client: cluster.client(),
            network: Network {
                redis: Proxy::start(redis.address()).await,
                frameworks_redis: Proxy::start(frameworks_redis.address()).await,
                amqp: Proxy::start(rabbitmq.amqp_address()).await,
                management: Proxy::start(rabbitmq.management_address()).await,
                to_api_server,
                from_api_server,
                cuts: Mutex::default(),
            },
            redis_url: redis.url(),
            amqp_url: rabbitmq.amqp_url(),
            replicas: replicas.map(Mutex::new),
            cluster: cluster.into(),
            redis: redis.into(),
            rabbitmq: rabbitmq.into(),
            api_proxy,
            large_payloads: AtomicBool::new(false),
            frameworks: if with_frameworks { frameworks::all(&frameworks_redis) } else { Vec::new() },
            _frameworks_redis: frameworks_redis,
            folder,
        };
        for framework in &stack.frameworks {
            framework
                .deploy(queuewake, &stack.namespace, &format!("redis://{}", stack.network.frameworks_redis.address()))
                .await;
        }
        stack.deploy().await;
        stack
    }

    /// Where the workers note what they have started and finished.
    pub fn journal(&self) -> PathBuf {
        self.folder.path().join("journal")
    }

    /// The folder in which the frameworks' workers do the same.
    pub fn job_records(&self) -> PathBuf {
        self.folder.path().to_owned()
    }

    async fn deploy(&self) {
        for broker in [Broker::Redis, Broker::RabbitMq] {
            self.store_password(broker, &self.change_password(broker).await).await;
            self.namespace.apply(resource("QueueBroker", broker.name(), self.broker_spec(broker))).await;
        }
        self.rabbitmq.lock().await.default_vhost().permit(USER, ".*").await;
        for queue in Queue::ALL {
            let name = queue.name();
            let worker = match queue {
                Queue::List => Worker::redis_list(name, &self.redis_url, name),
                Queue::Stream => Worker::redis_stream(name, &self.redis_url, name, STREAM_GROUP),
                Queue::Classic | Queue::Quorum => Worker::rabbitmq(name, &self.amqp_url, name),
            };
            let mut hpa = Hpa::new(name)
                .metric(queue.api(), name, "queue_depth", MESSAGES_PER_WORKER)
                .min_replicas(queue.min_replicas().cast_signed())
                .max_replicas(MAX_REPLICAS)
                .scale_down_window(Duration::from_secs(queue.scale_down_window_seconds()))
                .manifest();
            if queue.needs_direct_wake() {
                hpa["spec"]["behavior"]["scaleUp"]["policies"] =
                    json!([{"type": "Percent", "value": 200, "periodSeconds": 1}]);
            }
            self.namespace.apply(resource("QueueSignal", name, signal_spec(queue, queue.broker().name()))).await;
            let mut worker =
                worker.replicas(queue.min_replicas().max(1).cast_signed()).journal(&self.journal()).manifest();
            // Shorter than the long jobs, so that a pod which is stopped in one loses it.
            worker["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(2);
            self.namespace.apply(worker).await;
            self.namespace.apply(hpa).await;
            self.namespace
                .apply(resource("CanaryPolicy", name, json!({"hpa": name, "slo": "10m", "duration": "20m"})))
                .await;
        }
        for queue in Queue::ALL {
            let reads_its_metric = async || {
                let active = self.namespace.hpa_condition(queue.name(), "ScalingActive").await;
                ensure!(active.as_ref().is_some_and(|active| active.status == "True"), "{active:?}");
                Ok(())
            };
            eventually("each HPA reads its metric", reads_its_metric).await;
        }
        // Only now, since an HPA with a minimum reads nothing while its workload sleeps.
        for queue in Queue::ALL.into_iter().filter(|queue| queue.sleeps_directly()) {
            let mut spec = signal_spec(queue, queue.broker().name());
            spec["sleep"] = json!("Direct");
            self.namespace.apply(resource("QueueSignal", queue.name(), spec)).await;
        }
    }

    pub fn broker_spec(&self, broker: Broker) -> Value {
        let Network { redis, amqp, management, .. } = &self.network;
        let mut settings = match broker {
            Broker::Redis => json!({"url": format!("redis://{}", redis.address())}),
            Broker::RabbitMq => json!({
                "url": format!("amqp://{}/%2f", amqp.address()),
                "managementUrl": format!("http://{}", management.address()),
            }),
        };
        for key in ["username", "password"] {
            settings[format!("{key}From")] = json!({"secretKeyRef": {"name": broker.name(), "key": key}});
        }
        json!({"pollInterval": format!("{POLL_SECONDS}s"), broker.name(): settings})
    }

    /// Gives queuewake's user a new password, which it returns, and closes that user's connections.
    pub async fn change_password(&self, broker: Broker) -> String {
        let password = unique(PASSWORD);
        match broker {
            Broker::Redis => {
                let redis = self.redis.lock().await;
                redis.run(&["ACL", "SETUSER", USER, "resetpass", &format!(">{password}"), "on", "~*", "+@all"]).await;
                redis.run(&["ACL", "SAVE"]).await;
                redis.run(&["CLIENT", "KILL", "USER", USER]).await;
            }
            Broker::RabbitMq => {
                let rabbitmq = self.rabbitmq.lock().await;
                rabbitmq.add_user(USER, &password, "monitoring").await;
                rabbitmq.api(http::Method::DELETE, &["connections", "username", USER], Value::Null).await;
            }
        }
        password
    }

    pub async fn store_password(&self, broker: Broker, password: &str) {
        let login = json!({"username": USER, "password": password});
        self.insist_on(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": broker.name()}, "stringData": login}),
        )
        .await;
    }

    /// Applies it as soon as the API server is there.
    pub async fn insist_on(&self, manifest: Value) {
        eventually("the API server takes a manifest", async || self.namespace.try_apply(&manifest).await).await;
    }
}

/// Each write is in the log before it is answered, so a kill loses none.
async fn start_redis(folder: &Path) -> Redis {
    let users = folder.join("users.acl");
    std::fs::write(&users, "user default on nopass ~* &* +@all\n").expect("write Redis's users");
    let redis =
        Redis::start_with(&["--appendonly", "yes", "--appendfsync", "no", "--aclfile", &users.to_string_lossy()]).await;
    redis.run(&["XGROUP", "CREATE", Queue::Stream.name(), STREAM_GROUP, "0", "MKSTREAM"]).await;
    redis
}

async fn start_rabbitmq() -> RabbitMq {
    let rabbitmq = RabbitMq::start().await;
    rabbitmq.default_vhost().declare(Queue::Classic.name(), QueueType::Classic).await;
    rabbitmq.default_vhost().declare(Queue::Quorum.name(), QueueType::Quorum).await;
    rabbitmq
}

pub fn signal_spec(queue: Queue, broker: &str) -> Value {
    let name = queue.name();
    let source = match queue {
        Queue::List => json!({"redisList": {"keys": [name], "processingKeys": [format!("{name}:processing")]}}),
        Queue::Stream => json!({"redisStream": {"key": name, "group": STREAM_GROUP}}),
        Queue::Classic | Queue::Quorum => json!({"rabbitmq": {"queues": [name]}}),
    };
    let (linger, recovery) = (format!("{}s", queue.linger_seconds()), format!("{RECOVERY_SECONDS}s"));
    json!({"broker": broker, "source": source, "linger": linger, "recovery": recovery})
}
