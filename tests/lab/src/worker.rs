use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::example;

/// A Deployment of workers, for [`Namespace::apply`](crate::Namespace::apply). Its pods are labelled `app=NAME`.
///
/// Each takes one message at a time, works on it, and only then acknowledges it. A message with a word such as
/// `work=30s` in it sets its own work time, and one with `needs=FILE` is not finished until that file exists.
#[derive(Clone, Debug)]
pub struct Worker {
    name: String,
    source: Vec<String>,
    replicas: i32,
    start_delay: Duration,
    work_time: Duration,
    annotations: BTreeMap<String, String>,
}

impl Worker {
    /// Pods that become ready but run no process, and so cost next to nothing.
    pub fn idle(name: &str) -> Self {
        Self::new(name, &[])
    }

    /// Workers that take from the right of a list, and keep the message in `KEY:processing` meanwhile.
    pub fn redis_list(name: &str, url: &str, key: &str) -> Self {
        Self::new(name, &["redis-list", url, key])
    }

    /// Workers in a stream's consumer group, which they create if need be.
    pub fn redis_stream(name: &str, url: &str, key: &str, group: &str) -> Self {
        Self::new(name, &["redis-stream", url, key, group])
    }

    /// Workers on a RabbitMQ queue, which must exist.
    pub fn rabbitmq(name: &str, url: &str, queue: &str) -> Self {
        Self::new(name, &["rabbitmq", url, queue])
    }

    fn new(name: &str, source: &[&str]) -> Self {
        Self {
            name: name.to_owned(),
            source: source.iter().map(|&word| word.to_owned()).collect(),
            replicas: 1,
            start_delay: Duration::ZERO,
            work_time: Duration::ZERO,
            annotations: BTreeMap::new(),
        }
    }

    /// The replicas to start with, 1 by default.
    pub fn replicas(self, replicas: i32) -> Self {
        Self { replicas, ..self }
    }

    /// How long a worker takes to start, during which its pod is not ready. None by default.
    pub fn start_delay(self, start_delay: Duration) -> Self {
        Self { start_delay, ..self }
    }

    /// How long a message takes. None by default.
    pub fn work_time(self, work_time: Duration) -> Self {
        Self { work_time, ..self }
    }

    /// Makes workers add a line to this file for each finished message: the time, a space and the message. Those
    /// that they start go to a file beside it, with the extension `started`. One that is in hand at SIGTERM goes
    /// to `stopped`, after the seconds for which it has run.
    pub fn journal(mut self, file: &Path) -> Self {
        self.source.insert(0, format!("--journal={}", file.display()));
        self
    }

    /// Annotates the pods, as with [`PULL_DELAY`](crate::PULL_DELAY).
    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.annotations.insert(key.to_owned(), value.to_owned());
        self
    }

    /// The Deployment, to change further. It is also how a `Worker` displays.
    pub fn manifest(&self) -> Value {
        let labels = json!({"app": self.name});
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": self.name},
            "spec": {
                "replicas": self.replicas,
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels, "annotations": self.annotations},
                    "spec": {"containers": [self.container()]},
                },
            },
        })
    }

    fn container(&self) -> Value {
        let mut container = json!({"name": "worker", "image": "worker"});
        if self.source.is_empty() {
            return container;
        }
        container["command"] = json!([
            example("worker"),
            format!("--start-delay={}ms", self.start_delay.as_millis()),
            format!("--work-time={}ms", self.work_time.as_millis()),
            "--ready-file=ready",
        ]);
        container["args"] = json!(self.source);
        container["env"] = json!([{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]);
        if !self.start_delay.is_zero() {
            container["readinessProbe"] = json!({"exec": {"command": ["test", "-e", "ready"]}, "periodSeconds": 1});
        }
        container
    }
}

impl fmt::Display for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.manifest().fmt(f)
    }
}
