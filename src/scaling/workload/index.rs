//! Finds the HPAs of a signal or a pod without scanning its namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::hpa::Hpa;
use super::route::{Labels, Route, pairs};
use super::state::Workload;
use crate::api::{Key, Metric, Scale, Selector, SelectorIndex, in_namespace};
use crate::scaling::rule::Reader;

/// Every HPA that reads one of our metrics.
#[derive(Debug, Default)]
pub struct Workloads {
    by_hpa: BTreeMap<Key, Workload>,
    /// From a signal to the HPAs that name it.
    by_signal: BTreeMap<Key, BTreeSet<String>>,
    by_signal_labels: SelectorIndex,
    by_pod_labels: SelectorIndex,
}

impl Workloads {
    pub fn get(&self, hpa: &Key) -> Option<&Workload> {
        self.by_hpa.get(hpa)
    }

    pub fn by_hpa(&self) -> &BTreeMap<Key, Workload> {
        &self.by_hpa
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Key, &mut Workload)> {
        self.by_hpa.iter_mut()
    }

    /// Says whether `/scale` should be read again.
    pub fn insert(&mut self, key: &Key, hpa: Hpa) -> bool {
        let before = self.remove(key);
        for signal in signal_keys(key, &hpa) {
            self.by_signal.entry(signal).or_default().insert(key.name.clone());
        }
        label_selectors(&hpa).for_each(|selector| self.by_signal_labels.insert(key, selector));
        let replicas = hpa.counts.map(|counts| counts.desired);
        let (workload, changed) = match before {
            // The HPA's status may still be about its old target.
            Some(before) if before.hpa.target != hpa.target => (Workload::new(hpa, None, before.epoch + 1), true),
            Some(mut workload) => {
                let changed = workload.update(hpa);
                (workload, changed)
            }
            None => (Workload::new(hpa, replicas, 0), true),
        };
        workload.selector.iter().for_each(|selector| self.by_pod_labels.insert(key, selector));
        self.by_hpa.insert(key.clone(), workload);
        changed
    }

    pub fn remove(&mut self, key: &Key) -> Option<Workload> {
        let workload = self.by_hpa.remove(key)?;
        for signal in signal_keys(key, &workload.hpa) {
            let Some(hpas) = self.by_signal.get_mut(&signal) else { continue };
            hpas.remove(&key.name);
            if hpas.is_empty() {
                self.by_signal.remove(&signal);
            }
        }
        label_selectors(&workload.hpa).for_each(|selector| self.by_signal_labels.remove(key, selector));
        workload.selector.iter().for_each(|selector| self.by_pod_labels.remove(key, selector));
        Some(workload)
    }

    pub fn set_scale(&mut self, hpa: &Key, scale: Scale) {
        let Some(workload) = self.by_hpa.get_mut(hpa) else { return };
        workload.selector.iter().for_each(|selector| self.by_pod_labels.remove(hpa, selector));
        workload.set_scale(scale);
        workload.selector.iter().for_each(|selector| self.by_pod_labels.insert(hpa, selector));
    }

    /// The HPAs whose workloads select a pod with these labels.
    pub fn of_pod(&self, namespace: &str, labels: &BTreeMap<String, String>) -> Vec<Key> {
        let is_owner = |hpa: &Key| {
            let selector = self.by_hpa.get(hpa).and_then(|workload| workload.selector.as_ref());
            selector.is_some_and(|selector| selector.matches(|label| labels.get(label).map(String::as_str)))
        };
        let candidates = self.by_pod_labels.candidates(namespace, pairs(labels));
        candidates.into_iter().map(|name| Key::new(namespace, name)).filter(is_owner).collect()
    }

    pub fn get_mut(&mut self, hpa: &Key) -> Option<&mut Workload> {
        self.by_hpa.get_mut(hpa)
    }

    pub fn in_namespace<'a>(&'a self, namespace: &str) -> impl Iterator<Item = (&'a Key, &'a Workload)> {
        in_namespace(&self.by_hpa, namespace)
    }

    pub fn expire_woken_floors(&mut self, now: Instant) {
        self.by_hpa.values_mut().for_each(|workload| workload.expire_woken_floor(now));
    }

    /// The HPAs that read this signal, in the order of their names.
    pub fn of_signal(&self, signal: Labels) -> Vec<(&Key, &Workload)> {
        let mut names = self.by_signal_labels.candidates(&signal.key.namespace, signal.iter());
        names.extend(self.by_signal.get(signal.key).into_iter().flatten().map(String::as_str));
        let workloads = names.into_iter().filter_map(|name| self.by_hpa.get_key_value(&signal.key.sibling(name)));
        workloads.filter(|(_, workload)| workload.metrics_on(signal).next().is_some()).collect()
    }

    /// Who may be asking for this metric of these signals: the HPAs that make exactly this request, or,
    /// where there is none, all that read the metric of one of them.
    pub fn readers(&self, signals: &[Labels], metric: Metric, route: Option<&Route>) -> Vec<Reader<'_>> {
        let mut exact = Vec::new();
        let mut others = Vec::new();
        for &signal in signals {
            for (key, workload) in self.of_signal(signal) {
                for used in workload.metrics_on(signal).filter(|used| used.metric == metric) {
                    let readers = if Some(&used.route) == route { &mut exact } else { &mut others };
                    readers.push(workload.reader(key, used));
                }
            }
            // An exact match selects all of the signals, so the first one has found it.
            if !exact.is_empty() {
                return exact;
            }
        }
        others
    }
}

fn signal_keys(key: &Key, hpa: &Hpa) -> Vec<Key> {
    hpa.metrics
        .iter()
        .flat_map(|metric| metric.route.names().unwrap_or_default())
        .map(|name| key.sibling(name))
        .collect()
}

fn label_selectors(hpa: &Hpa) -> impl Iterator<Item = &Selector> {
    hpa.metrics.iter().filter_map(|metric| metric.route.label_selector())
}
