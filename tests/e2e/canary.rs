//! Short runs of a CanaryPolicy, to each verdict.

use std::time::Duration;

use jiff::Timestamp;
use queuewake_lab::{
    Adapter, Cluster, Hpa, MetricsApi, PULL_ERROR, Prometheus, Redis, Worker, ensure, eventually, eventually_eq,
    scratch, with_long_timeout,
};
use serde_json::{Value, json};

use crate::app::{App, python, vhost};
use crate::doctor::finds;
use crate::stage::{BINARY, Kind, Queue, Stage, adapter, resource};

async fn apply_policy(stage: &Stage<'_>, more: Value) {
    // The limits allow for an overloaded machine.
    let mut spec = json!({"hpa": "orders", "slo": "10m", "duration": "1h", "minWakes": 1, "maxBlindPercent": 90});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    stage.apply(resource("CanaryPolicy", "orders", spec)).await;
}

/// A canary's checks need a run of some length, so these waits are long.
async fn await_policy(stage: &Stage<'_>, what: &str, check: impl Fn(&Value) -> bool) -> Value {
    with_long_timeout(eventually(what, async || {
        let mut policy = stage.object("canarypolicies/orders").await;
        let status = policy["status"].take();
        let current = status["observedGeneration"] == policy["metadata"]["generation"];
        ensure!(current && check(&status), "{} {} {}", status["phase"], status["message"], status["checks"]);
        Ok(status)
    }))
    .await
}

async fn await_phase(stage: &Stage<'_>, phase: &str) -> Value {
    await_policy(stage, &format!("the phase is {phase}"), |status| status["phase"] == phase).await
}

fn check<'a>(status: &'a Value, name: &str) -> &'a Value {
    status["checks"].as_array().into_iter().flatten().find(|check| check["name"] == name).unwrap_or(&Value::Null)
}

#[tokio::test]
async fn a_run_goes_from_its_baseline_to_passed_across_a_kill_in_the_middle_of_a_wake() {
    let cluster = Cluster::start().await;
    let mut adapter = Adapter::start(&cluster, BINARY).await;
    let (stage, queue) = (Stage::on(&cluster, "passed").await, Queue::new(Kind::RedisStream).await);
    stage.signal("orders", &queue, json!({"recovery": "0s"})).await;
    let mut hpa = Hpa::new("orders").metric(MetricsApi::External, "orders", "queue_depth", 100).manifest();
    hpa["spec"]["minReplicas"] = json!(1);
    stage.apply(queue.worker("orders").start_delay(Duration::from_secs(4))).await;
    stage.apply(hpa).await;
    let baseline = json!({"required": true, "maxAgeIncrease": "5m"});
    apply_policy(&stage, json!({"duration": "100s", "cost": {"podHour": 100}, "baseline": baseline})).await;

    await_policy(&stage, "it estimates a saving", |status| status["baseline"]["savingPerDay"].as_f64() > Some(0.0))
        .await;
    queue.push("job", 1).await;
    let status =
        await_policy(&stage, "a busy period is recorded", |status| status["baseline"]["busyPeriods"] == 1).await;
    assert_eq!(status["phase"], "Baseline");

    stage.patch("hpa/orders", json!({"spec": {"minReplicas": 0}})).await;
    let running = await_policy(&stage, "it has slept", |status| check(status, "ReachedZero")["result"] == "Pass").await;
    stage.await_asleep("orders").await;
    cluster.controller_manager().pause();
    queue.push("job", 1).await;
    let is_open = |status: &Value| status["evidence"]["run"]["wakes"][0]["outcome"] == "InProgress";
    await_policy(&stage, "the wake is saved at its start", is_open).await;
    stage.await_status("orders", "and by its signal", |status| status["wakes"][0].is_object()).await;
    let kill = async {
        adapter.restart().await;
        cluster.controller_manager().resume();
        with_long_timeout(stage.await_wake("orders", 0)).await
    };
    stage.lingering("orders", kill).await;

    stage.kubectl(&["wait", "canarypolicy/orders", "--for=condition=Finished", "--timeout=170s"]).await.ok();
    let status = await_policy(&stage, "there is a verdict", |_| true).await;
    assert_eq!(
        (&status["phase"], &status["startedAt"]),
        (&json!("Passed"), &running["startedAt"]),
        "{}",
        status["checks"]
    );
    stage.kubectl(&["wait", "canarypolicy/orders", "--for=condition=Passed", "--timeout=0"]).await.ok();
    assert_eq!(
        (&status["measures"]["wakes"], &check(&status, "AgeAgainstBaseline")["result"]),
        (&json!(1), &json!("Pass"))
    );
    assert!(status["measures"]["sloLeftSeconds"].as_f64().unwrap() <= 600.0 - 3.9, "{}", status["measures"]);
    assert!(stage.await_event("orders", "Passed").await.contains("skipped: DependencyErrorRate"));
    eventually_eq("the phase is a metric", Some(1.0), async || {
        adapter.metric("queuewake_canary_phase", &[("policy", "orders"), ("phase", "Passed")]).await
    })
    .await;
}

#[tokio::test]
async fn a_real_query_fails_a_run_and_keep_awake_lasts_until_the_policy_changes_or_goes() {
    let (stage, queue) = (Stage::new("failed").await, Queue::new(Kind::RedisList).await);
    let prometheus = Prometheus::start(adapter().await.metrics_address()).await;
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", Worker::idle("orders"), false).await;

    // The depth of another queue stands in for a dependency's errors.
    let errors = Queue::new(Kind::RedisList).await;
    stage.signal("errors", &errors, json!({})).await;
    let query = format!("queuewake_queue_depth{{namespace={:?},signal=\"errors\"}} / 100", stage.name());
    let dependency = json!({"prometheusUrl": prometheus.url() + "/", "errorRate": {"query": query, "max": 0.01}});
    let policy = |slo| json!({"slo": slo, "duration": "200s", "onFailure": "KeepAwake", "dependency": dependency});
    apply_policy(&stage, policy("10m")).await;
    await_policy(&stage, "the query passes", |status| check(status, "DependencyErrorRate")["result"] == "Pass").await;
    stage.assert_stays("orders", 0).await;

    errors.push("error", 5).await;
    let status = await_phase(&stage, "Failed").await;
    assert_eq!(check(&status, "DependencyErrorRate")["observed"], "0.05");
    let labels = [("namespace", stage.name()), ("hpa", "orders")];
    let rate = async || adapter().await.metric("queuewake_dependency_error_rate", &labels).await;
    assert_eq!(rate().await, Some(0.05));
    stage.await_replicas("orders", 1).await;
    stage.assert_stays("orders", 1).await;
    let failed = [labels[0], ("check", "DependencyErrorRate"), ("result", "Fail")];
    assert_eq!(adapter().await.metric("queuewake_canary_check", &failed).await, Some(1.0));
    stage.await_event("orders", "Failed").await;

    errors.purge().await;
    eventually_eq("the errors are over", Some(0.0), rate).await;
    apply_policy(&stage, policy("11m")).await;
    await_phase(&stage, "Running").await;
    stage.await_replicas("orders", 0).await;

    errors.push("error", 5).await;
    stage.await_replicas("orders", 1).await;
    stage.kubectl(&["delete", "canarypolicy/orders"]).await.ok();
    stage.await_replicas("orders", 0).await;
    assert_eq!(rate().await, None);
}

#[tokio::test]
async fn no_wakes_no_data_and_nan_are_inconclusive() {
    let (stage, queue) = (Stage::new("inconclusive").await, Queue::new(Kind::RedisList).await);
    let prometheus = Prometheus::start(adapter().await.metrics_address()).await;
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", Worker::idle("orders"), false).await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}, "stringData": {"token": "s3cr3t\n"}});
    stage.apply(secret).await;
    let dependency = json!({
        "prometheusUrl": prometheus.url(),
        "bearerTokenFrom": {"secretKeyRef": {"name": "token", "key": "token"}},
        "errorRate": {"query": "absent_metric", "max": 1},
        "saturation": {"query": "0 / 0", "max": 1},
    });
    apply_policy(&stage, json!({"duration": "15s", "dependency": dependency})).await;

    let status = await_phase(&stage, "Inconclusive").await;
    for (name, words) in [("Wakes", "0 of the 1"), ("DependencyErrorRate", "no data"), ("DependencySaturation", "NaN")]
    {
        let check = check(&status, name);
        assert!(check["result"] == "Unknown" && check["message"].as_str().unwrap().contains(words), "{check}");
    }
    assert_eq!(check(&status, "Saving")["result"], "Skipped");
    assert!(!stage.kubectl(&["wait", "canarypolicy/orders", "--for=condition=Passed", "--timeout=0"]).await.success);
    assert_eq!(adapter().await.metric("queuewake_dependency_error_rate", &[("namespace", stage.name())]).await, None);
    assert!(!format!("{status}{}", adapter().await.logs()).contains("s3cr3t"));
}

#[tokio::test]
async fn a_message_that_leaves_while_no_pod_runs_fails_the_run() {
    let (stage, queue) = (Stage::new("lost").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", Worker::idle("orders").annotate(PULL_ERROR, "not found"), true).await;
    apply_policy(&stage, json!({})).await;
    await_phase(&stage, "Running").await;

    queue.push("job", 2).await;
    stage.await_condition("orders", "WakeStuck", "ImagePull").await;
    queue.purge().await;
    let status = await_phase(&stage, "Failed").await;
    assert!(check(&status, "NothingMissed")["message"].as_str().unwrap().starts_with("2 left the queue"), "{status}");
}

/// Celery on Redis, under a policy named `orders`.
async fn celery(name: &'static str, redis: &Redis, policy: Value) -> App {
    let flags = format!("--broker {} --source celery --queue celery --max-replicas 2", redis.url());
    let library = python("celery", "celery_app.py", &redis.url());
    let app = App::deploy(name, library, &flags, json!({"flags": ["--concurrency=1"]})).await;
    apply_policy(&app.stage, policy).await;
    await_phase(&app.stage, "Running").await;
    app
}

#[tokio::test]
async fn a_step_to_zero_that_kills_a_running_job_fails_the_run() {
    let redis = Redis::start().await;
    let app = celery("killed", &redis, json!({"hpa": "worker"})).await;
    app.send(600).await;
    app.await_started(1).await;
    app.stage.patch("queuesignal/worker", json!({"spec": {"pin": "Asleep"}})).await;
    let status = await_phase(&app.stage, "Failed").await;
    assert!(status["message"].as_str().unwrap().starts_with("CleanShutdown: 1 of the stopped pods"), "{status}");
}

#[tokio::test]
async fn tasks_that_wait_in_a_prefetch_for_longer_than_the_slo_do_not_pass() {
    let redis = Redis::start().await;
    let app = celery("prefetch", &redis, json!({"hpa": "worker", "slo": "25s"})).await;
    app.send(0).await;
    app.await_finished(1).await;
    app.stage.patch("hpa/worker", json!({"spec": {"maxReplicas": 1}})).await;
    for _ in 0..4 {
        app.send(15).await;
    }
    app.stage
        .await_status("worker", "three are prefetched", |status| {
            status["ready"] == 0 && status["prefetched"].as_i64() > Some(1)
        })
        .await;
    app.stage.patch("hpa/worker", json!({"spec": {"maxReplicas": 2}})).await;
    finds(&app.stage, &[("PrefetchStarvesPods", "worker_prefetch_multiplier")]).await;
    app.await_started(4).await;
    await_policy(&app.stage, "the age is in doubt", |status| check(status, "OldestAge")["result"] == "Unknown").await;
}

#[tokio::test]
async fn a_wait_behind_automatic_acknowledgement_has_no_bound() {
    let (url, broker) = vhost().await;
    let app =
        App::deploy("buffered", python("dramatiq", "plain.py", &url), &format!("{broker} --queue default"), json!({}))
            .await;
    apply_policy(&app.stage, json!({"hpa": "worker"})).await;
    await_phase(&app.stage, "Running").await;
    app.send(0).await;
    await_policy(&app.stage, "the age is in doubt", |status| check(status, "OldestAge")["result"] == "Unknown").await;
}

#[tokio::test]
async fn the_drain_rate_is_what_the_worker_finishes_while_as_many_arrive() {
    let (stage, queue) = (Stage::new("drain").await, Queue::new(Kind::RedisList).await);
    let folder = scratch("drain");
    let journal = folder.path().join("journal");
    stage.signal("orders", &queue, json!({"linger": "1h"})).await;
    let hpa = Hpa::new("orders").metric(MetricsApi::External, "orders", "queue_depth", 100).max_replicas(1);
    let worker = queue.worker("orders").work_time(Duration::from_millis(100)).journal(&journal);
    stage.autoscale_with("orders", worker, hpa).await;
    apply_policy(&stage, json!({"duration": "10m"})).await;
    await_phase(&stage, "Running").await;
    queue.feed(Duration::from_millis(90), (0..300).map(|number| format!("job {number}"))).await;

    let finished = std::fs::read_to_string(journal).unwrap();
    let times: Vec<Timestamp> = finished.lines().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect();
    let true_rate = times.len() as f64 / times[times.len() - 1].duration_since(times[0]).as_secs_f64();
    let is_near = |rate: f64| (rate / true_rate - 1.0).abs() < 0.2;
    let status =
        await_policy(&stage, "it has a rate", |status| status["measures"]["drainedPerSecond"].is_number()).await;
    assert!(
        is_near(status["measures"]["drainedPerSecond"].as_f64().unwrap()),
        "not {true_rate}: {}",
        status["measures"]
    );
}

#[tokio::test]
async fn a_policy_without_its_hpa_says_so_and_bad_ones_are_refused() {
    let stage = Stage::new("policy").await;
    apply_policy(&stage, json!({})).await;
    let status = await_phase(&stage, "Baseline").await;
    assert!(status["message"].as_str().unwrap().contains("there is no HPA orders"), "{status}");

    assert_eq!(stage.await_event("orders", "Baseline").await, status["message"]);

    let mut foreign = Hpa::new("theirs").metric(MetricsApi::External, "theirs", "s0-redis-jobs", 5).manifest();
    let owner = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "jobs", "uid": "1"});
    foreign["metadata"]["ownerReferences"] = json!([owner]);
    stage.apply(foreign).await;
    apply_policy(&stage, json!({"hpa": "theirs"})).await;
    let names_its_owner = |status: &Value| status["message"].to_string().contains("belongs to ScaledObject jobs");
    let status = await_policy(&stage, "it names the HPA's owner", names_its_owner).await;
    assert!(!status["nextStep"].as_str().unwrap().contains("minReplicas"), "{status}");

    let query = json!({"query": "up", "max": 1});
    for (spec, field) in [
        (json!({"hpa": "orders"}), "slo"),
        (json!({"hpa": "orders", "slo": "2 minutes"}), "spec.slo"),
        (json!({"hpa": "orders", "slo": "2m", "minWakes": 0}), "spec.minWakes"),
        (json!({"hpa": "orders", "slo": "2m", "maxBlindPercent": 101}), "spec.maxBlindPercent"),
        (json!({"hpa": "orders", "slo": "2m", "dependency": {"prometheusUrl": "http://p"}}), "errorRate"),
        (
            json!({"hpa": "orders", "slo": "2m", "dependency": {"prometheusUrl": "http://a:s3cr3t@p", "errorRate": query}}),
            "prometheusUrl",
        ),
    ] {
        let refusal = format!("{:#}", stage.try_apply(resource("CanaryPolicy", "bad", spec)).await.unwrap_err());
        assert!(refusal.contains(field) && !refusal.contains("s3cr3t"), "{refusal}");
    }
}
