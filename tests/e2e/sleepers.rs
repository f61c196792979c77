//! Workloads at zero that their HPA will not wake, and `queuewake wake`.

use queuewake_lab::{Adapter, Cluster, Hpa, MetricsApi, PULL_ERROR, Worker};
use serde_json::{Value, json};

use crate::probe::{Outcome, run};
use crate::stage::{BINARY, Kind, Queue, Stage};

/// On 1.34, an HPA takes a workload at zero for stopped only under a minimum above 0.
pub fn hpa_that_gives_up(name: &str) -> Value {
    let mut hpa = Hpa::new(name).metric(MetricsApi::External, name, "queue_depth", 100).manifest();
    hpa["spec"]["minReplicas"] = json!(1);
    hpa
}

async fn sleeper(stage: &Stage<'_>, name: &str, queue: &Queue, worker: Worker) {
    stage.signal(name, queue, json!({})).await;
    stage.sleeper(name, worker, false).await;
    stage
        .await_status(name, "it is a sleeper", |status| status["sleepers"] == json!([format!("deployment/{name}")]))
        .await;
}

async fn stopped_by_hand(stage: &Stage<'_>, name: &str, queue: &Queue) {
    stage.signal(name, queue, json!({})).await;
    stage.apply(Worker::idle(name)).await;
    stage.apply(hpa_that_gives_up(name)).await;
    stage.await_status(name, "it is up", |status| status["readyPods"] == 1).await;
    stage.kubectl(&["scale", "deployment", name, "--replicas=0"]).await.ok();
    stage.await_asleep(name).await;
}

async fn wake(stage: &Stage<'_>, arguments: &str) -> Outcome {
    let place = ["wake", "-n", stage.name(), "--kubeconfig", stage.cluster.kubeconfig().to_str().unwrap()];
    run(&Vec::from_iter(place.into_iter().chain(arguments.split(' '))), "").await
}

#[tokio::test]
async fn a_sleep_is_ended_though_a_new_hpa_and_a_new_process_never_saw_it_and_a_stop_by_hand_lasts() {
    let cluster = Cluster::start().await;
    let mut adapter = Adapter::start(&cluster, BINARY).await;
    let (stage, queue) = (Stage::on(&cluster, "forgotten").await, Queue::new(Kind::RedisList).await);
    let quiet = Queue::new(Kind::RedisList).await;
    tokio::join!(
        sleeper(&stage, "orders", &queue, Worker::idle("orders")),
        sleeper(&stage, "pinned", &quiet, Worker::idle("pinned")),
        stopped_by_hand(&stage, "stopped", &queue)
    );
    stage.kubectl(&["delete", "hpa", "orders", "pinned"]).await.ok();
    stage.await_condition("orders", "DirectWake", "NoHPA").await;
    adapter.restart().await;
    for name in ["orders", "pinned"] {
        stage.apply(hpa_that_gives_up(name)).await;
        stage.await_hpa_refused(name, "scaling is disabled").await;
    }

    queue.push("job", 1).await;
    stage.await_replicas("orders", 1).await;
    stage.await_status("orders", "it sleeps no more", |status| status["sleepers"].is_null()).await;
    stage.await_condition("stopped", "Stranded", "MinReplicasAboveZero").await;
    stage.assert_stays("stopped", 0).await;

    assert_eq!(stage.replicas("pinned").await, 0);
    stage.patch("queuesignal/pinned", json!({"spec": {"pin": "Awake"}})).await;
    stage.await_replicas("pinned", 1).await;
}

#[tokio::test]
async fn wake_raises_sleepers_and_keeps_them_up_and_leaves_what_was_stopped_unless_it_is_named() {
    let (stage, queue) = (Stage::new("wake-all").await, Queue::new(Kind::RedisList).await);
    tokio::join!(
        sleeper(&stage, "orders", &queue, Worker::idle("orders")),
        sleeper(&stage, "pinned", &queue, Worker::idle("pinned")),
        stopped_by_hand(&stage, "stopped", &queue)
    );
    stage.patch("queuesignal/pinned", json!({"spec": {"pin": "Asleep"}})).await;

    let all = wake(&stage, "--all").await;
    assert_eq!((all.code, all.stdout.lines().count()), (Some(0), 3), "{all:?}");
    stage.assert_stays("orders", 1).await;
    assert_eq!([stage.replicas("pinned").await, stage.replicas("stopped").await], [0, 0]);

    assert_eq!(wake(&stage, "stopped").await.code, Some(0));
    assert_eq!(stage.replicas("stopped").await, 1);
    let pinned = wake(&stage, "pinned").await;
    assert!(pinned.code == Some(1) && pinned.stdout.contains("pin: Asleep"), "{pinned:?}");
    wake(&stage, "ordres").await.assert_refused("there is no QueueSignal \"ordres\"");

    assert_eq!(wake(&stage, "orders --for 1s").await.code, Some(0));
    stage.await_replicas("orders", 0).await;

    sleeper(&stage, "broken", &queue, Worker::idle("broken").annotate(PULL_ERROR, "not found")).await;
    for attempt in ["from zero", "again"] {
        let broken = wake(&stage, "broken --timeout 1s").await;
        assert!(broken.code == Some(1) && broken.stdout.contains("no Ready pod"), "{attempt}: {broken:?}");
    }
}
