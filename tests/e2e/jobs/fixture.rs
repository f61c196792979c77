//! A namespace with the signal `renders` and the JobWaker `render`, and Jobs for it.

use std::ops::Deref;

use k8s_openapi::api::batch::v1::Job;
use queuewake_lab::{Adapter, Cluster, Version, ensure, eventually, eventually_eq, with_long_timeout};
use serde_json::{Value, json};

use crate::stage::{Kind, Queue, Stage, condition, resource};

/// It derefs to its [`Stage`].
pub struct Batch<'a> {
    pub stage: Stage<'a>,
    pub queue: Queue,
}

impl Batch<'static> {
    /// In the shared cluster.
    pub async fn new() -> Self {
        Self::within(Stage::new("jobs").await).await
    }
}

impl<'a> Batch<'a> {
    pub async fn on(cluster: &'a Cluster) -> Self {
        Self::within(Stage::on(cluster, "jobs").await).await
    }

    pub async fn within(stage: Stage<'a>) -> Self {
        let queue = Queue::new(Kind::RedisList).await;
        stage.signal("renders", &queue, json!({"recovery": "0s"})).await;
        Self { stage, queue }
    }

    /// Adds to the queue, and waits until the signal has read this depth.
    pub async fn backlog(&self, more: usize, depth: usize) {
        self.queue.push("job", more).await;
        self.await_depth("renders", depth as u64).await;
    }

    pub async fn waker(&self, mut spec: Value) {
        spec["signal"] = json!("renders");
        self.apply(resource("JobWaker", "render", spec)).await;
    }

    /// Waits until the JobWaker's status describes its current spec and passes the check.
    pub async fn await_waker(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || {
            let mut object = self.object("jobwakers/render").await;
            let status = object["status"].take();
            ensure!(status["observedGeneration"] == object["metadata"]["generation"] && check(&status), "{status}");
            Ok(status)
        })
        .await
    }

    /// Waits until the JobWaker's condition has this reason, and returns its message.
    pub async fn await_reason(&self, name: &str, reason: &str) -> String {
        let what = format!("{name} has the reason {reason}");
        let status = self.await_waker(&what, |status| condition(status, name)["reason"] == reason).await;
        condition(&status, name)["message"].as_str().unwrap().to_owned()
    }

    pub async fn await_counts(&self, active: usize, waiting: usize) -> Value {
        let what = format!("{active} Jobs are active and {waiting} wait");
        self.await_waker(&what, |status| status["active"] == active && status["waiting"] == waiting).await
    }

    /// Makes the controller reconcile twice more, so that it has had its chance to act.
    pub async fn await_reconciles(&self) {
        for _ in 0..2 {
            let waker = self.object("jobwakers/render").await;
            let mut period = waker["spec"]["stepDownAfter"].as_str().unwrap().to_owned();
            period = period.strip_suffix("1ms").map_or_else(|| format!("{period}1ms"), str::to_owned);
            self.patch("jobwaker/render", json!({"spec": {"stepDownAfter": period}})).await;
            self.await_waker("it has seen the new spec", |_| true).await;
        }
    }

    /// A Job, as the real API server has it.
    pub async fn job(&self, name: &str) -> Value {
        json!(self.api::<Job>().get(name).await.unwrap())
    }

    /// The Jobs that are neither suspended nor complete, in order of name.
    pub async fn running(&self) -> Vec<String> {
        let jobs = self.api::<Job>().list(&Default::default()).await.unwrap().into_iter().map(|job| json!(job));
        let running = jobs.filter(|job| job["spec"]["suspend"] == false && job["status"]["completionTime"].is_null());
        running.map(|job| job["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    pub async fn await_running(&self, jobs: &[&str]) {
        eventually_eq("the right Jobs run", jobs, async || self.running().await).await;
    }

    /// Waits until these Jobs run, and fails if the controller then resumes another.
    pub async fn settles_at(&self, jobs: &[&str]) {
        self.await_running(jobs).await;
        self.await_reconciles().await;
        assert_eq!(self.running().await, jobs);
    }

    /// The messages of queuewake's Events. The Job controller has some of the same reasons.
    pub async fn event_messages(&self, object: &str, reason: &str) -> Vec<String> {
        let events = self.events(object).await.into_iter().map(|event| json!(event));
        let ours = events.filter(|event| event["source"]["component"] == "queuewake" && event["reason"] == reason);
        ours.map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }

    pub async fn await_events(&self, object: &str, reason: &str, count: usize) -> Vec<String> {
        eventually(&format!("{object} has {count} Events {reason}"), async || {
            let messages = self.event_messages(object, reason).await;
            ensure!(messages.len() == count, "{messages:?}");
            Ok(messages)
        })
        .await
    }

    /// Waits until the JobWaker's series with these further labels has this value.
    pub async fn await_metric(&self, adapter: &Adapter, name: &str, more: &[(&str, &str)], value: f64) {
        let labels = [&[("namespace", self.name()), ("waker", "render")], more].concat();
        eventually_eq(&format!("{name} {more:?}"), Some(value), async || adapter.metric(name, &labels).await).await;
    }

    /// Limits the CPU that the namespace's pods request, and waits until the quota's status says so.
    pub async fn quota(&self, cpu: &str) {
        let spec = json!({"hard": {"requests.cpu": cpu}});
        self.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "budget"}, "spec": spec}))
            .await;
        let path = format!("/api/v1/namespaces/{}/resourcequotas/budget", self.name());
        let hard = async || self.cluster.get(&path).await.unwrap()["status"]["hard"]["requests.cpu"].take();
        with_long_timeout(eventually_eq("the quota is in force", cpu, hard)).await;
    }

    /// Allows no container more than this much CPU.
    pub async fn limit_range(&self, cpu: &str) {
        let spec = json!({"limits": [{"type": "Container", "max": {"cpu": cpu}}]});
        self.apply(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "modest"}, "spec": spec}))
            .await;
    }
}

impl<'a> Deref for Batch<'a> {
    type Target = Stage<'a>;

    fn deref(&self) -> &Stage<'a> {
        &self.stage
    }
}

/// A suspended Job for `render`, of one CPU. Its pod runs no process and never ends.
pub fn job(name: &str) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": {"queuewake.dev/waker": "render"}, "annotations": {"team": "studio"}},
        "spec": {
            "suspend": true,
            "podReplacementPolicy": "Failed",
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {
                    "restartPolicy": "Never",
                    "containers": [{"name": "main", "image": "main", "resources": cpus("1")}],
                },
            },
        },
    })
}

pub fn cpus(cpu: &str) -> Value {
    json!({"requests": {"cpu": cpu}, "limits": {"cpu": cpu}})
}

pub fn tier(min_depth: u32, cpu: &str) -> Value {
    json!({"minDepth": min_depth, "containers": [{"name": "main", "resources": cpus(cpu)}]})
}

/// A Job's entry in the status, or null.
pub fn entry<'a>(status: &'a Value, job: &str) -> &'a Value {
    status["jobs"].as_array().into_iter().flatten().find(|entry| entry["name"] == job).unwrap_or(&Value::Null)
}

pub fn can_resize(cluster: &Cluster) -> bool {
    cluster.version() >= Version { major: 1, minor: 36 }
}

/// Starts the adapter again, with its calls to the API server going to `url`.
pub async fn reroute(adapter: &mut Adapter, cluster: &Cluster, url: &str) {
    let direct = std::fs::read_to_string(adapter.kubeconfig()).unwrap();
    std::fs::write(adapter.kubeconfig(), direct.replace(&cluster.url(), url)).unwrap();
    adapter.terminate().await;
    adapter.restart().await;
}
