//! What is kept of the pods of a namespace, and what that says of one workload.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::members::{Member, Members, StopOrder};
use crate::api::{Now, Pod, Selector};

/// A pod's last heartbeat is believed for less than this after the pod has gone.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);

/// A container that has been started again counts as crashing until it has run for this long.
const RECOVERED_AFTER: Duration = Duration::from_secs(120);

/// More replicas are of use again after this much of that time.
const WORKS_AGAIN_AFTER: Duration = Duration::from_secs(20);

/// One pod.
#[derive(Clone, Debug)]
pub(super) struct PodInfo {
    pub hostname: String,
    pub addresses: Vec<String>,
    pub order: StopOrder,
    pub labels: BTreeMap<String, String>,
    /// It has started, and has not been told to stop.
    pub may_work: bool,
    pub grace_period: Duration,
    pub is_ready: bool,
    /// When it was first told to stop.
    pub told_to_stop_at: Option<jiff::Timestamp>,
    pub runs_beat: bool,
    pub crash: Option<Crash>,
}

/// A container's last exit with a failure.
#[derive(Clone, Debug)]
pub(super) struct Crash {
    pub cause: String,
    /// `None` while the container is still down.
    pub restarted_at: Option<Instant>,
}

impl PodInfo {
    pub(super) fn is_of(&self, selector: &Selector) -> bool {
        selector.matches(|label| self.labels.get(label).map(String::as_str))
    }
}

/// The pods of one workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    pub ready: u32,
    pub stopping: u32,
    pub crashing: u32,
    /// Those of them that are down, or have only just been started again.
    pub down: u32,
    /// One of the crashing pods, and how it last ended.
    pub crash: Option<(String, String)>,
}

/// The pods of one namespace.
#[derive(Debug, Default)]
pub struct NamespacePods {
    pub(super) by_name: HashMap<String, PodInfo>,
    /// The host names of pods that have gone, and when.
    pub(super) gone: HashMap<String, Instant>,
    pub is_synced: bool,
}

impl NamespacePods {
    pub fn told_to_stop_at(&self, name: &str) -> Option<jiff::Timestamp> {
        self.by_name.get(name)?.told_to_stop_at
    }

    pub fn insert(&mut self, name: &str, pod: &Pod, now: Now) {
        let crash = pod.crash().map(|(cause, at)| Crash { cause, restarted_at: at.map(|at| now.instant_of(at)) });
        let info = PodInfo {
            hostname: pod.hostname(),
            addresses: pod.addresses(),
            order: StopOrder::of(name, pod),
            labels: pod.metadata.labels.clone().unwrap_or_default(),
            may_work: pod.has_run() && !pod.is_leaving(),
            grace_period: pod.grace_period(),
            is_ready: pod.is_ready(),
            told_to_stop_at: pod.told_to_stop_at().map(|at| self.told_to_stop_at(name).unwrap_or(at)),
            runs_beat: pod.runs_celery_beat(),
            crash,
        };
        self.by_name.insert(name.to_owned(), info);
    }

    /// Removes the pods for whose names `has_gone` is true.
    pub fn remove(&mut self, has_gone: impl Fn(&str) -> bool, now: Instant) {
        self.gone.retain(|_, at| now < *at + REMEMBERED_FOR);
        self.gone.extend(self.by_name.extract_if(|name, _| has_gone(name)).map(|(_, pod)| (pod.hostname, now)));
    }

    /// The pods of one workload that may be running a job.
    pub fn members(&self, selector: &Selector) -> Members {
        let mut members = Members::default();
        for (name, pod) in self.by_name.iter().filter(|(_, pod)| pod.is_of(selector)) {
            let PodInfo { order, grace_period, is_ready, may_work, .. } = *pod;
            let member = may_work.then_some(Member { order, grace_period, is_ready });
            members.insert(name, member, pod.addresses.iter().chain([&pod.hostname]));
        }
        members
    }

    pub fn count(&self, selector: &Selector, now: Instant) -> PodCounts {
        let mut pods = PodCounts::default();
        for (name, pod) in self.by_name.iter().filter(|(_, pod)| pod.is_of(selector)) {
            pods.ready += u32::from(pod.is_ready);
            pods.stopping += u32::from(pod.told_to_stop_at.is_some());
            let is_recent = |crash: &&Crash| crash.restarted_at.is_none_or(|at| now < at + RECOVERED_AFTER);
            if let Some(crash) = pod.crash.as_ref().filter(is_recent) {
                pods.crashing += 1;
                pods.down += u32::from(crash.restarted_at.is_none_or(|at| now < at + WORKS_AGAIN_AFTER));
                // The first by name, so that the same one is named each time.
                pods.crash = pods.crash.take().into_iter().chain([(name.clone(), crash.cause.clone())]).min();
            }
        }
        pods
    }
}
