//! The signals, brokers and workloads, and how each change reaches the others.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use kube::api::ObjectMeta;
use queuewake_core::{ErrorKind, Hint, SourceId};

use super::canary::Canary;
use super::signal::{Subject, inherit_floors, stored_trace};
use super::timelines::Timeline;
use super::{Broker, Outcome, Queues, Signal, Stored, Waker};
use crate::api::{Key, Now, QueueBrokerSpec, QueueBrokerStatus, QueueSignalSpec, QueueSignalStatus, awake_until};
use crate::instruments::Meters;
use crate::k8s::Role;
use crate::scaling::rule::{MetricError, Policy, Trace};
use crate::scaling::timeline::Tracker;
use crate::scaling::workload::{Hosts, Hpa, Route, Workloads, has_long_job, join_heartbeats};

#[derive(Default)]
pub struct Store {
    pub signals: BTreeMap<Key, Signal>,
    pub brokers: BTreeMap<Key, Broker>,
    pub workloads: Workloads,
    /// By HPA.
    pub timelines: BTreeMap<Key, Timeline>,
    pub canaries: BTreeMap<Key, Canary>,
    pub wakers: BTreeMap<Key, Waker>,
    /// By namespace.
    pub hosts: BTreeMap<String, Hosts>,
    pub meters: Meters,
    pub role: Role,
    pub(super) queues: Arc<Queues>,
    /// False until the server's version is known.
    pub wakes_any_sleeper: bool,
    /// Signals, brokers, HPAs and canaries have each been listed. Before that, any sum could be partial.
    pub listed: bool,
    /// From a source to its signal and its broker.
    sources: HashMap<SourceId, (Key, Key)>,
    last_source_id: u64,
}

impl Store {
    /// Says whether what should be read has changed.
    pub fn apply_signal(
        &mut self,
        key: &Key,
        metadata: &ObjectMeta,
        spec: Option<&QueueSignalSpec>,
        status: QueueSignalStatus,
        now: Now,
    ) -> bool {
        if self.signals.get(key).is_some_and(|known| Some(&known.uid) != metadata.uid.as_ref()) {
            self.remove_signal(key, now);
        }
        let (subject, hpas_before) = (spec.and_then(Subject::of), self.hpas_of(key));
        let known = self.signals.get(key);
        // Another `lookAhead` or `whenMissing` does not make a queue unseen.
        let same_queues = known.filter(|known| {
            let both = known.subject.as_ref().zip(subject.as_ref());
            both.is_some_and(|(old, new)| old.broker == new.broker && old.source == new.source)
        });
        let trace = same_queues.map(|known| known.trace).unwrap_or_default();
        let (is_new, subject_changed) = (known.is_none(), known.is_some_and(|known| known.subject != subject));
        if is_new {
            let source_id = self.new_source(key, subject.as_ref());
            self.signals.insert(key.clone(), Signal::resume(metadata, spec, &status, source_id, now));
        } else if subject_changed {
            let both = known.and_then(|known| known.subject.as_ref()).zip(subject.as_ref());
            let keeps_history = both.is_some_and(|(old, new)| old.names_mean_the_same(new));
            self.start_over(key, subject, keeps_history, now.mono);
        }
        let Some(signal) = self.signals.get_mut(key) else { return false };
        let generation = metadata.generation.unwrap_or_default();
        let spec_changed = std::mem::replace(&mut signal.generation, generation) != generation;
        signal.labels = metadata.labels.clone().unwrap_or_default();
        signal.rule.set_policy(spec.map(Policy::from).unwrap_or_default(), now.mono);
        signal.wake = spec.map(|spec| spec.wake).unwrap_or_default();
        // A leader's own status may still be about the server that its broker was before.
        signal.trace = match stored_trace(metadata, &status) {
            Some(stored) if trace != Trace::Found && (is_new || self.role == Role::Follower) => stored,
            _ => trace,
        };
        signal.sleep_despite = spec.map(|spec| spec.sleep_despite.clone()).unwrap_or_default();
        signal.update_kept_awake();
        if self.role.term().is_none() && status.observed_generation == metadata.generation {
            inherit_floors(&mut signal.rule, &status, now);
        }
        if self.role.term().is_none() {
            status.sleepers.iter().for_each(|sleeper| signal.add_sleeper(sleeper));
        }
        signal.rule.awake_until = awake_until(metadata).map(|until| now.instant_of(until));
        signal.stored.update(metadata, status);
        self.observe_hpas(key, now);
        let hpas = self.hpas_of(key);
        if hpas != hpas_before {
            self.regroup([hpas, hpas_before].concat(), now);
        }
        is_new || spec_changed || subject_changed
    }

    pub fn remove_signal(&mut self, key: &Key, now: Now) {
        let hpas = self.hpas_of(key);
        if let Some(signal) = self.signals.remove(key) {
            self.drop_source(signal.source_id);
            self.regroup(hpas, now);
        }
    }

    /// Says whether its spec has changed.
    pub fn apply_broker(
        &mut self,
        key: &Key,
        metadata: &ObjectMeta,
        spec: Option<QueueBrokerSpec>,
        status: QueueBrokerStatus,
        now: Instant,
    ) -> bool {
        let (uid, generation) = (metadata.uid.clone().unwrap_or_default(), metadata.generation.unwrap_or_default());
        if let Some(known) = self.brokers.get_mut(key).filter(|k| k.uid == uid && k.generation == generation) {
            known.stored.update(metadata, status);
            return false;
        }
        let before = self.brokers.remove(key).map(|before| (before.spec, before.connection, before.meter));
        let specs = before.as_ref().and_then(|before| before.0.as_deref()).zip(spec.as_ref());
        let same_server = specs.is_some_and(|(before, now)| before.has_same_place(now));
        if before.is_some() && !same_server {
            self.start_broker_over(key, now);
        }
        let (connection, meter) = match before {
            Some((_, connection, meter)) => (connection.filter(|_| same_server), meter),
            None => (None, self.meters.brokers.of(key)),
        };
        let mut stored = Stored::default();
        stored.update(metadata, status);
        let (spec, settings_doubted) = (spec.map(Arc::new), Arc::default());
        self.brokers.insert(key.clone(), Broker { uid, generation, spec, connection, settings_doubted, meter, stored });
        true
    }

    /// Takes in an HPA, or `None` for one that is gone or reads nothing of ours.
    pub fn apply_hpa(&mut self, key: &Key, hpa: Option<Hpa>, now: Now) {
        let mut signals = self.signals_of(key);
        let both = self.workloads.get(key).map(|before| &before.hpa).zip(hpa.as_ref());
        match both.filter(|(before, hpa)| before.target == hpa.target) {
            Some((before, hpa)) if hpa.has_just_woken(before) => {
                self.expect_wake(key);
                self.track(key, now, |tracker| tracker.saw_hpa_raise(now.mono));
            }
            Some(_) => {}
            None => {
                self.track(key, now, Tracker::forget);
                self.timelines.remove(key);
            }
        }
        match hpa {
            Some(hpa) => {
                if self.workloads.insert(key, hpa) {
                    self.queues.scales.add(key);
                }
                if let Some(workload) = self.workloads.get_mut(key) {
                    workload.demand = workload.demand.after(&workload.hpa, now.mono);
                }
                self.keep_awake(key);
                let new = || Timeline::new(self.meters.wakes.of(key));
                self.timelines.entry(key.clone()).or_insert_with(new).joined = None;
            }
            None => drop(self.workloads.remove(key)),
        }
        signals.extend(self.signals_of(key));
        for signal in signals {
            self.observe_hpas(&signal, now);
        }
    }

    pub fn record(&mut self, mut outcome: Outcome, now: Now) {
        let Some((key, broker)) = self.sources.get(&outcome.id) else { return };
        let (mut busy_hosts, mut is_in_long_job) = (Vec::new(), false);
        if let Some(sample) = outcome.result.as_mut().ok().filter(|sample| sample.heartbeats.is_some()) {
            let fleet = self.fleet(key);
            is_in_long_job = fleet.as_ref().is_some_and(|fleet| has_long_job(sample, fleet));
            busy_hosts = join_heartbeats(sample, fleet.as_ref());
        }
        let Some(signal) = self.signals.get_mut(key) else { return };
        signal.stored.unsettled |= std::mem::replace(&mut signal.rule.has_long_job, is_in_long_job) != is_in_long_job;
        signal.busy_hosts = busy_hosts;
        let had_work = signal.work.is_some();
        signal.record(outcome.result, outcome.asked, now.mono);
        if let Some(broker) = self.brokers.get(broker) {
            if let Some(spec) = &broker.spec {
                signal.rule.expect_reads_every(spec.poll_interval.0);
            }
            let error = signal.rule.failure().map(|error| error.kind);
            broker.meter.record(error, now.mono.saturating_duration_since(outcome.asked));
            if matches!(error, Some(ErrorKind::Login | ErrorKind::Tls | ErrorKind::Dns)) {
                broker.settings_doubted.notify_one();
            }
        }
        if signal.attended && (had_work || signal.work.is_some()) {
            let key = key.clone();
            self.attend(&key, now.mono);
            self.track_reading(&key, now);
        }
    }

    /// Says whether the source should be read now. While its workers are up and busy, the next poll will do.
    pub fn saw_hint(&mut self, hint: Hint, now: Instant) -> bool {
        let Some((key, _)) = self.sources.get(&hint.id) else { return false };
        let Some(signal) = self.signals.get_mut(key) else { return false };
        let read_now = signal.attended || signal.rule.is_idle(now) || signal.trace != Trace::Found;
        signal.hinted_at = Some(now);
        if hint.traffic {
            let all_asleep = |signal: &Signal| {
                let workloads = self.workloads.of_signal(signal.labels(key));
                !workloads.is_empty() && workloads.iter().all(|(_, workload)| workload.is_asleep())
            };
            signal.saw_push(signal.attended && all_asleep(signal), now);
        }
        read_now
    }

    /// Ready once each signal has had its first read, whatever the result.
    pub fn readiness(&self) -> Result<(), &'static str> {
        if !self.listed {
            return Err("lists: our resources and the HPAs have not all been listed; see the log");
        }
        if !self.signals.values().all(|signal| signal.rule.was_tried()) {
            return Err("reads: some signals have not been tried yet");
        }
        Ok(())
    }

    pub fn in_namespace<'a>(&'a self, namespace: &str) -> impl Iterator<Item = (&'a Key, &'a Signal)> {
        self.signals.range(Key::new(namespace, "")..).take_while(move |(key, _)| key.namespace == namespace)
    }

    /// The signals of one namespace that a request selects.
    pub fn selected(&self, namespace: &str, route: &Route) -> Vec<(&Key, &Signal)> {
        let selects = |(key, signal): &(&Key, &Signal)| route.selects(signal.labels(key));
        match route.names() {
            Some(names) => {
                let named = names.iter().filter_map(|name| self.signals.get_key_value(&Key::new(namespace, name)));
                named.filter(selects).collect()
            }
            None => self.in_namespace(namespace).filter(selects).collect(),
        }
    }

    /// The signals that an HPA reads.
    pub fn signals_of(&self, hpa: &Key) -> Vec<Key> {
        let metrics = self.workloads.get(hpa).into_iter().flat_map(|workload| &workload.hpa.metrics);
        let selected = metrics.flat_map(|metric| self.selected(&hpa.namespace, &metric.route));
        let mut keys: Vec<_> = selected.map(|(key, _)| key.clone()).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// Looks at a signal beside its HPAs, after a change to either.
    fn observe_hpas(&mut self, key: &Key, now: Now) {
        let Some(labels) = self.signals.get(key).map(|signal| signal.labels(key)) else { return };
        let contacts = self.workloads.of_signal(labels).into_iter().map(|(hpa, workload)| {
            let routes = workload.metrics_on(labels).map(|metric| &metric.route);
            (hpa.clone(), workload.hpa.contact(routes, &key.name, self.refusal_is_outdated(hpa, &workload.hpa)))
        });
        let contacts: Vec<_> = contacts.collect();
        if let Some(signal) = self.signals.get_mut(key) {
            let by_name: Vec<_> = contacts.iter().map(|(hpa, contact)| (hpa.name.as_str(), *contact)).collect();
            signal.rule.observe_hpas(&by_name, now);
        }
        for (hpa, _) in contacts {
            self.join(key, &hpa, now);
        }
        self.attend(key, now.mono);
    }

    fn refusal_is_outdated(&self, key: &Key, hpa: &Hpa) -> bool {
        let mut routes = hpa.metrics.iter().map(|metric| &metric.route);
        match hpa.refusal() {
            Some(MetricError::NoMatch) => routes.all(|route| !self.selected(&key.namespace, route).is_empty()),
            Some(MetricError::Withheld { signal, .. }) => {
                let named = self.signals.get_key_value(&key.sibling(signal));
                !named.is_some_and(|(named, signal)| routes.any(|route| route.selects(signal.labels(named))))
            }
            Some(MetricError::Unreachable) | None => false,
        }
    }

    pub(super) fn hpas_of(&self, key: &Key) -> Vec<Key> {
        let workloads = self.signals.get(key).map(|signal| self.workloads.of_signal(signal.labels(key)));
        workloads.into_iter().flatten().map(|(hpa, _)| hpa.clone()).collect()
    }

    /// After a signal has joined or left these HPAs.
    fn regroup(&mut self, hpas: Vec<Key>, now: Now) {
        for hpa in hpas {
            self.timelines.entry(hpa.clone()).and_modify(|timeline| timeline.joined = None);
            if self.workloads.get(&hpa).is_some_and(|workload| workload.hpa.refusal().is_some()) {
                self.signals_of(&hpa).iter().for_each(|signal| self.observe_hpas(signal, now));
            }
        }
    }

    /// Forgets what was read from a broker that is now another server, or gone.
    pub fn start_broker_over(&mut self, broker: &Key, now: Instant) {
        let readers = self.in_namespace(&broker.namespace).filter_map(|(signal, Signal { subject, .. })| {
            subject.as_ref().filter(|subject| subject.broker == broker.name).map(|s| (signal.clone(), s.clone()))
        });
        for (signal, subject) in readers.collect::<Vec<_>>() {
            self.start_over(&signal, Some(subject), false, now);
        }
    }

    fn start_over(&mut self, key: &Key, subject: Option<Subject>, keeps_history: bool, now: Instant) {
        let source_id = self.new_source(key, subject.as_ref());
        let Some(signal) = self.signals.get_mut(key) else { return };
        let old = signal.source_id;
        signal.subject = subject;
        signal.start_over(source_id, keeps_history, now);
        self.drop_source(old);
    }

    fn new_source(&mut self, signal: &Key, subject: Option<&Subject>) -> SourceId {
        self.last_source_id += 1;
        let id = SourceId(self.last_source_id);
        self.sources.insert(id, (signal.clone(), signal.sibling(subject.map_or("", |subject| &subject.broker))));
        id
    }

    fn drop_source(&mut self, id: SourceId) {
        if let Some(broker) = self.sources.remove(&id).and_then(|(_, broker)| self.brokers.get_mut(&broker)) {
            broker.stored.unsettled = true;
        }
    }
}
