//! The one index that joins signals to HPAs and replica counts, and who will wake a workload that is at zero.

mod head_start;
mod heartbeats;
mod hpa;
mod index;
mod pods;
mod scale;
mod situation;
mod workload;

pub use head_start::head_start;
pub use heartbeats::{Fleet, has_long_job, join_heartbeats};
pub use hpa::{Hpa, HpaMetric, Route, ScaleTarget, ScaleUp};
pub use index::{Labels, Workloads};
pub use pods::{Crash, Host, Hosts};
pub use scale::{Raise, Scale, Scales};
pub use situation::{Obstacle, Situation};
pub use workload::Workload;
