//! Where a wake is decided.
//!
//! A workload is *asleep* while it has no replicas, and a *sleeper* if its HPA or `sleep: Direct` took it there. An HPA
//! reads no metric for the second kind until someone raises it. From Kubernetes 1.36 it can also *forget* its own.

use std::time::Instant;

use crate::api::{Key, Metric, SleepMode};
use crate::k8s::Role;
use crate::scaling::Target;
use crate::scaling::rule::{Floor, Offer};
use crate::scaling::timeline::Backlog;
use crate::scaling::workload::{BlockReason, WakeEligibility, Workload};
use crate::store::{Signal, Store};

/// Work waits while every workload of a signal is at zero and will stay there. This is the first of them.
pub struct StrandedWork<'a> {
    pub hpa: &'a Key,
    pub workload: &'a Workload,
    pub reason: BlockReason,
}

impl Store {
    /// Queues the wakes that the signal calls for, sets how fast it is read, and marks its status as dirty.
    pub(super) fn reconcile_signal(&mut self, key: &Key, now: Instant) {
        self.share_sleepers(key);
        let Some(signal) = self.signals.get(key) else { return };
        let mut is_urgent = self.subscriptions.get(key).is_some_and(|subscription| subscription.is_urgent);
        let mut has_sleeping_or_waking = is_urgent;
        let workloads = self.workloads_of(key);
        let mut has_no_worker = !workloads.is_empty() && !self.has_subscriber(key);
        for (hpa, workload) in workloads {
            if self.should_wake(key, signal, hpa, workload, now) {
                self.work.wakes.add(hpa);
            }
            let is_waking = self.wake_logs.get(hpa).is_some_and(|log| log.open_wake().is_some());
            let is_wakeable = workload.is_asleep() && self.eligibility(key, signal, workload).direct().is_ok();
            has_sleeping_or_waking |= workload.is_asleep() || is_waking;
            let has_no_pod = workload.pods.as_ref().is_some_and(|pods| pods.ready == 0 && pods.stopping == 0);
            has_no_worker &= workload.is_asleep() && !is_waking && has_no_pod;
            // The budget for fast reads is the broker's, so only one replica spends it on sleepers.
            is_urgent |= is_waking || (is_wakeable && self.role != Role::Follower);
        }
        if let Some(signal) = self.signals.get_mut(key) {
            signal.urgency.set(is_urgent);
            signal.urgency.set_no_worker(has_no_worker);
            signal.has_sleeping_or_waking = has_sleeping_or_waking;
            signal.stored.is_dirty = true;
        }
    }

    pub(super) fn reconcile_hpa(&mut self, hpa: &Key, now: Instant) {
        for signal in self.signal_keys_of(hpa) {
            self.reconcile_signal(&signal, now);
        }
    }

    pub(super) fn reconcile_all(&mut self, now: Instant) {
        for signal in self.signals.keys().cloned().collect::<Vec<_>>() {
            self.reconcile_signal(&signal, now);
        }
    }

    /// A floor can begin with time alone, as `keepWarm` does, and an HPA that ignores its zero will not notice.
    pub(super) fn wake_for_floors(&self, now: Instant) {
        for (hpa, workload) in self.workloads.by_hpa().iter().filter(|(_, workload)| workload.is_asleep()) {
            let is_ignored = workload.hpa.ignores_zero(true, !self.hpa_wakes_any_zero).is_some();
            if is_ignored && self.should_wake_for_any_signal(hpa, workload, now) {
                self.work.wakes.add(hpa);
            }
        }
    }

    pub(super) fn should_wake_for_any_signal(&self, hpa: &Key, workload: &Workload, now: Instant) -> bool {
        self.signals_of(hpa).into_iter().any(|(key, signal)| self.should_wake(key, signal, hpa, workload, now))
    }

    /// Whether queuewake should raise this workload from zero now, for this signal.
    fn should_wake(&self, key: &Key, signal: &Signal, hpa: &Key, workload: &Workload, now: Instant) -> bool {
        if !workload.is_asleep() {
            return false;
        }
        let eligibility = self.eligibility(key, signal, workload);
        if eligibility.direct().is_err() {
            return false;
        }
        if signal.has_work(now) {
            return true;
        }
        // A floor is the HPA's to act on, unless it reads no metric at zero.
        if eligibility.hpa_ignores_zero().is_none() {
            return false;
        }
        let offer = Offer::of(&signal.rule, Metric::Depth, workload.own_reader(hpa).as_slice(), now);
        offer.floor().is_some_and(Floor::wakes_a_sleeper)
    }

    /// The facts that say whether queuewake may wake this workload for this signal, and whether its HPA would.
    pub fn eligibility<'a>(&self, key: &Key, signal: &Signal, workload: &'a Workload) -> WakeEligibility<'a> {
        let mut metrics = workload.metrics_on(signal.labels(key));
        WakeEligibility {
            mode: signal.wake_mode,
            pin: signal.rule.policy().pin,
            hpa: &workload.hpa,
            asleep: workload.is_asleep(),
            is_sleeper: workload.is_sleeper,
            sleeps_directly: signal.sleep_mode == SleepMode::Direct,
            reads_depth: metrics
                .any(|used| used.metric.counts_work() && matches!(used.target, Target::AverageValue(_))),
            needs_scaled_to_zero: !self.hpa_wakes_any_zero,
        }
    }

    pub fn stranded_work(&self, key: &Key, signal: &Signal, now: Instant) -> Option<StrandedWork<'_>> {
        // Work in flight at zero is some stopped worker's, and only a new worker can recover it.
        let has_in_flight = signal.fresh_reading(now).is_some_and(|reading| reading.in_flight.least() > 0);
        if signal.backlog(now) != Backlog::Waiting && !has_in_flight {
            return None;
        }
        let mut first = None;
        for (hpa, workload) in self.workloads_of(key) {
            let eligibility = self.eligibility(key, signal, workload);
            let we_can_wake_it = eligibility.direct().is_ok() && workload.write_failure.is_none();
            if !workload.is_asleep() || we_can_wake_it {
                return None;
            }
            let Err(reason) = eligibility.by_hpa() else { return None };
            first.get_or_insert(StrandedWork { hpa, workload, reason });
        }
        first
    }
}
