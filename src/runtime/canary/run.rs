//! What one run has seen. Its size is bounded for any duration.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::baseline::BaselineTotals;
use super::distribution::{Bounds, Distribution, UNBOUNDED};
use super::observation::{Interval, Measurement, Observation, seconds_between};
use super::series::Series;
use super::stops::Stops;
use crate::api::{CanaryPolicySpec, Phase, Trigger, WakeOutcome, WakeRecord};

/// The wakes kept whole for the report: the latest few, and the slowest of the others. All are in the percentile.
const WAKES_KEPT: usize = 24;
const LATEST_KEPT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// Of the spec.
    pub generation: i64,
    pub started_at: Timestamp,
    pub observed_until: Timestamp,
    pub verdict: Option<Phase>,
    /// As it stood when the run began.
    pub baseline: BaselineTotals,
    pub blind_seconds: f64,
    pub idle_seconds: f64,
    pub replica_seconds: f64,
    /// The time in windows of `keepWarm`, by which the run is lengthened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warm_seconds: Option<f64>,
    pub reached_zero: bool,
    pub oldest: Bounds,
    /// The peak age of each busy period that has ended.
    peaks: Distribution,
    peak: Option<Bounds>,
    /// The longest that work has waited at zero replicas.
    pub longest_at_zero: f64,
    waiting_at_zero: Option<f64>,
    pub lost: u64,
    pub perhaps_lost: u64,
    /// `None` in a run that an earlier release began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stops: Option<Stops>,
    /// As last seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replicas: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unseen: bool,
    pub cold_starts: Distribution,
    /// How long work waited on wakes, in all.
    pub wake_wait: Bounds,
    pub short_sleeps: u64,
    /// Oldest first.
    pub wakes: Vec<WakeRecord>,
    /// The latest of those wakes has no cold start yet, and had lasted this long when last seen.
    pub open_wake: Option<f64>,
    pub drained: u64,
    pub drain_seconds: f64,
    depth: Option<u64>,
    /// The error rate and the saturation.
    pub dependency: [QueryHistory; 2],
    pub series: Series,
}

/// The results of one query.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueryHistory {
    pub highest: Option<f64>,
    pub unknown_seconds: f64,
    pub last_error: Option<String>,
}

impl Run {
    pub fn begin(generation: i64, at: Timestamp, baseline: BaselineTotals) -> Self {
        Self {
            generation,
            started_at: at,
            observed_until: at,
            baseline,
            stops: Some(Stops::default()),
            ..Self::default()
        }
    }

    pub fn elapsed(&self) -> f64 {
        seconds_between(self.started_at, self.observed_until)
    }

    /// How long the run is to last. The workload cannot sleep or wake while it is kept warm, so that time is added.
    pub fn planned_seconds(&self, spec: &CanaryPolicySpec) -> f64 {
        spec.duration.0.as_secs_f64() + self.warm_seconds.unwrap_or(0.0)
    }

    /// With the busy period that is under way.
    pub fn peaks(&self) -> Distribution {
        let mut peaks = self.peaks.clone();
        if let Some(peak) = self.peak {
            peaks.add(peak);
        }
        peaks
    }

    pub fn observe(&mut self, observation: &Observation, interval: Interval) {
        self.observed_until = observation.at;
        if observation.is_warm && interval.is_continuous {
            *self.warm_seconds.get_or_insert(0.0) += interval.seconds;
        }
        match interval.measurement {
            Some(measurement) => self.count_time(measurement, observation.wake_is_up == Some(false), interval.seconds),
            None => {
                self.blind_seconds += interval.seconds;
                self.waiting_at_zero = None;
                self.depth = None;
            }
        }
        // An age counts even right after a gap.
        if let Some(measurement) = observation.measurement {
            self.oldest = self.oldest.max(measurement.age);
            self.series.add(self.elapsed(), measurement.replicas, measurement.age);
            if measurement.busy {
                self.peak = Some(self.peak.unwrap_or_default().max(measurement.age));
            } else if let Some(peak) = self.peak.take() {
                self.peaks.add(peak);
            }
        }
        self.lost = self.lost.saturating_add(observation.lost);
        self.perhaps_lost = self.perhaps_lost.saturating_add(observation.perhaps_lost);
        self.observe_stops(observation, interval);
        self.observe_wakes(observation);
        self.observe_dependency(observation, interval);
    }

    fn observe_dependency(&mut self, observation: &Observation, interval: Interval) {
        for (query, result) in self.dependency.iter_mut().zip(&observation.dependency) {
            match result {
                Some(Ok(value)) => query.highest = Some(query.highest.map_or(*value, |highest| highest.max(*value))),
                Some(Err(error)) => query.last_error = Some(error.clone()),
                None => {}
            }
            if !(interval.is_continuous && matches!(result, Some(Ok(_)))) {
                query.unknown_seconds += interval.seconds;
            }
        }
    }

    fn count_time(&mut self, measurement: Measurement, starting: bool, seconds: f64) {
        self.replica_seconds += seconds * f64::from(measurement.replicas);
        self.reached_zero |= measurement.scaled_to_zero;
        if measurement.replicas == 0 {
            self.idle_seconds += seconds;
        }
        if measurement.replicas == 0 && measurement.waiting {
            let waited = self.waiting_at_zero.map_or(0.0, |so_far| so_far + seconds);
            self.waiting_at_zero = Some(waited);
            self.longest_at_zero = self.longest_at_zero.max(waited);
        } else {
            self.waiting_at_zero = None;
        }
        let had_work = self.depth > Some(0);
        self.depth = Some(measurement.depth);
        if had_work
            && measurement.replicas > 0
            && !starting
            && let Some(finished) = measurement.finished
        {
            self.drained = self.drained.saturating_add(finished);
            self.drain_seconds += seconds;
        }
    }

    fn observe_stops(&mut self, observation: &Observation, interval: Interval) {
        let Some(stops) = &mut self.stops else { return };
        stops.add(observation.stops);
        // It is unknown how the pods exited that stopped during a gap.
        let gone = self.replicas.zip(observation.replicas).map_or(0, |(before, now)| before.saturating_sub(now));
        if !interval.is_continuous && self.is_unseen {
            stops.add(Stops { unproven: gone.into(), ..Stops::default() });
        }
        self.replicas = observation.replicas.or(self.replicas);
        self.is_unseen = observation.measurement.map_or(self.is_unseen, |measurement| measurement.is_unseen);
    }

    fn observe_wakes(&mut self, observation: &Observation) {
        let by_work = |wake: &&WakeRecord| wake.trigger != Trigger::Other && wake.wake_latency_seconds.is_some();
        let started_at = self.started_at;
        for wake in observation.wakes.iter().filter(by_work).filter(|wake| wake.raised_at.0 >= started_at) {
            if let Some(kept) = self.wakes.iter_mut().find(|kept| kept.is_same_wake(wake)) {
                kept.clone_from(wake);
            } else if self.wakes.last().is_none_or(|last| last.raised_at < wake.raised_at) {
                self.close_wake(wake.raised_at.0, true);
                self.keep(wake.clone());
                self.open_wake = Some(0.0);
            }
        }
        // A wake that the store no longer tracks, as after a restart, has ended unobserved.
        let is_tracked =
            self.wakes.last().is_some_and(|last| observation.wakes.iter().any(|wake| wake.is_same_wake(last)));
        let is_over = if is_tracked { observation.wake_is_up == Some(true) } else { observation.measurement.is_some() };
        self.close_wake(observation.at, is_over);
        let still_starting = is_tracked && observation.wake_is_up == Some(false);
        if still_starting && let Some((lasted, wake)) = self.open_wake.as_mut().zip(self.wakes.last()) {
            *lasted = seconds_between(wake.raised_at.0, observation.at);
        }
    }

    /// Counts the open wake if its cold start is known, or is known never to become so.
    pub fn close_wake(&mut self, at: Timestamp, is_over: bool) {
        let (Some(lasted), Some(wake)) = (self.open_wake, self.wakes.last_mut()) else { return };
        let cold_start = match wake.judged_cold_start() {
            Some(seconds) => Bounds::exactly(seconds),
            // The wake may have lasted through the whole gap, so a restart cannot make a slow one look fast.
            None if is_over || wake.has_ended() => {
                wake.outcome = WakeOutcome::Unobserved;
                Bounds { low: lasted, high: seconds_between(wake.raised_at.0, at).max(lasted) }
            }
            None => return,
        };
        self.open_wake = None;
        // A wake that failed is given a time, but may never have come up.
        let has_failed = wake.cold_start_seconds.is_none() && wake.outcome.is_failure();
        self.cold_starts.add(Bounds { high: if has_failed { UNBOUNDED } else { cold_start.high }, ..cold_start });
        self.wake_wait =
            self.wake_wait.plus(cold_start).plus(Bounds::exactly(wake.wake_latency_seconds.unwrap_or(0.0)));
        let short = wake.slept_seconds.is_some_and(|slept| slept < cold_start.low);
        self.short_sleeps = self.short_sleeps.saturating_add(short.into());
    }

    fn keep(&mut self, wake: WakeRecord) {
        self.wakes.push(wake);
        if self.wakes.len() > WAKES_KEPT {
            let cold_start = |index: &usize| self.wakes[*index].judged_cold_start().unwrap_or(f64::MAX);
            let fastest = (0..self.wakes.len() - LATEST_KEPT).min_by(|a, b| cold_start(a).total_cmp(&cold_start(b)));
            self.wakes.remove(fastest.unwrap_or(0));
        }
    }
}
