//! What one read shows, before it is compared with earlier ones.

use std::sync::Arc;
use std::time::Duration;

use crate::{Count, Warning};

/// All the queues of one source at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// One entry a queue.
    pub queues: Vec<QueueSample>,
    /// What the user should know about these counts.
    pub warnings: Vec<Warning>,
    /// The counts and counters show every item that passes through. So a push that they do not confirm can be ignored:
    /// it was about a key of the same name in another database.
    pub shows_traffic: bool,
    /// Pushes may have been lost since the sample before.
    pub missed_pushes: bool,
    /// Set where workers report their running jobs themselves.
    pub heartbeats: Option<Heartbeats>,
    /// A running total of the jobs that its workers have started, where they all report that.
    pub started: Option<u64>,
    /// Who holds its unfinished jobs.
    pub holders: Holders,
}

/// What a broker shows of who holds the jobs in flight.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Holders {
    /// This kind of source never shows it.
    #[default]
    NotShown,
    /// It could not be read this time, so the last answer stands.
    Unread,
    /// The broker refuses to show it. This is the cause and the fix.
    Refused(&'static str),
    /// Each worker that has a job.
    Found(Vec<Holder>),
}

/// A worker with a job, or with several, of which this is about the oldest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// Its host's name or address, or a name that has the host's in it.
    pub name: String,
    /// Stays the same for as long as the job does.
    pub job: u64,
    /// How long it has had the job, at least.
    pub busy_for: Duration,
    /// The job may have ended this long before the read.
    pub lag: Duration,
}

/// What the workers of a whole broker say of themselves. Only a workload's pods tell which of them are a source's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeats {
    /// Each worker that has been heard lately, in the order of [`Heartbeat::short_host`].
    pub workers: Arc<[Heartbeat]>,
    /// The queues' in-flight counts include the running jobs already.
    pub jobs_are_counted: bool,
}

/// One worker's latest report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    /// The name of its machine or pod.
    pub host: String,
    /// Jobs that it runs now.
    pub running: u64,
    /// Jobs that it has ever started.
    pub started: u64,
    /// For how long it has had a job and finished none.
    pub busy_for: Duration,
}

impl Heartbeat {
    /// Its host's name without a domain.
    pub fn short_host(&self) -> &str {
        self.host.split('.').next().unwrap_or_default()
    }
}

/// One queue at one moment. What the broker cannot show is unknown, never 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueSample {
    /// The queue or key, as the user named it.
    pub name: String,
    /// Whether the broker has it.
    pub presence: Presence,
    /// Items that a worker could take now.
    pub ready: u64,
    /// Items that a worker has taken and not finished.
    pub in_flight: Count,
    /// The broker has yet to show whether `in_flight` includes every running job.
    pub may_hide_jobs: bool,
    /// Delayed items whose time is past or less than the look-ahead away.
    pub due: u64,
    /// The part of `due` whose time is past.
    pub overdue: u64,
    /// How long until the next delayed item starts to count as due.
    pub next_due_in: Option<Duration>,
    /// Workers may take nothing from it.
    pub paused: bool,
    /// A scan is incomplete, so more may be ready or due than was counted.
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
    /// What the broker counts of the items that pass through.
    pub flow: Flow,
    /// The part of the work that may be waiting in a worker's buffer. `None` where workers take one job at a time.
    pub prefetched: Option<Count>,
    /// The most unacknowledged items that one consumer may hold, where the broker says. No limit is `u64::MAX`.
    pub prefetch_limit: Option<u64>,
}

/// Running totals for one queue. One that falls has been reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    /// Items that have joined the back of the queue.
    pub arrived: Option<Counter>,
    /// `arrived` leaves out items that came and went since the sample before.
    pub misses_arrivals: bool,
    /// Items that have been handed to a worker for the first time.
    pub delivered: Option<Counter>,
    /// Times that an item has been handed out again.
    pub redelivered: Option<u64>,
    /// Items do not leave in the order in which they came, as with priorities.
    pub is_unordered: bool,
}

impl QueueSample {
    /// Items that wait for a worker now. Only they have an age.
    pub fn waiting(&self) -> u64 {
        if self.paused { 0 } else { self.ready.saturating_add(self.overdue) }
    }

    /// Its part of a reading's depth.
    pub fn depth(&self) -> Count {
        if self.paused {
            return self.in_flight;
        }
        Count::read(self.ready.saturating_add(self.due), !self.lower_bound) + self.in_flight
    }

    /// Whether work was found in it.
    pub fn has_work(&self) -> bool {
        self.depth().least() > 0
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

/// A value that moves with activity.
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
