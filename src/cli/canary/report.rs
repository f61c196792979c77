//! What a policy's status can be trusted to say.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::api::{CanaryPolicySpec, CanaryPolicyStatus, Check, CheckResult, Key, Phase};
use crate::runtime::canary::{Evidence, Run, Unreadable, words};

/// A run is saved at least once a minute. This allows for a restart, and for clocks that differ.
const SILENCE: SignedDuration = SignedDuration::from_mins(3);

const IS_IT_RUNNING: &str = "Check that `queuewake serve` is running, and read its log.";

#[derive(Clone, Debug)]
pub struct Report {
    pub key: Key,
    pub uid: String,
    pub standing: Standing,
    pub message: String,
    pub next_step: String,
    /// `None` if this release cannot decode it.
    pub spec: Option<CanaryPolicySpec>,
    /// Empty after a gap, so that no figure of another run is shown.
    pub status: CanaryPolicyStatus,
    pub run: Option<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Phase(Phase),
    Gap(Gap),
}

/// Why there is no phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    NoStatus,
    Outdated,
    Unreadable,
    Deleted,
}

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Phase(phase) => phase.name(),
            Self::Gap(Gap::NoStatus) => "NoStatus",
            Self::Gap(Gap::Outdated) => "Outdated",
            Self::Gap(Gap::Unreadable) => "Unreadable",
            Self::Gap(Gap::Deleted) => "Deleted",
        }
    }
}

impl Report {
    pub fn new(object: &DynamicObject, now: Timestamp) -> Self {
        let blank = Self {
            key: Key::new(&object.namespace().unwrap_or_default(), &object.name_any()),
            uid: object.uid().unwrap_or_default(),
            standing: Standing::Gap(Gap::NoStatus),
            message: "the policy has no status: queuewake may not be running".into(),
            next_step: IS_IT_RUNNING.into(),
            spec: CanaryPolicySpec::deserialize(&object.data["spec"]).ok(),
            status: CanaryPolicyStatus::default(),
            run: None,
        };
        let status = Option::<CanaryPolicyStatus>::deserialize(&object.data["status"]);
        let (Ok(status), Some(_)) = (status, &blank.spec) else {
            return blank.unreadable("this release cannot decode the policy: upgrade queuewake");
        };
        let mut status = status.unwrap_or_default();
        // The adapter may be older than this program, and then it leaves the last phase standing.
        if let Some(refusal) = status.conditions.iter().find(|condition| condition.reason == "EvidenceUnreadable") {
            return blank.unreadable(&refusal.message);
        }
        let Some(phase) = status.phase else { return blank };
        let run = match status.evidence.take().as_ref().map_or(Err(Unreadable::Damaged), Evidence::open) {
            Ok(evidence) => evidence.run,
            Err(why) => return blank.unreadable(&why.to_string()),
        };
        if status.observed_generation != object.metadata.generation {
            let message = "the status is of an earlier spec: if that lasts, queuewake may not be running";
            return blank.without_verdict(Gap::Outdated, message, IS_IT_RUNNING);
        }
        if phase != run.as_ref().map_or(Phase::Baseline, |run| run.verdict.unwrap_or(Phase::Running)) {
            return blank.unreadable(&Unreadable::Damaged.to_string());
        }
        let silence =
            run.as_ref().filter(|_| phase == Phase::Running).map(|run| now.duration_since(run.observed_until));
        let (message, next_step) = match silence.filter(|silence| *silence > SILENCE) {
            Some(silence) => {
                let silence = words::time(silence.as_mins() as f64 * 60.0);
                (format!("nothing was saved for {silence}: queuewake may not be running"), IS_IT_RUNNING.into())
            }
            None => (status.message.take().unwrap_or_default(), status.next_step.take().unwrap_or_default()),
        };
        Self { standing: Standing::Phase(phase), message, next_step, status, run, ..blank }
    }

    pub fn deleted(self) -> Self {
        self.without_verdict(Gap::Deleted, "the policy was deleted during the wait", "Create it again for a new run.")
    }

    fn unreadable(self, why: &str) -> Self {
        let next_step = "Use the latest release, here and in the cluster, or delete the policy and create it again.";
        self.without_verdict(Gap::Unreadable, why, next_step)
    }

    fn without_verdict(self, gap: Gap, message: &str, next_step: &str) -> Self {
        let (message, next_step) = (message.into(), next_step.into());
        Self { standing: Standing::Gap(gap), message, next_step, status: Default::default(), run: None, ..self }
    }

    pub fn has_passed(&self) -> bool {
        self.standing == Standing::Phase(Phase::Passed)
    }

    /// The checks that had something to go on.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.status.checks.iter().filter(|check| check.result != CheckResult::Skipped)
    }

    pub fn skipped(&self) -> impl Iterator<Item = &Check> {
        self.status.checks.iter().filter(|check| check.result == CheckResult::Skipped)
    }
}

/// How often work woke the workload, with a wake that is under way. The run keeps only some of them whole.
pub fn wakes_in_all(run: &Run) -> u64 {
    run.cold_starts.count().saturating_add(run.open_wake.is_some().into()).max(run.wakes.len() as u64)
}
