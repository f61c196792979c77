//! Counters and histograms, which must outlive a scrape. An object's series go when its meter is dropped.

mod broker;
mod failure_log;
mod gauges;
mod health;
mod logs;
mod registration;
mod vitals;
mod wake;

use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};

pub use self::broker::BrokerMeter;
pub use self::failure_log::FailureLog;
pub use self::gauges::Gauges;
pub use self::health::Health;
pub use self::logs::{LogFormat, start_logging};
pub use self::registration::RegistrationMeter;
pub use self::vitals::{Attempt, gather_vitals, reconcile_time, record_request};
pub use self::wake::{Measure, WakeMeter};

pub struct Meters {
    pub registry: Registry,
    pub brokers: broker::BrokerSeries,
    pub wakes: wake::WakeSeries,
}

impl Default for Meters {
    fn default() -> Self {
        let registry = Registry::new();
        Self { brokers: broker::BrokerSeries::new(&registry), wakes: wake::WakeSeries::new(&registry), registry }
    }
}

pub fn counter(registry: &Registry, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    registered(registry, IntCounterVec::new(Opts::new(name, help), labels))
}

fn histogram(registry: &Registry, name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> HistogramVec {
    registered(registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.to_vec()), labels))
}

fn registered<C: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<C>) -> C {
    let registered = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("metric names and labels are constants, valid and distinct")
}
