//! A stuck wake names its cause. The scheduler and admission are real; the node that pulls and probes is a stand-in.

use queuewake_lab::{PULL_ERROR, Worker, with_long_timeout};
use serde_json::{Value, json};

use crate::stage::{Kind, Queue, Stage, adapter, cases};

fn with_pod(more: Value) -> Value {
    let mut worker = Worker::idle("orders").manifest();
    worker["spec"]["template"]["spec"].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    worker
}

fn with_container(mut container: Value) -> Value {
    (container["name"], container["image"]) = (json!("worker"), json!("worker"));
    with_pod(json!({"containers": [container]}))
}

fn with_cpu(cpu: &str) -> Value {
    with_container(json!({"resources": {"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}}))
}

fn core(kind: &str, spec: Value) -> Option<Value> {
    let metadata = json!({"name": "limits", "labels": {"pool": "tainted"}});
    Some(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}))
}

fn wants_a_neighbour() -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": "absent"}}, "topologyKey": "kubernetes.io/hostname"});
    with_pod(json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}))
}

fn stateful(mut worker: Value) -> Value {
    worker["kind"] = json!("StatefulSet");
    worker
}

cases!(the_cause_is_named:
    node_selector(with_pod(json!({"nodeSelector": {"pool": "none"}})), None, "Unschedulable", "node affinity/selector"),
    affinity(wants_a_neighbour(), None, "Unschedulable", "pod affinity rules"),
    taint(
        with_pod(json!({"nodeSelector": {"pool": "tainted"}})),
        core("Node", json!({"taints": [{"key": "example.com/reserved", "effect": "NoSchedule"}]})),
        "Unschedulable",
        "untolerated taint"
    ),
    resources(with_cpu("1000000"), None, "Unschedulable", "Insufficient cpu"),
    preemption(with_cpu("1000000"), None, "Unschedulable", "preemption:"),
    quota(with_cpu("2"), core("ResourceQuota", json!({"hard": {"requests.cpu": "1"}})), "Quota", "quota"),
    quota_of_a_stateful_set(
        stateful(with_cpu("2")),
        core("ResourceQuota", json!({"hard": {"requests.cpu": "1"}})),
        "Quota",
        "quota"
    ),
    limit_range(
        with_cpu("2"),
        core("LimitRange", json!({"limits": [{"type": "Container", "max": {"cpu": "1"}}]})),
        "LimitRange",
        "maximum cpu usage per Container is 1"
    ),
    image_pull(Worker::idle("orders").annotate(PULL_ERROR, "not found").manifest(), None, "ImagePull", "image worker"),
    crash_loop(with_container(json!({"command": ["sh", "-c", "exit 3"]})), None, "CrashLoop", "keeps exiting"),
    readiness_probe(
        with_container(json!({"command": ["sleep", "600"], "readinessProbe": {"exec": {"command": ["false"]}}})),
        None,
        "ReadinessProbe",
        "container worker"
    ),
    not_consuming(with_pod(json!({})), None, "NotConsuming", "nothing has been taken off the queue"),
);
async fn the_cause_is_named(worker: Value, obstacle: Option<Value>, reason: &str, words: &str) {
    let (stage, queue) = (Stage::new("stuck").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    if let Some(obstacle) = obstacle {
        stage.apply(obstacle).await;
    }
    stage.sleeper("orders", worker, true).await;

    queue.push("job", 1).await;
    // A pod that is merely slow counts as stuck only after 30 s.
    let message = with_long_timeout(stage.await_condition("orders", "WakeStuck", reason)).await;
    assert!(message.contains(words), "{message}");
    assert!(stage.kubectl(&["get", "queuesignal/orders"]).await.ok().contains(words));
    stage.await_event("orders", "WakeStuck").await;
    let labels = [("namespace", stage.name()), ("reason", reason)];
    assert_eq!(adapter().await.metric("queuewake_wake_stuck", &labels).await, Some(1.0));
}
