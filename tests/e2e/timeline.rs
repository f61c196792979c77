//! Where the time of a wake goes.

use std::time::{Duration, Instant};

use queuewake_lab::{PULL_DELAY, Worker};
use serde_json::{Value, json};

use crate::stage::{Kind, Queue, Stage, adapter, cases};

/// A pod's first steps have no time if a list shows it before the watch does, as may happen on a slow API server.
pub fn assert_in_order(wake: &Value, steps: &[&str]) {
    let time = |step: &&str| wake["timeline"][step].as_f64();
    let mut untimed = steps.iter().filter(|step| time(step).is_none());
    assert!(untimed.all(|step| ["podCreated", "scheduled"].contains(step)), "{wake}");
    assert!(steps.iter().filter_map(time).is_sorted(), "{wake}");
}

cases!(a_known_start_delay_is_measured_as_that_delay: redis(Kind::RedisStream), rabbitmq(Kind::Classic));
async fn a_known_start_delay_is_measured_as_that_delay(kind: Kind) {
    let (stage, queue) = (Stage::new("delay").await, Queue::new(kind).await);
    stage.signal("orders", &queue, json!({})).await;
    let worker = queue.worker("orders").start_delay(Duration::from_secs(4)).annotate(PULL_DELAY, "1s");
    let mut worker = worker.manifest();
    worker["spec"]["template"]["spec"]["initContainers"] =
        json!([{"name": "init", "image": "init", "command": ["sleep", "2"]}]);
    stage.sleeper("orders", worker, true).await;
    stage.patch("queuesignal/orders", json!({"spec": {"linger": "1h"}})).await;
    stage.hpa_syncs("orders", 2).await;

    // The test's own clock bounds each figure from above, however slow the machine is.
    let pushed = Instant::now();
    queue.push("job", 1).await;
    stage
        .kubectl(&["wait", "deployment/orders", "--for=jsonpath={.status.readyReplicas}=1", "--timeout=3m"])
        .await
        .ok();
    let wake = stage.await_wake("orders", 0).await;
    let (elapsed, figure) = (pushed.elapsed().as_secs_f64(), |name: &str| wake[name].as_f64().unwrap());
    let pull = figure("imagePullSeconds");
    let step = |name: &str| wake["timeline"][name].as_f64().unwrap();
    // News of an earlier step may come late, so only times counted from the message have a sure lower bound.
    let since_message = |name| step(name) + figure("wakeLatencySeconds") + 0.1;
    assert!(pull >= 1.0 && since_message("initialized") >= 1.0 + 2.0, "{wake}");
    assert!(since_message("ready") >= pull + 2.0 + 4.0 && since_message("firstWork") >= pull + 2.0 + 4.0, "{wake}");
    assert!(figure("coldStartSeconds") == step("ready") && step("ready").max(step("firstWork")) <= elapsed, "{wake}");
    assert_in_order(&wake, &["workSeen", "podCreated", "scheduled", "initialized", "started", "ready"]);
    assert!(wake["timeline"]["gatesRemoved"].is_null(), "{wake}");
    assert_eq!(wake["outcome"], "Completed");
    assert_eq!(stage.await_event("orders", "Woke").await, wake["summary"]);

    let labels = [("namespace", stage.name()), ("hpa", "orders")];
    for (metric, field) in [
        ("queuewake_wake_latency_seconds_sum", "wakeLatencySeconds"),
        ("queuewake_cold_start_seconds_sum", "coldStartSeconds"),
        ("queuewake_time_to_first_work_seconds_sum", "timeToFirstWorkSeconds"),
    ] {
        assert_eq!(adapter().await.metric(metric, &labels).await, wake[field].as_f64(), "{metric}");
    }
    let metric = async |name, more| adapter().await.metric(name, &[labels[0], more]).await;
    assert_eq!(metric("queuewake_wakes_total", ("outcome", "Completed")).await, Some(1.0));
    assert_eq!(metric("queuewake_wake_phase_seconds_count", ("phase", "init")).await, Some(1.0));
    assert_eq!(adapter().await.metric("queuewake_scaled_to_zero", &labels).await, Some(0.0));
}

#[tokio::test]
async fn a_wake_by_hand_is_timed_too_and_has_no_latency() {
    let (stage, queue) = (Stage::new("by-hand").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", Worker::idle("orders"), false).await;
    stage.patch("hpa/orders", json!({"spec": {"behavior": {"scaleDown": {"selectPolicy": "Disabled"}}}})).await;
    stage.hpa_syncs("orders", 2).await;
    stage.scale("orders", 1).await;
    let wake = stage.await_wake("orders", 0).await;
    assert_eq!((&wake["trigger"], &wake["outcome"]), (&json!("Other"), &json!("Completed")));
    assert!(wake["coldStartSeconds"].is_number() && wake["wakeLatencySeconds"].is_null(), "{wake}");
}

#[tokio::test]
async fn gates_are_named_and_timed_and_an_abandoned_wake_counts_as_the_slowest() {
    let (stage, queue) = (Stage::new("gates").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    let mut worker = queue.worker("orders").manifest();
    worker["spec"]["template"]["spec"]["schedulingGates"] =
        json!([{"name": "example.com/quota"}, {"name": "example.com/gpu"}]);
    stage.sleeper("orders", worker, true).await;

    queue.push("job", 1).await;
    let message = stage.await_condition("orders", "WakeStuck", "SchedulingGated").await;
    assert!(message.ends_with("example.com/quota, example.com/gpu"), "{message}");
    queue.purge().await;
    let abandoned = stage.await_wake("orders", 0).await;
    assert_eq!((&abandoned["outcome"], &abandoned["coldStartSeconds"]), (&json!("Abandoned"), &json!(null)));
    assert!(stage.await_event("orders", "WakeAbandoned").await.contains("SchedulingGated"));
    let labels = [("namespace", stage.name()), ("hpa", "orders")];
    assert_eq!(adapter().await.metric("queuewake_cold_start_seconds_sum", &labels).await, Some(900.0));

    stage.await_asleep("orders").await;
    stage.patch("queuesignal/orders", json!({"spec": {"pin": "Awake"}})).await;
    queue.push("job", 1).await;
    stage.await_condition("orders", "WakeStuck", "SchedulingGated").await;
    let pod = format!("pod/{}", stage.pods("orders").await[0].metadata.name.as_ref().unwrap());
    stage.patch(&pod, json!({"spec": {"schedulingGates": []}})).await;
    let wake = stage.await_wake("orders", 1).await;
    assert!(wake["timeline"]["gatesRemoved"].as_f64() >= Some(2.0) && wake["stuck"].is_null(), "{wake}");
    stage.await_condition("orders", "WakeStuck", "NotStuck").await;
}
