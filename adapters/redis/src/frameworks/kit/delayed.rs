//! Jobs that have a due time.

use std::time::Duration;

use futures::{join, try_join};
use queuewake_core::{QueueSample, ReadError};

use super::Queue;
use crate::{reply, time};

/// How much a score rises in a second.
#[derive(Clone, Copy)]
pub struct Unit(pub f64);

impl Unit {
    pub const SECONDS: Self = Self(1.0);
    pub const MILLIS: Self = Self(1e3);
}

/// Some jobs, by when they are due.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Delayed {
    /// Whenever they are due.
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
            // An overdue job that stays proves an age where the ready ones cannot.
            head: self.earliest.map(f64::to_bits).or(sample.head),
            exact_age,
            ..sample
        }
    }
}

fn wait(horizon: f64, due: f64) -> Option<Duration> {
    (due < time::PLAUSIBLE.end).then(|| time::between(horizon, due))
}

impl Queue<'_> {
    /// A sorted set that is this queue's alone, scored by due time. It costs the same whatever its size.
    pub async fn delayed(&self, key: &str, Unit(per_second): Unit) -> Result<Delayed, ReadError> {
        let members = self.count("ZCARD", key).await?;
        if members == 0 {
            return Ok(Delayed::default());
        }
        let (now, horizon) = (self.reader.now(), self.reader.horizon());
        let up_to = |time: f64| self.ask("ZCOUNT", key, ("-inf", time * per_second), reply::count);
        let (overdue, due) = try_join!(up_to(now), up_to(horizon))?;
        // The set may change between two commands.
        let due = due.max(overdue);
        let time_at = async |wanted: bool, rank: u64, what: &str| {
            let (what, range) = (format!("the {what} due time in {key:?}"), (rank, rank, "WITHSCORES"));
            let found = if wanted { self.fetch(&what, "ZRANGE", key, range).await? } else { return None };
            Some(reply::first_scored(&found)?.1 / per_second)
        };
        let wakes = self.waking && due > 0;
        let (earliest, next) =
            join!(time_at(overdue > 0 && !wakes, 0, "earliest"), time_at(members > due && !wakes, due, "next"));
        let next_due_in = next.and_then(|next| wait(horizon, next));
        Ok(Delayed { members: members.max(due), due, overdue, earliest, next_due_in, lower_bound: false })
    }
}
