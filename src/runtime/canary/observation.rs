//! What is known of one workload at one moment.

use jiff::Timestamp;

use super::distribution::Bounds;
use super::stops::Stops;
use crate::api::WakeRecord;

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub at: Timestamp,
    /// The HPA's minimum, or 0 with `sleep: Direct`. `None` if there is no such HPA, or it reads no signal.
    pub min_replicas: Option<u32>,
    /// A window of `keepWarm` is open.
    pub is_warm: bool,
    pub replicas: Option<u32>,
    /// `None` while a signal is stale or read only in part, or the replicas are unknown.
    pub measurement: Option<Measurement>,
    /// The workload's latest wakes, oldest first.
    pub wakes: Vec<WakeRecord>,
    /// Whether the latest of them, while it is open, has had a Ready pod. `None` where that cannot be seen.
    pub wake_is_up: Option<bool>,
    /// To notice when the HPA's target or signals change.
    pub target_and_signals: String,
    /// Pods are still stopping, or items have left the queue and it is not yet known whether a pod took them.
    pub has_pending_outcome: bool,
    /// Items that have left the queue, since the previous observation, while no pod ran.
    pub lost: u64,
    /// The same where the pods could not be listed.
    pub perhaps_lost: u64,
    /// The pods that scale-downs have stopped since the previous observation.
    pub stops: Stops,
    /// The latest results of the error rate and the saturation, or why there is none.
    pub dependency: QueryResults,
}

/// Of the error rate and the saturation, in that order. `None` where there is no query, or no answer yet.
pub type QueryResults = [Option<Result<f64, String>>; 2];

/// The workload and its queues, while all its signals are fresh.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measurement {
    pub replicas: u32,
    /// At zero by `sleep: Direct`, or by the HPA and with `ScaledToZero=True` where the cluster has that condition.
    pub scaled_to_zero: bool,
    pub depth: u64,
    /// Some of the depth could be taken now.
    pub waiting: bool,
    /// There is work, or there was since the previous observation.
    pub busy: bool,
    /// Items that were finished since the previous observation, if they could be counted.
    pub finished: Option<u64>,
    /// Running jobs cannot be seen.
    pub is_unseen: bool,
    /// The oldest item's wait. Its upper bound allows for the time between readings, and in workers' prefetch.
    pub age: Bounds,
    /// How long a quiet workload stays up: linger, and then `sleepAfter` or the HPA's scale-down window.
    pub sleeps_after: f64,
}

/// The time since the previous observation.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub seconds: f64,
    /// `None` after a gap, or without fresh readings.
    pub measurement: Option<Measurement>,
    /// queuewake was observing throughout, even if a broker could not be read.
    pub is_continuous: bool,
}

/// Seconds from one time to a later one.
pub fn seconds_between(earlier: Timestamp, later: Timestamp) -> f64 {
    later.duration_since(earlier).as_secs_f64().max(0.0)
}

/// Why a workload cannot be observed at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotObservable {
    pub cause: String,
    pub fix: String,
}
