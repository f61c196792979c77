//! The series of one workload's wakes. They appear with its first wake, and go when its meter is dropped.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use prometheus::{HistogramVec, IntCounterVec, Registry};

use super::register::{counter, histogram};
use crate::api::{Key, Trigger, WakeOutcome};

/// Each workload has its own of these, so they are few. A wake that fails counts as 900 s.
const LATENCY_BUCKETS: [f64; 6] = [0.01, 0.1, 0.5, 2.5, 20.0, 120.0];
const START_BUCKETS: [f64; 7] = [2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 900.0];

const PHASE_BUCKETS: [f64; 16] =
    [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 900.0];

/// One observation for Prometheus.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    WakeLatency(f64),
    ColdStart(f64),
    FirstWork(f64),
    Phase(&'static str, f64),
    Ended(Trigger, WakeOutcome),
}

#[derive(Clone)]
pub struct WakeSeries {
    latency: HistogramVec,
    cold_start: HistogramVec,
    first_work: HistogramVec,
    phases: HistogramVec,
    wakes: IntCounterVec,
    failed_writes: IntCounterVec,
    /// By namespace.
    shared_phases: Arc<Mutex<HashMap<String, Weak<PhaseMeter>>>>,
}

impl WakeSeries {
    pub fn new(registry: &Registry) -> Self {
        let labels = ["namespace", "hpa"];
        let times = |name, help, buckets: &[f64]| histogram(registry, name, help, &labels, buckets);
        Self {
            latency: times("queuewake_wake_latency_seconds", "From work to replicas raised.", &LATENCY_BUCKETS),
            cold_start: times(
                "queuewake_cold_start_seconds",
                "From replicas raised to the first Ready pod.",
                &START_BUCKETS,
            ),
            first_work: times(
                "queuewake_time_to_first_work_seconds",
                "From work to the first item taken.",
                &START_BUCKETS,
            ),
            phases: histogram(
                registry,
                "queuewake_wake_phase_seconds",
                "The phases of a wake.",
                &["namespace", "phase"],
                &PHASE_BUCKETS,
            ),
            shared_phases: Arc::default(),
            wakes: counter(
                registry,
                "queuewake_wakes_total",
                "Wakes that have ended.",
                &["namespace", "hpa", "trigger", "outcome"],
            ),
            failed_writes: counter(registry, "queuewake_wake_write_errors_total", "Failed writes to /scale.", &labels),
        }
    }

    pub fn of(&self, hpa: &Key) -> WakeMeter {
        let mut shared = self.shared_phases.lock();
        let phases = shared.get(&hpa.namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let meter =
                PhaseMeter { all: self.phases.clone(), namespace: hpa.namespace.clone(), seen: Mutex::default() };
            let meter = Arc::new(meter);
            shared.retain(|_, meter| meter.strong_count() > 0);
            shared.insert(hpa.namespace.clone(), Arc::downgrade(&meter));
            meter
        });
        WakeMeter { all: self.clone(), hpa: hpa.clone(), phases, endings: BTreeSet::new() }
    }
}

/// The phases of all wakes in one namespace. For each workload, they would be most of all series.
struct PhaseMeter {
    all: HistogramVec,
    namespace: String,
    seen: Mutex<BTreeSet<&'static str>>,
}

impl Drop for PhaseMeter {
    fn drop(&mut self) {
        for phase in self.seen.get_mut().iter() {
            let _ = self.all.remove_label_values(&[self.namespace.as_str(), phase]);
        }
    }
}

pub struct WakeMeter {
    all: WakeSeries,
    hpa: Key,
    phases: Arc<PhaseMeter>,
    endings: BTreeSet<(&'static str, &'static str)>,
}

impl WakeMeter {
    pub fn observe(&mut self, measure: Measure) {
        let (namespace, hpa) = (self.hpa.namespace.as_str(), self.hpa.name.as_str());
        match measure {
            Measure::WakeLatency(seconds) => self.all.latency.with_label_values(&[namespace, hpa]).observe(seconds),
            Measure::ColdStart(seconds) => self.all.cold_start.with_label_values(&[namespace, hpa]).observe(seconds),
            Measure::FirstWork(seconds) => self.all.first_work.with_label_values(&[namespace, hpa]).observe(seconds),
            Measure::Phase(phase, seconds) => {
                self.phases.seen.lock().insert(phase);
                self.phases.all.with_label_values(&[namespace, phase]).observe(seconds);
            }
            Measure::Ended(trigger, outcome) => {
                self.endings.insert((trigger.name(), outcome.name()));
                self.all.wakes.with_label_values(&[namespace, hpa, trigger.name(), outcome.name()]).inc();
            }
        }
    }

    pub fn write_failed(&self) {
        self.all.failed_writes.with_label_values(&[&self.hpa.namespace, &self.hpa.name]).inc();
    }
}

impl Drop for WakeMeter {
    fn drop(&mut self) {
        let (namespace, hpa) = (self.hpa.namespace.as_str(), self.hpa.name.as_str());
        for histogram in [&self.all.latency, &self.all.cold_start, &self.all.first_work] {
            let _ = histogram.remove_label_values(&[namespace, hpa]);
        }
        let _ = self.all.failed_writes.remove_label_values(&[namespace, hpa]);
        for (trigger, outcome) in &self.endings {
            let _ = self.all.wakes.remove_label_values(&[namespace, hpa, trigger, outcome]);
        }
    }
}
