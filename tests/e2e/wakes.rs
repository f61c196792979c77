//! The direct wake: when it happens, and when it must not.

use queuewake_lab::{
    Adapter, Cluster, Hpa, MetricsApi, Redis, Subtests, Worker, ensure, eventually, eventually_eq, unique,
    with_long_timeout,
};
use serde_json::{Value, json};

use crate::stage::{BINARY, Kind, Queue, Stage, adapter, cases, resource};

/// With no poll to fall back on, only a push, a fast poll or a timer can wake the workload.
async fn stop_polling(stage: &Stage<'_>) {
    stage.patch("queuesignal/orders", json!({"spec": {"maxSampleAge": "2h"}})).await;
    stage.patch("queuebroker/orders", json!({"spec": {"pollInterval": "1h"}})).await;
    eventually_eq("the broker's new spec is in force", json!(2), async || {
        stage.object("queuebrokers/orders").await["status"]["observedGeneration"].take()
    })
    .await;
}

cases!(work_wakes_a_sleeper_without_a_poll_or_the_hpa:
    list(Kind::RedisList),
    stream(Kind::RedisStream),
    classic(Kind::Classic),
    quorum(Kind::Quorum),
);
async fn work_wakes_a_sleeper_without_a_poll_or_the_hpa(kind: Kind) {
    let (stage, queue) = (Stage::new("direct").await, Queue::new(kind).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", Worker::idle("orders"), true).await;
    stop_polling(&stage).await;
    stage.assert_stays("orders", 0).await;

    queue.push("job", 1).await;
    stage.await_replicas("orders", 1).await;
    stage.await_status("orders", "the wake is ours", |status| status["wakes"][0]["trigger"] == "Direct").await;
    stage.assert_stays("orders", 1).await;
}

#[tokio::test]
async fn a_delayed_job_wakes_its_worker_when_it_comes_due_and_not_before() {
    let (stage, queue, key) = (Stage::new("due").await, Queue::new(Kind::RedisList).await, unique("timers"));
    let source = json!({"redisSortedSet": {"key": key, "score": "UnixMillis"}});
    stage.signal("orders", &queue, json!({"source": source, "lookAhead": "1m"})).await;
    stage.sleeper("orders", Worker::idle("orders"), true).await;
    stop_polling(&stage).await;

    let wake_at = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(4);
    Redis::shared().await.run(&["ZADD", &key, &(wake_at.as_millisecond() + 60_000).to_string(), "job"]).await;
    let status = stage.await_status("orders", "it wakes", |status| status["wakes"][0]["trigger"] == "Direct").await;
    let raised_at: jiff::Timestamp = status["wakes"][0]["raisedAt"].as_str().unwrap().parse().unwrap();
    assert!(raised_at.as_millisecond() >= wake_at.as_millisecond(), "{raised_at} is before {wake_at}");
}

#[tokio::test]
async fn any_kind_with_a_scale_is_woken() {
    let (stage, queue) = (Stage::new("kinds").await, Queue::new(Kind::RedisList).await);
    stage
        .apply(
            "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: crews.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Crew, plural: crews}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}",
        )
        .await;
    let crew =
        json!({"apiVersion": "example.com/v1", "kind": "Crew", "metadata": {"name": "crew"}, "spec": {"size": 0}});
    queuewake_lab::eventually("the kind is served", async || stage.try_apply(&crew).await).await;
    let mut set = Worker::idle("set").replicas(0).manifest();
    set["kind"] = json!("StatefulSet");
    stage.apply(&set).await;

    stage.signal("orders", &queue, json!({"wake": "Always"})).await;
    queue.push("job", 1).await;
    let never_waking = |target: &Value| {
        let name = target["metadata"]["name"].as_str().unwrap();
        let mut hpa = Hpa::new(name).metric(MetricsApi::External, "orders", "queue_depth", 1).manifest();
        hpa["spec"]["scaleTargetRef"] =
            json!({"apiVersion": target["apiVersion"], "kind": target["kind"], "name": name});
        hpa["spec"]["minReplicas"] = json!(1);
        hpa
    };
    for target in [crew, set] {
        stage.apply(never_waking(&target)).await;
    }
    stage.await_replicas("set", 1).await;
    stage.kubectl(&["wait", "crews.example.com/crew", "--for=jsonpath={.spec.size}=1", "--timeout=3m"]).await.ok();

    // An upgrade of its CRD ends the version through which it was woken.
    let rename = r#"[{"op": "copy", "from": "/spec/versions/0", "path": "/spec/versions/-"},
        {"op": "replace", "path": "/spec/versions/1/name", "value": "v2"},
        {"op": "replace", "path": "/spec/versions/0/served", "value": false},
        {"op": "replace", "path": "/spec/versions/0/storage", "value": false}]"#;
    stage.kubectl(&["patch", "crd/crews.example.com", "--type=json", "-p", rename]).await.ok();
    let path = |version| format!("/apis/example.com/{version}/namespaces/{}/crews/next", stage.name());
    let next =
        json!({"apiVersion": "example.com/v2", "kind": "Crew", "metadata": {"name": "next"}, "spec": {"size": 0}});
    queuewake_lab::eventually("v2 is served", async || stage.try_apply(&next).await).await;
    eventually_eq("v1 is not", true, async || stage.cluster.get(&path("v1")).await.is_err()).await;
    stage.apply(never_waking(&next)).await;
    let size = async || stage.cluster.get(&path("v2")).await.unwrap()["spec"]["size"].take();
    with_long_timeout(eventually_eq("it is woken through v2", json!(1), size)).await;
}

/// Runs the command at the end of the condition's message, after checking the Event and the metric beside it.
async fn run_the_fix(stage: &Stage<'_>, reason: &str) {
    let message = stage.await_condition("orders", "Stranded", reason).await;
    eventually_eq("an Event says the same", message.as_str(), async || stage.await_event("orders", "Stranded").await)
        .await;
    let labels = [("namespace", stage.name()), ("signal", "orders")];
    assert_eq!(adapter().await.metric("queuewake_work_stranded", &labels).await, Some(1.0));
    stage.assert_stays("orders", 0).await;

    stage.shell(message.split_once("Run: ").unwrap().1).await;
    stage.await_replicas("orders", 1).await;
    stage.await_condition("orders", "Stranded", "NotStranded").await;
}

#[tokio::test]
async fn a_pinned_signal_is_left_asleep_until_its_fix_is_run() {
    let (stage, queue) = (Stage::new("pinned").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({"pin": "Asleep", "wake": "Always"})).await;
    stage.sleeper("orders", Worker::idle("orders"), true).await;
    queue.push("job", 1).await;
    run_the_fix(&stage, "Pinned").await;
}

#[tokio::test]
async fn a_workload_that_the_hpa_gave_up_on_is_reported_and_woken_only_by_always() {
    let (stage, queue) = (Stage::new("given-up").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.apply(Worker::idle("orders").replicas(0)).await;
    stage.apply(crate::sleepers::hpa_that_gives_up("orders")).await;
    stage.await_condition("orders", "DirectWake", "MinReplicasAboveZero").await;
    queue.push("job", 1).await;
    run_the_fix(&stage, "MinReplicasAboveZero").await;

    stage.scale("orders", 0).await;
    stage.await_condition("orders", "Stranded", "MinReplicasAboveZero").await;
    stage.patch("queuesignal/orders", json!({"spec": {"wake": "Always"}})).await;
    stage.await_replicas("orders", 1).await;
}

/// Before 1.36 the controller leaves this condition alone, so the test can write it as a newer one would.
#[tokio::test]
async fn without_scaled_to_zero_a_sleeper_is_woken_and_a_workload_stopped_by_hand_is_not() {
    let (stage, queue) = (Stage::new("condition").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", Worker::idle("orders"), true).await;
    let set = async |status: &str| {
        let condition = json!({"type": "ScaledToZero", "status": status, "reason": "Test", "message": ""});
        let patch = json!({"status": {"conditions": [condition]}}).to_string();
        // The condition list is merged by type.
        stage.kubectl(&["patch", "hpa/orders", "--subresource=status", "-p", &patch]).await.ok();
    };
    set("False").await;
    queue.push("job", 1).await;
    stage.await_replicas("orders", 1).await;

    // Work that the HPA cannot have missed.
    let labels = [("namespace", stage.name())];
    let age = async || crate::stage::adapter().await.metric("queuewake_oldest_message_age_seconds", &labels).await;
    with_long_timeout(queuewake_lab::eventually_eq("it has been busy for a sync", true, async || {
        age().await > Some(25.0)
    }))
    .await;
    stage.scale("orders", 0).await;
    stage.await_condition("orders", "Stranded", "NotScaledToZero").await;
    stage.assert_stays("orders", 0).await;
    set("True").await;
    stage.await_replicas("orders", 1).await;
}

#[tokio::test]
async fn the_wake_is_left_to_the_hpa_on_request_or_without_a_depth_target() {
    let (stage, queue) = (Stage::new("left").await, Queue::new(Kind::RedisStream).await);
    stage.signal("orders", &queue, json!({"wake": "HPA"})).await;
    stage.sleeper("orders", Worker::idle("orders"), false).await;
    stage.apply(resource("QueueSignal", "aged", json!({"broker": "orders", "source": queue.source()}))).await;
    let by_age = Hpa::new("aged").metric(MetricsApi::External, "aged", "oldest_message_age_seconds", 3600);
    stage.autoscale_with("aged", Worker::idle("aged"), by_age).await;
    stage.await_asleep("aged").await;

    queue.push("job", 1).await;
    for (name, reason) in [("orders", "LeftToHPA"), ("aged", "NoDepthTarget")] {
        stage.await_condition(name, "DirectWake", reason).await;
        stage.await_status(name, "the HPA wakes it", |status| status["wakes"][0]["trigger"] == "HPA").await;
    }
}

#[tokio::test]
async fn a_hundred_rounds_of_sleep_and_wake_write_the_replicas_twice_each() {
    const ROUNDS: u64 = 25;
    let rounds = async |kind, only_direct| {
        let (stage, queue) = (Stage::new("rounds").await, Queue::new(kind).await);
        stage.signal("orders", &queue, json!({})).await;
        stage.sleeper("orders", Worker::idle("orders"), only_direct).await;
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/orders", stage.name());
        let writes = async || stage.cluster.get(&path).await.unwrap()["metadata"]["generation"].as_u64().unwrap();
        let before = writes().await;
        for _ in 0..ROUNDS {
            // The next message comes just as the HPA scales down.
            queue.push("job", 1).await;
            stage.await_replicas("orders", 1).await;
            queue.purge().await;
            stage.await_replicas("orders", 0).await;
        }
        stage.assert_stays("orders", 0).await;
        assert_eq!(writes().await - before, 2 * ROUNDS);
        let labels = [("namespace", stage.name()), ("hpa", "orders")];
        // A sleep that the HPA both begins and ends may pass unseen.
        let least = if only_direct { ROUNDS } else { 1 };
        let expected = least as f64..=ROUNDS as f64;
        eventually("each wake is counted once", async || {
            let counted = adapter().await.metric("queuewake_wake_latency_seconds_count", &labels).await;
            ensure!(counted.is_some_and(|counted| expected.contains(&counted)), "{counted:?}");
            Ok(())
        })
        .await;
    };
    let subtests = Subtests::default();
    tokio::join!(
        subtests.run("list", rounds(Kind::RedisList, true)),
        subtests.run("second list", rounds(Kind::RedisList, true)),
        subtests.run("stream", rounds(Kind::RedisStream, true)),
        subtests.run("classic", rounds(Kind::Classic, true)),
        subtests.run("racing the HPA", rounds(Kind::RedisList, false)),
    );
}

#[tokio::test]
async fn a_woken_replica_outlives_its_work_a_wake_outlives_a_kill_and_a_refused_write_leaves_the_hpa() {
    let cluster = Cluster::start().await;
    let mut adapter = Adapter::start(&cluster, BINARY).await;
    let (stage, queue) = (Stage::on(&cluster, "faults").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", Worker::idle("orders"), false).await;

    // The work is gone before the HPA looks, and then queuewake is killed.
    cluster.controller_manager().pause();
    queue.push("job", 1).await;
    stage.await_replicas("orders", 1).await;
    queue.purge().await;
    let floor = |status: &Value| status["depth"] == 0 && status["wakes"][0]["outcome"] == "InProgress";
    stage.await_status("orders", "the queue is empty and the wake is saved", floor).await;
    assert_eq!(stage.depth("orders").await.as_deref(), Ok("1"));
    adapter.restart().await;
    stage.await_depth("orders", 1).await;
    stage.patch("hpa/orders", json!({"spec": {"behavior": {"scaleDown": {"selectPolicy": "Disabled"}}}})).await;
    cluster.controller_manager().resume();
    let wake = stage.await_wake("orders", 0).await;
    assert!(wake["trigger"] == "Direct" && ["Completed", "Unobserved"].contains(&wake["outcome"].as_str().unwrap()));
    stage.patch("hpa/orders", json!({"spec": {"behavior": {"scaleDown": {"selectPolicy": "Max"}}}})).await;
    stage.await_asleep("orders").await;

    let rules = cluster.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/queuewake").await.unwrap()["rules"].take();
    let index = rules.as_array().unwrap().iter().position(|rule| rule["resources"][0] == "*/scale").unwrap();
    let patch = json!([{"op": "replace", "path": format!("/rules/{index}/verbs"), "value": ["get"]}]).to_string();
    cluster.kubectl(&["patch", "clusterrole/queuewake", "--type=json", "-p", &patch]).await.ok();
    let may = [
        "auth",
        "can-i",
        "patch",
        "deployments",
        "--subresource=scale",
        "--as=system:serviceaccount:queuewake:queuewake",
    ];
    eventually_eq("the permission is gone", false, async || stage.kubectl(&may).await.success).await;
    cluster.controller_manager().pause();
    queue.push("job", 1).await;
    assert!(stage.await_condition("orders", "DirectWake", "WriteFailed").await.contains("grant it get and patch"));
    stage.await_event("orders", "WakeFailed").await;
    assert!(adapter.metric("queuewake_wake_write_errors_total", &[("hpa", "orders")]).await >= Some(1.0));
    cluster.controller_manager().resume();
    stage.await_status("orders", "the HPA wakes it", |status| status["wakes"][1]["trigger"] == "HPA").await;
}
