//! The one index that joins signals to HPAs and replica counts, and who will wake a workload that is at zero.

mod eligibility;
mod fault;
mod head_start;
mod heartbeats;
mod hpa;
mod index;
mod pods;
mod sleep;
mod state;

pub use eligibility::{BlockReason, WakeEligibility, needs_scaled_to_zero};
pub use fault::{Fault, fault_of};
pub use head_start::head_start;
pub use heartbeats::{Fleet, has_long_job, join_heartbeats};
pub use hpa::{Hpa, HpaMetric, Route, ScaleUp};
pub use index::{Labels, Workloads};
pub use pods::{Crash, Host, Hosts};
pub use sleep::Fall;
pub use state::Workload;
