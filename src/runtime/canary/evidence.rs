//! All that is remembered for one policy, in the form in which its status stores it.
//!
//! The field names here, and in the types below them, are a stored format. Add fields with a default, and
//! for any other change raise `VERSION` and migrate in `Evidence::open`.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::baseline::Baseline;
use super::distribution::Bounds;
use super::observation::{Interval, Measurement, Observation, seconds_between};
use super::run::Run;
use super::verdict;
use crate::api::{CanaryPolicySpec, Phase};

const VERSION: u64 = 1;

/// Observations come each second. A longer gap than this, in seconds, counts as blind time.
const LONGEST_GAP: f64 = 5.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    version: u64,
    hpa: String,
    /// The HPA's target and signals.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    subject: String,
    observed_until: Option<Timestamp>,
    /// When the queue was last seen with nothing waiting. It limits the oldest age, which a new process may not know.
    empty_at: Option<Timestamp>,
    pub baseline: Baseline,
    pub run: Option<Run>,
}

/// Stored evidence that this release must leave alone.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("the evidence has format version {0}, and this release reads up to {VERSION}: upgrade queuewake")]
    Newer(u64),
    #[error("the evidence in the status is damaged: delete the policy and create it again")]
    Damaged,
}

impl Evidence {
    pub fn new(hpa: &str) -> Self {
        Self {
            version: VERSION,
            hpa: hpa.into(),
            subject: String::new(),
            observed_until: None,
            empty_at: None,
            baseline: Baseline::default(),
            run: None,
        }
    }

    pub fn open(stored: &Value) -> Result<Self, Unreadable> {
        match stored["version"].as_u64() {
            Some(version) if version > VERSION => Err(Unreadable::Newer(version)),
            _ => Self::deserialize(stored).map_err(|_| Unreadable::Damaged),
        }
    }

    pub fn observe(&mut self, spec: &CanaryPolicySpec, generation: i64, mut observation: Observation) {
        if self.hpa != spec.hpa {
            *self = Self::new(&spec.hpa);
        }
        let at = observation.at;
        // A clock that steps back leaves a gap, just as one that steps forward does.
        let seconds = self.observed_until.map_or(0.0, |before| at.duration_since(before).abs().as_secs_f64());
        self.observed_until = Some(at);
        if let Some(measurement) = &mut observation.measurement {
            self.restart_if_retargeted(&observation.target_and_signals);
            self.limit_age(measurement, at);
        }
        let is_continuous = seconds <= LONGEST_GAP;
        let interval = Interval {
            seconds,
            is_continuous,
            measurement: if is_continuous { observation.measurement } else { None },
        };

        // A new spec discards the run. Raising minReplicas discards only one that has no verdict yet.
        let stays_up = observation.min_replicas > Some(0);
        self.run.take_if(|run| run.generation != generation || (stays_up && run.verdict.is_none()));
        if stays_up {
            self.baseline.observe(at, interval, spec.baseline.window.0);
        }
        match &mut self.run {
            Some(run) if run.verdict.is_none() => {
                run.observe(&observation, interval);
                verdict::conclude(spec, run, observation.has_pending_outcome);
            }
            None if observation.min_replicas == Some(0) && observation.measurement.is_some() => {
                self.run = Some(Run::begin(generation, at, self.baseline.conclude()));
            }
            _ => {}
        }
    }

    pub fn verdict(&self) -> Option<Phase> {
        self.run.as_ref()?.verdict
    }

    fn restart_if_retargeted(&mut self, target_and_signals: &str) {
        if self.subject != target_and_signals {
            self.run.take_if(|run| run.verdict.is_none());
            self.subject = target_and_signals.into();
            self.empty_at = None;
        }
    }

    /// No item can have waited for longer than the time since the queue was last empty.
    fn limit_age(&mut self, measurement: &mut Measurement, at: Timestamp) {
        if let Some(empty_at) = self.empty_at {
            let most = seconds_between(empty_at, at) + LONGEST_GAP;
            measurement.age = Bounds { low: measurement.age.low.min(most), high: measurement.age.high.min(most) };
        }
        if !measurement.waiting {
            self.empty_at =
                Duration::try_from_secs_f64(measurement.age.high).ok().and_then(|ago| at.checked_sub(ago).ok());
        }
    }
}
