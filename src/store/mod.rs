//! Everything that the adapter knows, in memory.
//!
//! Watches and pollers write here; requests, status and metrics read from here. The one lock is never
//! held across I/O, so a request waits for neither a broker nor the API server.

mod broker;
mod canary;
mod handover;
mod leadership;
mod pods;
mod requests;
mod signal;
mod sleepers;
mod stored;
#[cfg(test)]
mod tests;
mod timelines;
mod wakers;
mod wakes;
mod world;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use broker::Broker;
pub use pods::Stop;
pub use signal::{Outcome, Signal};
pub use stored::Stored;
pub use wakers::Waker;
pub use wakes::ScaleRead;
pub use world::Store;

use crate::k8s::WorkQueue;

pub type SharedStore = Arc<Shared>;

pub struct Shared {
    world: Mutex<Store>,
    pub plan_changed: Notify,
    pub queues: Arc<Queues>,
}

/// The I/O that a change calls for. Each queue but the last holds HPAs.
pub struct Queues {
    /// Read the target's `/scale`.
    pub scales: WorkQueue,
    /// Raise it from zero.
    pub wakes: WorkQueue,
    /// Answer a question of its timeline.
    pub questions: WorkQueue,
    /// Give the JobWakers of a namespace their turns.
    pub jobs: WorkQueue,
}

impl Default for Queues {
    fn default() -> Self {
        let [scales, wakes, questions, jobs] = ["scale_reads", "wakes", "timelines", "jobs"].map(WorkQueue::named);
        Self { scales, wakes, questions, jobs }
    }
}

impl Default for Shared {
    fn default() -> Self {
        let world = Store::default();
        Self { queues: Arc::clone(&world.queues), world: Mutex::new(world), plan_changed: Notify::new() }
    }
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Store> {
        self.world.lock()
    }
}
