//! A workload whose pods start their worker only when told to, so that a test decides which of them gets a job.

use std::path::PathBuf;

use kube::ResourceExt;
use queuewake_lab::{Hpa, Library, MetricsApi, Redis, Worker, ensure, eventually, eventually_eq, scratch};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::app::python;
use crate::stage::{Kind, Queue, Stage, resource};

pub const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// A library's job cannot be told to end, so it lasts for longer than any scale-down takes.
const JOB_SECONDS: u64 = 60;

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Celery,
    Sidekiq,
    Rq,
    Stream,
    RabbitMq,
}

pub enum Jobs {
    Library { library: Library, _redis: Redis },
    Queue(Queue),
}

pub struct Crew<'a> {
    pub stage: Stage<'a>,
    pub jobs: Jobs,
    pub manifest: Value,
    folder: TempDir,
}

impl<'a> Crew<'a> {
    /// `None` where the library is not installed. With `one_at_a_time`, a busy pod takes no second job.
    pub async fn new(stage: Stage<'a>, source: Source, one_at_a_time: bool) -> Option<Self> {
        let folder = scratch("crew");
        let (jobs, mut manifest) = match source {
            Source::Stream | Source::RabbitMq => {
                let queue =
                    Queue::new(if let Source::Stream = source { Kind::RedisStream } else { Kind::Classic }).await;
                stage.signal("worker", &queue, json!({})).await;
                let manifest = queue.worker("worker").journal(&folder.path().join("record")).manifest();
                (Jobs::Queue(queue), manifest)
            }
            _ => library_worker(&stage, source, one_at_a_time).await?,
        };
        let pod = &mut manifest["spec"]["template"]["spec"];
        pod["terminationGracePeriodSeconds"] = json!(1);
        let gate = format!(r#"until [ -e "{}/$HOSTNAME" ]; do sleep 0.3; done; exec "$@""#, folder.path().display());
        let command = pod["containers"][0]["command"].as_array_mut().unwrap();
        command.splice(0..0, ["sh", "-c", &gate, "sh"].map(Value::from));
        Some(Self { stage, jobs, manifest, folder })
    }

    /// Starts this many pods, none of which works yet. The depth will ask for one.
    pub async fn deploy(&self, pods: i32) {
        let mut hpa = Hpa::new("worker").metric(MetricsApi::External, "worker", "queue_depth", 100).manifest();
        hpa["spec"]["scaleTargetRef"]["kind"] = self.manifest["kind"].clone();
        hpa["spec"]["minReplicas"] = json!(pods);
        self.stage.await_state("worker", "Fresh").await;
        self.stage.apply(&self.manifest).await;
        self.stage.apply(hpa).await;
        self.await_pods(pods as usize).await;
    }

    /// Adds a pod, and returns its name once it runs a long job.
    pub async fn add_busy_pod(&self) -> String {
        let before = self.pods().await;
        self.set_minimum(before.len() + 1).await;
        let newest = self.await_pods(before.len() + 1).await.into_iter().find(|pod| !before.contains(pod)).unwrap();
        self.give_a_long_job(&newest).await;
        newest
    }

    pub async fn give_a_long_job(&self, pod: &str) {
        let (started, _) = self.record();
        self.start_worker(pod);
        match &self.jobs {
            Jobs::Library { library, .. } => {
                library.call("send", json!({"record": self.file("record"), "seconds": JOB_SECONDS})).await;
            }
            Jobs::Queue(queue) => queue.push(&format!("needs={}", self.file("done").display()), 1).await,
        }
        eventually_eq("the job has started", started + 1, async || self.record().0).await;
    }

    pub async fn start_all_workers(&self) {
        self.pods().await.iter().for_each(|pod| self.start_worker(pod));
    }

    fn start_worker(&self, pod: &str) {
        std::fs::write(self.file(pod), "").unwrap();
    }

    pub async fn await_listed(&self, busy: &[String]) {
        let lists_them = |status: &Value| {
            let listed: Vec<_> = status["busyPods"].as_array().into_iter().flatten().map(|pod| &pod["name"]).collect();
            listed.len() == busy.len() && busy.iter().all(|pod| listed.contains(&&json!(pod)))
        };
        self.stage.await_status("worker", "the busy pods are listed", lists_them).await;
    }

    pub async fn set_minimum(&self, replicas: usize) {
        self.stage.patch("hpa/worker", json!({"spec": {"minReplicas": replicas}})).await;
    }

    pub async fn pods(&self) -> Vec<String> {
        let mut names: Vec<_> = self.stage.pods("worker").await.iter().map(ResourceExt::name_any).collect();
        names.sort();
        names
    }

    pub async fn await_pods(&self, count: usize) -> Vec<String> {
        eventually(&format!("there are {count} pods"), async || {
            let pods = self.pods().await;
            ensure!(pods.len() == count, "{pods:?}");
            Ok(pods)
        })
        .await
    }

    /// Fails unless each job was started once, and finished.
    pub async fn finish(&self, jobs: usize) {
        std::fs::write(self.file("done"), "").unwrap();
        eventually_eq("the jobs are finished", jobs, async || self.record().1).await;
        assert_eq!(self.record().0, jobs, "a job was started again");
    }

    /// The jobs that were started and finished, by the workers' own record.
    fn record(&self) -> (usize, usize) {
        let read = |name| std::fs::read_to_string(self.file(name)).unwrap_or_default();
        match self.jobs {
            Jobs::Library { .. } => {
                (read("record").matches("started").count(), read("record").matches("finished").count())
            }
            Jobs::Queue(_) => (read("record.started").lines().count(), read("record").lines().count()),
        }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

async fn library_worker(stage: &Stage<'_>, source: Source, one_at_a_time: bool) -> Option<(Jobs, Value)> {
    let redis = Redis::start().await;
    let url = redis.url();
    let (library, source, flags) = match source {
        Source::Celery => (
            python("celery", "celery_app.py", &url),
            json!({"celery": {"queues": ["celery"]}}),
            json!(["--concurrency=1", "--disable-prefetch"]),
        ),
        Source::Sidekiq => (
            Library::sidekiq(&url)?.ordinary("sidekiq_app.rb"),
            json!({"sidekiq": {"queues": ["default"]}}),
            json!(["--concurrency=1"]),
        ),
        _ => (python("rq", "rq_app.py", &url), json!({"rq": {"queues": ["default"]}}), json!([])),
    };
    stage.broker("worker", json!({"redis": {"url": url}})).await;
    stage.apply(resource("QueueSignal", "worker", json!({"broker": "worker", "source": source}))).await;
    let options = if one_at_a_time { json!({"flags": flags}) } else { json!({}) };
    let mut manifest = Worker::idle("worker").manifest();
    manifest["spec"]["template"]["spec"]["containers"][0]["command"] = json!(library.words("work", &options));
    Some((Jobs::Library { library, _redis: redis }, manifest))
}
