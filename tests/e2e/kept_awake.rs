//! Workloads that may not sleep, and how the user learns why.

use queuewake_lab::{Hpa, MetricsApi, Redis, Worker, unique, with_long_timeout};
use serde_json::{Value, json};

use crate::stage::{Stage, adapter, resource};

/// An idle workload `worker` that only `KeptAwake` keeps up.
async fn workload(stage: &Stage<'_>, url: &str, source: Value) {
    stage.broker("worker", json!({"redis": {"url": url}})).await;
    stage.apply(resource("QueueSignal", "worker", json!({"broker": "worker", "source": source, "linger": "0s"}))).await;
    stage.autoscale("worker", Worker::idle("worker"), MetricsApi::External).await;
}

/// An item that a waiting worker takes at once, so that no read can find it.
async fn pass_through(redis: &Redis, database: u8, key: &str) {
    let mut commands = redis::pipe();
    commands.cmd("SELECT").arg(database).cmd("MULTI").lpush(key, "job").cmd("RPOP").arg(key).cmd("EXEC");
    commands.exec_async(&mut redis.connect().await).await.unwrap();
}

#[tokio::test]
async fn a_scheduler_in_the_worker_keeps_it_up_until_that_is_accepted() {
    let (stage, redis, prefix) = (Stage::new("kept-awake").await, Redis::shared().await, unique("app"));
    redis.run(&["SADD", &format!("{prefix}queues"), "default"]).await;
    redis.run(&["SADD", &format!("{prefix}cron_jobs:default"), "cron_job:default:report"]).await;
    workload(&stage, &redis.url(), json!({"sidekiq": {"queues": ["default"], "prefix": prefix}})).await;

    let message = stage.await_condition("worker", "KeptAwake", "SchedulerInWorker").await;
    assert!(message.contains("sidekiq-cron") && message.contains("sleepDespite: [SchedulerInWorker]"), "{message}");
    assert_eq!(stage.await_event("worker", "KeptAwake").await, message);
    assert!(stage.kubectl(&["get", "qs"]).await.ok().contains(&message));
    let labels = format!(r#"namespace="{}",signal="worker",reason="SchedulerInWorker""#, stage.name());
    assert!(adapter().await.metrics().await.contains(&format!("queuewake_signal_kept_awake{{{labels}}} 1")));
    stage.assert_stays("worker", 1).await;

    stage.patch("queuesignal/worker", json!({"spec": {"sleepDespite": ["SchedulerInWorker"]}})).await;
    stage.await_replicas("worker", 0).await;
}

#[tokio::test]
async fn a_list_is_kept_awake_until_its_first_job_and_again_if_that_was_in_another_database() {
    let (stage, redis, key) = (Stage::new("never-seen").await, Redis::shared().await, unique("jobs"));
    workload(&stage, &redis.url(), json!({"redisList": {"keys": [key]}})).await;
    stage.await_condition("worker", "KeptAwake", "NeverSeen").await;
    stage.assert_stays("worker", 1).await;

    pass_through(redis, 1, &key).await;
    stage.await_asleep("worker").await;
    redis.run(&["EVAL", "redis.call('SELECT', 1) redis.call('LPUSH', ARGV[1], 'job')", "0", &key]).await;
    with_long_timeout(stage.await_replicas("worker", 1)).await;
    assert!(stage.await_condition("worker", "KeptAwake", "NeverSeen").await.contains("not in this database"));

    stage.patch("queuesignal/worker", json!({"spec": {"whenMissing": "Empty"}})).await;
    stage.await_replicas("worker", 0).await;
}

#[tokio::test]
async fn a_plain_list_with_no_pushes_is_kept_awake_until_linger_is_set() {
    let (stage, redis) = (Stage::new("untracked").await, Redis::start().await);
    redis.run(&["ACL", "SETUSER", "hosted", "on", "nopass", "~*", "+@all", "-client|tracking"]).await;
    workload(&stage, &format!("redis://hosted:any@{}", redis.address()), json!({"redisList": {"keys": ["jobs"]}}))
        .await;
    stage.patch("queuesignal/worker", json!({"spec": {"linger": null, "sleepDespite": ["NeverSeen"]}})).await;
    stage.await_condition("worker", "KeptAwake", "TrafficUnseen").await;
    stage.await_replicas("worker", 1).await;

    stage.patch("queuesignal/worker", json!({"spec": {"linger": "0s"}})).await;
    stage.await_replicas("worker", 0).await;
    stage.await_condition("worker", "KeptAwake", "MaySleep").await;
}

#[tokio::test]
async fn a_frameworks_key_that_is_busy_in_another_database_keeps_nobody_up() {
    let (stage, redis, queue) = (Stage::new("other-db").await, Redis::shared().await, unique("mail"));
    redis.run(&["SET", &format!("bull:{queue}:id"), "7"]).await;
    stage.broker("worker", json!({"redis": {"url": redis.url()}})).await;
    let spec = json!({"broker": "worker", "source": {"bullmq": {"queues": [queue]}}, "linger": "5s"});
    stage.apply(resource("QueueSignal", "worker", spec)).await;
    let busy_elsewhere = async {
        loop {
            pass_through(redis, 1, &format!("bull:{queue}:wait")).await;
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        () = stage.sleeper("worker", Worker::idle("worker"), false) => {}
        () = busy_elsewhere => {}
    }
}

#[tokio::test]
async fn a_celery_worker_with_beat_inside_is_kept_awake() {
    let (stage, redis, prefix) = (Stage::new("beat").await, Redis::shared().await, unique("app"));
    stage.broker("worker", json!({"redis": {"url": redis.url()}})).await;
    let source = json!({"celery": {"queues": ["celery"], "prefix": prefix}});
    let spec = json!({"broker": "worker", "source": source, "sleepDespite": ["NeverSeen"]});
    stage.apply(resource("QueueSignal", "worker", spec)).await;
    let mut worker = Worker::idle("worker").manifest();
    worker["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["celery -A shop worker -B"]);
    stage.apply(worker).await;
    stage.apply(Hpa::new("worker").metric(MetricsApi::External, "worker", "queue_depth", 1)).await;
    assert!(stage.await_condition("worker", "KeptAwake", "SchedulerInWorker").await.contains("celery beat"));
}
