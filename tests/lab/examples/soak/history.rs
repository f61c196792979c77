//! What happened in a run, as seen from outside queuewake.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;

use crate::plan::Fault;
use crate::queues::Queue;

/// Seconds since the run began.
pub type Time = f64;

#[derive(Clone, Debug, Default, Serialize)]
pub struct History {
    pub outages: Vec<Outage>,
    pub messages: Vec<Message>,
    /// In order of time.
    pub counts: Vec<Count>,
    /// In order of time.
    pub samples: Vec<Sample>,
    pub stops: Vec<Stop>,
    pub lives: Vec<Life>,
    pub jobs: Vec<Job>,
    /// Each framework's replicas, whenever they changed.
    pub framework_replicas: BTreeMap<String, Vec<u32>>,
    /// Each policy's stored state, whenever it changed.
    pub canaries: BTreeMap<String, Vec<CanaryState>>,
    pub end: Time,
}

/// A framework's job, and how often its worker has noted its start and its end.
#[derive(Clone, Debug, Serialize)]
pub struct Job {
    pub framework: &'static str,
    pub record: PathBuf,
    pub sent: Time,
    pub starts: usize,
    pub ends: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CanaryState {
    pub started_at: Option<String>,
    pub verdict: Option<String>,
    pub wakes: u64,
}

/// A fault held for certain from `in_force` to `lifted`, and perhaps from `began` to `over`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Outage {
    pub fault: Fault,
    pub began: Time,
    pub in_force: Time,
    pub lifted: Time,
    pub over: Time,
}

#[derive(Clone, Debug, Serialize)]
pub struct Message {
    pub queue: Queue,
    pub body: String,
    /// When the broker confirmed it.
    pub sent: Time,
    /// When a worker first began it.
    pub started: Option<Time>,
    /// When a worker first finished it.
    pub done: Option<Time>,
}

/// A worker was told to stop while it ran a job.
#[derive(Clone, Debug, Serialize)]
pub struct Stop {
    pub queue: Queue,
    pub body: String,
    pub started: Time,
    pub at: Time,
}

/// A Deployment's new `spec.replicas`, which was written between `after` and `by`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Count {
    pub queue: Queue,
    pub replicas: u32,
    pub after: Time,
    pub by: Time,
}

/// What a queuewake process must not pile up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Anonymous resident memory, in KiB.
    Memory,
    Tasks,
    /// Open sockets.
    Connections,
    /// A histogram counts once.
    Series,
    /// The signals, brokers and HPAs that have a series.
    ObjectsWithSeries,
}

impl Measure {
    pub const ALL: [Self; 5] = [Self::Memory, Self::Tasks, Self::Connections, Self::Series, Self::ObjectsWithSeries];
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sample {
    pub at: Time,
    pub process: u32,
    /// In the order of [`Measure::ALL`].
    pub values: [u64; 5],
}

/// One process of a replica.
#[derive(Clone, Debug, Serialize)]
pub struct Life {
    pub replica: usize,
    pub end: Time,
    /// How it ended, if it was ready and then ended unasked or hung, or failed when asked to stop.
    pub crash: Option<String>,
    pub log: String,
}

/// The history so far, and the run's clock.
pub struct Recorder {
    start: (Instant, Timestamp),
    history: Mutex<History>,
}

impl Recorder {
    pub fn start() -> Self {
        Self { start: (Instant::now(), Timestamp::now()), history: Mutex::default() }
    }

    pub fn now(&self) -> Time {
        self.start.0.elapsed().as_secs_f64()
    }

    pub fn time_of(&self, wall: Timestamp) -> Time {
        wall.duration_since(self.start.1).as_secs_f64()
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    /// With the time of day, by which a line is found in the servers' logs.
    pub fn say(&self, line: impl std::fmt::Display) {
        println!("{} {:7.1}s  {line}", Timestamp::now().strftime("%T"), self.now());
    }
}
