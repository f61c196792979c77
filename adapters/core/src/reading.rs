//! What a sample means in the light of the ones before it.

use std::time::Duration;

use crate::{Bounded, Count, Warning};

/// The backlog of one source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Items that a worker could take now. Paused queues add none.
    pub ready: Count,
    /// Items being worked on.
    pub in_flight: Count,
    /// See [`QueueSample::may_hide_jobs`](crate::QueueSample::may_hide_jobs).
    pub may_hide_jobs: bool,
    /// Delayed items that are due. Paused queues add none.
    pub due: Count,
    /// The wait of the oldest waiting item.
    pub age: Age,
    /// How fast items come and go, where that can be counted.
    pub rates: Option<Rates>,
    /// Items that may be waiting in workers' buffers. `None` where workers take one job at a time.
    pub prefetched: Option<Count>,
    /// See [`QueueSample::prefetch_limit`](crate::QueueSample::prefetch_limit).
    pub prefetch_limit: Option<u64>,
    /// How long until the next delayed item starts to count as due.
    pub next_due_in: Option<Duration>,
    /// A counter shows that items were added or taken since the sample before.
    pub traffic: bool,
    /// See [`Sample::shows_traffic`](crate::Sample::shows_traffic).
    pub shows_traffic: bool,
    /// An item has left the queue since the sample before.
    pub taken: bool,
    /// How many queued items the counts prove to have gone since then, taken or not.
    pub departed: u64,
    /// How many items are done with since then, where every arrival was counted. Below 0, it corrects a late count.
    pub finished: Option<i64>,
    /// Each queue's own part.
    pub queues: Vec<QueueReading>,
    /// What the user should know about these counts.
    pub warnings: Vec<Warning>,
}

impl Reading {
    /// All unfinished work: ready, in flight and due.
    pub fn depth(&self) -> Count {
        self.ready + self.in_flight + self.due
    }

    /// Whether work was found.
    pub fn has_work(&self) -> bool {
        self.depth().least() > 0
    }
}

/// One queue's part of a [`Reading`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueReading {
    /// The queue or key.
    pub name: String,
    /// Items that a worker could take, were the queue not paused.
    pub ready: u64,
    /// Items being worked on.
    pub in_flight: Count,
    /// Delayed items that are due.
    pub due: u64,
    /// Workers may take nothing from it.
    pub paused: bool,
    /// This sample or an earlier one found the queue, or a trace of it.
    pub seen: bool,
}

/// Thousandths of an item a second, over the last minute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rates {
    /// Items that came.
    pub arrival_milli: u64,
    /// Items that were finished, or left in any other way.
    pub processing_milli: u64,
}

impl Rates {
    /// The arrival rate and the processing rate, in items a second.
    pub fn per_second(self) -> (f64, f64) {
        (self.arrival_milli as f64 / 1000.0, self.processing_milli as f64 / 1000.0)
    }
}

/// How long the oldest waiting item has waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Age {
    /// The figure to scale on and to show. `None` for a while, for a backlog that was there before the first read.
    pub value: Option<Duration>,
    /// What the samples prove. It has no upper bound for such a backlog.
    pub wait: Bounded<Duration>,
    /// Where it comes from.
    pub kind: AgeKind,
}

impl Default for Age {
    /// Nothing waits.
    fn default() -> Self {
        Self::exact(Duration::ZERO)
    }
}

impl Age {
    /// An age that is known.
    pub fn exact(value: Duration) -> Self {
        Self { value: Some(value), wait: Bounded::exactly(value), kind: AgeKind::Exact }
    }

    /// The age of the older of two items.
    pub fn older(self, other: Self) -> Self {
        let older = if self.value >= other.value { self } else { other };
        Self {
            value: self.value.and(other.value).and(older.value),
            wait: self.wait.max(other.wait),
            kind: if self.kind != other.kind && older.kind == AgeKind::Exact { AgeKind::Estimated } else { older.kind },
        }
    }
}

/// Where an age comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgeKind {
    /// A stored time at which the item became ready, or nothing waits.
    Exact,
    /// The counts of arrivals and departures, or a head that has not changed.
    Estimated,
    /// Departures could not be counted, so the true wait may be shorter.
    UpperBound,
}

impl AgeKind {
    /// The name in a status or in JSON output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "Exact",
            Self::Estimated => "Estimated",
            Self::UpperBound => "UpperBound",
        }
    }
}
