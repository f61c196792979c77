//! Every query in `dashboards/`, on a real Prometheus that scrapes two replicas and the control plane.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use queuewake_lab::{
    Adapter, Cluster, ClusterOptions, Hpa, MetricsApi, Mode, PULL_ERROR, Port, Prometheus, Subtests, Worker,
    eventually, eventually_eq, scratch, unique, with_long_timeout,
};
use regex::Regex;
use serde_json::{Value, json};

use crate::jobs::fixture::{Batch, job, tier};
use crate::stage::{BINARY, Kind, Queue, Stage, resource};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/dashboards");

fn dashboards() -> Vec<Value> {
    let files = std::fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    files.map(|path| std::fs::read_to_string(path).unwrap().parse().unwrap()).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Each query, with the title of its panel.
fn targets(dashboard: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let panels = items(&dashboard["panels"]);
    panels.flat_map(|panel| items(&panel["targets"]).map(|target| (panel["title"].as_str().unwrap(), target)))
}

fn yaml(file: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(format!("{FOLDER}/{file}")).unwrap()).unwrap()
}

fn alerts() -> Vec<Value> {
    items(&yaml("alerts.yaml")["groups"]).flat_map(|group| items(&group["rules"])).cloned().collect()
}

/// Fills in variables as Grafana does: from `chosen`, or else with the dashboard's default.
fn interpolate(dashboard: &Value, query: &str, chosen: &[(&str, &str)]) -> String {
    let defaults = items(&dashboard["templating"]["list"]).filter_map(|variable| {
        Some((variable["name"].as_str()?, variable["allValue"].as_str().or(variable["current"]["value"].as_str())?))
    });
    let values = chosen.iter().copied().chain(defaults).chain([("__rate_interval", "1m"), ("__range", "10m")]);
    let query = values.fold(query.to_owned(), |query, (name, value)| query.replace(&format!("${name}"), value));
    assert!(!query.contains('$'), "{} lacks a variable of {query}", dashboard["title"]);
    query
}

/// The last number of each line or row. NaN draws nothing, so it is left out.
async fn draw(prometheus: &Prometheus, dashboard: &Value, target: &Value, chosen: &[(&str, &str)]) -> Result<Vec<f64>> {
    let query = interpolate(dashboard, target["expr"].as_str().unwrap(), chosen);
    let now = Timestamp::now().as_second();
    let (start, end) = ((now - 10).to_string(), now.to_string());
    let data = if target["instant"] == true {
        prometheus.get("query", &[("query", &query)]).await
    } else {
        prometheus.get("query_range", &[("query", &query), ("start", &start), ("end", &end), ("step", "5")]).await
    };
    let data = data.with_context(|| query.clone())?;
    let points = items(&data["result"]).map(|series| items(&series["values"]).last().unwrap_or(&series["value"]));
    Ok(points.map(|point| point[1].as_str().unwrap().parse::<f64>().unwrap()).filter(|it| !it.is_nan()).collect())
}

/// Waits until a panel shows these numbers, in any order of its lines.
async fn await_panel(prometheus: &Prometheus, title: &str, chosen: &[(&str, &str)], expected: &[f64]) {
    let dashboards = dashboards();
    eventually_eq(&format!("{title} is right for {chosen:?}"), expected, async || {
        let mut numbers = Vec::new();
        for dashboard in &dashboards {
            for (_, target) in targets(dashboard).filter(|(panel, _)| *panel == title) {
                numbers.extend(draw(prometheus, dashboard, target, chosen).await.unwrap());
            }
        }
        numbers.sort_by(f64::total_cmp);
        numbers
    })
    .await;
}

async fn scrape(cluster: &Cluster, replicas: &[Adapter], scheduler: &Port, authority: &Path) -> Prometheus {
    let bind = ["create", "clusterrolebinding", "scrape", "--clusterrole=system:monitoring"];
    cluster.kubectl(&[&bind[..], &["--serviceaccount=default:default"]].concat()).await.ok();
    let token = cluster.kubectl(&["create", "token", "default"]).await.ok();
    let control_plane = |name: &str, target: &str| {
        json!({
            "job_name": name,
            "scrape_interval": "5s",
            "scheme": "https",
            "tls_config": {"ca_file": authority},
            "authorization": {"credentials": token.trim()},
            "static_configs": [{"targets": [target]}],
        })
    };
    let replicas: Vec<_> = replicas.iter().map(Adapter::metrics_address).collect();
    let jobs = [
        json!({"job_name": "queuewake", "scrape_interval": "2s", "static_configs": [{"targets": replicas}]}),
        control_plane("apiserver", cluster.url().trim_start_matches("https://")),
        control_plane("scheduler", &scheduler.address().to_string()),
    ];
    Prometheus::start_with(&jobs).await
}

async fn sleeper(stage: &Stage<'_>, name: &str, queue: &Queue, worker: impl ToString) {
    stage.signal(name, queue, json!({})).await;
    stage.sleeper(name, worker, true).await;
}

/// One wake that ends well, under a canary.
async fn wake(stage: &Stage<'_>, queue: &Queue, prometheus: &Prometheus) {
    // An item that is taken before the pod is seen on a node is no first work.
    sleeper(stage, "orders", queue, queue.worker("orders").start_delay(Duration::from_secs(4))).await;
    let dependency = json!({"prometheusUrl": prometheus.url(), "errorRate": {"query": "vector(0.25)", "max": 1}});
    let policy = json!({"hpa": "orders", "slo": "10m", "duration": "1h", "dependency": dependency});
    stage.apply(resource("CanaryPolicy", "orders", policy)).await;
    stage.wake_with_a_job("orders", queue, 0).await;
}

async fn stuck_wake(stage: &Stage<'_>, queue: &Queue) {
    sleeper(stage, "stuck", queue, Worker::idle("stuck").annotate(PULL_ERROR, "not found")).await;
    queue.push("job", 3).await;
}

async fn crashing_worker(stage: &Stage<'_>, queue: &Queue) {
    let mut worker = Worker::idle("crashing").manifest();
    worker["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["false"]);
    sleeper(stage, "crashing", queue, worker).await;
    queue.push("job", 1).await;
}

async fn stranded_work(stage: &Stage<'_>, queue: &Queue) {
    sleeper(stage, "pinned", queue, Worker::idle("pinned")).await;
    stage.patch("queuesignal/pinned", json!({"spec": {"pin": "Asleep"}})).await;
    stage.await_condition("pinned", "DirectWake", "Pinned").await;
    stage.hpa_syncs("pinned", 2).await;
    queue.push("job", 1).await;
}

/// A queue that never had an item, behind a network that then fails.
async fn unreachable_broker(stage: &Stage<'_>, queue: &Queue) {
    stage.signal("cut", queue, json!({})).await;
    stage.await_state("cut", "Fresh").await;
    queue.network(Mode::Refuse).await;
}

/// One JobWaker that runs out of Jobs, and one whose tier names a container that its Job lacks.
async fn blocked_job_wakers(batch: &Batch<'_>) {
    batch.queue.push("job", 5).await;
    batch.apply(job("only")).await;
    batch.waker(json!({"maxActive": 2})).await;
    let (mut misfit, mut typo) = (job("misfit"), tier(1, "2"));
    misfit["metadata"]["labels"]["queuewake.dev/waker"] = json!("typo");
    typo["containers"][0]["name"] = json!("mian");
    batch.apply(misfit).await;
    batch.apply(resource("JobWaker", "typo", json!({"signal": "renders", "tiers": [typo]}))).await;
}

/// One gated pod, one HPA that is denied, and one that is warned of. The pod goes when the stage is dropped.
async fn gated_pod_and_refused_hpa(cluster: &Cluster) -> Stage<'_> {
    let stage = Stage::on(cluster, "enforced").await;
    let spec = json!({"schedulingGates": [{"name": "example.com/wait"}], "containers": [{"name": "a", "image": "a"}]});
    stage.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "gated"}, "spec": spec})).await;
    cluster.kubectl(&["label", "namespace", stage.name(), "queuewake.dev/admission=enforce"]).await.ok();
    cluster.apply(include_str!("../../deploy/admission/policies.yaml")).await;
    let mut hpa = Hpa::new("hasty").metric(MetricsApi::External, "hasty", "queue_depth", 1).manifest();
    hpa["spec"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"] = json!(0);
    let warned = Stage::on(cluster, "warned").await;
    eventually("the policy denies", async || {
        hpa["metadata"]["name"] = json!(unique("hasty"));
        let refusal = stage.try_apply(&hpa).await.err().context("it is allowed")?;
        ensure!(format!("{refusal:#}").contains("scale-down-window"), "{refusal:#}");
        Ok(())
    })
    .await;
    warned.apply(hpa).await;
    stage
}

async fn every_panel_draws(prometheus: &Prometheus, chosen: &[(&str, &str)]) {
    for dashboard in &dashboards() {
        for (title, target) in targets(dashboard) {
            with_long_timeout(eventually(&format!("{title} draws {}", target["expr"]), async || {
                ensure!(!draw(prometheus, dashboard, target, chosen).await.unwrap().is_empty(), "nothing");
                Ok(())
            }))
            .await;
            if target["expr"].as_str().unwrap().contains("$namespace") {
                let elsewhere = draw(prometheus, dashboard, target, &[("namespace", "elsewhere")]).await.unwrap();
                assert!(elsewhere.is_empty(), "{title} shows other namespaces");
            }
        }
    }
}

async fn every_variable_offers_a_choice(prometheus: &Prometheus) {
    let call = Regex::new(r"^label_values\((.+), (\w+)\)$").unwrap();
    for dashboard in &dashboards() {
        for variable in items(&dashboard["templating"]["list"]).filter(|variable| variable["type"] == "query") {
            let query = interpolate(dashboard, variable["query"].as_str().unwrap(), &[]);
            let (_, [series, label]) = call.captures(&query).unwrap().extract();
            let values = prometheus.get(&format!("label/{label}/values"), &[("match[]", series)]).await.unwrap();
            assert_ne!(items(&values).count(), 0, "{query}");
        }
    }
}

/// promtool's cases make their series up, so they cannot notice a name that the product does not export.
async fn every_alert_reads_real_series(prometheus: &Prometheus, stage: &Stage<'_>) -> Result<()> {
    let (metric, mut active) = (Regex::new(r"queuewake_\w+(\{[^}]*\})?").unwrap(), Vec::new());
    for alert in alerts() {
        let expression = alert["expr"].as_str().unwrap();
        for series in metric.find_iter(expression) {
            let found = prometheus.get("series", &[("match[]", series.as_str())]).await.unwrap();
            ensure!(items(&found).count() > 0, "{} reads {}, which is absent", alert["alert"], series.as_str());
        }
        let found = prometheus.get("query", &[("query", expression)]).await.unwrap();
        for labels in items(&found["result"]).map(|series| &series["metric"]) {
            let subject = labels["signal"].as_str().or(labels["hpa"].as_str()).or(labels["waker"].as_str());
            if let Some(subject @ ("stuck" | "crashing" | "pinned" | "cut" | "render" | "typo")) = subject {
                assert_eq!(labels["namespace"], stage.name());
                active.push(format!("{} {subject}", alert["alert"].as_str().unwrap()));
            }
        }
    }
    let of_signals =
        ["SignalHeld cut", "QueueNeverSeen cut", "LastingPin pinned", "WakeStuck stuck", "PodsCrashing crashing"];
    for expected in of_signals.into_iter().chain(["JobsNotResumed render", "JobsNotResumed typo"]) {
        let count = active.iter().filter(|it| **it == format!("Queuewake{expected}")).count();
        ensure!(count == 1, "{expected}: {active:?}");
    }
    Ok(())
}

async fn two_replicas_count_nothing_twice(prometheus: &Prometheus) {
    eventually("both replicas export the queue", async || {
        let both = r#"count(queuewake_queue_depth{signal="stuck"} == 3) == 2"#;
        ensure!(items(&prometheus.get("query", &[("query", both)]).await?["result"]).count() == 1);
        Ok(())
    })
    .await;
    for (title, signal, expected) in [
        ("Replicas and leaders", ".+", &[1.0, 2.0][..]),
        ("Depth by part", "stuck", &[0.0, 0.0, 3.0]),
        ("Replicas", "stuck", &[0.0, 1.0]),
        ("Stuck wakes", "stuck", &[1.0]),
        ("Holds", "cut", &[1.0]),
        ("Stranded work", "pinned", &[1.0]),
        ("Dependency errors", ".+", &[0.25]),
        ("Wakes in $window", "orders", &[1.0]),
        ("Jobs", ".+", &[0.0, 0.0, 1.0, 1.0, 1.0, 2.0]),
        ("Blocked JobWakers", ".+", &[1.0]),
        ("Gated pods", ".+", &[1.0]),
        ("Admission denials in $window", ".+", &[1.0]),
        ("Admission warnings in $window", ".+", &[1.0]),
    ] {
        await_panel(prometheus, title, &[("signal", signal)], expected).await;
    }
    await_panel(prometheus, "Wakes in $window", &[("signal", "orders"), ("window", "10s")], &[0.0]).await;
}

#[tokio::test]
async fn every_query_has_a_result_and_two_replicas_count_nothing_twice() {
    let scheduler = Port::reserve();
    let options = ClusterOptions { scheduler_port: Some(scheduler.number()), ..Default::default() };
    let cluster = Cluster::start_with(options).await;
    let folder = scratch("dashboards");
    let authority = folder.path().join("ca.crt");
    std::fs::write(&authority, cluster.pki().serving.certificate()).unwrap();
    // Under another Service's name, the lab's APIServices look like another adapter's, so both gauges are exported.
    let flags = ["--register-apis=custom", "--service-name=second", "--tls-ca-file", authority.to_str().unwrap()];
    let replicas = Adapter::start_pair(&cluster, BINARY, &flags).await;
    let prometheus = scrape(&cluster, &replicas, &scheduler, &authority).await;
    let stage = Stage::on(&cluster, "shop").await;
    let queue = async || Queue::new(Kind::RedisList).await;
    let (orders, stuck, pinned, cut) = (queue().await, queue().await, queue().await, queue().await);
    let poisoned = queue().await;
    tokio::join!(
        crashing_worker(&stage, &poisoned),
        wake(&stage, &orders, &prometheus),
        stuck_wake(&stage, &stuck),
        stranded_work(&stage, &pinned),
        unreachable_broker(&stage, &cut)
    );
    let _gated = gated_pod_and_refused_hpa(&cluster).await;
    let batch = Batch::within(stage).await;
    blocked_job_wakers(&batch).await;
    let stage = &batch.stage;

    let subtests = Subtests::default();
    subtests.run("panels", every_panel_draws(&prometheus, &[("namespace", stage.name())])).await;
    subtests.run("variables", every_variable_offers_a_choice(&prometheus)).await;
    subtests.run("counts", two_replicas_count_nothing_twice(&prometheus)).await;
    // A scrape that timed out hides a replica's series until the next one.
    let alerts =
        eventually("the alerts see the trouble", async || every_alert_reads_real_series(&prometheus, stage).await);
    subtests.run("alerts", with_long_timeout(alerts)).await;
}

#[test]
fn every_link_opens_a_dashboard_with_the_variables_that_it_sets() {
    let (dashboards, variable) = (dashboards(), Regex::new(r"var-(\w+)=").unwrap());
    for dashboard in &dashboards {
        let links = items(&dashboard["panels"]).flat_map(|panel| items(&panel["fieldConfig"]["defaults"]["links"]));
        let urls: Vec<_> = links.map(|link| link["url"].as_str().unwrap()).collect();
        assert!(!urls.is_empty(), "{} has no drill-down", dashboard["title"]);
        for url in urls {
            let opened = dashboards.iter().find(|it| url.starts_with(&format!("/d/{}?", it["uid"].as_str().unwrap())));
            for name in variable.captures_iter(url) {
                assert!(items(&opened.unwrap()["templating"]["list"]).any(|it| it["name"] == name[1]), "{url}");
            }
        }
    }
}

#[test]
fn every_alert_has_a_runbook_and_cases_in_which_it_fires_and_does_not() {
    let tests = yaml("alerts.test.yaml");
    for alert in alerts() {
        let name = alert["alert"].as_str().unwrap();
        assert!(
            include_str!("../../docs/guides/alerts.md").contains(&format!("\n## {name}\n")),
            "{name} has no runbook"
        );
        assert_eq!(alert["annotations"]["runbook"], format!("docs/guides/alerts.md#{}", name.to_lowercase()));
        let cases = items(&tests["tests"]).flat_map(|test| items(&test["alert_rule_test"]));
        let fires: Vec<_> =
            cases.filter(|case| case["alertname"] == name).map(|case| items(&case["exp_alerts"]).count() > 0).collect();
        assert!(fires.contains(&true) && fires.contains(&false), "{name} lacks a case");
    }
}
