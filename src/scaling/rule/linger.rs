//! How long workers are kept after their last sign of work.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use queuewake_core::Reading;

use super::values::Values;
use crate::api::{Metric, Milli};

/// Bridges the moments in which a job is on its way from one count to another.
pub const SHORT_LINGER: Duration = Duration::from_secs(30);

/// Stands in for the longest job. It is RabbitMQ's own default limit for one delivery.
pub const LONG_LINGER: Duration = Duration::from_mins(30);

/// The recent values are kept in this many steps a linger, so that their number is bounded.
const STEPS: u32 = 16;

/// The recent work of one signal.
#[derive(Clone, Debug, Default)]
pub struct Linger {
    /// `spec.linger`, by which the user says how long the longest job takes.
    pub configured: Option<Duration>,
    jobs_are_unseen: bool,
    work_at: Option<Instant>,
    traffic_at: Option<Instant>,
    /// The last time at which any number of jobs may have begun with no sign.
    gap_at: Option<Instant>,
    /// The time of the latest read, if the broker had yet to show whether running jobs can be seen.
    may_hide_jobs_at: Option<Instant>,
    /// How many items have been seen taken since a whole linger passed with none, and when the last was.
    taken: Option<(u64, Instant)>,
    depths: RecentHighs,
    desired_replicas: RecentHighs,
}

/// The highest values that a metric has had lately.
#[derive(Clone, Debug, Default)]
struct RecentHighs {
    last: Milli,
    /// The highest of each step, oldest first. A higher value replaces the lower ones before it.
    highs: VecDeque<High>,
}

#[derive(Clone, Copy, Debug)]
struct High {
    value: Milli,
    began: Instant,
    last_seen: Instant,
}

impl RecentHighs {
    fn add(&mut self, read: Milli, kept_for: Duration, now: Instant) {
        // What the last read found may have been taken only a moment ago.
        let value = read.max(std::mem::replace(&mut self.last, read));
        self.highs.retain(|high| now < high.last_seen + kept_for && high.value >= value);
        if value == Milli::ZERO {
            return;
        }
        match self.highs.back_mut() {
            Some(high) if now < high.began + kept_for / STEPS => high.last_seen = now,
            _ => self.highs.push_back(High { value, began: now, last_seen: now }),
        }
    }
}

impl Linger {
    pub fn duration(&self) -> Duration {
        self.configured.unwrap_or(if self.jobs_are_unseen { LONG_LINGER } else { SHORT_LINGER })
    }

    /// The stable name of why it is that long.
    pub fn reason(&self) -> &'static str {
        match self.configured {
            Some(_) => "Set",
            None if self.jobs_are_unseen => "InFlightUnseen",
            None => "InFlightSeen",
        }
    }

    /// The linger where no job can be running.
    pub fn without_jobs(&self) -> Duration {
        self.configured.unwrap_or(SHORT_LINGER)
    }

    pub fn is_unseen(&self) -> bool {
        self.jobs_are_unseen
    }

    pub(super) fn read(&mut self, values: Values, reading: &Reading, now: Instant) {
        let in_flight = reading.in_flight;
        self.may_hide_jobs_at = reading.may_hide_jobs.then_some(now);
        // An unfinished read cannot tell whether running jobs are visible.
        if !in_flight.is_unread() {
            if in_flight.is_unseen() && !self.jobs_are_unseen {
                self.saw_gap(now);
            }
            self.jobs_are_unseen = in_flight.is_unseen();
        }
        if values.depth > Milli::ZERO {
            self.work_at = Some(now);
        }
        // Kept for the longest that the linger can become, since it is often learnt late that jobs are unseen.
        let kept_for = self.configured.unwrap_or(LONG_LINGER);
        self.depths.add(values.depth, kept_for, now);
        self.desired_replicas.add(values.of(Metric::DesiredReplicas), kept_for, now);
    }

    pub fn saw_traffic(&mut self, at: Instant) {
        self.traffic_at = self.traffic_at.max(Some(at));
    }

    pub fn saw_taken(&mut self, items: u64, now: Instant) {
        if items > 0 {
            self.taken = Some((self.taken_unseen(now).saturating_add(items), now));
        }
    }

    /// How many of the items that were seen taken may still be running unseen.
    pub fn taken_unseen(&self, now: Instant) -> u64 {
        match self.taken {
            Some((items, at)) if self.jobs_are_unseen && now < at + self.duration() => items,
            _ => 0,
        }
    }

    /// Until now, jobs may have begun with no sign.
    pub fn saw_gap(&mut self, now: Instant) {
        self.gap_at = Some(now);
    }

    /// When work or traffic was last seen.
    pub fn active_at(&self) -> Option<Instant> {
        self.work_at.max(self.traffic_at)
    }

    /// When it ends, if that is later than now. Only work that was counted lingers at zero replicas.
    pub fn until(&self, is_awake: bool, now: Instant) -> Option<Instant> {
        let until = if is_awake {
            self.active_at().max(self.gap()).map(|at| at + self.duration())
        } else {
            self.work_at.map(|at| at + self.without_jobs())
        };
        until.filter(|until| *until > now)
    }

    /// What jobs that run unseen may add to a metric: its highest value within the linger, or any after a gap.
    pub fn unseen_work(&self, metric: Metric, now: Instant) -> Milli {
        let recent = if metric == Metric::DesiredReplicas { &self.desired_replicas } else { &self.depths };
        let lingers = |at: Instant| now < at + self.duration();
        if self.gap().is_some_and(lingers) {
            Milli::count(u64::MAX)
        } else if self.jobs_are_unseen {
            recent.highs.iter().find(|high| lingers(high.last_seen)).map_or(Milli::ZERO, |high| high.value)
        } else {
            Milli::ZERO
        }
    }

    /// A gap matters only where running jobs cannot be seen. A read that may hide some counts as one.
    fn gap(&self) -> Option<Instant> {
        if self.jobs_are_unseen { self.gap_at } else { self.may_hide_jobs_at }
    }
}
