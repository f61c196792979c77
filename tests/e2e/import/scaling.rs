//! The output, applied with no edit, scales a worker under the real HPA.

use std::time::Duration;

use queuewake_lab::{Library, RabbitMq, Redis, Worker, eventually_eq, unique};

use super::*;
use crate::bullmq::example_worker;
use crate::stage::{Kind, Queue, Stage};

#[tokio::test]
async fn a_redis_worker_that_keda_left_at_zero_wakes_scales_and_sleeps() {
    let (stage, redis, key) = (Stage::new("import").await, Redis::shared().await, unique("jobs"));
    let queue = json!({"addressFromEnv": "REDIS", "stream": key, "consumerGroup": "workers", "lagCount": "2"});
    let behavior = json!({"behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}});
    let spec =
        json!({"cooldownPeriod": 0, "maxReplicaCount": 2, "advanced": {"horizontalPodAutoscalerConfig": behavior}});
    let mut worker = Worker::redis_stream("orders", &redis.url(), &key, "workers").replicas(0).manifest();
    worker["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "REDIS", "value": redis.address().to_string()}]);
    redis.run(&["XGROUP", "CREATE", &key, "workers", "0", "MKSTREAM"]).await;
    stage.apply(&worker).await;
    let input = [scaled("orders", "redis-streams", queue, spec), worker];

    let signals = import(&input, &["--beside-keda", "--without-hpa", "--sleep", "hpa"], 0).await;
    assert_eq!(stage.apply(signals.stdout).await.len(), 2);
    stage.await_state("orders", "Fresh").await;
    redis.run(&["XADD", &key, "*", "body", "work=1h"]).await;
    stage.await_depth("orders", 1).await;
    stage.apply(import(&input, &["--beside-keda", "--sleep", "hpa"], 0).await.stdout).await;
    stage.await_replicas("orders", 1).await;
    stage.await_status("orders", "the worker has the job", |status| status["inFlight"] == 1).await;
    for _ in 0..2 {
        redis.run(&["XADD", &key, "*", "body", "work=1h"]).await;
    }
    stage.await_replicas("orders", 2).await;
    redis.run(&["DEL", &key]).await;
    stage.await_replicas("orders", 0).await;
}

#[tokio::test]
async fn a_rabbitmq_trigger_with_its_url_in_a_secret_scales_by_external_metrics() {
    let (stage, queue) = (Stage::new("import-amqp").await, Queue::new(Kind::Classic).await);
    let login = json!({"secretTargetRef": [{"parameter": "host", "name": "rabbit", "key": "url"}]});
    let trigger = scaled("orders", "rabbitmq", json!({"queueName": queue.name}), json!({}));
    let input = [authenticated(trigger, "TriggerAuthentication"), keda("TriggerAuthentication", "login", login)];
    stage.apply(secret("rabbit", json!({"url": queue.broker()["rabbitmq"]["url"]}))).await;
    stage.apply(Worker::idle("orders").replicas(0)).await;
    stage.apply(import(&input, &[], 0).await.stdout).await;
    queue.push("job", 50).await;
    stage.await_replicas("orders", 3).await;
}

#[tokio::test]
async fn a_bullmq_worker_wakes_for_a_delayed_job_and_sleeps_after_its_cooldown() {
    let (stage, redis, queue) = (Stage::new("import-bullmq").await, Redis::shared().await, unique("thumbnails"));
    let driver = Library::node("bullmq", &redis.url());
    let call = async |verb, jobs| driver.call(verb, json!({"library": "bullmq", "queue": queue, "jobs": jobs})).await;
    call("add", json!([{"jobId": "later", "delay": 86_400_000}])).await;
    let trigger = json!({"address": redis.address().to_string(), "listName": format!("bull:{queue}:wait")});
    let outcome = import(&[scaled("thumbnails", "redis", trigger, json!({"cooldownPeriod": 2}))], &[], 0).await;
    assert_eq!(specs(&outcome, "HorizontalPodAutoscaler")[0]["minReplicas"], 1);
    stage.apply(example_worker(&queue, &redis.url())).await;
    stage.apply(outcome.stdout).await;
    // The HPA's window of 300 s is longer than any wait here.
    stage.await_replicas("thumbnails", 0).await;

    call("delay", json!([{"jobId": "later", "delay": 2000}])).await;
    let completed = format!("bull:{queue}:completed");
    eventually_eq("the job is done", 1, async || redis.query::<u64>(&["ZCARD", &completed]).await).await;
    stage.await_replicas("thumbnails", 0).await;
}

#[tokio::test]
async fn a_cron_trigger_keeps_its_replicas_beside_an_empty_queue() {
    let (stage, redis) = (Stage::new("import-cron").await, Redis::shared().await);
    let now = jiff::Timestamp::now().in_tz("Asia/Kolkata").unwrap();
    let [start, end] = [23, 2].map(|hours| format!("0 {} * * *", (now.hour() + hours) % 24));
    let cron = json!({"start": start, "end": end, "timezone": "Asia/Kolkata", "desiredReplicas": "3"});
    let list = json!({"address": redis.address().to_string(), "listName": unique("jobs")});
    let input = [with_trigger(scaled("orders", "redis", list, json!({})), "cron", cron)];
    stage.apply(Worker::idle("orders").replicas(0)).await;
    stage.apply(import(&input, &["--sleep", "direct"], 0).await.stdout).await;
    stage.await_replicas("orders", 3).await;
}

#[tokio::test]
async fn a_message_rate_scales_by_arrivals_and_a_backlog_asks_for_one_pod() {
    let (stage, queue) = (Stage::new("import-rate").await, Queue::new(Kind::Classic).await);
    let url = url::Url::parse(queue.broker()["rabbitmq"]["url"].as_str().unwrap()).unwrap();
    let (user, password, address) =
        (url.username(), url.password().unwrap(), RabbitMq::shared().await.management_address());
    stage.apply(secret("broker", json!({"host": format!("http://{user}:{password}@{address}{}", url.path())}))).await;
    let trigger = json!({"queueName": queue.name, "mode": "MessageRate", "value": "0.5"});
    let scaled =
        authenticated(scaled("orders", "rabbitmq", trigger, json!({"maxReplicaCount": 2})), "TriggerAuthentication");
    stage.apply(Worker::idle("orders").replicas(0)).await;
    stage.apply(import(&[scaled, login(&["host"])], &[], 0).await.stdout).await;
    queue.push("job", 1).await;
    stage.await_replicas("orders", 1).await;
    tokio::select! {
        () = queue.feed(Duration::from_millis(100), std::iter::repeat("job".into())) => unreachable!(),
        () = stage.await_replicas("orders", 2) => {}
    }
}
