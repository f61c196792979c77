//! Scale-down waits while the data cannot be trusted, and for a while after.

use std::time::Instant;

use futures::future::join_all;
use queuewake_lab::{Adapter, Cluster, Hpa, MetricsApi, Mode, Worker, eventually_eq, with_long_timeout};
use serde_json::json;

use crate::stage::{BINARY, Kind, Queue, Stage, condition, on_both_brokers_and_apis};

/// Three idle replicas, kept up by three waiting messages.
async fn three_busy_workers(stage: &Stage<'_>, kind: Kind, api: MetricsApi) -> Queue {
    let queue = Queue::new(kind).await;
    stage.signal("orders", &queue, json!({})).await;
    queue.push("job", 3).await;
    stage.autoscale("orders", Worker::idle("orders"), api).await;
    stage.await_replicas("orders", 3).await;
    queue
}

/// Makes the HPA's present failure an hour old, which a test cannot wait for.
async fn backdate_failure(stage: &Stage<'_>) {
    let path = format!("/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers/orders", stage.name());
    let hpa = stage.cluster.get(&path).await.unwrap();
    let index = hpa["status"]["conditions"].as_array().unwrap().iter().position(|c| c["type"] == "ScalingActive");
    let since = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() - 3600).unwrap();
    let path = format!("/status/conditions/{}/lastTransitionTime", index.unwrap());
    let patch = json!([{"op": "replace", "path": path, "value": since}]).to_string();
    stage.kubectl(&["patch", "hpa/orders", "--subresource=status", "--type=json", "-p", &patch]).await.ok();
}

/// After a long outage, a reading of 0 drops nothing and a high one scales up, both inside the hold.
async fn assert_held_down_but_not_up(stage: &Stage<'_>, queue: &Queue) {
    with_long_timeout(stage.await_hpa_refused("orders", "is recovering from an outage")).await;
    stage.assert_stays("orders", 3).await;
    queue.push("job", 5).await;
    stage.await_replicas("orders", 5).await;
    with_long_timeout(
        stage.await_status("orders", "the hold goes on", |s| s["state"] == "Recovering" && s["depth"] == 5),
    )
    .await;
}

on_both_brokers_and_apis!(a_refused_connection_holds_replicas_and_is_made_up_for);
async fn a_refused_connection_holds_replicas_and_is_made_up_for(kind: Kind, api: MetricsApi) {
    let stage = Stage::new("refused").await;
    let queue = three_busy_workers(&stage, kind, api).await;

    queue.network(Mode::Refuse).await;
    let status = stage.await_state("orders", "Stale").await;
    let blind = Instant::now();
    assert_eq!((&status["depth"], &condition(&status, "Held")["status"]), (&json!(null), &json!("True")));
    queue.purge().await;
    stage.await_hpa_refused("orders", "QueueSignal orders is stale").await;
    stage.assert_stays("orders", 3).await;

    let (outage, back) = (blind.elapsed(), Instant::now());
    queue.network(Mode::Forward).await;
    with_long_timeout(stage.await_replicas("orders", 0)).await;
    assert!(back.elapsed() >= outage, "fell {:?} after an outage of {outage:?}", back.elapsed());
    for reason in ["Held", "HoldEnded"] {
        stage.await_event("orders", reason).await;
    }
}

on_both_brokers_and_apis!(a_silent_network_holds_replicas_and_after_a_long_one_only_scale_up_works);
async fn a_silent_network_holds_replicas_and_after_a_long_one_only_scale_up_works(kind: Kind, api: MetricsApi) {
    let stage = Stage::new("silent").await;
    let queue = three_busy_workers(&stage, kind, api).await;

    queue.network(Mode::Silent).await;
    queue.purge().await;
    with_long_timeout(stage.await_hpa_refused("orders", "QueueSignal orders is stale")).await;
    let status = stage.await_state("orders", "Stale").await;
    assert_eq!(condition(&status, "Ready")["reason"], "TimedOut");
    stage.assert_stays("orders", 3).await;

    backdate_failure(&stage).await;
    queue.network(Mode::Forward).await;
    assert_held_down_but_not_up(&stage, &queue).await;
}

/// Refuses the HPA's status and new pods, which are the two things that tell of a new count.
async fn silence_the_controllers(stage: &Stage<'_>) {
    let (name, version) = (stage.name(), "admissionregistration.k8s.io/v1");
    let rule = |group, operation, resource| json!({"apiGroups": [group], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    let rules = [rule("autoscaling", "UPDATE", "horizontalpodautoscalers/status"), rule("", "CREATE", "pods")];
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let policy = json!({
        "matchConstraints": {"resourceRules": rules, "namespaceSelector": here},
        "validations": [{"expression": "false", "message": "silenced"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        stage.apply(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})).await;
    }
    let trial = ["run", "trial", "--image=idle", "--dry-run=server"];
    eventually_eq("the policy is in force", true, async || stage.kubectl(&trial).await.stderr.contains("silenced"))
        .await;
}

#[tokio::test]
async fn a_hold_keeps_replicas_that_neither_the_hpas_status_nor_a_pod_tells_of() {
    let stage = Stage::new("untold").await;
    let queue = three_busy_workers(&stage, Kind::RedisList, MetricsApi::External).await;
    queue.network(Mode::Refuse).await;
    queue.purge().await;
    stage.await_hpa_refused("orders", "QueueSignal orders is stale").await;
    backdate_failure(&stage).await;
    queue.network(Mode::Forward).await;
    stage.await_hpa_refused("orders", "is recovering from an outage").await;

    silence_the_controllers(&stage).await;
    queue.push("job", 5).await;
    stage.await_replicas("orders", 5).await;
    queue.purge().await;
    queue.push("job", 3).await;
    stage.await_status("orders", "the depth suits the old count", |status| status["depth"] == 3).await;
    stage.assert_stays("orders", 5).await;
}

#[tokio::test]
async fn an_outage_of_queuewake_is_made_up_for_even_across_a_restart() {
    let cluster = Cluster::start().await;
    let mut adapter = Adapter::start(&cluster, BINARY).await;
    let cases = [MetricsApi::External, MetricsApi::Custom].map(|api| [(Kind::RedisList, api), (Kind::Classic, api)]);
    let cases = join_all(cases.concat().into_iter().map(async |(kind, api)| {
        let stage = Stage::on(&cluster, "outage").await;
        let queue = three_busy_workers(&stage, kind, api).await;
        (stage, queue)
    }))
    .await;

    adapter.kill().await;
    join_all(cases.iter().map(async |(stage, queue)| {
        queue.purge().await;
        stage.await_hpa_refused("orders", "queue_depth").await;
        backdate_failure(stage).await;
    }))
    .await;
    adapter.restart().await;
    join_all(cases.iter().map(|(stage, queue)| assert_held_down_but_not_up(stage, queue))).await;

    // The HPAs are content now, so only the status can tell the next process of the hold.
    let held_until =
        join_all(cases.iter().map(async |(stage, _)| stage.status("orders").await["recoveringUntil"].take())).await;
    assert!(adapter.terminate().await.success());
    join_all(cases.iter().map(|(_, queue)| queue.purge())).await;
    adapter.restart().await;
    join_all(cases.iter().zip(&held_until).map(async |((stage, _), before)| {
        stage.await_hpa_refused("orders", "is recovering").await;
        let told = stage.hpa_condition("orders", "ScalingActive").await.unwrap().message.unwrap();
        assert!(told.rsplit(' ').next() >= Some(before.as_str().unwrap()), "{told}, after {before}");
        stage.assert_stays("orders", 5).await;
        stage.patch("queuesignal/orders", json!({"spec": {"recovery": "0s"}})).await;
        stage.await_replicas("orders", 0).await;
    }))
    .await;
}

on_both_brokers_and_apis!(a_blind_sleeper_says_so_and_keep_one_wakes_one);
async fn a_blind_sleeper_says_so_and_keep_one_wakes_one(kind: Kind, api: MetricsApi) {
    let (stage, queue) = (Stage::new("keep-one").await, Queue::new(kind).await);
    stage.signal("orders", &queue, json!({"maxSampleAge": "2s"})).await;
    stage.autoscale("orders", Worker::idle("orders"), api).await;
    stage.await_replicas("orders", 0).await;

    queue.network(Mode::Refuse).await;
    let warns = |status: &serde_json::Value| status["reason"].to_string().contains("work may be waiting unseen");
    stage.await_status("orders", "the status warns", warns).await;
    stage.assert_stays("orders", 0).await;

    stage.patch("queuesignal/orders", json!({"spec": {"whenStale": "KeepOne"}})).await;
    stage.await_replicas("orders", 1).await;
    stage.await_hpa_refused("orders", "is stale").await;
    stage.assert_stays("orders", 1).await;
}

#[tokio::test]
async fn one_silent_broker_blinds_no_other() {
    let stage = Stage::new("isolation").await;
    let (silent, healthy) = (Queue::new(Kind::RedisList).await, Queue::new(Kind::RedisList).await);
    silent.network(Mode::Silent).await;
    stage.signal("silent", &silent, json!({})).await;
    stage.signal("healthy", &healthy, json!({})).await;
    stage.await_state("silent", "Stale").await;
    healthy.push("job", 4).await;
    stage.await_depth("healthy", 4).await;

    // The loop of a deleted broker ends, and its connections with it.
    stage.kubectl(&["delete", "queuebroker/healthy"]).await.ok();
    eventually_eq("its connections are closed", 0, async || healthy.connections()).await;
    eventually_eq("its signal is held", true, async || stage.depth("healthy").await.is_err()).await;
}

#[tokio::test]
async fn a_mended_selector_inherits_the_time_for_which_it_matched_nothing() {
    let stage = Stage::new("selector").await;
    let queue = three_busy_workers(&stage, Kind::RedisList, MetricsApi::External).await;
    let select =
        async |signal| stage.apply(Hpa::new("orders").metric(MetricsApi::External, signal, "queue_depth", 1)).await;
    select("mistyped").await;
    stage.await_hpa_refused("orders", "no QueueSignal").await;
    backdate_failure(&stage).await;
    queue.purge().await;
    stage.await_depth("orders", 0).await;
    select("orders").await;
    assert_held_down_but_not_up(&stage, &queue).await;
}
