//! What a signal can read in Redis.

use crate::frameworks::{FrameworkFields, FrameworkSource};
use crate::layout::{Layout, ListSource, SortedSetSource, StreamSource};

/// One kind of queue in Redis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// Plain lists.
    List(ListSource),
    /// A consumer group of a stream.
    Stream(StreamSource),
    /// A sorted set.
    SortedSet(SortedSetSource),
    /// The queues of a job framework.
    Framework(FrameworkSource),
}

impl Source {
    pub(crate) fn layout(&self) -> &dyn Layout {
        match self {
            Self::List(list) => list,
            Self::Stream(stream) => stream,
            Self::SortedSet(set) => set,
            Self::Framework(framework) => framework.layout(),
        }
    }

    /// The queues or keys, as the user named them.
    pub fn names(&self) -> &[String] {
        self.layout().names()
    }

    /// Whether both take ready work from some key.
    pub fn shares_a_queue_with(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|source| source.layout().keys());
        ours.iter().any(|key| key.ready_work && theirs.iter().any(|other| other.name == key.name))
    }

    /// Whether an item can pass through and leave no key behind, so that a push is the only sign of the queue.
    pub fn leaves_no_trace(&self) -> bool {
        matches!(self, Self::List(_) | Self::SortedSet(_))
    }
}

impl FrameworkFields {
    /// The sources that are set.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        self.frameworks().map(Source::Framework)
    }
}
