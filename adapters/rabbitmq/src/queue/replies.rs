//! What the broker says of one queue, by each of its three ways of answering, and how late it says it.

use std::time::{Duration, Instant};

/// A quorum queue publishes its totals every 5 s. The rest is room for a busy broker.
pub(super) const QUORUM_LAG: Duration = Duration::from_secs(7);

/// How old statistics can be when they are fetched, at the broker's default `collect_statistics_interval`.
pub(super) const STATISTICS_LAG: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueType {
    Classic,
    Quorum,
}

/// The management API's totals: live for a classic queue, late for a quorum queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueTotals {
    pub kind: QueueType,
    pub ready: u64,
    pub unacked: u64,
    /// A fingerprint of the node that leads a quorum queue.
    pub leader: Option<u64>,
    /// It was declared auto-delete, exclusive or with `x-expires`.
    pub is_temporary: bool,
}

/// The answer to a passive declare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DeclareCounts {
    pub ready: u64,
    pub consumers: u64,
}

/// What the broker's statistics said of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Statistics {
    pub asked: Instant,
    pub consumers: u64,
    pub published: Option<u64>,
    pub taken: Option<u64>,
    /// The part of `taken` that had been taken before.
    pub redelivered: Option<u64>,
    pub prefetch_limit: Option<u64>,
    pub has_priorities: bool,
    pub head: Option<Head>,
    /// Neither an argument nor a policy sets `expires`.
    pub never_expires: bool,
    /// An argument or a policy is known to set it. If the broker shows neither, both fields are false.
    pub expires: bool,
    pub federated: bool,
    pub acks: Acks,
}

/// The stamped first message of a queue that keeps its order and had nothing unacknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    /// Its age when the statistics were asked for.
    pub age: Duration,
    /// The length of the queue that it was the head of.
    pub ready: u64,
}

/// What one set of statistics says of acknowledgements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Acks {
    /// `None` with no consumer, and in a list of queues.
    pub all_consumers_ack: Option<bool>,
    /// Messages that were ever delivered with automatic acknowledgement.
    pub taken_without_ack: u64,
}
