//! The commands in the runbooks, run as they are written.

use queuewake_lab::{Hpa, MetricsApi, Worker};
use serde_json::json;

use crate::stage::{Kind, Queue, Stage};

fn commands(heading: &str) -> &'static str {
    let (_, section) = include_str!("../../docs/guides/runbooks.md").split_once(&format!("## {heading}")).unwrap();
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0
}

#[tokio::test]
async fn a_busy_workload_is_stopped_at_once_stays_stopped_and_starts_again() {
    let (stage, queue) = (Stage::new("stop").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({"wake": "Always"})).await;
    queue.push("job", 3).await;
    let mut hpa = Hpa::new("orders").metric(MetricsApi::External, "orders", "queue_depth", 1).manifest();
    hpa["spec"].as_object_mut().unwrap().remove("behavior");
    stage.apply(Worker::idle("orders")).await;
    stage.apply(hpa).await;
    stage.await_replicas("orders", 3).await;

    stage.shell(commands("Stop a workload now")).await;
    queue.push("job", 1).await;
    stage.await_condition("orders", "Stranded", "Pinned").await;
    stage.assert_stays("orders", 0).await;

    stage.shell(commands("Start it again")).await;
    stage.await_replicas("orders", 4).await;
}

#[tokio::test]
async fn a_sleeper_is_not_stranded_by_going_back_to_one_replica_or_by_losing_its_signal() {
    let (stage, queue) = (Stage::new("rollback").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", Worker::idle("orders"), false).await;

    stage.shell(commands("Stop scaling to zero")).await;
    stage.assert_stays("orders", 1).await;
    stage.kubectl(&["delete", "queuesignal/orders", "queuebroker/orders"]).await.ok();
    stage.await_hpa_refused("orders", "no QueueSignal").await;
    stage.assert_stays("orders", 1).await;
}
