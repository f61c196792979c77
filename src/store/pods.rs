//! Keeps the pods of the namespaces that have workloads: how many are Ready, which crash, and how they stop.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use super::Store;
use crate::api::{Exit, Key, Now, Pod};
use crate::scaling::timeline::PodEvent;
use crate::scaling::workload::{Crash, Fleet, Host};

/// A canary looks at a stop within seconds.
const STOPS_KEPT_FOR: Duration = Duration::from_secs(30);

/// A pod that has been stopped and deleted.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub told_at: Instant,
    pub gone_at: Instant,
    pub exit: Exit,
    /// It was running a job of which the broker has no copy.
    pub was_busy: bool,
    /// Whether it ran a job could not be seen.
    pub was_unseen: bool,
}

impl Store {
    /// Forgets the pods of all other namespaces, and counts those of each workload for which they have changed.
    pub fn tick_pods(&mut self, namespaces: &BTreeSet<String>, now: Instant) {
        self.hosts.retain(|namespace, _| namespaces.contains(namespace));
        for namespace in namespaces {
            self.hosts.entry(namespace.clone()).or_default();
        }
        let mut changed = Vec::new();
        for (hpa, workload) in self.workloads.iter_mut() {
            let Some(hosts) = self.hosts.get(&hpa.namespace).filter(|hosts| hosts.is_listed) else { continue };
            // A crash is forgotten as time passes.
            let has_crash = workload.pods.as_ref().is_some_and(|pods| pods.crashing > 0);
            if std::mem::take(&mut workload.pods_changed) || has_crash {
                let pods = workload.selector.as_ref().map(|selector| hosts.count(selector, now));
                changed.extend((pods != workload.pods).then(|| hpa.clone()));
                workload.pods = pods;
            }
        }
        for signal in changed.iter().flat_map(|hpa| self.signals_of(hpa)).collect::<Vec<_>>() {
            self.signals.entry(signal).and_modify(|signal| signal.stored.unsettled = true);
        }
    }

    pub fn keep_pod(&mut self, key: &Key, pod: &Pod, sighting: PodEvent, now: Now) {
        let Some(hosts) = self.hosts.get_mut(&key.namespace) else { return };
        if sighting == PodEvent::Deleted {
            return hosts.remove(|name| name == key.name, now.mono);
        }
        let host = Host {
            hostname: pod.hostname(),
            labels: pod.metadata.labels.clone().unwrap_or_default(),
            may_work: pod.has_run() && !pod.is_leaving(),
            grace_period: pod.grace_period(),
            is_ready: pod.is_ready(),
            told_at: pod.told_to_stop_at().map(|at| hosts.told_at(&key.name).unwrap_or(at)),
            runs_beat: pod.runs_celery_beat(),
            crash: pod.crash().map(|(cause, at)| Crash { cause, restarted_at: at.map(|at| now.instant_of(at)) }),
        };
        hosts.insert(key.name.clone(), host);
    }

    /// A list of the namespace has ended, with these pods in it.
    pub fn listed_pods(&mut self, namespace: &str, pods: &HashSet<Key>, now: Instant) {
        let Some(hosts) = self.hosts.get_mut(namespace) else { return };
        hosts.remove(|name| !pods.contains(&Key::new(namespace, name)), now);
        hosts.is_listed = true;
        for (_, workload) in self.workloads.iter_mut().filter(|(hpa, _)| hpa.namespace == namespace) {
            workload.pods_changed = true;
        }
    }

    /// One of the workload's pods has changed.
    pub(super) fn saw_own_pod(&mut self, hpa: &Key, pod: &Pod, sighting: PodEvent, now: Now) {
        if let Some(workload) = self.workloads.get_mut(hpa) {
            workload.pods_changed = true;
        }
        let name = pod.metadata.name.as_deref().unwrap_or_default();
        let told_at = self.hosts.get(&hpa.namespace).and_then(|hosts| hosts.told_at(name)).or(pod.told_to_stop_at());
        let Some(told_at) = told_at.filter(|_| sighting == PodEvent::Deleted) else { return };
        let Some(exit) = pod.exit(told_at) else { return };
        let (keys, hostname) = (self.signals_of(hpa), pod.hostname());
        let signals = || keys.iter().filter_map(|key| self.signals.get(key));
        let is_this_pod = |host: &String| *host == hostname || host.split('.').next() == Some(&hostname);
        let stop = Stop {
            told_at: now.instant_of(told_at),
            gone_at: now.mono,
            exit,
            was_busy: signals().any(|signal| signal.busy_hosts.iter().any(is_this_pod)),
            was_unseen: signals().any(|signal| signal.rule.linger().is_unseen()),
        };
        if let Some(timeline) = self.timelines.get_mut(hpa) {
            timeline.stops.retain(|stop| now.mono < stop.gone_at + STOPS_KEPT_FOR);
            timeline.stops.push(stop);
        }
    }

    /// The Ready pods of all the signal's workloads, if they are known.
    pub fn ready_pods(&self, signal: &Key) -> Option<u32> {
        let workloads = self.workloads.of_signal(self.signals.get(signal)?.labels(signal));
        workloads.iter().map(|(_, it)| Some(it.pods.as_ref()?.ready)).reduce(|a, b| Some(a? + b?))?
    }

    /// Which of the signal's workloads has pods that crash while it has work, in words.
    pub fn crashes(&self, key: &Key, now: Instant) -> Option<String> {
        let signal = self.signals.get(key).filter(|signal| signal.has_work(now))?;
        self.workloads.of_signal(signal.labels(key)).into_iter().find_map(|(_, workload)| {
            let (pod, cause) = workload.pods.as_ref()?.crash.as_ref()?;
            Some(format!("pods of {} crash while there is work: in {pod}, {cause}", workload.hpa.target))
        })
    }

    /// `None` while it is not known which pods work for the signal.
    pub(super) fn fleet(&self, key: &Key) -> Option<Fleet<'_>> {
        let workloads = self.workloads.of_signal(self.signals.get(key)?.labels(key));
        if workloads.is_empty() {
            return None;
        }
        let mut fleet = Fleet::default();
        for (_, workload) in workloads.iter().filter(|(_, workload)| !workload.is_asleep()) {
            let hosts = self.hosts.get(&key.namespace).filter(|hosts| hosts.is_listed)?;
            fleet.add(hosts, workload.selector.as_ref()?);
        }
        Some(fleet)
    }
}
