//! What each JobWaker has done to Jobs. Its series go when its meter is dropped.

use prometheus::{IntCounterVec, Registry};

use crate::api::Key;
use crate::instruments::counter;

const ACTIONS: [&str; 5] = ["Resumed", "Resized", "Suspended", "ResizeUnsupported", "Refused"];

#[derive(Clone)]
pub struct JobSeries(IntCounterVec);

impl JobSeries {
    pub fn new(registry: &Registry) -> Self {
        let help = "Writes to Jobs, and rejections of them, by the reason of their Event.";
        Self(counter(registry, "queuewake_job_actions_total", help, &["namespace", "waker", "action"]))
    }

    /// Each series starts at 0, so that `increase` sees its first step.
    pub fn of(&self, waker: &Key) -> ActionMeter {
        for action in ACTIONS {
            self.0.with_label_values(&[&waker.namespace, &waker.name, action]);
        }
        ActionMeter { all: self.0.clone(), waker: waker.clone() }
    }
}

pub struct ActionMeter {
    all: IntCounterVec,
    waker: Key,
}

impl ActionMeter {
    pub fn count(&self, action: &str) {
        self.all.with_label_values(&[&self.waker.namespace, &self.waker.name, action]).inc();
    }
}

impl Drop for ActionMeter {
    fn drop(&mut self) {
        for action in ACTIONS {
            let _ = self.all.remove_label_values(&[&self.waker.namespace, &self.waker.name, action]);
        }
    }
}
