//! What is served to Prometheus and the kubelet, and the logs.

mod endpoints;
mod gauges;
mod health;
mod logs;
mod snapshot;

pub use endpoints::serve;
pub use health::Health;
pub use logs::{LogFormat, start_logging};
