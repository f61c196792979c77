//! `sleep: Direct`, `keepWarm` and the way in through Prometheus, under the real HPA.

mod races;

use jiff::{SignedDuration, Timestamp};
use queuewake_lab::{Hpa, MetricsApi, Mode, Prometheus, Worker, eventually_eq, with_long_timeout};
use serde_json::{Value, json};

use crate::doctor::finds;
use crate::stage::{Kind, Queue, Stage, adapter};

const GUIDE: &str = include_str!("../../../docs/guides/prometheus-adapter.md");

fn direct() -> Value {
    json!({"sleep": "Direct", "sleepAfter": "1s"})
}

fn hpa(name: &str, metric: &str, minimum: u32) -> Value {
    let mut hpa = Hpa::new(name).metric(MetricsApi::External, name, metric, 10).manifest();
    hpa["spec"]["minReplicas"] = json!(minimum);
    hpa
}

async fn await_sleeper(stage: &Stage<'_>, name: &str) {
    let listed = json!([format!("deployment/{name}")]);
    with_long_timeout(stage.await_status(name, "it is a sleeper", |status| status["sleepers"] == listed)).await;
    assert_eq!(stage.replicas(name).await, 0);
}

#[tokio::test]
async fn it_sleeps_from_the_minimum_and_wakes_to_it_but_a_stop_by_hand_lasts() {
    let (stage, queue) = (Stage::new("direct").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, direct()).await;
    stage.apply(Worker::idle("orders")).await;
    stage.apply(hpa("orders", "queue_depth", 2)).await;
    await_sleeper(&stage, "orders").await;
    assert!(stage.await_event("orders", "Slept").await.contains("deployment/orders"));
    stage.assert_stays("orders", 0).await;
    let kubeconfig = stage.cluster.kubeconfig().to_str().unwrap();
    let page =
        crate::probe::run(&["status", "orders", "--kubeconfig", kubeconfig, "-n", stage.name()], "").await.stdout;
    assert!(page.contains(", asleep since "), "{page}");

    // A wake to 1 would show as a second write, by the HPA.
    let generation = async || {
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/orders", stage.name());
        stage.cluster.get(&path).await.unwrap()["metadata"]["generation"].as_u64().unwrap()
    };
    let asleep = generation().await;
    queue.push("job", 1).await;
    stage.await_replicas("orders", 2).await;
    assert_eq!(generation().await, asleep + 1);
    stage.await_status("orders", "it sleeps no more", |status| status["sleepers"].is_null()).await;

    stage.scale("orders", 0).await;
    stage.await_condition("orders", "Stranded", "Stopped").await;
    finds(&stage, &[("NeverWakes", "counts as stopped")]).await;
    stage.assert_stays("orders", 0).await;
}

#[tokio::test]
async fn a_signal_that_lacks_the_mode_keeps_the_workload_up_and_is_named() {
    let (stage, queue) = (Stage::new("mixed").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, direct()).await;
    stage.signal("refunds", &queue, json!({})).await;
    let mut both = hpa("orders", "queue_depth", 1);
    let second = hpa("refunds", "queue_depth", 1)["spec"]["metrics"][0].take();
    both["spec"]["metrics"].as_array_mut().unwrap().push(second);
    stage.apply(Worker::idle("orders")).await;
    stage.apply(both).await;
    assert!(stage.await_condition("orders", "DirectSleep", "OtherSignal").await.contains("refunds"));
    finds(&stage, &[("CannotSleep", "refunds")]).await;
    stage.assert_stays("orders", 1).await;

    stage.patch("queuesignal/refunds", json!({"spec": direct()})).await;
    await_sleeper(&stage, "orders").await;
}

/// A window around now, in a zone that is half an hour off the others.
fn open_window(replicas: u32) -> Value {
    let local = |hours| {
        let time = Timestamp::now() + SignedDuration::from_hours(hours);
        time.in_tz("Asia/Kolkata").unwrap().strftime("%H:%M").to_string()
    };
    json!([{"from": local(-1), "to": local(1), "timeZone": "Asia/Kolkata", "replicas": replicas}])
}

async fn a_window_brings_its_replicas(minimum: u32, sleep: &str) {
    let (stage, queue) = (Stage::new("warm").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({"sleep": sleep})).await;
    stage.apply(Worker::idle("orders")).await;
    stage.apply(hpa("orders", "queue_depth", minimum)).await;
    await_sleeper(&stage, "orders").await;

    stage.patch("queuesignal/orders", json!({"spec": {"keepWarm": open_window(3)}})).await;
    stage.await_replicas("orders", 3).await;
    stage.assert_stays("orders", 3).await;
    let says_why =
        |status: &Value| status["reason"].as_str().is_some_and(|it| it.contains("asking for 3 replicas until"));
    stage.await_status("orders", "the status names the window", says_why).await;

    stage.patch("queuesignal/orders", json!({"spec": {"keepWarm": null}})).await;
    await_sleeper(&stage, "orders").await;
}

crate::stage::cases!(a_window_brings_its_replicas: by_the_hpa(0, "HPA"), directly(1, "Direct"));

/// prometheus-adapter is not run, so the HPA gets no value. The guide's query is put to a real Prometheus.
#[tokio::test]
async fn an_hpa_that_reads_the_gauge_sleeps_and_wakes_and_the_gauge_is_absent_while_held() {
    let (stage, queue) = (Stage::new("gauge").await, Queue::new(Kind::RedisList).await);
    let prometheus = Prometheus::start(adapter().await.metrics_address()).await;
    let (_, rule) = GUIDE.split_once("metricsQuery: ").unwrap();
    let matchers = format!(r#"namespace="{}",signal="orders""#, stage.name());
    let query = rule.lines().next().unwrap().replace("<<.Series>>", "queuewake_served_depth");
    let query = query.replace("<<.LabelMatchers>>", &matchers);
    let gauge = async || prometheus.get("query", &[("query", &query)]).await.unwrap()["result"][0]["value"][1].clone();

    stage.signal("orders", &queue, json!({"sleep": "Direct", "sleepAfter": "1s", "hpa": "orders"})).await;
    stage.apply(Worker::idle("orders")).await;
    stage.apply(hpa("orders", "queuewake_served_depth", 1)).await;
    await_sleeper(&stage, "orders").await;
    eventually_eq("the gauge is 0", json!("0"), &gauge).await;

    queue.push("job", 7).await;
    stage.await_replicas("orders", 1).await;
    eventually_eq("the gauge has the depth", json!("7"), &gauge).await;

    queue.network(Mode::Refuse).await;
    eventually_eq("the gauge is absent", Value::Null, &gauge).await;
    queue.purge().await;
    stage.assert_stays("orders", 1).await;
    queue.network(Mode::Forward).await;
    await_sleeper(&stage, "orders").await;

    stage.shell("queuewake wake --all").await;
    assert_eq!(stage.replicas("orders").await, 1);
    stage.patch("hpa/orders", json!({"spec": {"minReplicas": 0}})).await;
    finds(&stage, &[("ZeroThroughPrometheus", "sleep: Direct")]).await;
}
