//! The wakes and pod stops of one HPA's workload.

use std::time::{Duration, Instant};

use crate::api::{Exit, Lookup, Stuck, WakeRecord};
use crate::instruments::{Measure, WakeMeter};
use crate::scaling::timeline::{Tracker, Wake, WakeCause};

/// A canary looks once a second, so it needs only the latest wakes...
const RECENT_WAKES: usize = 4;

/// ...and stops.
const STOPS_KEPT_FOR: Duration = Duration::from_secs(30);

/// The measures of a few wakes.
const MOST_PENDING_MEASURES: usize = 64;

pub struct WakeLog {
    pub recent_wakes: Vec<WakeRecord>,
    pub recent_stops: Vec<PodStop>,
    pub(in crate::store) tracker: Tracker,
    pub(in crate::store) meter: WakeMeter,
    /// What a leader measured while its Lease had lapsed. It counts only if no other replica took over.
    pub(in crate::store) pending_measures: Vec<Measure>,
    /// When a pod that has run was last heard of.
    pub(in crate::store) pod_heard_at: Option<Instant>,
    /// Whether the HPA reads any signal. `None` until the next tick after a change.
    pub(in crate::store) has_signals: Option<bool>,
    /// Why the replicas are being raised, until `/scale` shows whether they were.
    pub(in crate::store) expected_cause: Option<WakeCause>,
    pub(in crate::store) lookup: Option<Lookup>,
    /// The statuses have been searched for a wake that an earlier process left open.
    pub(in crate::store) is_resumed: bool,
}

/// A pod that has been stopped and deleted.
#[derive(Clone, Copy, Debug)]
pub struct PodStop {
    pub told_at: Instant,
    pub gone_at: Instant,
    pub exit: Exit,
    /// It was running a job of which the broker has no copy.
    pub was_busy: bool,
    /// Whether it ran a job could not be seen.
    pub was_unseen: bool,
}

impl WakeLog {
    pub fn open_wake(&self) -> Option<&Wake> {
        self.tracker.wake.as_deref()
    }

    /// Its replicas are known, and any wake that an earlier process left open has been taken up.
    pub fn is_caught_up(&self) -> bool {
        self.is_resumed
    }

    /// It sleeps, or no pod of its wake has been Ready yet.
    pub fn is_down(&self) -> bool {
        self.tracker.is_asleep() || self.open_wake().is_some_and(|wake| wake.has_been_ready() != Some(true))
    }

    pub fn heard_of_a_pod_since(&self, since: Instant) -> bool {
        self.pod_heard_at >= Some(since)
    }

    pub fn stuck(&self) -> Option<&Stuck> {
        self.open_wake()?.record.stuck.as_ref()
    }

    pub(in crate::store) fn new(meter: WakeMeter) -> Self {
        Self {
            recent_wakes: Vec::new(),
            recent_stops: Vec::new(),
            tracker: Tracker::default(),
            meter,
            pending_measures: Vec::new(),
            pod_heard_at: None,
            has_signals: None,
            expected_cause: None,
            lookup: None,
            is_resumed: false,
        }
    }

    pub(in crate::store) fn add_wake(&mut self, record: &WakeRecord) {
        record.keep_in(&mut self.recent_wakes, RECENT_WAKES);
    }

    pub(in crate::store) fn add_stop(&mut self, stop: PodStop) {
        self.recent_stops.retain(|earlier| stop.gone_at < earlier.gone_at + STOPS_KEPT_FOR);
        self.recent_stops.push(stop);
    }

    pub(in crate::store) fn add_measures(&mut self, measures: Vec<Measure>) {
        if self.pending_measures.len() < MOST_PENDING_MEASURES {
            self.pending_measures.extend(measures);
        }
    }

    pub(in crate::store) fn flush_measures(&mut self) {
        for measure in self.pending_measures.drain(..) {
            self.meter.observe(measure);
        }
    }
}
