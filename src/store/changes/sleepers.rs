//! Each signal remembers the workloads that were put to sleep, so that they can be woken where the HPA would not.

use std::time::Instant;

use crate::api::{Key, SleepMode};
use crate::scaling::workload::{DropToZero, Workload};
use crate::store::{Signal, Store};

impl Store {
    /// Takes in what `/scale` has just said, before the tracker does. `None` is a workload that does not exist.
    pub(super) fn update_sleeper(&mut self, hpa: &Key, replicas: Option<u32>, now: Instant) {
        let (Some(workload), Some(log)) = (self.workloads.get(hpa), self.wake_logs.get(hpa)) else { return };
        let is_at_zero = replicas == Some(0);
        if is_at_zero && log.tracker.is_asleep() {
            return;
        }
        let signals: Vec<_> = self.signals_of(hpa).into_iter().map(|(_, signal)| signal).collect();
        let is_sleeper = if !is_at_zero {
            false
        } else if signals.iter().any(|signal| is_our_zero(signal, workload)) {
            true
        } else if log.tracker.is_known() {
            hpa_has_just_put_to_sleep(workload, &signals, now)
        } else {
            was_put_to_sleep_earlier(workload, &signals)
        };
        let name = workload.hpa.target.for_kubectl();
        let has_given_up_sleep = !is_at_zero && self.role.term().is_some() && !workload.sleep.is_under_way();
        for key in self.signal_keys_of(hpa) {
            let Some(signal) = self.signals.get_mut(&key) else { continue };
            if !is_at_zero {
                signal.was_about_to_sleep = false;
            }
            if has_given_up_sleep {
                signal.going_to_sleep.retain(|workload, may_land_until| *workload != name || now < *may_land_until);
            }
            if !is_sleeper {
                signal.sleepers.retain(|sleeper| *sleeper != name);
            }
        }
        if let Some(workload) = self.workloads.get_mut(hpa) {
            workload.is_sleeper = is_sleeper;
        }
    }

    /// Makes a signal and its workloads agree on which are sleepers. So is any that its HPA would wake by itself.
    pub(super) fn share_sleepers(&mut self, key: &Key) {
        let Some(signal) = self.signals.get(key) else { return };
        let mut sleepers = Vec::new();
        for (hpa, workload) in self.workloads_of(key) {
            // The HPA's own count may be out of date, so `/scale` must agree.
            let is_at_zero = workload.is_asleep() && self.wake_logs.get(hpa).is_some_and(|log| log.tracker.is_asleep());
            let hpa_would_wake_it = || self.eligibility(key, signal, workload).hpa_ignores_zero().is_none();
            if is_at_zero && (workload.is_sleeper || lists_sleeper(signal, workload) || hpa_would_wake_it()) {
                sleepers.push(hpa.clone());
            }
        }
        for hpa in sleepers {
            if let (Some(workload), Some(signal)) = (self.workloads.get_mut(&hpa), self.signals.get_mut(key)) {
                let name = workload.hpa.target.for_kubectl();
                workload.is_sleeper = true;
                signal.add_sleeper(&name);
                signal.going_to_sleep.remove(&name);
            }
        }
    }
}

/// For a workload that we saw up, and now at zero.
fn hpa_has_just_put_to_sleep(workload: &Workload, signals: &[&Signal], now: Instant) -> bool {
    let drop = DropToZero {
        hpa: &workload.hpa,
        demand: workload.demand,
        is_held: signals.iter().any(|signal| !signal.rule.is_fresh(now) || signal.rule.recovering_until(now).is_some()),
        work_since: signals.iter().filter_map(|signal| Some(signal.work?.seen)).min(),
    };
    drop.was_made_by_hpa(now)
}

/// For a workload that was at zero when we first saw it. Only the stored statuses can tell.
fn was_put_to_sleep_earlier(workload: &Workload, signals: &[&Signal]) -> bool {
    let may_sleep = workload.hpa.min_replicas == 0;
    signals.iter().any(|signal| lists_sleeper(signal, workload) || (may_sleep && signal.was_about_to_sleep))
}

fn lists_sleeper(signal: &Signal, workload: &Workload) -> bool {
    let name = workload.hpa.target.for_kubectl();
    signal.sleepers.contains(&name) || signal.going_to_sleep.contains_key(&name)
}

/// `sleep: Direct` announces each zero in the status before it writes it.
fn is_our_zero(signal: &Signal, workload: &Workload) -> bool {
    let name = workload.hpa.target.for_kubectl();
    // A replica whose watch was broken may have missed the announcement, and seen only what followed it.
    let is_stored = signal.sleep_mode == SleepMode::Direct && signal.stored.status.sleepers.contains(&name);
    is_stored || signal.going_to_sleep.contains_key(&name)
}
