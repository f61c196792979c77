//! What is served to Prometheus and the kubelet.

mod endpoints;
mod snapshot;

pub use endpoints::{Sources, run};
