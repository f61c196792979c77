//! What is kept of the pods of a namespace, and what that says of one workload.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use queuewake_core::Heartbeat;

use super::members::{Member, Members, StopOrder};
use super::route::pairs;
use crate::api::{Key, LabelIndex, Now, Pod, Selector};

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
    fn is_of(&self, selector: &Selector) -> bool {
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
    by_name: HashMap<String, PodInfo>,
    by_label: LabelIndex,
    /// The host names of pods that have gone, and when.
    gone: HashMap<String, Instant>,
    /// The last heartbeats that were compared with the pods, and whether one was of none of them.
    stranger: Option<(Arc<[Heartbeat]>, bool)>,
    pub is_synced: bool,
    /// The watch has been refused, so pods may come and go unseen.
    pub is_forbidden: bool,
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
        self.take(name);
        self.by_label.insert(&index_key(name), pairs(&info.labels));
        self.by_name.insert(name.to_owned(), info);
    }

    pub fn remove(&mut self, name: &str, now: Instant) {
        if let Some(pod) = self.take(name) {
            self.gone.insert(pod.hostname, now);
        }
    }

    fn take(&mut self, name: &str) -> Option<PodInfo> {
        let pod = self.by_name.remove(name)?;
        self.by_label.remove(&index_key(name), pairs(&pod.labels));
        Some(pod)
    }

    pub fn forget_long_gone(&mut self, now: Instant) {
        self.gone.retain(|_, at| now < *at + REMEMBERED_FOR);
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.by_name.keys()
    }

    pub fn names_of(&self, selector: &Selector) -> Vec<String> {
        self.selected(selector).map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn selected<'a>(&'a self, selector: &Selector) -> impl Iterator<Item = (&'a String, &'a PodInfo)> {
        let candidates = self.by_label.candidates("", selector).into_iter();
        candidates.filter_map(|name| self.by_name.get_key_value(name)).filter(|(_, pod)| pod.is_of(selector))
    }

    /// Whether one of the workers is no pod of this namespace. All the signals of one poll share the answer.
    pub fn has_stranger(&mut self, workers: &Arc<[Heartbeat]>) -> bool {
        if let Some((_, found)) = self.stranger.as_ref().filter(|(compared, _)| Arc::ptr_eq(compared, workers)) {
            return *found;
        }
        let hostnames = self.by_name.values().map(|pod| &pod.hostname).chain(self.gone.keys());
        let known: HashSet<_> = hostnames.map(String::as_str).collect();
        let found = workers.iter().any(|it| !known.contains(it.host.as_str()) && !known.contains(it.short_host()));
        self.stranger = Some((workers.clone(), found));
        found
    }

    /// The pods of one workload that may be running a job.
    pub fn members(&self, selector: &Selector) -> Members {
        let mut members = Members::default();
        for (name, pod) in self.selected(selector) {
            let PodInfo { order, grace_period, is_ready, may_work, .. } = *pod;
            let member = may_work.then_some(Member { order, grace_period, is_ready });
            members.insert(name, member, pod.addresses.iter().chain([&pod.hostname]));
        }
        members
    }

    pub fn count(&self, selector: &Selector, now: Instant) -> PodCounts {
        let mut pods = PodCounts::default();
        for (name, pod) in self.selected(selector) {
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

/// The index holds one namespace only.
fn index_key(name: &str) -> Key {
    Key::new("", name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_worker_is_a_stranger_unless_it_is_a_pod_or_has_just_been_one() {
        let (mut pods, now) = (NamespacePods::default(), Now::at(Duration::ZERO));
        for name in ["a", "b", "gone"] {
            pods.insert(name, &serde_json::from_value(json!({"metadata": {"name": name}})).unwrap(), now);
        }
        pods.remove("gone", now.mono);
        let workers = |hosts: &[&str]| -> Arc<[Heartbeat]> {
            let idle =
                |host: &&str| Heartbeat { host: host.to_string(), running: 0, started: 0, busy_for: Duration::ZERO };
            hosts.iter().map(idle).collect()
        };
        assert!(!pods.has_stranger(&workers(&["a", "b.mail.shop.svc", "gone"])));
        assert!(pods.has_stranger(&workers(&["a", "laptop"])));
        pods.forget_long_gone(now.mono + REMEMBERED_FOR);
        assert!(pods.has_stranger(&workers(&["gone"])));
    }
}
