//! Tells users what queuewake sees: in each object's status, in Events and in the log.
//!
//! A change of state is written at once. Numbers are written slowly, and nothing is written for an
//! object that has not changed.

mod broker;
mod busy_pods;
mod difference;
mod events;
mod messages;
mod signal;
mod sizing;
mod sleep;
mod sweep;
mod wakes;
mod write;

#[cfg(test)]
pub use signal::render as render_signal;
pub use sweep::run;
