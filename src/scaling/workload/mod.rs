//! The index that joins signals to HPAs, replica counts and pods, and who takes a workload to zero and back.

mod busy;
mod drop_to_zero;
mod eligibility;
mod fault;
mod head_start;
mod heartbeats;
mod hpa;
mod index;
mod jobs;
mod members;
mod named;
mod pods;
mod route;
mod sleep;
mod sleep_mode;
mod state;

pub use busy::BusyPods;
pub use drop_to_zero::DropToZero;
pub use eligibility::{BlockReason, WakeEligibility, needs_scaled_to_zero};
pub use fault::{Fault, fault_of};
pub use head_start::leader_head_start;
pub use heartbeats::{WorkerPods, is_host_of_pod, join_heartbeats};
pub use hpa::{Hpa, HpaMetric, ScaleUp};
pub use index::Workloads;
pub use jobs::{Blindness, RunningJobs};
pub use named::NamedHpas;
pub use pods::NamespacePods;
pub use route::{Labels, Route};
pub use sleep::{SleepAction, SleepFacts, WRITE_MAY_LAND_WITHIN};
pub use sleep_mode::{SleepBlock, sleeps_directly};
pub use state::Workload;
