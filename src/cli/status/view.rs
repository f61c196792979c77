//! Joins each signal to the workloads that it scales.

use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;

use super::arithmetic::{self, Proposal};
use super::fetch::StatusSnapshot;
use super::signal::CheckedSignal;
use crate::api::{Key, QueueSignalStatus, ScaleTarget, State, WakeRecord};
use crate::cli::canary;
use crate::scaling::workload::{self, Fault, Hpa, Labels, fault_of};

const SLEEPER: &str = "it is asleep, not stopped: the HPA waits until queuewake has woken it";

pub struct SignalView<'a> {
    pub signal: CheckedSignal<'a>,
    pub workloads: Vec<WorkloadView<'a>>,
}

pub struct WorkloadView<'a> {
    pub hpa: &'a str,
    pub target: &'a ScaleTarget,
    pub replicas: Option<u32>,
    pub min_replicas: u32,
    pub max_replicas: u32,
    /// What the HPA's last sync chose, unless it failed.
    pub desired_replicas: Option<u32>,
    pub asleep_since: Option<Timestamp>,
    pub last_wake: Option<WakeRecord>,
    pub canaries: Vec<CanaryPhase>,
    pub proposals: Vec<Proposal>,
    /// What else affects the HPA's choice.
    pub notes: Vec<String>,
    pub fault: Option<ScalingFault>,
}

pub struct CanaryPhase {
    pub policy: String,
    pub phase: &'static str,
}

/// Something that keeps a signal from scaling its workload.
#[derive(Clone)]
pub struct ScalingFault {
    /// The name of `doctor`'s finding for it.
    pub name: String,
    pub cause: String,
}

pub fn signals(snapshot: &StatusSnapshot, now: Timestamp) -> Vec<SignalView<'_>> {
    let view = |key| {
        let signal = CheckedSignal::new(snapshot, key, now);
        let workloads = snapshot.workloads.of_signal(Labels { key, labels: signal.object.labels() }).into_iter();
        let workloads = workloads.map(|(hpa, it)| WorkloadView::new(snapshot, &signal, hpa, it, now)).collect();
        SignalView { signal, workloads }
    };
    snapshot.shown.iter().map(view).collect()
}

impl SignalView<'_> {
    pub fn is_fine(&self) -> bool {
        self.signal.problem.is_none() && self.signal.status.state != Some(State::Stale) && self.faults().is_empty()
    }

    pub fn faults(&self) -> Vec<ScalingFault> {
        let status = &self.signal.status;
        let mut faults = Vec::new();
        for condition in &status.conditions {
            let name = match (&*condition.type_, &*condition.status, &*condition.reason) {
                ("DirectWake", _, "NoHPA") => "NoHpa",
                ("Held", "True", name @ "SecretUnreadable") => name,
                ("Held", "True", _) if status.state == Some(State::Stale) => "SignalHeld",
                ("DirectSleep", "False", reason) if !matches!(reason, "NoHPA" | "LeftToHPA") => "CannotSleep",
                // A pin is deliberate, so it is no fault.
                (name @ ("Stranded" | "WakeStuck"), "True", reason) if reason != "Pinned" => name,
                _ => continue,
            };
            faults.push(ScalingFault { name: name.into(), cause: condition.message.clone() });
        }
        faults.extend(self.workloads.iter().filter_map(|workload| workload.fault.clone()));
        faults
    }
}

impl<'a> WorkloadView<'a> {
    fn new(
        snapshot: &'a StatusSnapshot,
        signal: &CheckedSignal,
        key: &'a Key,
        workload: &'a workload::Workload,
        now: Timestamp,
    ) -> Self {
        let hpa = &workload.hpa;
        let object = &snapshot.hpas[key];
        let last_wake = signal.status.wakes.iter().rfind(|wake| wake.hpa == key.name).cloned();
        // The time of the HPA's last change counts only if the HPA itself took the workload to zero.
        let asleep_since = hpa
            .counts
            .filter(|counts| workload.is_asleep() && counts.desired == 0 && !hpa.scaling_disabled)
            .and_then(|counts| counts.scaled_at)
            .or_else(|| directly_asleep_since(object, hpa, &signal.status).filter(|_| workload.is_asleep()))
            .filter(|at| last_wake.as_ref().is_none_or(|wake| wake.raised_at.0.as_second() <= at.as_second()));
        let proposals = hpa.metrics.iter().map(|metric| {
            let neighbours = snapshot.signals.range(key.sibling("")..).take_while(|it| it.0.namespace == key.namespace);
            let selected = neighbours.filter(|(key, it)| metric.route.selects(Labels { key, labels: it.labels() }));
            let selected: Vec<_> = selected.map(|(key, _)| CheckedSignal::new(snapshot, key, now)).collect();
            arithmetic::explain(metric, &selected, signal.key, workload.replicas)
        });
        let is_sleeper = workload.is_asleep() && signal.status.sleepers.contains(&hpa.target.for_kubectl());
        let policies = snapshot.policies.get(key).into_iter().flatten();
        Self {
            hpa: &key.name,
            target: &hpa.target,
            replicas: workload.replicas,
            min_replicas: hpa.min_replicas,
            max_replicas: u32::try_from(object.spec.max_replicas).unwrap_or(0),
            desired_replicas: hpa.counts.filter(|counts| counts.computed).map(|counts| counts.desired),
            asleep_since,
            last_wake,
            canaries: policies
                .map(|policy| CanaryPhase { policy: policy.name_any(), phase: canary::phase(policy, now) })
                .collect(),
            proposals: proposals.collect(),
            fault: fault_of(object).map(|(fault, cause)| match fault {
                Fault::CannotScale if workload.replicas.is_none() => {
                    ScalingFault { name: "TargetMissing".into(), cause }
                }
                _ => ScalingFault { name: format!("{fault:?}"), cause },
            }),
            notes: if is_sleeper && hpa.scaling_disabled {
                vec![SLEEPER.into()]
            } else {
                notes(object, hpa.metrics.len())
            },
        }
    }
}

fn notes(hpa: &HorizontalPodAutoscaler, our_metrics: usize) -> Vec<String> {
    let mut notes = Vec::new();
    if hpa.spec.metrics.iter().flatten().count() > our_metrics {
        notes.push("it also has metrics that are not queuewake's, which may ask for more".into());
    }
    for condition in hpa.status.iter().flat_map(|status| status.conditions.iter().flatten()) {
        let Some(reason) = &condition.reason else { continue };
        let limits_scaling = match condition.type_.as_str() {
            "ScalingLimited" => condition.status == "True",
            "AbleToScale" | "ScalingActive" => condition.status == "False" || reason.ends_with("Stabilized"),
            _ => false,
        };
        if limits_scaling {
            notes.push(format!("{reason}: {}", condition.message.as_deref().unwrap_or_default()));
        }
    }
    notes
}

/// The HPA notes at its next sync that a workload is at a zero which it did not make.
fn directly_asleep_since(object: &HorizontalPodAutoscaler, hpa: &Hpa, status: &QueueSignalStatus) -> Option<Timestamp> {
    let is_sleeper = hpa.scaling_disabled && status.sleepers.contains(&hpa.target.for_kubectl());
    let mut conditions = object.status.as_ref().filter(|_| is_sleeper)?.conditions.iter().flatten();
    Some(conditions.find(|condition| condition.type_ == "ScalingActive")?.last_transition_time.as_ref()?.0)
}
