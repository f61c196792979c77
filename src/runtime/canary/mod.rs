//! Judges whether scale-to-zero is safe, and pays, for one workload.
//!
//! ```text
//! store ──▶ sampler ──▶ Observation ──▶ Evidence ──▶ checks ──▶ verdict ──▶ status
//! Prometheus ──▶ dependency ──┘
//! ```
//!
//! From `Observation` on it is all pure. `task` runs that chain once a second for each policy.

mod baseline;
mod checks;
mod controller;
mod dependency;
mod distribution;
mod evidence;
pub mod figures;
mod missing_hpa;
mod observation;
mod run;
mod sampler;
mod series;
mod status;
mod stops;
mod storage;
mod task;
mod verdict;

pub use checks::cold_start_limit;
pub use controller::run;
pub use distribution::{Bounds, UNBOUNDED};
pub use evidence::{Evidence, Unreadable};
pub use run::Run;
pub use series::Point;

#[cfg(test)]
mod tests;
