//! A real worker named `orders`, set up as a user would, with a broker that queuewake can be cut off from.

use std::fs;
use std::time::Duration;

use queuewake_lab::{Cluster, Library, Mode, Proxy, Redis, Worker, ensure, eventually, scratch};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::init::from_the_page;
use crate::probe;
use crate::stage::{BINARY, Kind, Queue, Stage};

/// The HPA's window after the quick start, and the ScaledObject's `cooldownPeriod`.
pub const SLEEP_AFTER: Duration = Duration::from_secs(10);
const JOB_SECONDS: u64 = 3;

#[derive(Clone, Copy, Debug)]
pub enum Setup {
    RedisQuickStart,
    RabbitMqQuickStart,
    BullMqImport,
}

pub struct App<'a> {
    pub stage: Stage<'a>,
    broker: Broker,
    folder: TempDir,
}

enum Broker {
    List(Redis, Proxy),
    RabbitMq(Queue),
    BullMq { library: Library, link: Proxy, _server: Redis },
}

impl<'a> App<'a> {
    pub async fn deploy(cluster: &'a Cluster, setup: Setup) -> Self {
        let (stage, folder) = (Stage::on(cluster, &format!("{setup:?}").to_lowercase()).await, scratch("stock"));
        let broker = match setup {
            Setup::RedisQuickStart => quick_start_on_redis(&stage, &folder).await,
            Setup::RabbitMqQuickStart => quick_start_on_rabbitmq(&stage, &folder).await,
            Setup::BullMqImport => import_bullmq(&stage).await,
        };
        Self { stage, broker, folder }
    }

    /// It shows queuewake that the queue exists.
    pub async fn run_first_job(&self) {
        self.stage.await_state("orders", "Fresh").await;
        self.send(Duration::ZERO).await;
        self.stage.await_depth("orders", 1).await;
        self.await_finished(1).await;
    }

    pub async fn pass_doctor(&self) {
        let kubeconfig = self.stage.cluster.kubeconfig().to_str().unwrap();
        eventually("doctor passes", async || {
            let outcome = probe::run(&["doctor", "--kubeconfig", kubeconfig, "-n", self.stage.name()], "").await;
            ensure!(outcome.code == Some(0), "{outcome:?}");
            Ok(())
        })
        .await;
    }

    /// Shortens the quick start's half minute and five minutes. What was imported stays as it is.
    pub async fn hurry(&self) {
        if !self.can_delay() {
            self.stage.patch("queuesignal/orders", json!({"spec": {"linger": "10s"}})).await;
            let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": SLEEP_AFTER.as_secs()}});
            self.stage.patch("hpa/orders", json!({"spec": {"behavior": behavior}})).await;
        }
    }

    pub fn can_delay(&self) -> bool {
        matches!(self.broker, Broker::BullMq { .. })
    }

    pub async fn send(&self, delay: Duration) {
        assert!(delay.is_zero() || self.can_delay());
        let body = format!("work={JOB_SECONDS}s");
        match &self.broker {
            Broker::List(redis, _) => redis.run(&["LPUSH", "orders", &body]).await,
            Broker::RabbitMq(queue) => queue.push(&body, 1).await,
            Broker::BullMq { library, .. } => {
                let record = self.folder.path().join("record");
                library
                    .call("send", json!({"record": record, "seconds": JOB_SECONDS, "delay": delay.as_millis()}))
                    .await;
            }
        }
    }

    /// Changes what the network between queuewake and the broker does. Workers and producers go direct.
    pub async fn network(&self, mode: Mode) {
        match &self.broker {
            Broker::List(_, link) | Broker::BullMq { link, .. } => link.set(mode).await,
            Broker::RabbitMq(queue) => queue.network(mode).await,
        }
    }

    /// The jobs that were started and finished, by the workers' own record.
    fn jobs(&self) -> (usize, usize) {
        let read = |file| fs::read_to_string(self.folder.path().join(file)).unwrap_or_default();
        if let Broker::BullMq { .. } = self.broker {
            let record = read("record");
            return (record.matches("started").count(), record.matches("finished").count());
        }
        (read("record.started").lines().count(), read("record").lines().count())
    }

    /// Fails if a job runs while its workload is at zero, or is started twice.
    pub async fn await_finished(&self, jobs: usize) {
        let started = eventually("the worker has finished its jobs", async || {
            let (started_before, _) = self.jobs();
            let replicas = self.stage.replicas("orders").await;
            let (started, finished) = self.jobs();
            assert!(replicas > 0 || finished >= started_before, "job {started_before} runs at zero replicas");
            ensure!(finished == jobs, "{started} started, {finished} finished");
            Ok(started)
        });
        let started = started.await;
        assert_eq!(started, jobs, "{}", self.stage.kubectl(&["events"]).await.ok());
    }
}

async fn quick_start_on_redis(stage: &Stage<'_>, folder: &TempDir) -> Broker {
    let redis = Redis::start().await;
    redis.run(&["ACL", "SETUSER", "shop", "on", ">hunter2", "~*", "+@all"]).await;
    let link = Proxy::start(redis.address()).await;
    let worker = Worker::redis_list("orders", &redis.url(), "orders");
    let url = format!("redis://shop:hunter2@{}/0", link.address());
    quick_start(stage, folder, worker, &url, "--source redisList --queue orders").await;
    Broker::List(redis, link)
}

async fn quick_start_on_rabbitmq(stage: &Stage<'_>, folder: &TempDir) -> Broker {
    let queue = Queue::new(Kind::Classic).await;
    let broker = queue.broker()["rabbitmq"].take();
    let [url, management] = ["url", "managementUrl"].map(|field| broker[field].as_str().unwrap());
    let source = format!("--management-url {management} --queue {}", queue.name);
    quick_start(stage, folder, queue.worker("orders"), url, &source).await;
    Broker::RabbitMq(queue)
}

/// The page's own commands, with `--sleep direct` and this source.
async fn quick_start(stage: &Stage<'_>, folder: &TempDir, worker: Worker, url: &str, source: &str) {
    stage.apply(without_replicas(worker.journal(&folder.path().join("record")))).await;
    let init = from_the_page("> orders.yaml");
    let script = [
        format!("cd '{}'; queuewake() {{ '{BINARY}' \"$@\"; }}", folder.path().display()),
        format!("export QUEUEWAKE_BROKER_URL='{url}'"),
        init.replace("--source redisList --queue orders", &format!("{source} --sleep direct")),
        from_the_page("kubectl apply"),
    ];
    stage.shell(&script.join("\n")).await;
}

/// The HPA owns that field.
fn without_replicas(worker: Worker) -> Value {
    let mut manifest = worker.manifest();
    manifest["spec"].as_object_mut().unwrap().remove("replicas");
    manifest
}

async fn import_bullmq(stage: &Stage<'_>) -> Broker {
    let redis = Redis::start().await;
    let link = Proxy::start(redis.address()).await;
    let library = Library::node("bullmq", &redis.url()).ordinary("bullmq.js");
    let mut worker = without_replicas(Worker::idle("orders"));
    worker["spec"]["template"]["spec"]["containers"][0]["command"] = json!(library.words("work", &json!({})));
    stage.apply(worker).await;

    let list = json!({"address": link.address().to_string(), "listName": "bull:default:wait", "listLength": "5"});
    let scaled_object = json!({
        "apiVersion": "keda.sh/v1alpha1",
        "kind": "ScaledObject",
        "metadata": {"name": "orders"},
        "spec": {
            "scaleTargetRef": {"name": "orders"},
            "pollingInterval": 2,
            "cooldownPeriod": SLEEP_AFTER.as_secs(),
            "maxReplicaCount": 4,
            "triggers": [{"type": "redis", "metadata": list}],
        },
    });
    let import = "queuewake import keda --sleep direct -f - <<'END' | kubectl apply -f -";
    stage.shell(&format!("set -o pipefail\n{import}\n{scaled_object}\nEND")).await;
    Broker::BullMq { library, link, _server: redis }
}
