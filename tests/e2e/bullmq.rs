//! The example's BullMQ worker, under the real HPA.

use jiff::{SignedDuration, Timestamp};
use queuewake_lab::{Hpa, Library, MetricsApi, Redis, Worker, eventually_eq, unique};
use serde_json::{Value, json};

use crate::stage::{Stage, resource};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const LOOK_AHEAD: SignedDuration = SignedDuration::from_hours(1);

/// A signal named `thumbnails` for a new queue, whose name is returned.
async fn signal(stage: &Stage<'_>, linger: &str) -> String {
    let queue = unique("thumbnails");
    stage.broker("thumbnails", json!({"redis": {"url": Redis::shared().await.url()}})).await;
    let (source, look_ahead) = (json!({"bullmq": {"queues": [queue]}}), format!("{}s", LOOK_AHEAD.as_secs()));
    let spec = json!({"broker": "thumbnails", "source": source, "lookAhead": look_ahead, "linger": linger});
    stage.apply(resource("QueueSignal", "thumbnails", spec)).await;
    queue
}

/// Returns BullMQ's counts after the verb.
async fn call(queue: &str, verb: &str, jobs: Value) -> Value {
    let driver = Library::node("bullmq", &Redis::shared().await.url());
    driver.call(verb, json!({"library": "bullmq", "queue": queue, "jobs": jobs})).await
}

pub fn example_worker(queue: &str, url: &str) -> Value {
    let example = std::fs::read_to_string(format!("{ROOT}/deploy/examples/bullmq.yaml")).unwrap();
    let example = example.replace(r#"Worker("thumbnails""#, &format!("Worker({queue:?}"));
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(&example).unwrap();
    let mut worker = objects.into_iter().find(|object| object["kind"] == "Deployment").unwrap();
    worker["spec"]["template"]["spec"]["containers"][0]["env"] = json!([
        {"name": "REDIS_URL", "value": url},
        {"name": "NODE_PATH", "value": format!("{ROOT}/.lab/libraries/bullmq/node_modules")},
    ]);
    worker
}

#[tokio::test]
async fn a_delayed_job_takes_its_worker_from_zero_to_done_and_back() {
    let (stage, redis) = (Stage::new("bullmq").await, Redis::shared().await);
    let queue = signal(&stage, "0s").await;
    call(&queue, "add", json!([{"delay": 86_400_000}])).await;
    stage.sleeper("thumbnails", example_worker(&queue, &redis.url()), false).await;
    stage.assert_stays("thumbnails", 0).await;

    call(&queue, "add", json!([{"jobId": "soon", "delay": LOOK_AHEAD.as_millis() + 4000}])).await;
    stage.await_replicas("thumbnails", 1).await;
    // That was an hour early, however slow the machine. A running worker promotes the job when its new time comes.
    call(&queue, "delay", json!([{"jobId": "soon", "delay": 2000}])).await;
    let completed = format!("bull:{queue}:completed");
    eventually_eq("the job is done", 1, async || redis.query::<u64>(&["ZCARD", &completed]).await).await;
    stage.await_asleep("thumbnails").await;
    let counts = call(&queue, "counts", json!([])).await;
    assert_eq!([&counts["completed"], &counts["active"], &counts["delayed"]], [1, 0, 1], "{counts}");

    let created: i64 = redis.query(&["HGET", &format!("bull:{queue}:soon"), "timestamp"]).await;
    let wake_at = Timestamp::from_millisecond(created + 4000).unwrap();
    let wake = stage.await_wake("thumbnails", 0).await;
    let raised_at: Timestamp = wake["raisedAt"].as_str().unwrap().parse().unwrap();
    // The HPA may win the race, and the time of its wake is known only to the second.
    assert!(raised_at.as_second() >= wake_at.as_second(), "woken before {wake_at}: {wake}");
}

#[tokio::test]
async fn adding_to_a_paused_queue_keeps_no_worker() {
    let stage = Stage::new("bullmq-paused").await;
    let queue = signal(&stage, "1h").await;
    call(&queue, "pause", json!([])).await;
    let mut hpa = Hpa::new("thumbnails").metric(MetricsApi::External, "thumbnails", "queue_depth", 1).manifest();
    hpa["spec"]["minReplicas"] = json!(1);
    stage.apply(Worker::idle("thumbnails")).await;
    stage.apply(&hpa).await;
    stage.await_status("thumbnails", "the pause is known", |status| status["queues"][0]["paused"] == true).await;

    call(&queue, "add", json!([{}])).await;
    stage.await_status("thumbnails", "the job is known", |status| status["queues"][0]["ready"] == 1).await;
    hpa["spec"]["minReplicas"] = json!(0);
    stage.apply(&hpa).await;
    stage.await_replicas("thumbnails", 0).await;
    call(&queue, "resume", json!([])).await;
    stage.await_replicas("thumbnails", 1).await;
}
