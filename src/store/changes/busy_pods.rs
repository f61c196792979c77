//! Which pods are in a long job, and the start and the end of the marker's writes to them.

use std::time::{Duration, Instant};

use queuewake_core::Holders;

use crate::api::{Key, Metric, Now};
use crate::k8s;
use crate::scaling::rule::{Reader, answer};
use crate::scaling::workload::{BusyPods, Route, Workload};
use crate::store::Store;

/// After a write has failed, no answer waits for another for this long.
const RETRY_AFTER: Duration = Duration::from_secs(60);

impl Store {
    pub(super) fn record_holders(&mut self, key: &Key, holders: &Holders, now: Instant) {
        let Some(signal) = self.signals.get(key) else { return };
        let has_jobs = !signal.jobs.is_empty() || matches!(holders, Holders::Found(found) if !found.is_empty());
        let workloads = if has_jobs { self.workloads.of_signal(signal.labels(key)) } else { Vec::new() };
        // Before its pods are listed, every holder would pass for a stranger.
        if has_jobs && workloads.iter().all(|(_, workload)| workload.pods.is_none()) {
            return;
        }
        let Some(signal) = self.signals.get_mut(key) else { return };
        let pod_of = |holder: &str| workloads.iter().find_map(|(_, workload)| workload.members.find(holder));
        let blindness = signal.jobs.blindness.clone();
        signal.jobs.read(holders, pod_of, now);
        signal.stored.is_dirty |= has_jobs || blindness != signal.jobs.blindness;
        if has_jobs {
            self.hpa_keys_of(key).iter().for_each(|hpa| self.update_busy_pods(hpa, now));
        }
    }

    pub(super) fn update_busy_pods(&mut self, hpa: &Key, now: Instant) {
        let Some(workload) = self.workloads.get(hpa) else { return };
        let signals = self.signals_of(hpa);
        let stake =
            |pod: &str, grace| signals.iter().filter_map(|(_, signal)| signal.jobs.stake(pod, grace, now)).max();
        let is_on = signals.iter().any(|(_, signal)| !signal.jobs.protected_for.is_zero());
        let busy = if is_on { BusyPods::of(&workload.members, stake) } else { BusyPods::default() };
        if let Some(workload) = self.workloads.get_mut(hpa) {
            workload.busy = busy;
        }
    }

    /// Has the busy pods marked, where the answer to this request could lower replicas. Says whether the answer should
    /// wait for that.
    pub fn mark_before_answering(&self, namespace: &str, metric: Metric, route: &Route, now: Now) -> bool {
        let mut should_wait = false;
        for (key, _) in self.selected(namespace, route) {
            for (hpa, workload) in self.workloads_of(key) {
                let may_try = workload.mark_failure.as_ref().is_none_or(|(_, at)| now.mono >= *at + RETRY_AFTER);
                let is_asking = workload.hpa.metrics.iter().any(|used| used.metric == metric);
                if !workload.busy.marks.is_empty() && may_try && is_asking && self.could_fall(hpa, workload, now) {
                    self.work.marks.add(hpa);
                    should_wait = true;
                }
            }
        }
        should_wait
    }

    /// Whether each of our metrics would let the HPA lower its replicas, were the busy pods marked.
    fn could_fall(&self, hpa: &Key, workload: &Workload, now: Now) -> bool {
        workload.hpa.metrics.iter().all(|used| {
            let reader =
                Reader { busy_replicas: workload.busy.replicas_kept_once_marked, ..workload.reader(hpa, used) };
            let selected = self.selected(&hpa.namespace, &used.route);
            let rules: Vec<_> = selected.iter().map(|(key, signal)| (key.name.as_str(), &signal.rule)).collect();
            let items = answer(&rules, used.metric, &[reader], now);
            items.is_ok_and(|items| reader.is_lowered_by(used.metric.combine(items.iter().map(|item| item.value))))
        })
    }

    /// The pods whose cost to set, or with `None` to remove.
    pub fn pods_to_mark(&self, hpa: &Key, now: Instant) -> Vec<(String, Option<i32>)> {
        let has_just_failed = |it: &&Workload| it.mark_failure.as_ref().is_some_and(|(_, at)| now < *at + RETRY_AFTER);
        let workload = self.workloads.get(hpa).filter(|workload| !has_just_failed(workload));
        workload.map(|workload| workload.busy.marks.clone()).unwrap_or_default()
    }

    pub fn end_mark(&mut self, hpa: &Key, pod: &str, cost: Option<i32>, result: Result<(), k8s::Error>, now: Instant) {
        let Some(workload) = self.workloads.get_mut(hpa) else { return };
        match result {
            Err(error) if error.code() != Some(404) => {
                if workload.mark_failure.is_none() {
                    tracing::warn!(%hpa, pod, %error, "cannot mark a busy pod");
                }
                let cause = match error.code() {
                    Some(403) => "queuewake may not patch pods; set the chart's rbac.markPods".into(),
                    _ => format!("the API server did not take the annotation: {error}"),
                };
                workload.mark_failure = Some((cause, now));
            }
            _ => {
                workload.mark_failure = None;
                workload.members.set_cost(pod, cost);
            }
        }
        self.update_busy_pods(hpa, now);
        self.mark_signals_dirty(hpa);
    }
}
