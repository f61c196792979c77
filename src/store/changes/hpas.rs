//! HPAs come, change and go, and each signal learns how their requests for it fare.

use crate::api::{Key, Now};
use crate::scaling::rule::MetricError;
use crate::scaling::timeline::Tracker;
use crate::scaling::workload::Hpa;
use crate::store::Store;
use crate::store::objects::WakeLog;

impl Store {
    /// Takes in an HPA, or `None` for one that is gone.
    pub fn apply_hpa(&mut self, key: &Key, hpa: Option<Hpa>, now: Now) {
        let mut hpa = hpa.map(|hpa| self.named_hpas.join(key, hpa));
        match hpa.take_if(|hpa| !hpa.reads_signals()) {
            Some(other) => self.other_hpas.insert(key.clone(), other),
            None => self.other_hpas.remove(key),
        };
        let mut signals = self.signal_keys_of(key);
        let before = self.workloads.get(key).map(|workload| &workload.hpa);
        match before.zip(hpa.as_ref()) {
            Some((before, hpa)) if before.target == hpa.target => {
                if hpa.has_just_woken(before) {
                    self.expect_wake(key);
                    self.track(key, now, |tracker| tracker.saw_hpa_raise(now.mono));
                }
            }
            // Any wake that is under way was of another workload.
            _ => {
                self.track(key, now, Tracker::forget);
                self.wake_logs.remove(key);
            }
        }
        match hpa {
            Some(hpa) => self.insert_hpa(key, hpa, now),
            None => drop(self.workloads.remove(key)),
        }
        signals.extend(self.signal_keys_of(key));
        for signal in signals {
            self.show_hpas_to_signal(&signal, now);
        }
    }

    /// Takes in a signal's `spec.hpa`, and joins the HPAs that it named and names to their signals anew.
    pub(super) fn name_hpa(&mut self, signal: &Key, name: Option<String>, now: Now) {
        let Some(known) = self.signals.get_mut(signal).filter(|known| known.named_hpa != name) else { return };
        let before = std::mem::replace(&mut known.named_hpa, name.clone());
        self.named_hpas.change(signal, before.as_deref(), name.as_deref());
        for key in before.iter().chain(&name).map(|name| signal.sibling(name)) {
            let hpa = self.workloads.get(&key).map(|workload| &workload.hpa).or(self.other_hpas.get(&key)).cloned();
            self.apply_hpa(&key, hpa, now);
        }
    }

    fn insert_hpa(&mut self, key: &Key, hpa: Hpa, now: Now) {
        let replicas_may_have_changed = self.workloads.insert(key, hpa);
        if replicas_may_have_changed {
            self.work.scale_reads.add(key);
        }
        if let Some(workload) = self.workloads.get_mut(key) {
            workload.demand = workload.demand.after(&workload.hpa, now.mono);
        }
        self.update_canary_floor(key);
        let log = self.wake_logs.entry(key.clone()).or_insert_with(|| WakeLog::new(self.meters.wakes.of(key)));
        log.has_signals = None;
    }

    /// A cluster can be upgraded under a running adapter.
    pub fn set_hpa_wakes_any_zero(&mut self, wakes_any_zero: bool, now: Now) {
        if self.hpa_wakes_any_zero != wakes_any_zero {
            self.hpa_wakes_any_zero = wakes_any_zero;
            self.reconcile_all(now.mono);
        }
    }

    /// After a change to a signal or to one of its HPAs.
    pub(super) fn show_hpas_to_signal(&mut self, key: &Key, now: Now) {
        let Some(labels) = self.signals.get(key).map(|signal| signal.labels(key)) else { return };
        let mut states = Vec::new();
        for (hpa, workload) in self.workloads.of_signal(labels) {
            let is_outdated = self.is_metric_error_outdated(hpa, &workload.hpa);
            states.push((hpa.clone(), workload.hpa.fetch_state(workload.metrics_on(labels), &key.name, is_outdated)));
        }
        if let Some(signal) = self.signals.get_mut(key) {
            let by_name: Vec<_> = states.iter().map(|(hpa, state)| (hpa.name.as_str(), *state)).collect();
            signal.rule.observe_hpas(&by_name, now);
        }
        for (hpa, _) in states {
            self.join_wake_log(key, &hpa, now);
        }
        self.reconcile_signal(key, now.mono);
    }

    /// After a signal has joined or left these HPAs.
    pub(super) fn after_signals_changed(&mut self, hpas: Vec<Key>, now: Now) {
        for hpa in hpas {
            self.wake_logs.entry(hpa.clone()).and_modify(|log| log.has_signals = None);
            // Its error may have been about that signal, and now be outdated.
            if self.workloads.get(&hpa).is_some_and(|workload| workload.hpa.metric_error().is_some()) {
                for signal in self.signal_keys_of(&hpa) {
                    self.show_hpas_to_signal(&signal, now);
                }
            }
        }
    }

    /// Whether the cause of the error in the HPA's condition has gone, though the HPA has not synced since.
    fn is_metric_error_outdated(&self, key: &Key, hpa: &Hpa) -> bool {
        let mut routes = hpa.metrics.iter().map(|metric| &metric.route);
        match hpa.metric_error() {
            Some(MetricError::NoMatch) => self.all_metrics_match(key, hpa),
            Some(MetricError::Withheld { signal, .. }) => {
                let named = self.signals.get_key_value(&key.sibling(signal));
                !named.is_some_and(|(named, signal)| routes.any(|route| route.selects(signal.labels(named))))
            }
            Some(MetricError::Unreachable) | None => false,
        }
    }
}
