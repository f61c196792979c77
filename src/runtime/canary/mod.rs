//! Judges whether scale-to-zero is safe, and pays, for one workload.
//!
//! ```text
//! store ──▶ sampler ──▶ Observation ──▶ Evidence ──▶ checks ──▶ verdict ──▶ status
//! Prometheus ──▶ dependency ──┘
//! ```
//!
//! From `Observation` on it is all pure. `controller` runs that chain once a second for each policy.

mod baseline;
mod checks;
mod controller;
mod dependency;
mod evidence;
mod missing_hpa;
mod observation;
mod run;
mod sampler;
mod series;
mod spread;
mod stops;
mod verdict;
pub mod words;

pub use checks::cold_start_limit;
pub use controller::run;
pub use evidence::{Evidence, Unreadable};
pub use run::Run;
pub use series::Point;
pub use spread::{Bounds, UNBOUNDED};

#[cfg(test)]
mod tests;
