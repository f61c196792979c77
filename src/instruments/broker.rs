//! The series of one QueueBroker's reads.

use std::time::Duration;

use parking_lot::Mutex;
use prometheus::{Histogram, HistogramVec, IntCounter, IntCounterVec, Registry};
use queuewake_core::ErrorKind;

use super::register::{counter, histogram};
use crate::api::Key;

/// Few, since `init` gives each workload a QueueBroker of its own.
const READ_BUCKETS: [f64; 4] = [0.025, 0.25, 3.0, 20.0];

#[derive(Clone)]
pub struct BrokerSeries {
    reads: IntCounterVec,
    errors: IntCounterVec,
    latency: HistogramVec,
}

impl BrokerSeries {
    pub fn new(registry: &Registry) -> Self {
        let labels = ["namespace", "broker"];
        Self {
            reads: counter(registry, "queuewake_broker_reads_total", "Reads of a signal, failed ones too.", &labels),
            errors: counter(
                registry,
                "queuewake_broker_read_errors_total",
                "Reads of a signal that failed.",
                &["namespace", "broker", "reason"],
            ),
            latency: histogram(
                registry,
                "queuewake_broker_read_duration_seconds",
                "How long a read of a signal took.",
                &labels,
                &READ_BUCKETS,
            ),
        }
    }

    pub fn of(&self, key: &Key) -> BrokerMeter {
        let labels = [&key.namespace, &key.name];
        BrokerMeter {
            reads: self.reads.with_label_values(&labels),
            latency: self.latency.with_label_values(&labels),
            reasons: Mutex::default(),
            key: key.clone(),
            all: self.clone(),
        }
    }
}

pub struct BrokerMeter {
    reads: IntCounter,
    latency: Histogram,
    reasons: Mutex<Vec<&'static str>>,
    key: Key,
    all: BrokerSeries,
}

impl BrokerMeter {
    pub fn record(&self, error: Option<ErrorKind>, took: Duration) {
        self.reads.inc();
        self.latency.observe(took.as_secs_f64());
        if let Some(reason) = error.map(ErrorKind::reason) {
            self.all.errors.with_label_values(&[&self.key.namespace, &self.key.name, reason]).inc();
            let mut reasons = self.reasons.lock();
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
    }
}

impl Drop for BrokerMeter {
    fn drop(&mut self) {
        let (namespace, name) = (self.key.namespace.as_str(), self.key.name.as_str());
        let _ = self.all.reads.remove_label_values(&[namespace, name]);
        let _ = self.all.latency.remove_label_values(&[namespace, name]);
        for reason in self.reasons.get_mut() {
            let _ = self.all.errors.remove_label_values(&[namespace, name, reason]);
        }
    }
}
