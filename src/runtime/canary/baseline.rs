//! A rolling record of the workload while it never sleeps, and of what sleeping would have done.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::distribution::{Bounds, Distribution};
use super::observation::{Interval, seconds_between};

/// The window rolls in this many steps: half days, by default.
const SLICES: usize = 14;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    /// Oldest first, each with its start.
    slices: Vec<(Timestamp, BaselineTotals)>,
    /// The peak age of the busy period that is under way.
    peak: Option<Bounds>,
    quiet_seconds: f64,
}

/// Some stretch of the baseline, or all of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BaselineTotals {
    pub observed_seconds: f64,
    pub replica_seconds: f64,
    /// Time for which it would have been at zero.
    pub idle_seconds: f64,
    /// How often work would have woken it.
    pub wakes: u64,
    pub peaks: Distribution,
}

impl Baseline {
    pub fn observe(&mut self, at: Timestamp, interval: Interval, window: Duration) {
        let Some(measurement) = interval.measurement else { return };
        let window = window.as_secs_f64();
        if self.slices.last().is_none_or(|(start, _)| seconds_between(*start, at) >= window / SLICES as f64) {
            self.slices.retain(|(start, _)| seconds_between(*start, at) < window);
            self.slices.drain(..self.slices.len().saturating_sub(SLICES - 1));
            self.slices.push((at, BaselineTotals::default()));
        }
        let Some((_, record)) = self.slices.last_mut() else { return };
        record.observed_seconds += interval.seconds;
        record.replica_seconds += interval.seconds * f64::from(measurement.replicas);
        let would_sleep = self.quiet_seconds > measurement.sleeps_after;
        if measurement.busy {
            record.wakes = record.wakes.saturating_add(would_sleep.into());
            self.quiet_seconds = 0.0;
            self.peak = Some(self.peak.unwrap_or_default().max(measurement.age));
        } else {
            if would_sleep {
                record.idle_seconds += interval.seconds;
            }
            self.quiet_seconds += interval.seconds;
            if let Some(peak) = self.peak.take() {
                record.peaks.add(peak);
            }
        }
    }

    pub fn total(&self) -> BaselineTotals {
        let mut total = BaselineTotals::default();
        for (_, slice) in &self.slices {
            total.observed_seconds += slice.observed_seconds;
            total.replica_seconds += slice.replica_seconds;
            total.idle_seconds += slice.idle_seconds;
            total.wakes = total.wakes.saturating_add(slice.wakes);
            total.peaks.merge(&slice.peaks);
        }
        total
    }

    /// Ends the busy period that is under way, and gives the total for a run to be compared with.
    pub fn conclude(&mut self) -> BaselineTotals {
        if let (Some(peak), Some((_, record))) = (self.peak.take(), self.slices.last_mut()) {
            record.peaks.add(peak);
        }
        self.total()
    }
}
