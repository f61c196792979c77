//! The I/O that changes to the store call for. Each is taken up by one part of the runtime.

use queuewake_core::SourceId;
use tokio::sync::{Notify, broadcast};

use crate::k8s::WorkQueue;

const READS_KEPT: usize = 1024;

/// The queues hold the keys of HPAs.
pub struct WorkQueues {
    /// For the informers: read the workload's `/scale`.
    pub scale_reads: WorkQueue,
    /// For the informers: look up what a wake's timeline needs to know. Prometheus calls this queue `timelines`.
    pub lookups: WorkQueue,
    /// For the activator: raise the workload from zero.
    pub wakes: WorkQueue,
    /// For the activator: take the workload to zero.
    pub sleeps: WorkQueue,
    /// For the marker: set the deletion costs of the workload's pods.
    pub marks: WorkQueue,
    /// For the poller: read this source now. A request that is dropped is met by the next poll.
    pub reads: broadcast::Sender<SourceId>,
    /// For the poller: what should be read, or how, may have changed.
    pub replan: Notify,
    /// For the JobWakers: a signal that one subscribes to has a reading that matters.
    pub subscribed_reading: Notify,
}

impl Default for WorkQueues {
    fn default() -> Self {
        Self {
            scale_reads: WorkQueue::named("scale_reads"),
            lookups: WorkQueue::named("timelines"),
            wakes: WorkQueue::named("wakes"),
            sleeps: WorkQueue::named("sleeps"),
            marks: WorkQueue::named("marks"),
            reads: broadcast::Sender::new(READS_KEPT),
            replan: Notify::new(),
            subscribed_reading: Notify::new(),
        }
    }
}
