//! Everything that the adapter knows, in memory.
//!
//! The runtime tells the [`Store`] what has happened and when, and reads it back through shared references. Nothing
//! outside this folder can change a field. Each change works out its own consequences: it marks the statuses that it
//! outdates as dirty, and puts any I/O that it calls for on a work queue. The store itself does no I/O and
//! reads no clock, so its lock is never held for long.
//!
//! `state` has the fields and the queries, `objects` the types that it holds, and `changes` all that changes them.

mod changes;
mod objects;
mod state;
#[cfg(test)]
mod tests;
mod work_queues;

use std::sync::Arc;

pub use changes::{PendingLookup, PollTarget, ReadOutcome, ScaleRead, SleepOutcome, StrandedWork};
pub use objects::{Broker, MaxWait, PodStop, Signal, Subscription, Totals};
use parking_lot::Mutex;
pub use state::Store;

pub type SharedStore = Arc<Mutex<Store>>;
