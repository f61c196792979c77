//! All that is remembered for one policy, in the form in which its status stores it.
//!
//! The field names here, and in the types below them, are a stored format. Add fields with a default, and
//! for any other change raise `VERSION` and migrate in `Evidence::open`.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::baseline::Baseline;
use super::observation::{Observation, Sight, seconds_between};
use super::run::Run;
use super::spread::Bounds;
use super::verdict;
use crate::api::CanaryPolicySpec;

const VERSION: u64 = 1;

/// Observations come each second. After a longer gap than this, nobody was looking.
const LONGEST_GAP: f64 = 5.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    version: u64,
    hpa: String,
    /// Its target and signals.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    subject: String,
    observed_until: Option<Timestamp>,
    /// When nothing was last seen waiting. It bounds an age that a new process cannot.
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

/// The time since the observation before.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub seconds: f64,
    /// `None` unless the whole of it was in view.
    pub sight: Option<Sight>,
    /// It is no gap, whatever the brokers did.
    pub watched: bool,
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
        // A clock that steps back makes as much time doubtful as one that steps forward.
        let seconds =
            self.observed_until.replace(at).map_or(0.0, |before| at.duration_since(before).abs().as_secs_f64());
        if let Some(sight) = &mut observation.sight {
            if self.subject != observation.subject {
                self.run.take_if(|run| run.verdict.is_none());
                (self.subject, self.empty_at) = (observation.subject.clone(), None);
            }
            if let Some(most) = self.empty_at.map(|since| seconds_between(since, at) + LONGEST_GAP) {
                sight.age = Bounds { low: sight.age.low.min(most), high: sight.age.high.min(most) };
            }
            if !sight.waiting {
                self.empty_at =
                    Duration::try_from_secs_f64(sight.age.high).ok().and_then(|ago| at.checked_sub(ago).ok());
            }
        }
        let watched = seconds <= LONGEST_GAP;
        let step = Step { seconds, watched, sight: observation.sight.filter(|_| watched) };

        // A verdict outlasts the rollback that it asks for. A run that is cut short by one is void.
        let stays_up = observation.min_replicas > Some(0);
        self.run.take_if(|run| run.generation != generation || (stays_up && run.verdict.is_none()));
        if stays_up {
            self.baseline.observe(at, step, spec.baseline.window.0);
        }
        match &mut self.run {
            Some(run) if run.verdict.is_none() => {
                run.observe(&observation, step);
                verdict::conclude(spec, run, observation.doubt);
            }
            None if observation.min_replicas == Some(0) && observation.sight.is_some() => {
                self.run = Some(Run::begin(generation, at, self.baseline.conclude()));
            }
            _ => {}
        }
    }
}
