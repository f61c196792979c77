//! No ordinary worker loses a job. Each is judged by its own record.

use futures::future::join_all;
use queuewake_lab::{Library, Redis, Subtests, eventually_eq, with_long_timeout};
use serde_json::json;

use crate::app::{App, python, vhost};

/// Longer than the short linger, the HPA's shortened window and the pods' grace period together.
const JOB_SECONDS: u64 = 50;

/// Whether the broker shows a worker's running jobs.
#[derive(Clone, Copy, PartialEq)]
enum Jobs {
    Seen,
    Unseen,
}

impl App {
    async fn finishes_a_long_job(&self, jobs: Jobs) {
        self.send(JOB_SECONDS).await;
        self.await_finished(1).await;
        if jobs == Jobs::Seen {
            return with_long_timeout(self.stage.await_asleep("worker")).await;
        }
        let status = self.stage.status("worker").await;
        assert_eq!([&status["linger"], &status["lingerReason"]], ["30m", "InFlightUnseen"], "{}: {status}", self.name);
        self.stage.assert_stays("worker", 1).await;
        self.stage.patch("queuesignal/worker", json!({"spec": {"linger": "1s"}})).await;
        self.stage.await_asleep("worker").await;
    }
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
    let subtests = Subtests::default();
    let runs = workers.map(async |(name, url, library, source, jobs)| {
        let Some(library) = library else { return };
        // The solo pool sends no heartbeat while it works.
        let options = if name == "celery-solo" { json!({"flags": ["--pool=solo"]}) } else { json!({}) };
        let flags = format!("--broker {url} --source {source}");
        let run = async { App::deploy(name, library, &flags, options).await.finishes_a_long_job(jobs).await };
        subtests.run(name, run).await;
    });
    join_all(runs).await;
}

#[tokio::test]
async fn a_long_job_finishes_on_rabbitmq() {
    let workers = [
        ("celery-amqp", "celery", "celery_app.py", "--source celery --queue celery", Jobs::Unseen),
        ("dramatiq-amqp", "dramatiq", "dramatiq_app.py", "--queue default", Jobs::Seen),
        ("auto-ack", "dramatiq", "plain.py", "--queue default", Jobs::Unseen),
    ];
    let subtests = Subtests::default();
    let runs = workers.map(async |(name, environment, program, source, jobs)| {
        let (url, broker) = vhost().await;
        let library = python(environment, program, &url);
        let flags = format!("{broker} {source}");
        let run = async { App::deploy(name, library, &flags, json!({})).await.finishes_a_long_job(jobs).await };
        subtests.run(name, run).await;
    });
    join_all(runs).await;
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
async fn a_dramatiq_retry_in_its_delay_queue_wakes_a_worker_on_rabbitmq() {
    let (url, broker) = vhost().await;
    let library = python("dramatiq", "dramatiq_app.py", &url);
    let app = App::deploy("delayed", library, &format!("{broker} --queue default"), json!({})).await;
    app.stage.patch("queuesignal/worker", json!({"spec": {"linger": "5s"}})).await;
    app.send(0).await;
    app.await_finished(1).await;
    with_long_timeout(app.stage.await_asleep("worker")).await;
    app.library.call("send", json!({"record": app.record_file(), "seconds": 0, "delay": 1000})).await;
    app.await_finished(2).await;
}
