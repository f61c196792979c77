//! Pods come, change and go, in the namespaces that have workloads.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Instant;

use crate::api::{Key, Now, Pod};
use crate::scaling::timeline::PodEvent;
use crate::scaling::workload::is_host_of_pod;
use crate::store::{PodStop, Store};

impl Store {
    /// Lets time pass for floors, sleeps, open wakes and crashes. Returns the namespaces whose pods should be watched.
    pub fn tick(&mut self, now: Now) -> BTreeSet<String> {
        if !self.is_synced {
            return BTreeSet::new();
        }
        self.workloads.expire_woken_floors(now.mono);
        self.tick_warm_windows(now);
        self.wake_for_floors(now.mono);
        self.tick_sleeps(now.mono);
        self.tick_wakes(now);
        let with_signals = self.wake_logs.iter().filter(|(_, log)| log.has_signals == Some(true));
        let namespaces: BTreeSet<_> = with_signals.map(|(hpa, _)| &hpa.namespace).collect();
        self.pods.retain(|namespace, _| namespaces.contains(namespace));
        for namespace in namespaces {
            self.pods.entry(namespace.clone()).or_default();
        }
        self.pods.values_mut().for_each(|pods| pods.forget_long_gone(now.mono));
        self.count_pods(now.mono);
        self.pods.keys().cloned().collect()
    }

    pub fn saw_pod(&mut self, key: &Key, pod: &Pod, event: PodEvent, now: Now) {
        for hpa in self.workloads.of_pod(&key.namespace, pod.metadata.labels.as_ref().unwrap_or(&BTreeMap::new())) {
            self.saw_pod_of_workload(&hpa, pod, event, now);
            if event == PodEvent::Deleted {
                self.record_stop(&hpa, key, pod, now);
            }
        }
        let Some(namespace) = self.pods.get_mut(&key.namespace) else { return };
        namespace.is_forbidden = false;
        match event {
            PodEvent::Deleted => namespace.remove(&key.name, now.mono),
            PodEvent::Live | PodEvent::Listed => namespace.insert(&key.name, pod, now),
        }
    }

    /// A list of the namespace has ended, with these pods in it.
    pub fn listed_pods(&mut self, namespace: &str, listed: &HashSet<Key>, now: Instant) {
        let Some(pods) = self.pods.get_mut(namespace) else { return };
        let gone: Vec<_> = pods.names().filter(|name| !listed.contains(&Key::new(namespace, name))).cloned().collect();
        gone.iter().for_each(|name| pods.remove(name, now));
        pods.is_synced = true;
        for hpa in self.workloads.in_namespace(namespace).map(|(hpa, _)| hpa.clone()).collect::<Vec<_>>() {
            self.workloads.get_mut(&hpa).into_iter().for_each(|workload| workload.pods_changed = true);
        }
    }

    pub fn pods_forbidden(&mut self, namespace: &str) {
        if let Some(pods) = self.pods.get_mut(namespace) {
            pods.is_forbidden = true;
        }
    }

    fn saw_pod_of_workload(&mut self, hpa: &Key, pod: &Pod, event: PodEvent, now: Now) {
        let (Some(workload), Some(log)) = (self.workloads.get_mut(hpa), self.wake_logs.get_mut(hpa)) else { return };
        workload.pods_changed = true;
        // `/scale` cannot be watched, but a pod that comes or goes means that it may have changed.
        let is_unexpected = pod.is_new() && log.open_wake().is_none();
        if event != PodEvent::Live || pod.is_leaving() || is_unexpected {
            self.work.scale_reads.add(hpa);
        }
        if pod.has_run() {
            log.pod_heard_at = Some(now.mono);
        }
        self.track(hpa, now, |tracker| tracker.saw_pod(pod, event, now.mono));
    }

    /// Notes how a deleted pod ended, for a canary to judge.
    fn record_stop(&mut self, hpa: &Key, key: &Key, pod: &Pod, now: Now) {
        let first_told_at = self.pods.get(&key.namespace).and_then(|pods| pods.told_to_stop_at(&key.name));
        let Some(told_at) = first_told_at.or(pod.told_to_stop_at()) else { return };
        let Some(exit) = pod.exit(told_at) else { return };
        let signals = self.signals_of(hpa);
        let hostname = pod.hostname();
        let mut busy_hosts = signals.iter().flat_map(|(_, signal)| &signal.busy_hosts);
        let stop = PodStop {
            told_at: now.instant_of(told_at),
            gone_at: now.mono,
            exit,
            was_busy: busy_hosts.any(|host| is_host_of_pod(host, &hostname)),
            was_unseen: signals.iter().any(|(_, signal)| signal.rule.linger().is_unseen()),
        };
        if let Some(log) = self.wake_logs.get_mut(hpa) {
            log.add_stop(stop);
        }
    }

    fn count_pods(&mut self, now: Instant) {
        let (mut recounted, mut changed) = (Vec::new(), Vec::new());
        for (hpa, workload) in self.workloads.iter_mut() {
            let Some(namespace) = self.pods.get(&hpa.namespace).filter(|pods| pods.is_synced) else { continue };
            // A crash is forgotten as time passes, with no change to any pod.
            let has_crash = workload.pods.as_ref().is_some_and(|pods| pods.crashing > 0);
            if !workload.pods_changed && !has_crash {
                continue;
            }
            workload.pods_changed = false;
            workload.members = workload.selector.as_ref().map(|it| namespace.members(it)).unwrap_or_default();
            recounted.push(hpa.clone());
            let counts = workload.selector.as_ref().map(|selector| namespace.count(selector, now));
            if counts != workload.pods {
                workload.pods = counts;
                changed.push(hpa.clone());
            }
        }
        recounted.iter().for_each(|hpa| self.update_busy_pods(hpa, now));
        for hpa in changed {
            self.reconcile_hpa(&hpa, now);
        }
    }
}
