//! Prometheus metrics, logs and health checks. An object's series are removed when its meter is dropped.

mod broker;
mod failure_log;
mod gauges;
mod health;
mod logs;
mod process;
mod register;
mod registration;
mod wake;

use prometheus::Registry;

pub use self::broker::BrokerMeter;
pub use self::failure_log::FailureLog;
pub use self::gauges::Gauges;
pub use self::health::Health;
pub use self::logs::{LogFormat, start_logging};
pub use self::process::{Attempt, gather_process_metrics, reconcile_time, record_request};
pub use self::register::counter;
pub use self::registration::RegistrationMeter;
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
