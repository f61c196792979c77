//! What a slow Redis or large jobs keep from being read takes no replica away.

use std::time::Duration;

use queuewake_lab::{Hpa, MetricsApi, Mode, Proxy, Redis, Worker, ensure, steady, with_long_timeout};
use serde_json::json;

use crate::stage::{Stage, resource};

#[tokio::test]
async fn busy_replicas_stay_and_their_neighbour_sleeps() {
    let (stage, redis) = (Stage::new("slow").await, Redis::start().await);
    redis.run(&["SADD", "queues", "busy", "idle"]).await;
    redis.run(&["SADD", "processes", "pod"]).await;
    for thread in 0..4 {
        redis.run(&["HSET", "pod:work", &thread.to_string(), r#"{"queue": "busy"}"#]).await;
    }
    let proxy = Proxy::start(redis.address()).await;
    stage.broker("main", json!({"redis": {"url": format!("redis://{}", proxy.address())}})).await;
    for name in ["busy", "idle"] {
        let source = json!({"sidekiq": {"queues": [name]}});
        let mut spec = json!({"broker": "main", "source": source, "linger": "0s", "recovery": "0s"});
        if name == "idle" {
            spec["pin"] = json!("Awake");
        }
        stage.apply(resource("QueueSignal", name, spec)).await;
        let hpa = Hpa::new(name).metric(MetricsApi::External, name, "queue_depth", 1);
        stage.autoscale_with(name, Worker::idle(name), hpa).await;
    }
    stage.await_replicas("busy", 4).await;

    let scenario = async {
        proxy.set(Mode::Slow(Duration::from_millis(1200))).await;
        redis.run(&["CLIENT", "KILL", "TYPE", "normal"]).await;
        redis.run(&["LPUSH", "queue:idle", "{}"]).await;
        stage.await_status("idle", "the job is read", |status| status["depth"] == 1).await;
        stage.patch("queuesignal/idle", json!({"spec": {"pin": null}})).await;
        redis.run(&["DEL", "queue:idle"]).await;
        stage.await_replicas("idle", 0).await;

        proxy.set(Mode::Forward).await;
        let huge = json!({"queue": "busy", "payload": "x".repeat(5 << 20)}).to_string();
        redis.run(&["HSET", "pod:work", "0", &huge]).await;
        stage.await_hpa_refused("busy", "could be read only in part").await;
        stage.await_condition("busy", "Held", "LowerBound").await;
        stage.assert_stays("idle", 0).await;
    };
    steady("the busy replicas stay", with_long_timeout(scenario), async || {
        ensure!(stage.replicas("busy").await == 4);
        Ok(())
    })
    .await;
}
