//! What is known of each JobWaker, and when it is due to be reconciled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use super::meter::{ActionMeter, JobSeries};
use super::plan::ledger::JobOutcome;
use super::plan::{Demand, QueueView};
use super::retries::{RESYNC_WHEN_IDLE, Retries};
use super::wakes::JobWakes;
use crate::api::{JobEntry, JobWaker, JobWakerSpec, JobWakerStatus, Key, Now, Pod, Selector, in_namespace};
use crate::instruments::WakeMeter;
use crate::k8s::WorkQueue;
use crate::scaling::timeline::{Backlog, PodEvent, WorkArrival};
use crate::store::{SharedStore, Signal, Store, Subscription};

/// All JobWakers. Its methods lock the store, so whoever holds the store's lock must not call them.
pub struct Wakers {
    store: SharedStore,
    by_key: BTreeMap<Key, Waker>,
    /// The namespaces that have a waker to reconcile, each under the empty name.
    queue: Arc<WorkQueue>,
    series: JobSeries,
}

pub(super) struct Waker {
    pub wakes: JobWakes,
    pub actions: ActionMeter,
    uid: String,
    spec: JobWakerSpec,
    /// As its watch shows it.
    status: JobWakerStatus,
    meter: WakeMeter,
    retries: Retries,
    /// The leader's term in which `wakes` was taken over from the status.
    term: Option<Instant>,
    demand: Option<Demand>,
    /// It needs its signal read without delay.
    is_urgent: bool,
    /// When it is next reconciled. `None` is at once.
    due_at: Option<Instant>,
    job_ended_at: Option<Instant>,
    /// When it last had all the Jobs that some backlog called for. Work has waited for another only since then.
    covered_at: Option<Instant>,
    /// The signal's `item_taken_at`, as last passed on to `wakes`.
    item_taken_at: Option<Instant>,
}

/// A waker that is to be reconciled now.
pub(super) struct DueWaker {
    pub key: Key,
    pub uid: String,
    pub retries: Retries,
}

impl Wakers {
    pub fn new(store: SharedStore) -> Self {
        let series = JobSeries::new(&store.lock().meters().registry);
        Self { store, by_key: BTreeMap::new(), queue: Arc::new(WorkQueue::named("jobs")), series }
    }

    pub(super) fn work_queue(&self) -> Arc<WorkQueue> {
        Arc::clone(&self.queue)
    }

    pub(super) fn statuses(&self) -> impl Iterator<Item = (&Key, &JobWakerStatus)> {
        self.by_key.iter().map(|(key, waker)| (key, &waker.status))
    }

    pub(super) fn get_mut(&mut self, key: &Key) -> Option<&mut Waker> {
        self.by_key.get_mut(key)
    }

    /// Takes in a JobWaker, or `None` for one that is gone.
    pub(super) fn apply(&mut self, key: &Key, object: Option<JobWaker>, now: Now) {
        let before = self.by_key.remove(key);
        let mut signals: Vec<_> = before.iter().map(|waker| key.sibling(&waker.spec.signal)).collect();
        if let Some(JobWaker { metadata, spec, status }) = object {
            signals.push(key.sibling(&spec.signal));
            let uid = metadata.uid.unwrap_or_default();
            let status = status.unwrap_or_default();
            let has_new_spec = status.observed_generation != metadata.generation;
            // An earlier object of that name must drop its series before this one makes them.
            let waker = match before.filter(|before| before.uid == uid) {
                Some(before) => Waker { spec, status, ..before },
                None => self.new_waker(key, uid, spec, status),
            };
            self.by_key.insert(key.clone(), waker);
            if has_new_spec {
                self.enqueue(key, now.mono);
            }
            self.refresh(key, now);
        }
        for signal in signals {
            self.subscribe(&signal, now);
        }
    }

    fn new_waker(&self, key: &Key, uid: String, spec: JobWakerSpec, status: JobWakerStatus) -> Waker {
        Waker {
            wakes: JobWakes::default(),
            actions: self.series.of(key),
            uid,
            spec,
            status,
            meter: self.store.lock().meters().wakes.of(&key.sibling(&format!("jobwaker/{}", key.name))),
            retries: Retries::default(),
            term: None,
            demand: None,
            is_urgent: false,
            due_at: None,
            job_ended_at: None,
            covered_at: None,
            item_taken_at: None,
        }
    }

    /// Takes in the latest readings, and lets time pass. Returns the namespaces whose Jobs and pods should be watched.
    pub(super) fn tick(&mut self, now: Now) -> BTreeSet<String> {
        let is_leader = self.store.lock().role().term().is_some();
        if !is_leader {
            for waker in self.by_key.values_mut() {
                waker.wakes = JobWakes::default();
                waker.due_at = None;
            }
        }
        let mut namespaces = BTreeSet::new();
        for key in self.by_key.keys().cloned().collect::<Vec<_>>() {
            self.refresh(&key, now);
            let waker = &self.by_key[&key];
            if is_leader && waker.retries.allowed {
                namespaces.insert(key.namespace.clone());
            }
            if waker.due_at <= Some(now.mono) {
                self.enqueue(&key, now.mono);
            }
        }
        namespaces
    }

    /// Brings one waker up to date with its signal, and enqueues it if that could change a decision.
    fn refresh(&mut self, key: &Key, now: Now) {
        let Some(waker) = self.by_key.get_mut(key) else { return };
        let signal_key = key.sibling(&waker.spec.signal);
        let was_urgent = waker.is_urgent;
        let has_changed = {
            let store = self.store.lock();
            waker.is_urgent = store.role().term().is_some() && waker.is_asleep_or_waking();
            let signal = store.signals().get(&signal_key);
            let has_new_demand = waker.update_demand(signal, now.mono);
            let has_new_records = waker.advance_wakes(signal, now.mono);
            has_new_demand || has_new_records
        };
        if waker.is_urgent != was_urgent {
            self.subscribe(&signal_key, now);
        }
        if has_changed {
            self.enqueue(key, now.mono);
        }
    }

    /// Tells the store whether any waker reads the signal, and whether one needs it read without delay.
    fn subscribe(&self, signal: &Key, now: Now) {
        let wakers = in_namespace(&self.by_key, &signal.namespace).map(|(_, waker)| waker);
        let subscribers: Vec<_> = wakers.filter(|waker| waker.spec.signal == signal.name).collect();
        let is_urgent = subscribers.iter().any(|waker| waker.is_urgent);
        let subscription = if subscribers.is_empty() { None } else { Some(Subscription { is_urgent }) };
        self.store.lock().subscribe(signal, subscription, now);
    }

    pub(super) fn enqueue(&mut self, key: &Key, now: Instant) {
        let Some(waker) = self.by_key.get_mut(key) else { return };
        waker.due_at = None;
        if self.may_write_until(now).is_some() {
            self.queue.add(&key.sibling(""));
        }
    }

    /// When this replica's Lease lapses, if it holds it.
    pub(super) fn may_write_until(&self, now: Instant) -> Option<Instant> {
        self.store.lock().role().writes_until(now)
    }

    pub(super) fn take_due(&mut self, namespace: &str, now: Instant) -> Vec<DueWaker> {
        let store = self.store.lock();
        if !store.is_synced() || !store.role().may_write(now) {
            return Vec::new();
        }
        let mut due = Vec::new();
        for (key, waker) in self.by_key.iter_mut().filter(|(key, _)| key.namespace == namespace) {
            // Wait for the signal's first read, or a restart would report it as stale.
            let was_tried = waker.signal(key, &store).is_none_or(|signal| signal.rule.was_tried());
            if waker.due_at <= Some(now) && waker.retries.is_backoff_over(now) && was_tried {
                waker.due_at = Some(now + RESYNC_WHEN_IDLE);
                due.push(DueWaker { key: key.clone(), uid: waker.uid.clone(), retries: waker.retries.clone() });
            }
        }
        due
    }

    pub(super) fn end_reconcile(&mut self, due: DueWaker, next: Instant, now: Instant) {
        let Some(waker) = self.by_key.get_mut(&due.key).filter(|waker| waker.uid == due.uid) else { return };
        waker.retries = due.retries;
        waker.due_at = waker.due_at.min(Some(next));
        if next <= now {
            self.enqueue(&due.key, now);
        }
    }

    pub(super) fn queue_view(&self, key: &Key, now: Instant) -> QueueView {
        match self.by_key.get(key) {
            Some(waker) => waker.queue_view(waker.signal(key, &self.store.lock()), now),
            None => QueueView::NoSignal,
        }
    }

    /// Takes in a fresh list of the waker's Jobs. `outcome` says what became of each, by uid.
    pub(super) fn saw_jobs(
        &mut self,
        key: &Key,
        stored: &JobWakerStatus,
        outcome: &dyn Fn(&str) -> JobOutcome,
        one_ended: bool,
        now: Now,
    ) {
        let Some(waker) = self.by_key.get_mut(key) else { return };
        let term = self.store.lock().role().term();
        if waker.term != term {
            waker.term = term;
            waker.wakes = JobWakes::resume(&stored.wakes, &stored.jobs, now);
        }
        waker.wakes.saw_jobs(outcome, now);
        if one_ended {
            waker.job_ended_at = Some(now.mono);
        }
        self.refresh(key, now);
    }

    /// The Job is about to be resumed, so its wake is timed from here.
    pub(super) fn expect_job(&mut self, key: &Key, job: &JobEntry, selector: Option<Selector>, now: Now) {
        let Some(waker) = self.by_key.get_mut(key) else { return };
        let work = waker.signal(key, &self.store.lock()).and_then(|signal| signal.work);
        let work = work.map(|work| match waker.covered_at {
            Some(covered) if covered > work.seen => WorkArrival { seen: covered, enqueued: None },
            _ => work,
        });
        waker.wakes.expect(job, selector, work, now.mono);
        self.refresh(key, now);
    }

    pub(super) fn saw_pod(&mut self, namespace: &str, pod: &Pod, event: PodEvent, now: Now) {
        let waking = in_namespace(&self.by_key, namespace).filter(|(_, waker)| waker.wakes.is_waking());
        for key in waking.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.by_key.entry(key.clone()).and_modify(|waker| waker.wakes.saw_pod(pod, event, now.mono));
            self.refresh(&key, now);
        }
    }
}

impl Waker {
    fn signal<'a>(&self, key: &Key, store: &'a Store) -> Option<&'a Signal> {
        store.signals().get(&key.sibling(&self.spec.signal))
    }

    fn is_asleep_or_waking(&self) -> bool {
        let is_asleep = self.status.active == Some(0) && self.status.waiting > Some(0);
        is_asleep || self.wakes.is_waking()
    }

    fn queue_view(&self, signal: Option<&Signal>, now: Instant) -> QueueView {
        let Some(signal) = signal else { return QueueView::NoSignal };
        if signal.rule.is_pinned_asleep() {
            return QueueView::Pinned;
        }
        let Some(reading) = signal.fresh_reading(now) else { return QueueView::Stale };
        // A waker only ever resumes Jobs, so a lower bound can do no harm.
        let depth = reading.depth().least().max(signal.rule.is_unread_too_long(now).into());
        if signal.rule.read_at() < self.job_ended_at { QueueView::Outdated(depth) } else { QueueView::Fresh(depth) }
    }

    /// Says whether it has changed.
    fn update_demand(&mut self, signal: Option<&Signal>, now: Instant) -> bool {
        let demand = Demand::of(self.queue_view(signal, now), &self.spec);
        if demand.wanted > Some(0) && self.status.active >= demand.wanted {
            self.covered_at = Some(now);
        }
        self.demand.replace(demand) != Some(demand)
    }

    /// Says whether a record has changed or needs a lookup.
    fn advance_wakes(&mut self, signal: Option<&Signal>, now: Instant) -> bool {
        if let Some(signal) = signal {
            let newly_taken_at = signal.item_taken_at.filter(|at| Some(*at) != self.item_taken_at);
            self.item_taken_at = signal.item_taken_at;
            self.wakes.saw_reading(newly_taken_at, signal.work);
        }
        if !self.wakes.is_waking() {
            return false;
        }
        let (measures, has_changed) = self.wakes.advance(signal.map_or(Backlog::Pending, |it| it.backlog(now)), now);
        measures.into_iter().for_each(|measure| self.meter.observe(measure));
        has_changed
    }
}
