//! The store's fields, and the queries that only read them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use queuewake_core::SourceId;

use super::objects::{Broker, Canary, Signal, Subscription, WakeLog};
use super::work_queues::WorkQueues;
use crate::api::{Key, LabelIndex, Metric, MetricUnavailable, MetricValue, NameIndex, Now};
use crate::instruments::Meters;
use crate::k8s::Role;
use crate::scaling::rule::{Reader, answer};
use crate::scaling::workload::{Hpa, NamedHpas, NamespacePods, Route, Workload, Workloads};

#[derive(Default)]
pub struct Store {
    pub(super) signals: BTreeMap<Key, Signal>,
    pub(super) signals_by_label: LabelIndex,
    pub(super) signals_by_broker: NameIndex,
    pub(super) brokers: BTreeMap<Key, Broker>,
    pub(super) canaries: BTreeMap<Key, Canary>,
    pub(super) canaries_by_hpa: NameIndex,
    pub(super) workloads: Workloads,
    /// The HPAs that read no signal. A signal may yet name one.
    pub(super) other_hpas: BTreeMap<Key, Hpa>,
    pub(super) named_hpas: NamedHpas,
    /// By HPA.
    pub(super) wake_logs: BTreeMap<Key, WakeLog>,
    /// By namespace.
    pub(super) pods: BTreeMap<String, NamespacePods>,
    /// By signal, which need not exist.
    pub(super) subscriptions: BTreeMap<Key, Subscription>,
    pub(super) role: Role,
    /// Up to Kubernetes 1.35, an HPA wakes any workload at zero. False until the server's version is known.
    pub(super) hpa_wakes_any_zero: bool,
    pub(super) is_synced: bool,
    /// The minute for which `keepWarm` was last worked out.
    pub(super) warm_minute: i64,
    /// The signal that each read is for. A signal gets a new id when it changes its queues, so late reads are dropped.
    pub(super) sources: HashMap<SourceId, Key>,
    pub(super) last_source_id: u64,
    pub(super) work: Arc<WorkQueues>,
    pub(super) meters: Meters,
}

impl Store {
    pub fn signals(&self) -> &BTreeMap<Key, Signal> {
        &self.signals
    }

    pub fn brokers(&self) -> &BTreeMap<Key, Broker> {
        &self.brokers
    }

    pub fn canaries(&self) -> &BTreeMap<Key, Canary> {
        &self.canaries
    }

    pub fn workloads(&self) -> &Workloads {
        &self.workloads
    }

    pub fn hpa_keys(&self) -> impl Iterator<Item = &Key> {
        self.workloads.by_hpa().keys().chain(self.other_hpas.keys())
    }

    pub fn wake_log(&self, hpa: &Key) -> Option<&WakeLog> {
        self.wake_logs.get(hpa)
    }

    pub fn has_subscriber(&self, signal: &Key) -> bool {
        self.subscriptions.contains_key(signal)
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn hpa_wakes_any_zero(&self) -> bool {
        self.hpa_wakes_any_zero
    }

    /// Signals, brokers, HPAs and canaries have each been listed. Before that, any sum could be partial.
    pub fn is_synced(&self) -> bool {
        self.is_synced
    }

    pub fn work_queues(&self) -> Arc<WorkQueues> {
        Arc::clone(&self.work)
    }

    pub fn meters(&self) -> &Meters {
        &self.meters
    }

    /// Ready once each signal has had its first read, whatever the result.
    pub fn readiness(&self) -> Result<(), &'static str> {
        if !self.is_synced {
            return Err("lists: our resources and the HPAs have not all been listed; see the log");
        }
        if !self.signals.values().all(|signal| signal.rule.was_tried()) {
            return Err("reads: some signals have not been tried yet");
        }
        Ok(())
    }

    /// What a request to the metrics APIs gets.
    pub fn answer(
        &self,
        namespace: &str,
        metric: Metric,
        route: &Route,
        now: Now,
    ) -> Result<Vec<MetricValue>, MetricUnavailable> {
        if !self.is_synced {
            return Err(MetricUnavailable::Withheld(
                "queuewake is starting and has not listed its resources yet".into(),
            ));
        }
        let selected = self.selected(namespace, route);
        if selected.is_empty() {
            return Err(MetricUnavailable::NoMatch);
        }
        let labels: Vec<_> = selected.iter().map(|(key, signal)| signal.labels(key)).collect();
        let rules: Vec<_> = selected.iter().map(|(key, signal)| (key.name.as_str(), &signal.rule)).collect();
        let readers = self.workloads.readers(&labels, metric, Some(route));
        let served =
            answer(&rules, metric, &readers, now).map_err(|why| MetricUnavailable::Withheld(why.to_string()))?;
        let values = served.into_iter().map(|served| {
            let signal = self.signals.get(&Key::new(namespace, served.signal));
            let read_at = signal.and_then(|signal| signal.rule.read_at()).unwrap_or(now.mono);
            MetricValue { signal: served.signal.to_owned(), value: served.value, read_at: now.wall_of(read_at) }
        });
        Ok(values.collect())
    }

    /// The signals of one namespace that a request selects.
    pub fn selected(&self, namespace: &str, route: &Route) -> Vec<(&Key, &Signal)> {
        let selects = |(key, signal): &(&Key, &Signal)| route.selects(signal.labels(key));
        let named = |name: &str| self.signals.get_key_value(&Key::new(namespace, name)).filter(selects);
        match route.label_selector() {
            Some(selector) => {
                self.signals_by_label.candidates(namespace, selector).into_iter().filter_map(named).collect()
            }
            None => route.names().unwrap_or_default().iter().filter_map(|name| named(name)).collect(),
        }
    }

    /// The signals that an HPA reads, in the order of their names.
    pub fn signals_of(&self, hpa: &Key) -> Vec<(&Key, &Signal)> {
        let metrics = self.workloads.get(hpa).into_iter().flat_map(|workload| &workload.hpa.metrics);
        let mut signals: Vec<_> = metrics.flat_map(|metric| self.selected(&hpa.namespace, &metric.route)).collect();
        signals.sort_by_key(|(key, _)| *key);
        signals.dedup_by_key(|(key, _)| *key);
        signals
    }

    pub fn signals_on_broker<'a>(&'a self, broker: &Key) -> impl Iterator<Item = (&'a Key, &'a Signal)> {
        let signals =
            self.signals_by_broker.get(broker).filter_map(|name| self.signals.get_key_value(&broker.sibling(name)));
        signals.filter(|(_, signal)| signal.broker_name() == Some(&broker.name))
    }

    /// The HPAs that read a signal, with their workloads.
    pub fn workloads_of(&self, signal: &Key) -> Vec<(&Key, &Workload)> {
        match self.signals.get(signal) {
            Some(found) => self.workloads.of_signal(found.labels(signal)),
            None => Vec::new(),
        }
    }

    /// The HPAs that read a signal's depth, or else those that read its `desired_replicas`, which has the same floors.
    pub fn depth_readers(&self, key: &Key, signal: &Signal) -> Vec<Reader<'_>> {
        let readers = |metric| self.workloads.readers(&[signal.labels(key)], metric, None);
        let of_depth = readers(Metric::Depth);
        if of_depth.is_empty() && signal.max_wait.is_some() { readers(Metric::DesiredReplicas) } else { of_depth }
    }

    /// Whether each of the HPA's metrics selects a signal.
    pub fn all_metrics_match(&self, key: &Key, hpa: &Hpa) -> bool {
        hpa.metrics.iter().all(|metric| !self.selected(&key.namespace, &metric.route).is_empty())
    }

    /// The Ready pods of all the signal's workloads, if they are known.
    pub fn ready_pods(&self, signal: &Key) -> Option<u32> {
        let workloads = self.workloads_of(signal);
        if workloads.is_empty() {
            return None;
        }
        workloads.iter().map(|(_, workload)| Some(workload.pods.as_ref()?.ready)).sum()
    }

    /// A workload of the signal whose pods crash while there is work.
    pub fn crashing_workload(&self, signal: &Key, now: Instant) -> Option<&Workload> {
        if !self.signals.get(signal)?.has_work(now) {
            return None;
        }
        let mut workloads = self.workloads_of(signal).into_iter().map(|(_, workload)| workload);
        workloads.find(|workload| workload.pods.as_ref().is_some_and(|pods| pods.crash.is_some()))
    }

    pub(super) fn signal_keys_of(&self, hpa: &Key) -> Vec<Key> {
        self.signals_of(hpa).into_iter().map(|(key, _)| key.clone()).collect()
    }

    pub(super) fn hpa_keys_of(&self, signal: &Key) -> Vec<Key> {
        self.workloads_of(signal).into_iter().map(|(hpa, _)| hpa.clone()).collect()
    }

    pub(super) fn broker_of(&self, key: &Key, signal: &Signal) -> Option<&Broker> {
        self.brokers.get(&key.sibling(signal.broker_name()?))
    }
}
