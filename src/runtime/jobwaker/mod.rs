//! The JobWaker: resumes suspended Jobs when a signal has a backlog.
//!
//! ```text
//! controller ──▶ reconcile: requests (read) ──▶ plan ──▶ status ──▶ requests (write)
//! ```
//!
//! Watches only say when to look. Each decision is made on a fresh list, and is entered in the JobWaker's status,
//! under a resourceVersion precondition, before the Job is written. So no stale cache, crash or second leader can
//! break `maxActive`.
//!
//! Its state is its own, in `state`. Of the store it needs only a signal's readings, to which it subscribes.

mod controller;
mod gauges;
mod meter;
mod plan;
mod reconcile;
mod requests;
mod retries;
mod state;
mod status;
mod wakes;

pub use controller::run;
pub use state::Wakers;
