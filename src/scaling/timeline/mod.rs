//! Times every wake, whoever caused it, on our own monotonic clock.
//!
//! `tracker` follows one workload through its sleeps and wakes, `wake` is one of those wakes, and `pods` says how far
//! each of its pods has come. What they cannot see for themselves, they ask for as a [`Lookup`](crate::api::Lookup).

mod handover;
mod measures;
mod pods;
mod tracker;
mod wake;

pub use handover::find_same_wake;
pub use pods::{PodEvent, WakePods};
pub use tracker::Tracker;
pub use wake::{Backlog, Wake, WakeCause, WorkArrival};

#[cfg(test)]
mod tests;
