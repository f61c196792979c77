//! A worker with its library's defaults, under the manifests that `init` prints.

use std::path::PathBuf;

use queuewake_lab::{Library, RabbitMq, Worker, ensure, eventually, eventually_eq, scratch, with_long_timeout};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::probe;
use crate::stage::Stage;

/// One workload, named `worker`, in a namespace of its own.
pub struct App {
    pub name: &'static str,
    pub stage: Stage<'static>,
    pub library: Library,
    folder: TempDir,
}

impl App {
    /// `flags` are those of `init`, and `options` those of the worker's program.
    pub async fn deploy(name: &'static str, library: Library, flags: &str, options: Value) -> Self {
        let stage = Stage::new(name).await;
        let mut worker = Worker::idle("worker").manifest();
        let pod = &mut worker["spec"]["template"]["spec"];
        pod["containers"][0]["command"] = json!(library.words("work", &options));
        // With the usual 30 s, a worker that is stopped by mistake could still finish its job.
        pod["terminationGracePeriodSeconds"] = json!(1);
        stage.apply(worker).await;

        let words: Vec<_> = "init --workload worker -o json".split(' ').chain(flags.split(' ')).collect();
        let printed = probe::run(&words, "").await;
        assert_eq!(printed.code, Some(0), "{printed:?}");
        let mut list: Value = serde_json::from_str(&printed.stdout).unwrap();
        list["items"][2]["spec"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"] = json!(2);
        let url = words[words.iter().position(|word| *word == "--broker").unwrap() + 1];
        let secret = json!({"name": "worker-broker"});
        stage
            .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": secret, "stringData": {"url": url}}))
            .await;
        for object in list["items"].as_array().unwrap() {
            stage.apply(object).await;
        }
        stage.await_state("worker", "Fresh").await;
        Self { name, stage, library, folder: scratch(name) }
    }

    pub fn record_file(&self) -> PathBuf {
        self.folder.path().join("record")
    }

    pub async fn send(&self, seconds: u64) {
        self.library.call("send", json!({"record": self.record_file(), "seconds": seconds})).await;
    }

    pub async fn await_started(&self, jobs: usize) {
        let started =
            async || std::fs::read_to_string(self.record_file()).unwrap_or_default().matches("started").count();
        with_long_timeout(eventually_eq(&format!("{} has started its jobs", self.name), true, async || {
            started().await >= jobs
        }))
        .await;
    }

    /// Waits until this many jobs have finished, and fails if any was started more than once.
    pub async fn await_finished(&self, jobs: usize) {
        let record = with_long_timeout(eventually(&format!("{} has finished its jobs", self.name), async || {
            let record = std::fs::read_to_string(self.record_file())?;
            ensure!(record.matches("finished").count() == jobs, "{record:?}");
            Ok(record)
        }))
        .await;
        assert_eq!(record.matches("started").count(), jobs, "{}: {record:?}", self.name);
    }
}

pub fn python(environment: &str, program: &str, url: &str) -> Library {
    Library::python(environment, url).ordinary(program)
}

/// A new vhost's URL, and the flags of `init` for it.
pub async fn vhost() -> (String, String) {
    let rabbitmq = RabbitMq::shared().await;
    let url = rabbitmq.new_vhost().await.amqp_url();
    (url.clone(), format!("--broker {url} --management-url {}", rabbitmq.management_url()))
}
