//! What the statuses can be trusted to say, joined to the workloads.

use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use super::arithmetic::{self, Sum};
use super::fetch::Snapshot;
use crate::api::{Key, QueueSignalStatus, ScaleTarget, State, WakeRecord};
use crate::cli::canary;
use crate::scaling::workload::{self, Fault, Labels, fault_of};

/// Why a status is not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Problem {
    NoLeader,
    NoStatus,
    Outdated,
    Unreadable,
}

impl Problem {
    pub fn cause(self) -> &'static str {
        match self {
            Self::NoLeader => "no replica of queuewake leads, so its status may be out of date",
            Self::NoStatus => "it has no status yet: if that lasts, read queuewake's log",
            Self::Outdated => "its status is of an earlier spec: if that lasts, read queuewake's log",
            Self::Unreadable => "this release cannot decode its status: upgrade queuewake",
        }
    }
}

pub struct Signal<'a> {
    pub key: &'a Key,
    pub object: &'a DynamicObject,
    pub problem: Option<Problem>,
    /// `None` if the Lease does not tell.
    pub is_current: Option<bool>,
    /// With a problem it keeps only the wakes that have ended, which stay true.
    pub status: QueueSignalStatus,
    pub age_seconds: Option<f64>,
    pub workloads: Vec<Workload<'a>>,
}

pub struct Workload<'a> {
    pub hpa: &'a str,
    pub target: &'a ScaleTarget,
    pub replicas: Option<u32>,
    pub min_replicas: u32,
    pub max_replicas: u32,
    /// What the HPA's last sync chose, unless it failed.
    pub desired_replicas: Option<u32>,
    pub asleep_since: Option<Timestamp>,
    pub last_wake: Option<WakeRecord>,
    /// Each policy's name and phase.
    pub canaries: Vec<(String, &'static str)>,
    pub sums: Vec<Sum>,
    /// What else bears on the HPA's choice.
    pub remarks: Vec<String>,
    /// Why the HPA is not scaling: a finding's name, and the cause.
    pub fault: Option<(String, String)>,
}

pub fn signals(snapshot: &Snapshot, now: Timestamp) -> Vec<Signal<'_>> {
    let joined = |key| {
        let mut signal = Signal::alone(snapshot, key, now);
        let workloads = snapshot.workloads.of_signal(signal.labels()).into_iter();
        signal.workloads = workloads.map(|(hpa, it)| Workload::new(snapshot, &signal, hpa, it, now)).collect();
        signal
    };
    snapshot.shown.iter().map(joined).collect()
}

impl<'a> Signal<'a> {
    fn alone(snapshot: &'a Snapshot, key: &'a Key, now: Timestamp) -> Self {
        let object = &snapshot.signals[key];
        let decoded = Option::<QueueSignalStatus>::deserialize(&object.data["status"]).map(Option::unwrap_or_default);
        let problem = match &decoded {
            Err(_) => Some(Problem::Unreadable),
            Ok(status) if status.state.is_none() && !object.data["status"]["state"].is_null() => {
                Some(Problem::Unreadable)
            }
            Ok(status) if status.state.is_none() => Some(Problem::NoStatus),
            Ok(status) if status.observed_generation != object.metadata.generation => Some(Problem::Outdated),
            Ok(_) => (snapshot.leader.is_present() == Some(false)).then_some(Problem::NoLeader),
        };
        let mut status = decoded.unwrap_or_default();
        if problem.is_some() {
            let wakes = status.wakes.into_iter().filter(WakeRecord::has_ended).collect();
            status = QueueSignalStatus { wakes, ..Default::default() };
        }
        // An item that goes on waiting causes no write, so the stored age falls behind.
        let waited = status.oldest_since.as_ref().map(|since| now.duration_since(since.0).as_secs() as f64);
        let age_seconds = status.oldest_age_seconds.map(|read| read.max(waited.unwrap_or(0.0)));
        let is_current = if problem.is_some() { Some(false) } else { snapshot.leader.is_present() };
        Self { key, object, problem, is_current, status, age_seconds, workloads: Vec::new() }
    }

    fn labels(&self) -> Labels<'a> {
        Labels { key: self.key, labels: self.object.labels() }
    }

    pub fn is_fine(&self) -> bool {
        self.problem.is_none() && self.status.state != Some(State::Stale) && self.faults().is_empty()
    }

    /// What keeps it from scaling anything, each with the name that `doctor` gives it.
    pub fn faults(&self) -> Vec<(String, &str)> {
        let mut faults = Vec::new();
        for condition in &self.status.conditions {
            let name = match (&*condition.type_, &*condition.status, &*condition.reason) {
                ("DirectWake", _, "NoHPA") => "NoHpa",
                ("Held", "True", name @ "SecretUnreadable") => name,
                ("Held", "True", _) if self.status.state == Some(State::Stale) => "SignalHeld",
                // A pin is somebody's choice.
                (name @ ("Stranded" | "WakeStuck"), "True", reason) if reason != "Pinned" => name,
                _ => continue,
            };
            faults.push((name.into(), condition.message.as_str()));
        }
        let of_hpas = self.workloads.iter().filter_map(|workload| workload.fault.as_ref());
        faults.extend(of_hpas.map(|(name, cause)| (name.clone(), cause.as_str())));
        faults
    }

    /// Why it is not shown, is held, or serves something other than its depth.
    pub fn reason(&self) -> Option<&str> {
        self.problem.map(Problem::cause).or(self.status.reason.as_deref())
    }

    pub fn warnings(&self) -> Vec<String> {
        let never_seen = self.status.conditions.iter().filter(|it| it.type_ == "NeverSeen" && it.status == "True");
        let never_seen = never_seen.filter(|it| self.status.warnings.iter().all(|known| known.message != it.message));
        let warnings = self.status.warnings.iter().map(|it| (&it.reason, &it.message));
        let all = warnings.chain(never_seen.map(|it| (&it.reason, &it.message)));
        // What keeps a worker awake is in the reason already.
        let all = all.filter(|(_, message)| !self.reason().is_some_and(|reason| reason.contains(message.as_str())));
        all.map(|(reason, message)| format!("{reason}: {message}")).collect()
    }
}

impl<'a> Workload<'a> {
    fn new(
        snapshot: &'a Snapshot,
        signal: &Signal,
        key: &'a Key,
        workload: &'a workload::Workload,
        now: Timestamp,
    ) -> Self {
        let (hpa, object) = (&workload.hpa, &snapshot.hpas[key]);
        let last_wake = signal.status.wakes.iter().rfind(|wake| wake.hpa == key.name).cloned();
        // The HPA's last change says nothing of a workload that someone else took to zero.
        let asleep_since = hpa
            .counts
            .filter(|counts| workload.is_asleep() && counts.desired == 0 && !hpa.scaling_disabled)
            .and_then(|counts| counts.scaled_at)
            .filter(|at| last_wake.as_ref().is_none_or(|wake| wake.raised_at.0.as_second() <= at.as_second()));
        let sums = hpa.metrics.iter().map(|metric| {
            let neighbours = snapshot.signals.range(key.sibling("")..).take_while(|it| it.0.namespace == key.namespace);
            let selected = neighbours.filter(|(key, it)| metric.route.selects(Labels { key, labels: it.labels() }));
            let selected: Vec<_> = selected.map(|(key, _)| Signal::alone(snapshot, key, now)).collect();
            arithmetic::sum(metric, &selected, signal.key, workload.replicas)
        });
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
            canaries: policies.map(|policy| (policy.name_any(), canary::phase(policy, now))).collect(),
            sums: sums.collect(),
            fault: fault_of(object).map(|(fault, cause)| match fault {
                Fault::CannotScale if workload.replicas.is_none() => ("TargetMissing".into(), cause),
                _ => (format!("{fault:?}"), cause),
            }),
            remarks: remarks(object, hpa.metrics.len()),
        }
    }
}

fn remarks(hpa: &HorizontalPodAutoscaler, our_metrics: usize) -> Vec<String> {
    let conditions = hpa.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let restraints = conditions.filter_map(|condition| {
        let reason = condition.reason.as_deref()?;
        let restrains = match condition.type_.as_str() {
            "ScalingLimited" => condition.status == "True",
            "AbleToScale" | "ScalingActive" => condition.status == "False" || reason.ends_with("Stabilized"),
            _ => false,
        };
        restrains.then(|| format!("{reason}: {}", condition.message.as_deref().unwrap_or_default()))
    });
    let has_others = hpa.spec.metrics.iter().flatten().count() > our_metrics;
    let others = has_others.then(|| "it also has metrics that are not queuewake's, which may ask for more".into());
    others.into_iter().chain(restraints).collect()
}
