//! Which Jobs are resumed, and when.

use queuewake_lab::{Mode, eventually_eq, scratch};
use serde_json::{Value, json};

use super::fixture::{Batch, entry, job, tier};
use crate::stage::{adapter, condition};
use crate::timeline::assert_in_order;

#[tokio::test]
async fn a_backlog_resumes_jobs_by_priority_and_then_age_up_to_the_limit() {
    let (batch, adapter, folder) = (Batch::new().await, adapter().await, scratch("jobs"));
    let class = json!({"name": batch.name()});
    batch
        .apply(json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": class, "value": 9}))
        .await;
    batch.apply(job("old")).await;
    // Ages are in whole seconds.
    let made = batch.job("old").await["metadata"]["creationTimestamp"].as_str().unwrap().parse::<jiff::Timestamp>();
    let later = made.unwrap().as_second() + 1;
    eventually_eq("a second has passed", true, async || jiff::Timestamp::now().as_second() >= later).await;
    let (mut urgent, done) = (job("urgent"), folder.path().join("done"));
    let pod = &mut urgent["spec"]["template"]["spec"];
    pod["priorityClassName"] = json!(batch.name());
    // Pods are watched only from the JobWaker's first reconcile, and one that is Ready by then is not timed.
    pod["schedulingGates"] = json!([{"name": "example.com/wait"}]);
    pod["containers"][0]["command"] = json!(["sh", "-c", r#"until [ -e "$0" ]; do sleep 0.2; done"#, done]);
    batch.apply(job("new")).await;
    batch.apply(urgent).await;
    batch.waker(json!({"depthPerJob": 10, "maxActive": 2})).await;
    batch.await_counts(0, 3).await;
    batch.settles_at(&[]).await;

    batch.backlog(10, 10).await;
    batch.settles_at(&["urgent"]).await;
    has_a_timeline(&batch, "urgent").await;
    batch.backlog(1, 11).await;
    batch.await_running(&["old", "urgent"]).await;
    batch.backlog(39, 50).await;
    batch.settles_at(&["old", "urgent"]).await;
    assert_eq!(batch.await_counts(2, 1).await["wanted"], 2);
    for (gauge, value) in [("wanted", 2.0), ("active", 2.0), ("waiting", 1.0), ("unserved_depth", 0.0)] {
        batch.await_metric(adapter, &format!("queuewake_jobs_{gauge}"), &[], value).await;
    }

    std::fs::write(done, "").unwrap();
    batch.await_running(&["new", "old"]).await;
    batch.await_events("render", "Resumed", 3).await;
    batch.await_events("new", "Resumed", 1).await;
    batch.await_metric(adapter, "queuewake_job_actions_total", &[("action", "Resumed")], 3.0).await;
    let logs = adapter.logs();
    assert!(logs.lines().any(|line| [batch.name(), "Resumed", "urgent"].iter().all(|word| line.contains(word))));

    batch.patch("jobwaker/render", json!({"spec": {"maxActive": 3}})).await;
    batch.await_reason("Starved", "NoJobLeft").await;
    batch.await_metric(adapter, "queuewake_jobs_unserved_depth", &[], 30.0).await;
    batch.await_events("render", "Starved", 1).await;

    batch.queue.purge().await;
    batch
        .await_waker("only the item in flight is left", |it| {
            it["wanted"] == 1 && condition(it, "Starved")["status"] != "True"
        })
        .await;
    batch.settles_at(&["new", "old"]).await;
}

async fn has_a_timeline(batch: &Batch<'_>, job: &str) {
    batch.await_reason("WakeStuck", "SchedulingGated").await;
    let pod = format!("pod/{}", batch.pods(job).await[0].metadata.name.as_ref().unwrap());
    batch.patch(&pod, json!({"spec": {"schedulingGates": []}})).await;
    batch.await_waker("the pod is ready", |status| status["wakes"][0]["timeline"]["ready"].is_number()).await;
    let _in_flight = batch.queue.take().await;
    let status = batch.await_waker("the wake is complete", |status| status["wakes"][0]["outcome"] == "Completed").await;
    let wake = &status["wakes"][0];
    assert_in_order(wake, &["workSeen", "podCreated", "gatesRemoved", "scheduled", "started", "ready", "firstWork"]);
    assert_eq!(wake["job"], job);
    batch.await_events("render", "Woke", 1).await;
    let labels = [("namespace", batch.name()), ("hpa", "jobwaker/render")];
    let cold_start = async || adapter().await.metric("queuewake_cold_start_seconds_sum", &labels).await;
    eventually_eq("the cold start is counted", Some(wake["coldStartSeconds"].as_f64().unwrap()), cold_start).await;
}

#[tokio::test]
async fn only_its_own_jobs_are_touched_and_only_on_a_fresh_reading() {
    let (batch, elsewhere) = (Batch::new().await, Batch::new().await);
    let changed = |name, change: fn(&mut Value)| {
        let mut job = job(name);
        change(&mut job);
        job
    };
    let others = [
        changed("unlabelled", |job| job["metadata"]["labels"] = json!({})),
        changed("anothers", |job| job["metadata"]["labels"]["queuewake.dev/waker"] = json!("other")),
        changed("managed", |job| job["spec"]["managedBy"] = json!("example.com/queue")),
        changed("queued", |job| job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = json!("team")),
        changed("owned", |job| {
            let kind = "jobset.x-k8s.io/v1alpha2";
            job["metadata"]["ownerReferences"] =
                json!([{"apiVersion": kind, "kind": "JobSet", "name": "set", "uid": "1", "controller": true}]);
        }),
    ];
    for job in &others {
        batch.apply(job).await;
    }
    elsewhere.apply(job("namesake")).await;
    batch.backlog(9, 9).await;
    batch.waker(json!({"maxActive": 9, "tiers": [tier(1, "1")]})).await;
    batch.await_reason("Starved", "NoJobLeft").await;
    assert_eq!(batch.await_counts(0, 0).await["foreign"], 3);

    // The last reading called for nine Jobs.
    batch.queue.network(Mode::Refuse).await;
    batch.await_reason("Ready", "Stale").await;
    batch.apply(job("ours")).await;
    batch.await_counts(0, 1).await;
    batch.settles_at(&[]).await;

    batch.queue.network(Mode::Forward).await;
    batch.settles_at(&["ours"]).await;
    for job in &others {
        let name = job["metadata"]["name"].as_str().unwrap();
        assert_eq!(batch.job(name).await["metadata"]["generation"], 1, "{name}");
    }
    assert_eq!(elsewhere.job("namesake").await["metadata"]["generation"], 1);
}

/// The Jobs have the small tier's size already, so any server will do.
#[tokio::test]
async fn the_quota_and_limit_range_choose_the_tier_or_keep_a_job_waiting() {
    let batch = Batch::new().await;
    batch.quota("3").await;
    batch.limit_range("500m").await;
    for name in ["first", "second"] {
        let mut pair = job(name);
        pair["spec"]["parallelism"] = json!(2);
        batch.apply(pair).await;
    }
    batch.backlog(10, 10).await;
    batch.waker(json!({"maxActive": 2, "whenResizeUnsupported": "Wait", "tiers": [tier(1, "1"), tier(10, "2")]})).await;
    let message = batch.await_reason("Blocked", "NoTierFits").await;
    assert!(message.contains("modest"), "{message}");
    batch.await_metric(adapter().await, "queuewake_jobs_blocked", &[("reason", "NoTierFits")], 1.0).await;
    batch.settles_at(&[]).await;

    // One large pod would fit the quota, but not the Job's two.
    batch.limit_range("2").await;
    batch.settles_at(&["first"]).await;
    let names_quota = |status: &Value| condition(status, "Blocked")["message"].to_string().contains("budget");
    assert_eq!(entry(&batch.await_waker("the quota is named", names_quota).await, "first")["tier"], 1);

    batch.quota("4").await;
    batch.await_running(&["first", "second"]).await;
    batch.await_waker("nothing is blocked", |status| condition(status, "Blocked")["status"] != "True").await;
    eventually_eq("the quota admits both pods", 2, async || batch.pods("second").await.len()).await;
}
