//! A policy's verdict and evidence, or the reason why its status cannot be trusted.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::api::{CanaryPolicySpec, CanaryPolicyStatus, Check, CheckResult, Key, Phase};
use crate::runtime::canary::{Evidence, Run, Unreadable, figures};

/// A run is saved at least once a minute. This allows for a restart, and for clocks that differ.
const MAX_TIME_BETWEEN_SAVES: SignedDuration = SignedDuration::from_mins(3);

const CHECK_THE_ADAPTER: &str = "Check that `queuewake serve` is running, and read its log.";

#[derive(Clone, Debug)]
pub struct CanaryReport {
    pub key: Key,
    pub uid: String,
    pub state: PolicyState,
    pub message: String,
    pub next_step: String,
    /// `None` if this release cannot decode it.
    pub spec: Option<CanaryPolicySpec>,
    /// Empty without a phase, so that no figure of another run is shown.
    pub status: CanaryPolicyStatus,
    pub run: Option<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyState {
    Phase(Phase),
    NoPhase(NoPhase),
}

/// Why there is no phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoPhase {
    NoStatus,
    Outdated,
    Unreadable,
    Deleted,
}

impl PolicyState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Phase(phase) => phase.name(),
            Self::NoPhase(NoPhase::NoStatus) => "NoStatus",
            Self::NoPhase(NoPhase::Outdated) => "Outdated",
            Self::NoPhase(NoPhase::Unreadable) => "Unreadable",
            Self::NoPhase(NoPhase::Deleted) => "Deleted",
        }
    }
}

impl CanaryReport {
    pub fn new(object: &DynamicObject, now: Timestamp) -> Self {
        let blank = Self {
            key: Key::new(&object.namespace().unwrap_or_default(), &object.name_any()),
            uid: object.uid().unwrap_or_default(),
            state: PolicyState::NoPhase(NoPhase::NoStatus),
            message: "the policy has no status: queuewake may not be running".into(),
            next_step: CHECK_THE_ADAPTER.into(),
            spec: CanaryPolicySpec::deserialize(&object.data["spec"]).ok(),
            status: CanaryPolicyStatus::default(),
            run: None,
        };
        let status = Option::<CanaryPolicyStatus>::deserialize(&object.data["status"]);
        let (Ok(status), Some(_)) = (status, &blank.spec) else {
            return blank.unreadable("this release cannot decode the policy: upgrade queuewake");
        };
        let mut status = status.unwrap_or_default();
        // An adapter that cannot read the evidence leaves the last phase in the status.
        if let Some(refusal) = status.conditions.iter().find(|condition| condition.reason == "EvidenceUnreadable") {
            return blank.unreadable(&refusal.message);
        }
        let Some(phase) = status.phase else { return blank };
        let run = match status.evidence.take().map_or(Err(Unreadable::Damaged), |it| Evidence::open(&it.unpack())) {
            Ok(evidence) => evidence.run,
            Err(why) => return blank.unreadable(&why.to_string()),
        };
        if status.observed_generation != object.metadata.generation {
            let message =
                "the status describes an earlier spec; if it does not catch up soon, queuewake may not be running";
            return blank.without_verdict(NoPhase::Outdated, message, CHECK_THE_ADAPTER);
        }
        if phase != run.as_ref().map_or(Phase::Baseline, |run| run.verdict.unwrap_or(Phase::Running)) {
            return blank.unreadable(&Unreadable::Damaged.to_string());
        }
        let mut message = status.message.take().unwrap_or_default();
        let mut next_step = status.next_step.take().unwrap_or_default();
        if phase == Phase::Running
            && let Some(run) = &run
        {
            let unsaved_for = now.duration_since(run.observed_until);
            if unsaved_for > MAX_TIME_BETWEEN_SAVES {
                let unsaved_for = figures::time(unsaved_for.as_mins() as f64 * 60.0);
                message = format!("nothing was saved for {unsaved_for}: queuewake may not be running");
                next_step = CHECK_THE_ADAPTER.into();
            }
        }
        Self { state: PolicyState::Phase(phase), message, next_step, status, run, ..blank }
    }

    pub fn deleted(self) -> Self {
        self.without_verdict(
            NoPhase::Deleted,
            "the policy was deleted during the wait",
            "Create it again for a new run.",
        )
    }

    fn unreadable(self, why: &str) -> Self {
        let next_step = "Use the latest release, here and in the cluster, or delete the policy and create it again.";
        self.without_verdict(NoPhase::Unreadable, why, next_step)
    }

    fn without_verdict(self, why: NoPhase, message: &str, next_step: &str) -> Self {
        Self {
            state: PolicyState::NoPhase(why),
            message: message.into(),
            next_step: next_step.into(),
            status: Default::default(),
            run: None,
            ..self
        }
    }

    pub fn has_passed(&self) -> bool {
        self.state == PolicyState::Phase(Phase::Passed)
    }

    /// The checks that were not skipped.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.status.checks.iter().filter(|check| check.result != CheckResult::Skipped)
    }

    pub fn skipped(&self) -> impl Iterator<Item = &Check> {
        self.status.checks.iter().filter(|check| check.result == CheckResult::Skipped)
    }
}

/// The number of wakes, counting one that is under way. The run keeps the details of only some.
pub fn total_wakes(run: &Run) -> u64 {
    run.cold_starts.count().saturating_add(run.open_wake.is_some().into()).max(run.wakes.len() as u64)
}

/// False for an empty list, so that a pipeline that names no policy does not pass.
pub fn all_passed(reports: &[CanaryReport]) -> bool {
    !reports.is_empty() && reports.iter().all(CanaryReport::has_passed)
}
