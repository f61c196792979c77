//! The one trait that a broker implements.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::stream::BoxStream;

use crate::{ReadError, Sample};

/// How long a broker may take over one answer.
///
/// A loaded broker lists ten thousand queues in about a second, and a silent one is noticed, retry
/// included, well inside the HPA's 15 s period.
pub const READ_DEADLINE: Duration = Duration::from_secs(3);

/// How long a whole read may take. It has several round trips, and a slow broker may be late with each.
pub const LONGEST_READ: Duration = Duration::from_secs(20);

/// Names one source for as long as it is read. A source that changes gets a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(pub u64);

/// One source to read.
#[derive(Debug)]
pub struct Query<S> {
    /// Comes back with the answer.
    pub id: SourceId,
    /// The queues, in the broker's own terms.
    pub source: Arc<S>,
    /// Delayed work counts as due when its time is nearer than this.
    pub look_ahead: Duration,
    /// Whether a change should be noticed at once. It is live: it goes on changing after the read.
    pub urgency: Urgency,
}

/// On while a source's workload sleeps or wakes. A broker that cannot push polls such sources more often.
#[derive(Clone, Debug, Default)]
pub struct Urgency(Arc<UrgencyFlags>);

#[derive(Debug, Default)]
struct UrgencyFlags {
    is_on: AtomicBool,
    has_no_worker: AtomicBool,
}

impl Urgency {
    /// Whether it is on now.
    pub fn is_on(&self) -> bool {
        self.0.is_on.load(Ordering::Relaxed)
    }

    /// Turns it on or off for every clone.
    pub fn set(&self, on: bool) {
        self.0.is_on.store(on, Ordering::Relaxed);
    }

    /// Whether the source's workloads are at zero and their pods are gone, so that only new work matters.
    pub fn has_no_worker(&self) -> bool {
        self.0.has_no_worker.load(Ordering::Relaxed)
    }

    /// Sets that for every clone.
    pub fn set_no_worker(&self, has_no_worker: bool) {
        self.0.has_no_worker.store(has_no_worker, Ordering::Relaxed);
    }
}

impl<S> Clone for Query<S> {
    fn clone(&self) -> Self {
        Self {
            id: self.id,
            source: Arc::clone(&self.source),
            look_ahead: self.look_ahead,
            urgency: self.urgency.clone(),
        }
    }
}

/// The outcome of one [`Query`]: all of its queues, or an error. Never a part of them.
pub type Answer = (SourceId, Result<Sample, ReadError>);

/// A notification that a source has changed. It is a reason to read, never a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hint {
    /// The source that changed.
    pub id: SourceId,
    /// The change was to ready work, so something passed through even if the next read finds nothing.
    pub traffic: bool,
}

/// A read-only client for one broker, with a constant number of connections.
///
/// It connects on first use and reconnects by itself, with [`crate::Backoff`].
pub trait Broker: Send + Sync + 'static {
    /// What a signal can ask this broker to read.
    type Source: Send + Sync + 'static;

    /// Reads all the queries as one batch.
    ///
    /// Yields exactly one answer a query within [`LONGEST_READ`], each as soon as it is known, so that
    /// a slow queue delays no other. Calls may overlap, and the stream may be dropped at any time.
    fn read(&self, queries: Vec<Query<Self::Source>>) -> BoxStream<'_, Answer>;

    /// Changes to sources that have been read, pushed or found by a cheap poll of the urgent ones.
    ///
    /// It has one consumer and never ends.
    fn hints(&self) -> BoxStream<'_, Hint> {
        Box::pin(futures::stream::pending())
    }

    /// Whether a part of a large batch costs the broker as much as all of it.
    fn reads_in_bulk(&self) -> bool {
        false
    }

    /// Drops whatever is kept for a source that will not be read again.
    fn forget(&self, id: SourceId);
}
