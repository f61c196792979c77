//! What is known of one workload at one moment.

use jiff::Timestamp;

use super::spread::Bounds;
use super::stops::Stops;
use crate::api::WakeRecord;

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub at: Timestamp,
    /// `None` if there is no such HPA, or it reads no signal.
    pub min_replicas: Option<u32>,
    pub replicas: Option<u32>,
    /// `None` while a signal is stale or read only in part, or the replicas are unknown.
    pub sight: Option<Sight>,
    /// The workload's latest wakes, oldest first.
    pub wakes: Vec<WakeRecord>,
    /// Whether the latest of them, while it is open, has had a Ready pod. `None` where that cannot be seen.
    pub wake_is_up: Option<bool>,
    /// The HPA's target and signals, to tell when they become others.
    pub subject: String,
    /// Pods are still stopping, or items have left the queue and it is not yet known whether a pod took them.
    pub doubt: bool,
    /// Items that have left the queue, since the observation before, while no pod ran.
    pub lost: u64,
    /// The same where the pods could not be listed.
    pub perhaps_lost: u64,
    /// The pods that scale-downs have stopped since the observation before.
    pub stops: Stops,
    /// The latest results of the error rate and the saturation, or why there is none.
    pub dependency: [Option<Result<f64, String>>; 2],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sight {
    pub replicas: u32,
    /// At zero, and with `ScaledToZero=True` where the cluster has that condition.
    pub scaled_to_zero: bool,
    pub depth: u64,
    /// Some of the depth could be taken now.
    pub waiting: bool,
    /// There is work, or there was since the observation before.
    pub busy: bool,
    /// Items that were finished since the observation before, if they could be counted.
    pub finished: Option<u64>,
    /// Running jobs cannot be seen.
    pub is_unseen: bool,
    /// The oldest item's wait. Its upper bound allows for the time between readings, and in workers' prefetch.
    pub age: Bounds,
    /// How long a quiet workload stays up: linger, and then the HPA's scale-down window.
    pub sleeps_after: f64,
}

/// Seconds from one time to a later one.
pub fn seconds_between(earlier: Timestamp, later: Timestamp) -> f64 {
    later.duration_since(earlier).as_secs_f64().max(0.0)
}

/// Why a workload cannot be observed at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub cause: String,
    pub fix: String,
}
