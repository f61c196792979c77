//! Jobs that have a due time.

use std::time::Duration;

use queuewake_core::QueueSample;

use crate::time;

/// How much a score rises in a second.
#[derive(Clone, Copy)]
pub struct ScoreScale(pub f64);

impl ScoreScale {
    pub const SECONDS: Self = Self(1.0);
    pub const MILLIS: Self = Self(1e3);
}

/// Some jobs, by when they are due.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Delayed {
    /// All of them, due or not.
    pub members: u64,
    /// Past, or within the look-ahead.
    pub due: u64,
    pub overdue: u64,
    /// The due time of the most overdue, in seconds since 1970.
    pub earliest: Option<f64>,
    /// How long until one more counts as due.
    pub next_due_in: Option<Duration>,
    pub lower_bound: bool,
}

impl Delayed {
    /// From due times in rising order.
    pub(super) fn of(times: &[f64], now: f64, horizon: f64) -> Self {
        let [overdue, due] = [now, horizon].map(|limit| times.partition_point(|&time| time <= limit));
        Self {
            members: times.len() as u64,
            due: due as u64,
            overdue: overdue as u64,
            earliest: times[..overdue].first().copied(),
            next_due_in: times.get(due).and_then(|&next| wait(horizon, next)),
            lower_bound: false,
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            members: self.members.saturating_add(other.members),
            due: self.due.saturating_add(other.due),
            overdue: self.overdue.saturating_add(other.overdue),
            earliest: self.earliest.into_iter().chain(other.earliest).reduce(f64::min),
            next_due_in: self.next_due_in.into_iter().chain(other.next_due_in).min(),
            lower_bound: self.lower_bound || other.lower_bound,
        }
    }

    /// Adds these jobs to a sample that has its ready jobs and their age. An age is exact only if both parts are.
    pub fn add_to(self, sample: QueueSample, now: f64) -> QueueSample {
        let ours = self.earliest.and_then(|earliest| time::age(earliest, now));
        let exact_age = match (sample.ready > 0 || sample.overdue > 0, self.overdue > 0) {
            (true, true) => sample.exact_age.zip(ours).map(|(a, b)| a.max(b)),
            (true, false) => sample.exact_age,
            (false, _) => ours,
        };
        QueueSample {
            due: sample.due.saturating_add(self.due),
            overdue: sample.overdue.saturating_add(self.overdue),
            next_due_in: sample.next_due_in.into_iter().chain(self.next_due_in).min(),
            lower_bound: sample.lower_bound || self.lower_bound,
            // The most overdue job makes the better head: its due time identifies it, where ready jobs may look alike.
            head: self.earliest.map(f64::to_bits).or(sample.head),
            exact_age,
            ..sample
        }
    }
}

/// How long until a job counts as due. `None` for a score that stands for "never".
pub(super) fn wait(horizon: f64, due: f64) -> Option<Duration> {
    if due < time::PLAUSIBLE.end { Some(time::between(horizon, due)) } else { None }
}
