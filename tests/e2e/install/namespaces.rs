//! A release with `watchNamespaces` and an account of another name.

use std::path::Path;

use queuewake_lab::{Hpa, MetricsApi, Subtests, Worker, ensure, eventually, eventually_eq, with_long_timeout};
use serde_json::{Value, json};

use super::fixture::{CHART, CUSTOM, EXTERNAL, Fixture};
use crate::doctor::finds;
use crate::jobs::fixture::{Batch, job, tier};
use crate::stage::{Kind, Queue, Stage};

const ACCOUNT: &str = "--as=system:serviceaccount:platform:scaler";

#[tokio::test]
async fn with_watch_namespaces_it_serves_those_with_only_roles_and_refuses_the_rest() {
    let fixture = Fixture::start_as("platform", "scaler").await;
    let _namespace = fixture.cluster.namespace_named(fixture.namespace).await;
    let (shop, queue) = (Stage::on(&fixture.cluster, "shop").await, Queue::new(Kind::RedisList).await);
    let (studio, outside) = (Stage::on(&fixture.cluster, "studio").await, Stage::on(&fixture.cluster, "other").await);
    let values = json!({
        "watchNamespaces": [shop.name(), studio.name()],
        "serviceAccount": {"name": "scaler"},
        "rbac": {"jobs": true},
        "shutdownDelaySeconds": 0,
    });
    fixture.release(Path::new(CHART), &values).await;
    for api in [EXTERNAL, CUSTOM[1]] {
        fixture.await_serving(api).await;
    }
    let batch = Batch::within(studio).await;

    let subtests = Subtests::default();
    tokio::join!(
        subtests.run("inside", wakes_a_sleeper(&shop, &queue)),
        subtests.run("direct sleep", goes_from_its_minimum_to_zero_and_back(&batch)),
        subtests.run("Job", resumes_a_job(&batch)),
        subtests.run("outside", keeps_the_replicas_and_says_why(&outside)),
    );
    subtests.run("permissions", has_no_permission_to_spare_or_missing(&fixture, &shop, &outside)).await;
    subtests.run("lost Role", starts_without_a_namespace_and_takes_it_up_later(&fixture, &shop, &batch)).await;
    subtests.run("uninstall", the_hook_wakes_with_only_roles(&fixture, &shop, &batch)).await;
}

/// With the broker's URL in a Secret. The HPA cannot raise it, so this is queuewake's own write.
async fn wakes_a_sleeper(stage: &Stage<'_>, queue: &Queue) {
    let url = queue.broker()["redis"].take();
    stage.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "redis"}, "stringData": url})).await;
    stage.broker("secret", json!({"redis": {"urlFrom": {"secretKeyRef": {"name": "redis", "key": "url"}}}})).await;
    stage.signal("orders", queue, json!({"broker": "secret", "recovery": "0s"})).await;
    with_long_timeout(stage.sleeper("orders", Worker::idle("orders"), true)).await;
    queue.push("job", 1).await;
    stage.await_replicas("orders", 1).await;
    stage.await_depth("orders", 1).await;
    queue.purge().await;
    stage.await_asleep("orders").await;
}

/// Both writes are queuewake's, since this HPA neither goes to zero nor leaves it.
async fn goes_from_its_minimum_to_zero_and_back(stage: &Stage<'_>) {
    let queue = Queue::new(Kind::RedisList).await;
    stage.signal("mail", &queue, json!({"sleep": "Direct", "sleepAfter": "1s", "recovery": "0s"})).await;
    let mut hpa = Hpa::new("mail").metric(MetricsApi::External, "mail", "queue_depth", 100).manifest();
    hpa["spec"]["minReplicas"] = json!(2);
    stage.apply(Worker::idle("mail").replicas(2)).await;
    stage.apply(hpa).await;
    with_long_timeout(stage.await_replicas("mail", 0)).await;
    queue.push("job", 1).await;
    stage.await_replicas("mail", 2).await;
    queue.purge().await;
    stage.await_replicas("mail", 0).await;
}

async fn resumes_a_job(batch: &Batch<'_>) {
    batch.apply(job("first")).await;
    batch.waker(json!({"tiers": [tier(1, "1")]})).await;
    batch.queue.push("job", 1).await;
    batch.await_running(&["first"]).await;
}

/// The queue is empty, so an answer would take the workload to zero.
async fn keeps_the_replicas_and_says_why(stage: &Stage<'_>) {
    stage.signal("orders", &Queue::new(Kind::RedisList).await, json!({})).await;
    for api in [MetricsApi::External, MetricsApi::Custom] {
        let refusal = stage.served(api, "orders", "queue_depth").await.unwrap_err();
        assert!(refusal.contains("does not watch namespace") && refusal.contains("watchNamespaces"), "{refusal}");
    }
    stage.apply(Worker::idle("orders").replicas(2)).await;
    stage.apply(Hpa::new("orders").metric(MetricsApi::External, "orders", "queue_depth", 1)).await;
    with_long_timeout(stage.await_hpa_refused("orders", "watchNamespaces")).await;
    stage.assert_stays("orders", 2).await;
    assert_eq!(stage.status("orders").await, Value::Null);
}

async fn has_no_permission_to_spare_or_missing(fixture: &Fixture, inside: &Stage<'_>, outside: &Stage<'_>) {
    fixture.assert_nothing_forbidden();
    // The log is this account's, so it could have shown a refusal.
    assert!(fixture.cluster.audited_requests("/scale").iter().any(|request| request["verb"] == "patch"));

    let granted = async |stage: &Stage<'_>| stage.kubectl(&["auth", "can-i", "--list", ACCOUNT]).await.ok();
    let (here, there) = (granted(inside).await, granted(outside).await);
    for resource in ["queuesignals", "horizontalpodautoscalers", "scale", "pods", "events", "secrets", "jobs"] {
        let names = |list: &str| list.lines().any(|line| line.split([' ', '.', '/']).any(|word| word == resource));
        assert!(names(&here) && !names(&there), "{resource}:\n{here}\n{there}");
    }

    let report = finds(outside, &[("MetricFailing", "watchNamespaces")]).await;
    assert!(!report.to_string().contains("MissingRight"), "{report}");
    let report = finds(inside, &[]).await;
    assert!(!report.to_string().contains("MissingRight") && report["unchecked"] == json!([]), "{report}");

    inside.apply(Worker::idle("other").replicas(2)).await;
    let refusal = inside.kubectl(&["scale", "deployment/other", "--replicas=5", ACCOUNT]).await.stderr;
    assert!(refusal.contains("only from zero or to zero"), "{refusal}");
}

/// As when a listed namespace has been deleted.
async fn starts_without_a_namespace_and_takes_it_up_later(fixture: &Fixture, shop: &Stage<'_>, batch: &Batch<'_>) {
    shop.kubectl(&["delete", "rolebinding", "queuewake-workloads"]).await.ok();
    let may = async || shop.kubectl(&["auth", "can-i", "list", "queuesignals", ACCOUNT]).await.success;
    eventually_eq("the permission is gone", false, may).await;
    fixture.kubectl(&["rollout", "restart", "deployment/queuewake"]).await;
    fixture.await_rollout().await;
    with_long_timeout(batch.await_depth("renders", 1)).await;
    eventually("the refusal names the Role", async || {
        let answer = shop.depth("orders").await;
        ensure!(answer.as_ref().is_err_and(|why| why.contains("queuewake-workloads")), "{answer:?}");
        Ok(())
    })
    .await;
    finds(shop, &[("MissingRight", "list or watch queuesignals")]).await;

    let grant = ["create", "rolebinding", "again", "--role=queuewake-workloads", "--serviceaccount=platform:scaler"];
    shop.kubectl(&grant).await.ok();
    shop.await_depth("orders", 0).await;
    // The new lists of one namespace have dropped nothing of the other's.
    batch.await_depth("renders", 1).await;
    batch.await_reconciles().await;
}

async fn the_hook_wakes_with_only_roles(fixture: &Fixture, shop: &Stage<'_>, studio: &Stage<'_>) {
    let hooks = fixture.cluster.helm(&["get", "hooks", "autoscaling", "-n", fixture.namespace]).await.ok();
    assert!(hooks.contains("kind: Role") && !hooks.contains("ClusterRole"), "{hooks}");
    shop.await_asleep("orders").await;
    studio.await_replicas("mail", 0).await;
    fixture.cluster.helm(&["uninstall", "autoscaling", "-n", fixture.namespace]).await.ok();
    assert_eq!((shop.replicas("orders").await, studio.replicas("mail").await), (1, 2));
}
