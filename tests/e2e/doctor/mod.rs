//! `doctor` finds each break that is built here, and nothing in a healthy set-up.

mod files;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use queuewake_lab::{
    Adapter, Cluster, ClusterOptions, Hpa, MetricsApi, Mode, Redis, Worker, ensure, eventually, with_long_timeout,
};
use serde_json::{Value, json};

use crate::probe::run;
use crate::stage::{BINARY, Kind, Queue, Stage, resource};

const MANUAL: &str = include_str!("../../../docs/guides/troubleshooting.md");

async fn doctor(arguments: &[&str], input: &str) -> Value {
    let outcome = run(&[&["doctor", "-o", "json"], arguments].concat(), input).await;
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    let findings = report["findings"].as_array().unwrap();
    assert_eq!(outcome.code, Some(i32::from(!findings.is_empty())), "{outcome:?}");
    for finding in findings {
        assert!(finding["cause"] != "" && finding["fix"] != "", "{finding}");
        assert!(MANUAL.contains(&format!("| `{}` |", finding["name"].as_str().unwrap())), "undocumented: {finding}");
    }
    report
}

async fn examine(kubeconfig: &Path, scope: &[&str]) -> Value {
    doctor(&[&["--kubeconfig", kubeconfig.to_str().unwrap()], scope].concat(), "").await
}

fn names(report: &Value) -> BTreeSet<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["name"].as_str().unwrap()).collect()
}

/// Waits until the namespace has a finding of each name, with those words in it.
pub async fn finds(stage: &Stage<'_>, expected: &[(&str, &str)]) -> Value {
    eventually(&format!("doctor finds {expected:?}"), async || {
        let report = examine(stage.cluster.kubeconfig(), &["-n", stage.name()]).await;
        for (name, words) in expected {
            let mut findings = report["findings"].as_array().unwrap().iter();
            ensure!(findings.any(|it| it["name"] == *name && it.to_string().contains(words)), "no {name}: {report}");
        }
        Ok(report)
    })
    .await
}

/// Waits until the namespace has these findings and no other.
async fn finds_only(stage: &Stage<'_>, expected: &[&str]) -> Value {
    eventually(&format!("doctor finds only {expected:?}"), async || {
        let report = examine(stage.cluster.kubeconfig(), &["-n", stage.name()]).await;
        ensure!(names(&report) == expected.iter().copied().collect(), "{report}");
        Ok(report)
    })
    .await
}

/// Idle pods, with the replicas left to the HPA.
fn worker(name: &str) -> Value {
    let mut worker = Worker::idle(name).manifest();
    worker["spec"].as_object_mut().unwrap().remove("replicas");
    worker
}

fn hpa(name: &str, signal: &str, each: u32) -> Value {
    let hpa = Hpa::new(name).metric(MetricsApi::External, signal, "queue_depth", each);
    hpa.scale_down_window(Duration::from_mins(5)).manifest()
}

fn with(mut object: Value, pointer: &str, value: Value) -> Value {
    *pointer.split('/').skip(1).fold(&mut object, |inner, field| match field.parse::<usize>() {
        Ok(index) => &mut inner[index],
        Err(_) => &mut inner[field],
    }) = value;
    object
}

fn service(name: &str, app: &str) -> Value {
    let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
}

/// A signal `orders` on a list that holds some jobs.
async fn orders(jobs: usize) -> (Stage<'static>, Queue) {
    let (stage, queue) = (Stage::new("doctor").await, Queue::new(Kind::RedisList).await);
    queue.push("job", jobs).await;
    stage.signal("orders", &queue, json!({})).await;
    (stage, queue)
}

/// For each fault that a manifest shows: its finding, and a workload and HPA named `name` that have it.
fn miswritten() -> Vec<(&'static str, String, Vec<Value>)> {
    let cpu = json!({"type": "Resource", "resource": {
        "name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80},
    }});
    let percent = json!([{"type": "Percent", "value": 100, "periodSeconds": 15}]);
    let both = json!({"matchExpressions": [{"key": "signal", "operator": "In", "values": ["orders", "rfunds"]}]});
    let changes = [
        ("SelectorMatchesNothing", "/spec/metrics/0/external/metric/selector", both),
        ("SelectorMatchesNothing", "/spec/metrics/0/external/metric/selector/matchLabels/signal", json!("odrers")),
        ("TargetMissing", "/spec/scaleTargetRef/name", json!("absent")),
        ("TargetMissing", "/spec/scaleTargetRef/name", json!("No Name")),
        ("CannotLeaveZero", "/spec/behavior/scaleUp/policies", percent),
        ("CannotLeaveZero", "/spec/behavior/scaleUp/selectPolicy", json!("Disabled")),
        ("ValueTarget", "/spec/metrics/0/external/target", json!({"type": "Value", "value": 100})),
        ("ScaleUpWindow", "/spec/behavior/scaleUp/stabilizationWindowSeconds", json!(60)),
        ("ShortScaleDownWindow", "/spec/behavior/scaleDown/stabilizationWindowSeconds", json!(299)),
        ("NoDepthMetric", "/spec/metrics/0/external/metric/name", json!("oldest_message_age_seconds")),
        ("ResourceMetric", "/spec/metrics", json!([hpa("any", "orders", 100)["spec"]["metrics"][0], cpu])),
    ];
    let sound = |name| hpa(name, "orders", 100);
    let mut cases = Vec::new();
    for ((finding, pointer, value), letter) in changes.into_iter().zip('a'..) {
        let name = format!("case-{letter}");
        let objects = vec![worker(&name), with(hpa(&name, "orders", 100), pointer, value)];
        cases.push((finding, name, objects));
    }
    let rival = with(with(sound("shared"), "/metadata/name", json!("rival")), "/spec/minReplicas", json!(1));
    let rival = with(rival, "/spec/metrics", json!([cpu]));
    cases.extend([
        ("TargetShared", "shared".into(), vec![worker("shared"), sound("shared"), rival]),
        ("ReplicasManaged", "managed".into(), vec![Worker::idle("managed").manifest(), sound("managed")]),
        ("ServiceToSleeper", "served".into(), vec![worker("served"), sound("served"), service("web", "served")]),
    ]);
    cases
}

#[tokio::test]
async fn a_healthy_set_up_gives_no_finding_and_says_what_its_user_may_not_check() {
    let (stage, queue) = orders(1).await;
    let example = crate::examples::example("redis-list", &[("redis:6379", Redis::shared().await.address())]);
    let recommended = crate::examples::object(&example, "HorizontalPodAutoscaler").to_string();
    let named = crate::examples::object(&example, "QueueSignal")["metadata"]["name"].to_string();
    // Unlike a server-side apply, this makes kubectl the owner of the default of one replica.
    stage.shell(&format!("kubectl apply -f - <<'END'\n{}\nEND", worker("orders"))).await;
    let max_wait = &crate::examples::object(&example, "QueueSignal")["spec"]["maxWait"];
    stage.patch("queuesignal/orders", json!({"spec": {"maxWait": max_wait}})).await;
    let recommended: Value = serde_json::from_str(&recommended.replace(&named, "\"orders\"")).unwrap();
    // However long this test takes, the job's age must not call for more than maxReplicas.
    stage.apply(with(recommended, "/spec/maxReplicas", json!(1000))).await;
    stage.apply(service("other", "other")).await;
    stage.apply(with(service("scraping", "orders"), "/spec/clusterIP", json!("None"))).await;
    stage.await_state("orders", "Fresh").await;
    let _taken = queue.take().await;
    stage.hpa_syncs("orders", 1).await;
    let report = finds_only(&stage, &[]).await;
    assert_eq!(report, json!({"signals": 1, "hpas": 1, "findings": [], "ignored": 0, "unchecked": []}));
    assert_eq!(stage.kubectl(&["get", "hpa", "-o", "name"]).await.ok().lines().count(), 1, "the trial was stored");

    let kubeconfig = stage.cluster.kubeconfig_for(&stage.token("viewer").await);
    let arguments = ["doctor", "--kubeconfig", kubeconfig.to_str().unwrap(), "-n", stage.name()];
    run(&arguments, "").await.assert_refused("cannot check anything without the QueueSignals");
    stage.kubectl(&["create", "role", "viewer", "--verb=list", "--resource=queuesignals.queuewake.dev,hpa"]).await.ok();
    let account = format!("--serviceaccount={}:viewer", stage.name());
    stage.kubectl(&["create", "rolebinding", "viewer", "--role=viewer", &account]).await.ok();
    let text = eventually("the role counts", async || {
        let outcome = run(&arguments, "").await;
        ensure!(outcome.code == Some(0), "{outcome:?}");
        Ok(outcome.stdout)
    })
    .await;
    for what in
        ["whether scale-to-zero", "the APIServices", "the permissions", "the brokers", "the JobWakers", "Deployment"]
    {
        let mut lines = text.lines().filter(|line| line.starts_with(&format!("Not checked  {what}")));
        assert!(lines.any(|line| line.contains("forbidden")), "{what}: {text}");
    }
    assert!(text.ends_with("0 findings in 1 QueueSignal and 1 HPA, 6 not checked\n"), "{text}");
}

#[tokio::test]
async fn miswritten_hpas_are_found_in_the_cluster() {
    let (stage, _queue) = orders(1).await;
    let cases = miswritten();
    for object in cases.iter().flat_map(|(_, _, objects)| objects) {
        stage.apply(object).await;
    }
    stage.shell(&format!("kubectl apply -f - <<'END'\n{}\nEND", Worker::idle("applied"))).await;
    stage.apply(hpa("applied", "orders", 100)).await;
    stage.apply(with(hpa("kind", "orders", 100), "/spec/scaleTargetRef/kind", json!("Deploymnet"))).await;
    stage.apply(worker("typo")).await;
    let typo = Hpa::new("typo").metric(MetricsApi::External, "orders", "oldest_message_age", 3600);
    stage
        .apply(typo.metric(MetricsApi::External, "orders", "depth", 1).metric(
            MetricsApi::External,
            "orders",
            "queue_depth",
            1,
        ))
        .await;
    stage.apply(Worker::idle("typo").replicas(2)).await;
    stage.apply(with(worker("refused"), "/spec/template/spec/serviceAccountName", json!("absent"))).await;
    stage.apply(hpa("refused", "orders", 100)).await;
    let mut expected: Vec<_> = cases.iter().map(|(finding, name, _)| (*finding, name.as_str())).collect();
    expected.extend([("ReplicasManaged", "last applied"), ("TargetMissing", "Deploymnet"), ("MetricFailing", "/typo")]);
    expected.push(("ReplicasPending", "a pod cannot be created"));
    with_long_timeout(finds(&stage, &expected)).await;
}

#[tokio::test]
async fn broken_brokers_and_signals_are_found() {
    let (stage, queue) = orders(1).await;
    let redis = Redis::shared().await;
    let signal = |name, broker, source| resource("QueueSignal", name, json!({"broker": broker, "source": source}));
    let from = json!({"secretKeyRef": {"name": "absent", "key": "password"}});
    stage.broker("locked", json!({"redis": {"url": redis.url(), "passwordFrom": from}})).await;
    stage.broker("direct", json!({"redis": {"url": redis.url()}})).await;
    stage.apply(signal("lost", "nowhere", queue.source())).await;
    stage.apply(signal("unseen", "direct", json!({"redisList": {"keys": [format!("{}-typo", queue.name)]}}))).await;
    redis.run(&["HSET", &format!("bull:{}:meta", queue.name), "paused", "1"]).await;
    stage.apply(signal("paused", "direct", json!({"bullmq": {"queues": [queue.name]}}))).await;
    stage.patch("queuesignal/orders", json!({"spec": {"maxSampleAge": "1s"}})).await;
    queue.network(Mode::Refuse).await;
    let expected = [
        ("SecretUnreadable", "/locked"),
        ("BrokerUnreadable", "/orders"),
        ("SignalHeld", "/orders"),
        ("BrokerMissing", "/nowhere"),
        ("QueueNeverSeen", "/unseen"),
        ("InFlightUnseen", "/unseen"),
        ("QueuePaused", "/paused"),
        ("NoHpa", "/paused"),
    ];
    finds(&stage, &expected).await;
}

#[tokio::test]
async fn a_workload_that_nothing_will_wake_is_found() {
    let (stage, _queue) = orders(1).await;
    stage.apply(worker("orders")).await;
    stage.scale("orders", 0).await;
    stage.apply(with(hpa("orders", "orders", 100), "/spec/minReplicas", json!(1))).await;
    let report = finds_only(&stage, &["NeverWakes", "Stranded"]).await;
    stage.shell(report["findings"][0]["fix"].as_str().unwrap()).await;
    finds_only(&stage, &[]).await;
    stage.patch("queuesignal/orders", json!({"spec": {"pin": "Awake"}})).await;
    finds_only(&stage, &["Pinned"]).await;
}

#[tokio::test]
async fn an_hpa_that_stops_before_its_metrics_has_one_name_in_doctor_and_in_status() {
    let (stage, _queue) = orders(1).await;
    let labels = json!({"app": "orders", "track": "canary"});
    let overlapping = with(worker("canary"), "/spec/template/metadata/labels", labels.clone());
    for object in [worker("orders"), with(overlapping, "/spec/selector/matchLabels", labels)] {
        stage.apply(&object).await;
        stage.apply(hpa(object["metadata"]["name"].as_str().unwrap(), "orders", 100)).await;
    }
    finds(&stage, &[("CannotScale", "AmbiguousSelector")]).await;
    let status =
        run(&["status", "-n", stage.name(), "--kubeconfig", stage.cluster.kubeconfig().to_str().unwrap()], "").await;
    assert!(status.code == Some(1) && status.stderr.contains("CannotScale: AmbiguousSelector"), "{status:?}");
}

#[tokio::test]
async fn a_job_waker_that_resumes_nothing_is_found() {
    let (stage, _queue) = orders(1).await;
    stage.apply(resource("JobWaker", "render", json!({"signal": "odrers"}))).await;
    finds(&stage, &[("JobsNotResumed", "there is no QueueSignal"), ("NoHpa", "/orders")]).await;
    stage.apply(resource("JobWaker", "render", json!({"signal": "orders"}))).await;
    finds(&stage, &[("JobsNotResumed", "no Job is left")]).await;
    finds_only(&stage, &["JobsNotResumed"]).await;
}

#[tokio::test]
async fn a_stuck_wake_and_then_pending_replicas_at_the_maximum_are_found() {
    let (stage, queue) = (Stage::new("doctor").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    let homeless = with(worker("orders"), "/spec/template/spec/nodeSelector", json!({"pool": "none"}));
    stage.sleeper("orders", homeless, false).await;
    queue.push("job", 1).await;
    finds(&stage, &[("WakeStuck", "node affinity/selector")]).await;
    finds_only(&stage, &["WakeStuck", "ShortScaleDownWindow"]).await;

    queue.push("job", 600).await;
    finds(&stage, &[("ReplicasPending", "5 pods Pending"), ("AtMaxReplicas", "which is 5")]).await;
}

#[tokio::test]
async fn a_target_above_what_a_pod_holds_is_found() {
    let (stage, queue) = orders(4).await;
    let _taken = [queue.take().await, queue.take().await, queue.take().await];
    stage.apply(worker("orders")).await;
    stage.apply(hpa("orders", "orders", 1)).await;
    stage.await_replicas("orders", 4).await;
    stage.await_status("orders", "three jobs are in flight", |status| status["inFlight"] == 3).await;
    finds_only(&stage, &[]).await;
    stage.apply(hpa("orders", "orders", 100)).await;
    finds(&stage, &[("InFlightExceedsReplicas", "3 jobs are in flight, but it proposes 1")]).await;
}

#[tokio::test]
async fn breaks_of_the_whole_cluster_are_found() {
    let api_server_arguments = vec!["--feature-gates=HPAScaleToZero=false".into()];
    let cluster = Cluster::start_with(ClusterOptions { api_server_arguments, ..ClusterOptions::default() }).await;
    let (stage, queue) = (Stage::on(&cluster, "doctor").await, Queue::new(Kind::RedisList).await);
    finds_only(&stage, &["NotInstalled", "ScaleToZeroOff"]).await;

    let mut adapter = Adapter::start(&cluster, BINARY).await;
    queue.push("job", 1).await;
    stage.signal("orders", &queue, json!({})).await;
    stage.apply(worker("orders")).await;
    stage.apply(with(hpa("orders", "orders", 100), "/spec/minReplicas", json!(1))).await;
    finds_only(&stage, &["ScaleToZeroOff"]).await;
    stage.patch("queuesignal/orders", json!({"spec": {"sleep": "Direct"}})).await;
    finds_only(&stage, &[]).await;
    stage.patch("queuesignal/orders", json!({"spec": {"sleep": "HPA"}})).await;
    assert_eq!(examine(cluster.kubeconfig(), &[]).await["signals"], 0);
    assert_eq!(examine(cluster.kubeconfig(), &["-A"]).await["signals"], 1);
    let stranger = examine(cluster.kubeconfig(), &["--service-account", "queuewake/other"]).await;
    assert!(names(&stranger).contains("MissingRight"), "{stranger}");

    adapter.kill().await;
    cluster.kubectl(&["delete", "clusterrolebinding", "queuewake"]).await.ok();
    stage.patch("queuesignal/orders", json!({"spec": {"linger": "1s"}})).await;
    let external = "apiservice/v1beta1.external.metrics.k8s.io";
    // Any change makes the API server check at once.
    cluster.kubectl(&["annotate", external, "check=now"]).await.ok();
    let scale = ("MissingRight", "get or patch deployments/scale");
    finds(&stage, &[("ApiUnavailable", "external"), ("NotObserved", "/orders"), scale]).await;

    stage.patch(external, json!({"spec": {"service": {"namespace": "keda", "name": "keda-metrics"}}})).await;
    finds(&stage, &[("ApiOfAnotherAdapter", "keda/keda-metrics")]).await;
    let custom = "apiservice/v1beta2.custom.metrics.k8s.io";
    stage.patch(custom, json!({"spec": {"service": {"namespace": "monitoring", "name": "adapter"}}})).await;
    let report = finds(&stage, &[("ApiOfAnotherAdapter", "both metrics APIs")]).await;
    assert_eq!(report.to_string().matches("\"name\":\"Api").count(), 1, "{report}");
    assert!(!names(&report).contains("MetricFailing"), "{report}");
    cluster.kubectl(&["delete", external]).await.ok();
    finds(&stage, &[("ApiMissing", "external.metrics.k8s.io")]).await;
}
