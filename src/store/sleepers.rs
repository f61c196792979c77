//! Keeps with each signal the workloads that an HPA put to sleep, so that they can be woken if the HPA forgets.

use std::time::Instant;

use super::{Signal, Store};
use crate::api::{Key, QueueSignalStatus};
use crate::scaling::workload::{Fall, Workload};

/// An entry outlives its HPA, which may be made again.
const MOST_SLEEPERS: usize = 32;

impl Signal {
    pub(super) fn add_sleeper(&mut self, workload: &str) {
        if !self.sleepers.iter().any(|known| known == workload) {
            self.sleepers.push(workload.into());
            self.sleepers.drain(..self.sleepers.len().saturating_sub(MOST_SLEEPERS));
        }
    }

    fn has_sleeper(&self, workload: &Workload) -> bool {
        self.sleepers.contains(&workload.hpa.target.for_kubectl())
    }
}

/// The process that wrote this status may have ended before it could note the zero that was about to come.
pub(super) fn was_about_to_sleep(status: &QueueSignalStatus) -> bool {
    status.served_depth == Some(0) && status.ready_pods > Some(0)
}

impl Store {
    /// Takes in what `/scale` has just said, before the timeline does. `None` is a workload that does not exist.
    pub(super) fn judge_zero(&mut self, hpa: &Key, replicas: Option<u32>, now: Instant) {
        let (Some(workload), Some(timeline)) = (self.workloads.get(hpa), self.timelines.get(hpa)) else { return };
        let keys = self.signals_of(hpa);
        let signals = || keys.iter().filter_map(|key| self.signals.get(key));
        let is_sleeper = if replicas != Some(0) {
            false
        } else if timeline.tracker.is_asleep() {
            return;
        } else if timeline.tracker.is_known() {
            let is_held = signals().any(|it| !it.rule.is_fresh(now) || it.rule.recovering_until(now).is_some());
            let work_since = signals().filter_map(|signal| Some(signal.work?.seen)).min();
            Fall { hpa: &workload.hpa, demand: workload.demand, is_held, work_since }.is_the_hpas(now)
        } else {
            let may_sleep = workload.hpa.min_replicas == 0;
            signals().any(|signal| signal.has_sleeper(workload) || (may_sleep && signal.was_about_to_sleep))
        };
        let name = workload.hpa.target.for_kubectl();
        for key in &keys {
            let Some(signal) = self.signals.get_mut(key) else { continue };
            signal.was_about_to_sleep &= replicas == Some(0);
            signal.sleepers.retain(|sleeper| is_sleeper || *sleeper != name);
        }
        if let Some(workload) = self.workloads.get_mut(hpa) {
            workload.is_sleeper = is_sleeper;
        }
    }

    /// Shares what a signal and its workloads know. A zero from which the HPA itself would wake is a sleep too.
    pub(super) fn note_sleepers(&mut self, key: &Key) {
        let Some(signal) = self.signals.get(key) else { return };
        let mut sleepers = Vec::new();
        for (hpa, workload) in self.workloads.of_signal(signal.labels(key)) {
            // The HPA's own count may be out of date.
            let is_at_zero = workload.is_asleep() && self.timelines.get(hpa).is_some_and(|it| it.tracker.is_asleep());
            let hpa_knows = || self.situation(key, signal, workload).given_up().is_none();
            if is_at_zero && (workload.is_sleeper || signal.has_sleeper(workload) || hpa_knows()) {
                sleepers.push(hpa.clone());
            }
        }
        for hpa in sleepers {
            let (Some(workload), Some(signal)) = (self.workloads.get_mut(&hpa), self.signals.get_mut(key)) else {
                continue;
            };
            workload.is_sleeper = true;
            signal.add_sleeper(&workload.hpa.target.for_kubectl());
        }
    }
}

#[cfg(test)]
mod tests;
