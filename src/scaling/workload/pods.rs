//! What is kept of the pods of a namespace, and what that says of one workload.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use crate::api::Selector;

/// A pod's last heartbeat is believed for less than this after the pod has gone.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);

/// A container that has been started again counts as crashing until it has run for this long.
const RECOVERED_AFTER: Duration = Duration::from_secs(120);

/// One pod.
#[derive(Clone, Debug)]
pub struct Host {
    pub hostname: String,
    pub labels: BTreeMap<String, String>,
    /// It has started, and has not been told to stop.
    pub may_work: bool,
    pub grace_period: Duration,
    pub is_ready: bool,
    /// When it was first told to stop.
    pub told_at: Option<jiff::Timestamp>,
    pub runs_beat: bool,
    pub crash: Option<Crash>,
}

/// A container's last exit with a failure.
#[derive(Clone, Debug)]
pub struct Crash {
    pub cause: String,
    /// `None` while the container is still down.
    pub restarted_at: Option<Instant>,
}

impl Host {
    pub(super) fn is_of(&self, selector: &Selector) -> bool {
        selector.matches(|label| self.labels.get(label).map(String::as_str))
    }
}

/// The pods of one workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pods {
    pub ready: u32,
    pub stopping: u32,
    pub crashing: u32,
    /// One of the crashing pods, and how it last ended.
    pub crash: Option<(String, String)>,
}

/// The pods of one namespace.
#[derive(Debug, Default)]
pub struct Hosts {
    pub(super) by_pod: HashMap<String, Host>,
    /// The host names of pods that have gone, and when.
    pub(super) gone: HashMap<String, Instant>,
    pub is_listed: bool,
}

impl Hosts {
    pub fn told_at(&self, pod: &str) -> Option<jiff::Timestamp> {
        self.by_pod.get(pod)?.told_at
    }

    pub fn insert(&mut self, pod: String, host: Host) {
        self.by_pod.insert(pod, host);
    }

    /// Removes the pods for whose names `has_gone` is true.
    pub fn remove(&mut self, has_gone: impl Fn(&str) -> bool, now: Instant) {
        self.gone.retain(|_, at| now < *at + REMEMBERED_FOR);
        self.gone.extend(self.by_pod.extract_if(|pod, _| has_gone(pod)).map(|(_, host)| (host.hostname, now)));
    }

    pub fn count(&self, selector: &Selector, now: Instant) -> Pods {
        let mut pods = Pods::default();
        for (name, host) in self.by_pod.iter().filter(|(_, host)| host.is_of(selector)) {
            pods.ready += u32::from(host.is_ready);
            pods.stopping += u32::from(host.told_at.is_some());
            let is_recent = |crash: &&Crash| crash.restarted_at.is_none_or(|at| now < at + RECOVERED_AFTER);
            if let Some(crash) = host.crash.as_ref().filter(is_recent) {
                pods.crashing += 1;
                // The first by name, so that the same one is named each time.
                pods.crash = pods.crash.take().into_iter().chain([(name.clone(), crash.cause.clone())]).min();
            }
        }
        pods
    }
}
