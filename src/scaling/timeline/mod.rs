//! Times every wake, whoever caused it, on our own monotonic clock.
//!
//! `tracker` follows one workload through sleeps and wakes, `wake` is one of those wakes, and `pod` says
//! how far a pod has come: all three are pure. `look_up` asks the cluster what they cannot see.

mod handover;
mod job;
mod measures;
mod trace;
mod tracker;
mod wake;

pub use handover::counterpart;
pub use job::{Fate, JobWakes};
pub use trace::PodEvent;
pub use tracker::Tracker;
pub use wake::{Backlog, Cause, Wake, Work};

#[cfg(test)]
mod tests;
