//! The one index that joins signals to HPAs and replica counts, and who will wake a workload that is at zero.

mod fault;
mod head_start;
mod heartbeats;
mod hpa;
mod index;
mod pods;
mod scale;
mod situation;
mod sleep;
mod workload;

pub use fault::{Fault, fault_of};
pub use head_start::head_start;
pub use heartbeats::{Fleet, has_long_job, join_heartbeats};
pub use hpa::{Hpa, HpaMetric, Route, ScaleTarget, ScaleUp};
pub use index::{Labels, Workloads};
pub use pods::{Crash, Host, Hosts};
pub use scale::{Raise, Scale, Scales};
pub use situation::{Obstacle, Situation, needs_scaled_to_zero};
pub use sleep::Fall;
pub use workload::Workload;
