//! One queue of the broker, shared by all sources that read it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::QueueState;

#[derive(Default)]
pub(crate) struct TrackedQueue {
    pub name: String,
    pub state: Mutex<QueueState>,
    /// Held during a request for this queue alone, so that one that hangs ties up one connection at most.
    pub http_lock: tokio::sync::Mutex<()>,
    /// The same for AMQP channels: one lock for reads and one for the fast poll.
    pub amqp_locks: [Arc<tokio::sync::Mutex<()>>; 2],
}

impl TrackedQueue {
    pub fn new(name: &str) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), ..Self::default() })
    }
}
