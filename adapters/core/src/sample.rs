//! What one read shows, before it is compared with earlier ones.

use std::time::Duration;

/// All the queues of one source at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// One entry a queue.
    pub queues: Vec<QueueSample>,
    /// What the user should know about these counts.
    pub warnings: Vec<Warning>,
}

/// One queue at one moment. What the broker cannot show is `None`, never 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueSample {
    /// The queue or key, as the user named it.
    pub name: String,
    /// Whether the broker has it.
    pub presence: Presence,
    /// Items that a worker could take now.
    pub ready: u64,
    /// Items that a worker has taken and not finished.
    pub in_flight: Option<u64>,
    /// Delayed items whose time is past or less than the look-ahead away.
    pub due: u64,
    /// The part of `due` whose time is past.
    pub overdue: u64,
    /// How long until the next delayed item starts to count as due.
    pub next_due_in: Option<Duration>,
    /// Workers may take nothing from it.
    pub paused: bool,
    /// A scan stopped at its bound, so there may be more work than was counted.
    pub lower_bound: bool,
    /// How much older than the read the count of waiting items may be.
    pub count_lag: Duration,
    /// The wait of the oldest waiting item, from a stored time at which it became ready.
    pub exact_age: Option<Duration>,
    /// A fingerprint of the oldest waiting item.
    pub head: Option<u64>,
    /// Changes whenever a worker takes an item.
    pub taken: Option<Counter>,
    /// Changes whenever an item is added.
    pub published: Option<Counter>,
    /// How many consumers are attached.
    pub consumers: Option<u64>,
}

impl QueueSample {
    /// Items that wait for a worker now. Only they have an age.
    pub fn waiting(&self) -> u64 {
        if self.paused { 0 } else { self.ready.saturating_add(self.overdue) }
    }

    /// Whether it makes a reading's depth more than 0.
    pub fn has_work(&self) -> bool {
        self.in_flight > Some(0) || (!self.paused && (self.ready > 0 || self.due > 0 || self.lower_bound))
    }
}

/// Whether a broker has a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    /// The queue, or a lasting trace of it, is there.
    #[default]
    Present,
    /// No trace of it, on a broker where an empty queue leaves none. It reads as empty.
    NoTrace,
    /// It does not exist, on a broker where queues are declared. The signal says what that means.
    Missing,
}

/// A value that moves with activity. Only whether it moved is used, so a reset does no harm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    /// The value.
    pub value: u64,
    /// How much older than the read the value may be.
    pub lag: Duration,
}

impl Counter {
    /// A value that is right at the moment of the read.
    pub fn live(value: u64) -> Self {
        Self { value, lag: Duration::ZERO }
    }
}

/// Something that the user should know about a read that succeeded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// A stable name in UpperCamelCase.
    pub reason: &'static str,
    /// The risk and the fix. It holds no count or time, since each new wording is a status write.
    pub message: String,
}

impl Warning {
    /// A warning with the given reason.
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}
