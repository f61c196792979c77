//! The one index that joins signals to HPAs and replica counts, and who will wake a workload that is at zero.

mod head_start;
mod hpa;
mod index;
mod pods;
mod scale;
mod situation;
mod workload;

pub use head_start::head_start;
pub use hpa::{Hpa, HpaMetric, Route, ScaleTarget, ScaleUp};
pub use index::{Labels, Workloads};
pub use pods::{Fleet, Host, Hosts, has_long_job, join_heartbeats};
pub use scale::{Raise, Scale, Scales};
pub use situation::{Obstacle, Situation};
pub use workload::Workload;
