//! Workers with their libraries' defaults, under the manifests that `init` prints. Each is judged by its own record.

use std::path::PathBuf;

use futures::future::join_all;
use queuewake_lab::{Library, RabbitMq, Redis, Worker, ensure, eventually, eventually_eq, scratch};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::probe;
use crate::stage::Stage;

/// Longer than the short linger, the HPA's shortened window and the pods' grace period together.
const JOB_SECONDS: u64 = 50;

/// Whether the broker shows a worker's running jobs.
#[derive(Clone, Copy, PartialEq)]
enum Jobs {
    Seen,
    Unseen,
}

/// One workload, named `worker`, in a namespace of its own.
struct App {
    name: &'static str,
    stage: Stage<'static>,
    library: Library,
    folder: TempDir,
}

impl App {
    /// `flags` are those of `init`, and `options` those of the worker's program.
    async fn deploy(name: &'static str, library: Library, flags: &str, options: Value) -> Self {
        let stage = Stage::new(name).await;
        let mut worker = Worker::idle("worker").manifest();
        let pod = &mut worker["spec"]["template"]["spec"];
        pod["containers"][0]["command"] = json!(library.words("work", &options));
        // With the usual 30 s, a worker that is stopped by mistake could still finish its job.
        pod["terminationGracePeriodSeconds"] = json!(1);
        stage.apply(worker).await;

        let words: Vec<_> = "init --workload worker -o json".split(' ').chain(flags.split(' ')).collect();
        let printed = probe::run(&words, "").await;
        assert_eq!(printed.code, Some(0), "{printed:?}");
        let mut list: Value = serde_json::from_str(&printed.stdout).unwrap();
        list["items"][2]["spec"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"] = json!(2);
        let url = words[words.iter().position(|word| *word == "--broker").unwrap() + 1];
        let secret = json!({"name": "worker-broker"});
        stage
            .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": secret, "stringData": {"url": url}}))
            .await;
        for object in list["items"].as_array().unwrap() {
            stage.apply(object).await;
        }
        stage.await_state("worker", "Fresh").await;
        Self { name, stage, library, folder: scratch(name) }
    }

    fn record_file(&self) -> PathBuf {
        self.folder.path().join("record")
    }

    async fn send(&self, seconds: u64) {
        self.library.call("send", json!({"record": self.record_file(), "seconds": seconds})).await;
    }

    /// Waits until this many jobs have finished, and fails if any was started more than once.
    async fn await_finished(&self, jobs: usize) {
        let record = eventually(&format!("{} has finished its jobs", self.name), async || {
            let record = std::fs::read_to_string(self.record_file())?;
            ensure!(record.matches("finished").count() == jobs, "{record:?}");
            Ok(record)
        })
        .await;
        assert_eq!(record.matches("started").count(), jobs, "{}: {record:?}", self.name);
    }

    async fn finishes_a_long_job(&self, jobs: Jobs) {
        self.send(JOB_SECONDS).await;
        self.await_finished(1).await;
        if jobs == Jobs::Seen {
            return self.stage.await_asleep("worker").await;
        }
        let status = self.stage.status("worker").await;
        assert_eq!([&status["linger"], &status["lingerReason"]], ["30m", "InFlightUnseen"], "{}: {status}", self.name);
        self.stage.assert_stays("worker", 1).await;
        self.stage.patch("queuesignal/worker", json!({"spec": {"linger": "1s"}})).await;
        self.stage.await_asleep("worker").await;
    }
}

fn python(environment: &str, program: &str, url: &str) -> Library {
    Library::python(environment, url).ordinary(program)
}

/// A new vhost's URL, and the flags of `init` for it.
async fn vhost() -> (String, String) {
    let rabbitmq = RabbitMq::shared().await;
    let url = rabbitmq.new_vhost().await.amqp_url();
    (url.clone(), format!("--broker {url} --management-url {}", rabbitmq.management_url()))
}

#[tokio::test]
async fn a_long_job_finishes_on_redis() {
    let redis = Redis::start().await;
    let [celery, solo, rq, dramatiq, bullmq, sidekiq, laravel, plain] =
        std::array::from_fn(|database| format!("{}/{database}", redis.url()));
    let celery_app = |url| Some(python("celery", "celery_app.py", url));
    let workers = [
        ("celery", &celery, celery_app(&celery), "celery --queue celery", Jobs::Seen),
        ("celery-solo", &solo, celery_app(&solo), "celery --queue celery", Jobs::Seen),
        ("rq", &rq, Some(python("rq", "rq_app.py", &rq)), "rq --queue default", Jobs::Seen),
        (
            "dramatiq",
            &dramatiq,
            Some(python("dramatiq", "dramatiq_app.py", &dramatiq)),
            "dramatiq --queue default",
            Jobs::Seen,
        ),
        (
            "bullmq",
            &bullmq,
            Some(Library::node("bullmq", &bullmq).ordinary("bullmq.js")),
            "bullmq --queue default",
            Jobs::Seen,
        ),
        (
            "sidekiq",
            &sidekiq,
            Library::sidekiq(&sidekiq).map(|library| library.ordinary("sidekiq_app.rb")),
            "sidekiq --queue default",
            Jobs::Seen,
        ),
        (
            "laravel",
            &laravel,
            Library::laravel(&laravel).map(|library| library.ordinary("laravel.php")),
            "laravel --queue default --prefix shop_database_",
            Jobs::Seen,
        ),
        ("brpop", &plain, Some(python("dramatiq", "plain.py", &plain)), "redisList --queue default", Jobs::Unseen),
    ];
    let stories = workers.map(async |(name, url, library, source, jobs)| {
        let Some(library) = library else { return };
        // The solo pool sends no heartbeat while it works.
        let options = if name == "celery-solo" { json!({"flags": ["--pool=solo"]}) } else { json!({}) };
        let app = App::deploy(name, library, &format!("--broker {url} --source {source}"), options).await;
        app.finishes_a_long_job(jobs).await;
    });
    join_all(stories).await;
}

#[tokio::test]
async fn a_long_job_finishes_on_rabbitmq() {
    let workers = [
        ("celery-amqp", "celery", "celery_app.py", "--source celery --queue celery", Jobs::Unseen),
        ("dramatiq-amqp", "dramatiq", "dramatiq_app.py", "--queue default", Jobs::Seen),
        ("auto-ack", "dramatiq", "plain.py", "--queue default", Jobs::Unseen),
    ];
    let stories = workers.map(async |(name, environment, program, source, jobs)| {
        let (url, broker) = vhost().await;
        let app = App::deploy(name, python(environment, program, &url), &format!("{broker} {source}"), json!({})).await;
        app.finishes_a_long_job(jobs).await;
    });
    join_all(stories).await;
}

#[tokio::test]
async fn each_pod_of_a_burst_finishes_the_job_that_it_popped() {
    let redis = Redis::start().await;
    let flags = format!("--broker {} --source redisList --queue default --longest-job 1m", redis.url());
    let app = App::deploy("burst", python("dramatiq", "plain.py", &redis.url()), &flags, json!({})).await;
    let job = json!({"record": app.record_file(), "seconds": 20}).to_string();
    redis.run(&["LPUSH", "default", &job, &job, &job, &job]).await;
    eventually_eq("more pods come", true, async || app.stage.replicas("worker").await > 1).await;
    app.await_finished(4).await;
}

#[tokio::test]
async fn no_celery_pod_is_stopped_while_one_runs_a_task_that_outlasts_its_grace_period() {
    let redis = Redis::start().await;
    let flags = format!("--broker {} --source celery --queue celery --max-replicas 2 --concurrency 4", redis.url());
    let app = App::deploy("partial", python("celery", "celery_app.py", &redis.url()), &flags, json!({})).await;
    app.stage.patch("hpa/worker", json!({"spec": {"minReplicas": 2}})).await;
    app.send(JOB_SECONDS).await;
    app.stage
        .await_status("worker", "both pods are heard", |status| status["inFlight"] == 1 && status["linger"] == "30s")
        .await;
    app.stage.hpa_syncs("worker", 5).await;
    app.stage.patch("hpa/worker", json!({"spec": {"minReplicas": 0}})).await;
    app.stage.assert_stays("worker", 2).await;
    app.await_finished(1).await;
    app.stage.await_asleep("worker").await;
}

#[tokio::test]
async fn a_dramatiq_retry_in_its_delay_queue_wakes_a_worker_on_rabbitmq() {
    let (url, broker) = vhost().await;
    let library = python("dramatiq", "dramatiq_app.py", &url);
    let app = App::deploy("delayed", library, &format!("{broker} --queue default"), json!({})).await;
    app.stage.patch("queuesignal/worker", json!({"spec": {"linger": "5s"}})).await;
    app.send(0).await;
    app.await_finished(1).await;
    app.stage.await_asleep("worker").await;
    app.library.call("send", json!({"record": app.record_file(), "seconds": 0, "delay": 1000})).await;
    app.await_finished(2).await;
}
