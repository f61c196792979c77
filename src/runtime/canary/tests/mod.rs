//! The evaluator on simulated days: a simulated worker, and a policy that observes it.

mod evidence;
mod verdicts;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::distribution::Bounds;
use super::evidence::Evidence;
use super::observation::{Measurement, Observation};
use super::status;
use super::stops::Stops;
use crate::api::CheckResult::{self, Pass, Skipped};
use crate::api::{CanaryPolicySpec, CanaryPolicyStatus, ConditionBuilder, Now, Phase, WakeRecord};

const TICK: u64 = 5;
const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

/// A worker that gets one job in each period, and sleeps after five quiet minutes if it may.
#[derive(Clone, Copy)]
struct Worker {
    period: u64,
    job: u64,
    start: u64,
    may_sleep: bool,
}

const HEALTHY: Worker = Worker { period: 600, job: 30, start: 5, may_sleep: true };
const WARM: Worker = Worker { may_sleep: false, ..HEALTHY };
const IDLE: Worker = Worker { period: u64::MAX, ..HEALTHY };

fn time(second: u64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_secs(second as i64)
}

impl Worker {
    /// The first job comes one period after second 0.
    fn at(self, second: u64) -> Observation {
        let (since_job, has_job) = (second % self.period, second >= self.period);
        let start = if self.may_sleep { self.start } else { 0 };
        let (waiting, busy) = (has_job && since_job < start, has_job && since_job < start + self.job);
        let replicas = u32::from(!self.may_sleep || (has_job && since_job < start + self.job + 300));
        let age = if waiting { since_job as f64 } else { 0.0 };
        let wake = json!({
            "hpa": "orders", "trigger": "Direct", "summary": "", "raisedAt": time(second - since_job),
            "outcome": if waiting { "InProgress" } else { "Completed" },
            "wakeLatencySeconds": 0.02, "sleptSeconds": self.period.saturating_sub(start + self.job + 300),
            "coldStartSeconds": if waiting { None } else { Some(start) },
        });
        let measurement = Measurement {
            replicas,
            scaled_to_zero: replicas == 0,
            depth: busy.into(),
            waiting,
            busy,
            finished: Some((has_job && since_job == start + self.job).into()),
            is_unseen: false,
            age: Bounds { low: age, high: age + TICK as f64 },
            sleeps_after: 300.0,
        };
        let wakes = (has_job && self.may_sleep).then(|| serde_json::from_value::<WakeRecord>(wake).unwrap());
        let has_just_slept = has_job && self.may_sleep && since_job == start + self.job + 300;
        let min_replicas = Some(u32::from(!self.may_sleep));
        Observation {
            at: time(second),
            min_replicas,
            replicas: Some(replicas),
            stops: Stops { harmless: has_just_slept.into(), ..Stops::default() },
            measurement: Some(measurement),
            wake_is_up: waiting.then_some(false),
            wakes: wakes.into_iter().collect(),
            ..Default::default()
        }
    }
}

struct Trial {
    spec: CanaryPolicySpec,
    generation: i64,
    evidence: Evidence,
    second: u64,
}

impl Trial {
    fn new(more: Value) -> Self {
        let mut spec = json!({"hpa": "orders", "slo": "2m"});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Self {
            spec: serde_json::from_value(spec).unwrap(),
            generation: 1,
            evidence: Evidence::new("orders"),
            second: 0,
        }
    }

    fn run_for(self, worker: Worker, seconds: u64) -> Self {
        self.run_with(worker, seconds, |_| {})
    }

    fn run_with(mut self, worker: Worker, seconds: u64, mut change: impl FnMut(&mut Observation)) -> Self {
        for _ in 0..seconds / TICK {
            let mut observation = worker.at(self.second);
            change(&mut observation);
            self.evidence.observe(&self.spec, self.generation, observation);
            self.second += TICK;
        }
        self
    }

    /// Only what was stored is left when the next process starts, this much later.
    fn restart_after(mut self, seconds: u64) -> Self {
        self.evidence = Evidence::open(&self.status().evidence.unwrap().unpack()).unwrap();
        self.second += seconds;
        self
    }

    fn status(&self) -> CanaryPolicyStatus {
        let builder = ConditionBuilder { before: &[], generation: self.generation, now: Now::at(Default::default()) };
        status::render(&self.spec, &self.evidence, None, &builder)
    }

    fn result(&self, name: &str) -> CheckResult {
        self.status().checks.iter().find(|check| check.name == name).unwrap().result
    }

    /// The phase, and the checks that neither passed nor were skipped.
    fn outcome(&self) -> (Phase, Vec<(String, CheckResult)>) {
        let status = self.status();
        let others = status.checks.into_iter().filter(|check| !matches!(check.result, Pass | Skipped));
        (status.phase.unwrap(), others.map(|check| (check.name, check.result)).collect())
    }
}

fn only(phase: Phase, checks: &[(&str, CheckResult)]) -> (Phase, Vec<(String, CheckResult)>) {
    (phase, checks.iter().map(|(name, result)| ((*name).to_owned(), *result)).collect())
}
