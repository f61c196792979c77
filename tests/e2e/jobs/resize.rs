//! Resizing and stepping down: on the server itself from Kubernetes 1.36, and through [`newer_server`] before that.

use queuewake_lab::{Adapter, Cluster, PULL_ERROR, Subtests, ensure, eventually, eventually_eq, with_long_timeout};
use serde_json::{Value, json};

use super::fixture::{Batch, can_resize, cpus, entry, job, reroute, tier};
use super::newer_server;
use crate::stage::BINARY;

#[tokio::test]
async fn jobs_are_sized_to_the_backlog_the_quota_and_the_room_on_the_nodes() {
    let cluster = Cluster::start().await;
    let mut adapter = Adapter::start(&cluster, BINARY).await;
    if !can_resize(&cluster) {
        reroute(&mut adapter, &cluster, &newer_server::start(&cluster).await).await;
    }
    let subtests = Subtests::default();
    tokio::join!(
        subtests.run("resize", only_the_named_resources_change(&cluster, &adapter)),
        subtests.run("step down", an_unscheduled_job_steps_down(&cluster, &adapter)),
        subtests.run("scheduled pod", a_job_with_a_scheduled_pod_is_never_suspended(&cluster)),
    );
    subtests.run("quota", jobs_just_resumed_count_against_the_quota(&cluster)).await;
    cluster.controller_manager().resume();
    subtests.run("no permission", without_permission_the_status_names_the_helm_value(&cluster, &mut adapter)).await;
}

fn three_tiers() -> Value {
    json!([tier(1, "1"), tier(10, "2"), tier(20, "4")])
}

/// A Job's pod template, as queuewake sees it.
async fn template(batch: &Batch<'_>, name: &str) -> Value {
    let mut job = batch.job(name).await;
    newer_server::overlay(&mut job);
    job["spec"]["template"]["spec"].take()
}

async fn assert_size(batch: &Batch<'_>, name: &str, cpu: &str) {
    assert_eq!(template(batch, name).await["containers"][0]["resources"], cpus(cpu), "{name}");
}

/// Waits until the Job has one pod, which is on a node. It has the Job's size only where the server did the resizing.
async fn await_scheduled(batch: &Batch<'_>, name: &str) {
    let pod = eventually("its pod is scheduled", async || {
        let pods = json!(batch.pods(name).await);
        ensure!(pods[0]["spec"]["nodeName"].is_string() && pods[1].is_null(), "{pods}");
        Ok(pods[0]["spec"].clone())
    })
    .await;
    if can_resize(batch.cluster) {
        assert_eq!(pod["containers"][0]["resources"], template(batch, name).await["containers"][0]["resources"]);
    }
}

async fn only_the_named_resources_change(cluster: &Cluster, adapter: &Adapter) {
    let batch = Batch::on(cluster).await;
    let mut first = job("first");
    let pod = &mut first["spec"]["template"]["spec"];
    pod["initContainers"] = json!([{"name": "fetch", "image": "fetch", "command": ["true"]}]);
    pod["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
    pod["containers"][0]["resources"]["claims"] = json!([{"name": "gpu"}]);
    pod["containers"][0]["resources"]["requests"]["memory"] = json!("1Gi");
    batch.apply(first).await;
    let mut expected = template(&batch, "first").await;
    let mut tiers = three_tiers();
    tiers[1]["containers"].as_array_mut().unwrap().push(json!({"name": "fetch", "resources": cpus("250m")}));
    batch.backlog(19, 19).await;
    batch.waker(json!({"tiers": tiers})).await;

    batch.await_running(&["first"]).await;
    expected["initContainers"][0]["resources"] = cpus("250m");
    for field in ["requests", "limits"] {
        expected["containers"][0]["resources"][field]["cpu"] = json!("2");
    }
    assert_eq!(template(&batch, "first").await, expected);
    let messages = batch.await_events("first", "Resized", 1).await.remove(0);
    assert!(["main", "cpu", "1", "2", "250m", "19", "10"].iter().all(|word| has_word(&messages, word)), "{messages}");
    batch.await_events("render", "Resized", 1).await;
    batch.await_metric(adapter, "queuewake_job_actions_total", &[("action", "Resized")], 1.0).await;
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|letter: char| !letter.is_alphanumeric()).any(|found| found == word)
}

/// No node has room until the test gives one the label that the Job asks for.
async fn an_unscheduled_job_steps_down(cluster: &Cluster, adapter: &Adapter) {
    let batch = Batch::on(cluster).await;
    for name in ["first", "second"] {
        let mut job = job(name);
        job["spec"]["template"]["spec"]["nodeSelector"] = json!({"room": "free"});
        job["spec"]["template"]["spec"]["containers"][0]["resources"] = cpus("4");
        batch.apply(job).await;
    }
    batch.backlog(20, 20).await;
    batch.waker(json!({"stepDownAfter": "2s", "tiers": three_tiers()})).await;

    let is_smallest =
        |status: &Value| entry(status, "first")["tier"] == 1 && entry(status, "first")["step"] == "Resumed";
    batch.await_waker("it runs at the smallest tier", is_smallest).await;
    assert_size(&batch, "first", "1").await;
    batch.await_reason("WakeStuck", "Unschedulable").await;
    cluster.kubectl(&["label", "nodes", "--all", "room=free"]).await.ok();
    await_scheduled(&batch, "first").await;
    for (action, count) in [("Resumed", 3), ("Suspended", 2), ("Resized", 2)] {
        batch.await_events("first", action, count).await;
        batch.await_metric(adapter, "queuewake_job_actions_total", &[("action", action)], count as f64).await;
    }
    assert_eq!(batch.job("second").await["metadata"]["generation"], 1, "a Job that steps down keeps its place");
}

/// Its pod is on a node, but never starts. A Job that is resumed later and does step down serves as the clock.
async fn a_job_with_a_scheduled_pod_is_never_suspended(cluster: &Cluster) {
    let batch = Batch::on(cluster).await;
    let mut placed = job("placed");
    placed["spec"]["template"]["metadata"]["annotations"] = json!({PULL_ERROR: "not found"});
    batch.apply(placed).await;
    batch.backlog(20, 20).await;
    batch.waker(json!({"maxActive": 2, "tiers": three_tiers()})).await;
    await_scheduled(&batch, "placed").await;
    let generation = batch.job("placed").await["metadata"]["generation"].take();

    batch.patch("jobwaker/render", json!({"spec": {"stepDownAfter": "1s"}})).await;
    let mut unschedulable = job("unschedulable");
    unschedulable["spec"]["template"]["spec"]["nodeSelector"] = json!({"room": "none"});
    batch.apply(unschedulable).await;
    batch.await_events("unschedulable", "Suspended", 2).await;
    assert_eq!(batch.job("placed").await["metadata"]["generation"], generation);
    assert_size(&batch, "placed", "4").await;
}

/// With the controllers frozen, no pod is made and the quota's status shows nothing as used. The caller resumes them.
async fn jobs_just_resumed_count_against_the_quota(cluster: &Cluster) {
    let batch = Batch::on(cluster).await;
    batch.quota("13").await;
    for name in ["a", "b", "c"] {
        let mut pair = job(name);
        pair["spec"]["parallelism"] = json!(2);
        batch.apply(pair).await;
    }
    batch.backlog(20, 20).await;
    cluster.controller_manager().pause();
    batch.waker(json!({"maxActive": 3, "tiers": three_tiers()})).await;
    batch.await_reason("Blocked", "NoTierFits").await;
    batch.settles_at(&["a", "b"]).await;
    assert_size(&batch, "a", "4").await;
    assert_size(&batch, "b", "2").await;
}

async fn without_permission_the_status_names_the_helm_value(cluster: &Cluster, adapter: &mut Adapter) {
    let (batch, account) = (Batch::on(cluster).await, "--as=system:serviceaccount:queuewake:queuewake");
    cluster.kubectl(&["delete", "clusterrolebinding", "queuewake-jobs"]).await.ok();
    let may = async || cluster.kubectl(&["auth", "can-i", "patch", "jobs", account]).await.success;
    eventually_eq("the permission is gone", false, may).await;
    adapter.terminate().await;
    adapter.restart().await;
    batch.apply(job("first")).await;
    batch.backlog(1, 1).await;
    batch.waker(json!({})).await;
    assert!(batch.await_reason("Ready", "NotAllowed").await.contains("rbac.jobs=true"));
    batch.await_metric(adapter, "queuewake_jobs_blocked", &[("reason", "NotAllowed")], 1.0).await;

    let grant = ["create", "clusterrolebinding", "jobs", "--clusterrole=queuewake-jobs"];
    cluster.kubectl(&[&grant[..], &["--serviceaccount=queuewake:queuewake"]].concat()).await.ok();
    with_long_timeout(batch.await_running(&["first"])).await;
}
