//! Two replicas behind one address, and what happens when one goes.

use queuewake_lab::{
    Adapter, Cluster, MetricsApi, Mode, Worker, ensure, eventually, eventually_eq, steady, with_long_timeout,
};
use serde_json::{Value, json};

use crate::stage::{BINARY, Kind, Queue, Stage, resource};

async fn wakes_counted(replica: &Adapter) -> f64 {
    let metrics = replica.metrics().await;
    let series = metrics.lines().filter(|line| line.starts_with("queuewake_wakes_total{"));
    series.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
}

async fn events(stage: &Stage<'_>, reason: &str) -> usize {
    stage.await_event("orders", reason).await;
    stage.events("orders").await.iter().filter(|event| event.reason.as_deref() == Some(reason)).count()
}

async fn lease_holder(cluster: &Cluster) -> Value {
    let lease = cluster.get("/apis/coordination.k8s.io/v1/namespaces/queuewake/leases/queuewake").await;
    lease.unwrap()["spec"]["holderIdentity"].take()
}

#[tokio::test]
async fn a_wake_is_recorded_and_counted_once_whenever_the_leader_goes() {
    let cluster = Cluster::start().await;
    let [mut first, mut second] = Adapter::start_pair(&cluster, BINARY, &[]).await;
    let (stage, queue) = (Stage::on(&cluster, "handover").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({"recovery": "0s"})).await;
    stage.sleeper("orders", queue.worker("orders"), true).await;
    let policy = json!({"hpa": "orders", "slo": "10m", "duration": "1h", "minWakes": 1, "maxBlindPercent": 90});
    stage.apply(resource("CanaryPolicy", "orders", policy)).await;
    let canary = async || stage.object("canarypolicies/orders").await["status"].take();
    eventually_eq("the canary runs", "Running", async || canary().await["phase"].take()).await;
    let started_at = canary().await["startedAt"].take();

    let first_wake = stage.wake_with_a_job("orders", &queue, 0).await;
    assert_eq!(first_wake["outcome"], "Completed");
    stage.await_asleep("orders").await;
    assert_eq!((wakes_counted(&first).await, wakes_counted(&second).await), (1.0, 0.0));
    assert_eq!((events(&stage, "Woke").await, second.leads().await), (1, false));

    // With no controller there is no pod, so the leader dies in the middle of the wake. That must be its own.
    cluster.controller_manager().pause();
    second.process().pause();
    queue.push("job", 1).await;
    let open = stage.await_status("orders", "the wake is open", |status| status["wakes"][1].is_object()).await;
    second.process().resume();
    let handover = async {
        first.kill().await;
        cluster.controller_manager().resume();
        with_long_timeout(stage.await_wake("orders", 1)).await
    };
    let finished = stage.lingering("orders", handover).await;
    assert_eq!((&finished["outcome"], &finished["raisedAt"]), (&json!("Completed"), &open["wakes"][1]["raisedAt"]));
    first.restart().await;
    stage.await_asleep("orders").await;
    assert_eq!((wakes_counted(&first).await, wakes_counted(&second).await), (0.0, 1.0));

    // The HPA's window keeps it from waking the worker, so this is the follower's doing.
    let leaderless = async {
        second.kill().await;
        queue.push("job", 1).await;
        with_long_timeout(stage.await_wake("orders", 2)).await
    };
    let woken = stage.lingering("orders", leaderless).await;
    assert_eq!((&woken["outcome"], &woken["trigger"]), (&json!("Completed"), &json!("Direct")));
    // Behind a slow API server the follower may have made the first wake, which a canary then does not judge.
    let judged = if first_wake["trigger"] == "Direct" { 3 } else { 2 };
    with_long_timeout(eventually_eq("the canary has each wake", judged, async || {
        canary().await["evidence"]["run"]["wakes"].as_array().map_or(0, Vec::len)
    }))
    .await;
    assert_eq!(canary().await["startedAt"], started_at);
    assert_eq!(
        (stage.status("orders").await["wakes"].as_array().unwrap().len(), wakes_counted(&first).await),
        (3, 1.0)
    );
}

#[tokio::test]
async fn a_rolling_restart_and_a_frozen_leader_lower_nothing() {
    let cluster = Cluster::start().await;
    let mut replicas = Adapter::start_pair(&cluster, BINARY, &["--shutdown-delay=1s"]).await;
    let (stage, queue) = (Stage::on(&cluster, "rolling").await, Queue::new(Kind::RedisList).await);
    queue.push("job", 3).await;
    stage.signal("orders", &queue, json!({"recovery": "0s"})).await;
    stage.autoscale("orders", Worker::idle("orders"), MetricsApi::External).await;
    stage.await_replicas("orders", 3).await;

    let upheaval = async {
        for leader in [0, 1] {
            let holder = lease_holder(&cluster).await;
            assert!(replicas[leader].terminate().await.success());
            assert_ne!(lease_holder(&cluster).await, holder, "the Lease is given up, not left to expire");
            replicas[1 - leader].await_lease().await;
            replicas[leader].restart().await;
            stage.hpa_syncs("orders", 1).await;
        }
        replicas[0].process().pause();
        replicas[1].await_lease().await;
        replicas[0].process().resume();
        assert!(!replicas[0].leads().await);

        queue.network(Mode::Refuse).await;
        stage.await_state("orders", "Stale").await;
        stage.hpa_syncs("orders", 2).await;
    };
    steady("the replicas stay", upheaval, async || {
        ensure!(stage.replicas("orders").await == 3, "the replicas changed");
        Ok(())
    })
    .await;
    for replica in &replicas {
        let held = async || replica.metric("queuewake_signal_held", &[("signal", "orders")]).await;
        eventually_eq("each replica holds", Some(1.0), held).await;
    }
    assert_eq!(events(&stage, "Held").await, 1);
}

#[tokio::test]
async fn a_stopping_replica_is_unready_and_serves_on_for_its_delay() {
    let cluster = Cluster::start().await;
    let mut adapter = Adapter::start_with(&cluster, BINARY, &["--shutdown-delay=5m"]).await;
    let (stage, queue) = (Stage::on(&cluster, "delay").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.await_depth("orders", 0).await;

    adapter.process().signal(queuewake_lab::Signal::SIGTERM);
    eventually("it is unready", async || {
        ensure!(!adapter.is_ready().await, "still ready");
        Ok(())
    })
    .await;
    queue.push("job", 2).await;
    stage.await_depth("orders", 2).await;
    assert!(adapter.terminate().await.success(), "the second signal ends the delay");
}
