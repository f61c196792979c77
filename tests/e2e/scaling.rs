//! The real HPA takes workers to zero and back.

use queuewake_lab::{Hpa, MetricsApi, Worker};
use serde_json::json;

use crate::stage::{Kind, Queue, Stage, on_both_brokers_and_apis};

on_both_brokers_and_apis!(real_workers_go_from_one_to_zero_to_many_to_zero);
async fn real_workers_go_from_one_to_zero_to_many_to_zero(kind: Kind, api: MetricsApi) {
    let (stage, queue) = (Stage::new("cycle").await, Queue::new(kind).await);
    stage.signal("orders", &queue, json!({"wake": "HPA"})).await;
    let hpa = Hpa::new("orders").metric(api, "orders", "queue_depth", 1).max_replicas(3);
    stage.autoscale_with("orders", queue.worker("orders").replicas(1), hpa).await;
    stage.await_replicas("orders", 0).await;

    queue.push("work=1s", 18).await;
    stage.await_replicas("orders", 3).await;
    stage.await_replicas("orders", 0).await;
    stage.await_depth("orders", 0).await;
}

on_both_brokers_and_apis!(age_alone_scales_up);
async fn age_alone_scales_up(kind: Kind, api: MetricsApi) {
    let (stage, queue) = (Stage::new("age").await, Queue::new(kind).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.await_state("orders", "Fresh").await;
    queue.push("job", 3).await;
    let hpa = Hpa::new("orders").metric(api, "orders", "queue_depth", 100);
    let hpa = hpa.metric(api, "orders", "oldest_message_age_seconds", 2);
    stage.autoscale_with("orders", Worker::idle("orders"), hpa).await;
    stage.await_replicas("orders", 3).await;
    stage.assert_stays("orders", 3).await;
    stage.await_depth("orders", 3).await;
}

on_both_brokers_and_apis!(work_in_flight_keeps_its_workers);
async fn work_in_flight_keeps_its_workers(kind: Kind, api: MetricsApi) {
    let (stage, queue) = (Stage::new("in-flight").await, Queue::new(kind).await);
    stage.signal("orders", &queue, json!({})).await;
    queue.push("job", 2).await;
    let first = queue.take().await;
    stage.autoscale("orders", Worker::idle("orders"), api).await;

    // One job runs and one waits.
    stage.await_depth("orders", 2).await;
    stage.await_replicas("orders", 2).await;

    // Two busy pods, and one finishes.
    let second = queue.take().await;
    first.acknowledge().await;
    stage.await_depth("orders", 1).await;
    stage.await_replicas("orders", 1).await;

    // One message, delivered and not acknowledged.
    stage.await_status("orders", "only work in flight is left", |s| s["ready"] == 0 && s["inFlight"] == 1).await;
    stage.assert_stays("orders", 1).await;
    second.acknowledge().await;
    stage.await_replicas("orders", 0).await;
}

#[tokio::test]
async fn work_that_passes_between_two_reads_keeps_a_worker() {
    let (stage, queue) = (Stage::new("traffic").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({"linger": "1h"})).await;
    let mut hpa = Hpa::new("orders").metric(MetricsApi::External, "orders", "queue_depth", 1).manifest();
    hpa["spec"]["minReplicas"] = json!(1);
    stage.apply(Worker::idle("orders")).await;
    stage.apply(&hpa).await;
    stage.await_status("orders", "the HPA is known", |s| s["hpas"] == json!(["orders"]) && s["depth"] == 0).await;

    let mut redis = queuewake_lab::Redis::shared().await.connect().await;
    redis::pipe().atomic().lpush(&queue.name, "brief").rpop(&queue.name, None).exec_async(&mut redis).await.unwrap();
    stage.await_depth("orders", 1).await;
    hpa["spec"]["minReplicas"] = json!(0);
    stage.apply(&hpa).await;
    stage.assert_stays("orders", 1).await;

    stage.patch("queuesignal/orders", json!({"spec": {"linger": "0s"}})).await;
    stage.await_replicas("orders", 0).await;
}

#[tokio::test]
async fn pins_beat_the_reading() {
    let (stage, queue) = (Stage::new("pin").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({"pin": "Asleep"})).await;
    queue.push("job", 3).await;
    stage.autoscale("orders", Worker::idle("orders"), MetricsApi::External).await;
    stage.await_replicas("orders", 0).await;
    stage.await_condition("orders", "Stranded", "Pinned").await;
    let status = stage.await_status("orders", "the reading is shown", |status| status["depth"] == 3).await;
    assert_eq!(status["servedDepth"], 0);
    assert!(
        status["reason"].as_str().unwrap().starts_with("pin: Asleep serves 0, whatever waits; work waits"),
        "{status}"
    );

    queue.purge().await;
    stage.patch("queuesignal/orders", json!({"spec": {"pin": "Awake"}})).await;
    stage.await_replicas("orders", 1).await;
    stage.assert_stays("orders", 1).await;
}
