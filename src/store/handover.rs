//! The age that an earlier process left in a signal's status.

use std::time::{Duration, Instant};

use kube::api::ObjectMeta;
use queuewake_core::{AgeKind, Sample, StoredAge};

use crate::api::{Now, QueueSignalStatus};

/// The status of a backlog that moves is written more often than this.
const RECENT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug)]
pub struct Handover {
    age: StoredAge,
    read_at: Instant,
    ready: u64,
}

impl Handover {
    pub fn of(metadata: &ObjectMeta, status: &QueueSignalStatus, now: Now) -> Option<Self> {
        let since = status.oldest_since.as_ref().filter(|_| status.observed_generation == metadata.generation)?;
        let is_upper_bound = status.age_kind.as_deref() == Some(AgeKind::UpperBound.name());
        Some(Self {
            age: StoredAge { since: now.instant_of(since.0), is_upper_bound },
            read_at: now.instant_of(status.read_at.as_ref()?.0),
            ready: status.ready?.try_into().ok()?,
        })
    }

    /// An old status is about this backlog only if that has stood still.
    pub fn age_for(self, first: &Sample, now: Instant) -> Option<StoredAge> {
        let ready = first.queues.iter().map(|queue| queue.ready).fold(0, u64::saturating_add);
        (now < self.read_at + RECENT || ready == self.ready).then_some(self.age)
    }
}
