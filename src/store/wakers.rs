//! Each JobWaker, and when its reading, its Jobs or the time calls for a turn.

use std::collections::BTreeSet;
use std::time::Instant;

use super::Store;
use crate::api::{JobEntry, JobWaker, JobWakerSpec, JobWakerStatus, Key, Now, Pin, Pod, Selector, Stuck, WakeRecord};
use crate::instruments::{ActionMeter, WakeMeter};
use crate::runtime::jobwaker::plan::{Demand, Memory, Sight};
use crate::scaling::timeline::{Backlog, Fate, JobWakes, PodEvent, Work};

pub struct Waker {
    pub spec: JobWakerSpec,
    /// As its watch shows it, for the metrics.
    pub status: JobWakerStatus,
    pub wakes: JobWakes,
    pub actions: ActionMeter,
    uid: String,
    meter: WakeMeter,
    memory: Memory,
    /// The term in which `wakes` was taken over from the status.
    term: Option<Instant>,
    demand: Option<Demand>,
    /// When its next turn is due. `None` is at once.
    turn_at: Option<Instant>,
    job_ended_at: Option<Instant>,
    /// When it last had all the Jobs that some backlog called for. Work has waited for another only since then.
    covered_at: Option<Instant>,
}

impl Store {
    pub fn apply_waker(&mut self, key: &Key, object: Option<JobWaker>, now: Instant) {
        let uid = object.as_ref().and_then(|object| object.metadata.uid.clone()).unwrap_or_default();
        let before = self.wakers.remove(key);
        let mut signals: Vec<_> = before.iter().map(|waker| key.sibling(&waker.spec.signal)).collect();
        let before = before.filter(|before| before.uid == uid);
        if let Some(JobWaker { metadata, spec, status }) = object {
            signals.push(key.sibling(&spec.signal));
            let status = status.unwrap_or_default();
            let is_outdated = status.observed_generation != metadata.generation;
            let waker = match before {
                Some(before) => Waker { spec, status, ..before },
                None => Waker {
                    spec,
                    status,
                    uid,
                    wakes: JobWakes::default(),
                    actions: self.meters.jobs.of(key),
                    meter: self.meters.wakes.of(&key.sibling(&format!("jobwaker/{}", key.name))),
                    memory: Memory::default(),
                    term: None,
                    demand: None,
                    turn_at: None,
                    job_ended_at: None,
                    covered_at: None,
                },
            };
            self.wakers.insert(key.clone(), waker);
            if is_outdated {
                self.call_waker(key);
            }
        }
        signals.iter().for_each(|signal| self.attend(signal, now));
    }

    pub fn sight(&self, key: &Key, now: Instant) -> Sight {
        let Some(waker) = self.wakers.get(key) else { return Sight::NoSignal };
        let Some(signal) = self.signals.get(&key.sibling(&waker.spec.signal)) else { return Sight::NoSignal };
        // A waker only ever resumes Jobs, so a lower bound can do no harm.
        let unread = u64::from(signal.rule.is_unread_too_long(now));
        match signal.fresh_reading(now).map(|reading| reading.depth().least().max(unread)) {
            _ if signal.rule.policy().pin == Some(Pin::Asleep) => Sight::Pinned,
            Some(depth) if signal.rule.read_at() < waker.job_ended_at => Sight::Overtaken(depth),
            Some(depth) => Sight::Fresh(depth),
            None => Sight::Stale,
        }
    }

    pub fn call_waker(&mut self, key: &Key) {
        let now = Instant::now();
        let Some(waker) = self.wakers.get_mut(key) else { return };
        waker.turn_at = None;
        if self.role.may_write(now) {
            self.queues.jobs.add(&key.sibling(""));
        }
    }

    pub fn wakers_of(&self, signal: &Key) -> Vec<Key> {
        let beside = self.wakers.range(signal.sibling("")..).take_while(|(key, _)| key.namespace == signal.namespace);
        beside.filter(|(_, waker)| waker.spec.signal == signal.name).map(|(key, _)| key.clone()).collect()
    }

    /// Says whether one of the signal's wakers sleeps or wakes, so that the signal should be read without delay.
    pub(super) fn attend_wakers(&mut self, signal: &Key, now: Instant) -> bool {
        let mut urgent = false;
        for key in self.wakers_of(signal) {
            self.weigh_demand(&key, now);
            let Some(Waker { status, wakes, .. }) = self.wakers.get(&key) else { continue };
            urgent |= wakes.is_waking() || status.active == Some(0) && status.waiting > Some(0);
        }
        urgent && self.role.term().is_some()
    }

    fn weigh_demand(&mut self, key: &Key, now: Instant) {
        let sight = self.sight(key, now);
        let Some(waker) = self.wakers.get_mut(key) else { return };
        let demand = Demand::of(sight, &waker.spec);
        if demand.wanted > Some(0) && waker.status.active >= demand.wanted {
            waker.covered_at = Some(now);
        }
        if waker.demand.replace(demand) != Some(demand) {
            self.call_waker(key);
        }
    }

    /// Lets time pass. Returns the namespaces whose Jobs should be watched.
    pub fn tick_wakers(&mut self, now: Now) -> BTreeSet<String> {
        if self.role.term().is_none() {
            self.wakers.values_mut().for_each(|waker| (waker.wakes, waker.turn_at) = Default::default());
            return BTreeSet::new();
        }
        for key in self.wakers.keys().cloned().collect::<Vec<_>>() {
            self.weigh_demand(&key, now.mono);
            self.advance_job_wakes(&key, now);
            if self.wakers.get(&key).is_some_and(|it| it.turn_at <= Some(now.mono)) {
                self.call_waker(&key);
            }
        }
        self.namespaces_of_wakers()
    }

    /// Each with its uid. A waker's first turn waits for its signal's first read, lest a restart call that stale.
    pub fn take_due_wakers(&mut self, namespace: &str) -> Vec<(Key, String, Memory)> {
        let (now, mut due) = (Instant::now(), Vec::new());
        let here = self.wakers.range_mut(Key::new(namespace, "")..).take_while(|(key, _)| key.namespace == namespace);
        for (key, waker) in here.filter(|_| self.listed && self.role.may_write(now)) {
            let signal = self.signals.get(&key.sibling(&waker.spec.signal));
            if waker.turn_at <= Some(now)
                && waker.memory.has_rested(now)
                && signal.is_none_or(|signal| signal.rule.was_tried())
            {
                waker.turn_at = Some(now + crate::runtime::jobwaker::plan::LOOK_AGAIN_AT_REST);
                due.push((key.clone(), waker.uid.clone(), waker.memory.clone()));
            }
        }
        due
    }

    pub fn end_turn(&mut self, key: &Key, uid: &str, memory: Memory, next: Instant) {
        let Some(waker) = self.wakers.get_mut(key).filter(|waker| waker.uid == uid) else { return };
        (waker.memory, waker.turn_at) = (memory, waker.turn_at.min(Some(next)));
        if next <= Instant::now() {
            self.call_waker(key);
        }
    }

    /// Takes in a list of the waker's Jobs. Returns what is known of the queue, the timelines, and a stuck Job.
    pub fn saw_jobs(
        &mut self,
        key: &Key,
        stored: &JobWakerStatus,
        fate: &dyn Fn(&str) -> Fate,
        one_ended: bool,
        now: Now,
    ) -> (Sight, Vec<WakeRecord>, Option<(String, Stuck)>) {
        if let Some(waker) = self.wakers.get_mut(key) {
            if std::mem::replace(&mut waker.term, self.role.term()) != self.role.term() {
                waker.wakes = JobWakes::resume(&stored.wakes, &stored.jobs, now);
            }
            waker.wakes.saw_jobs(fate, now);
            waker.job_ended_at = waker.job_ended_at.max(one_ended.then_some(now.mono));
        }
        self.advance_job_wakes(key, now);
        self.weigh_demand(key, now.mono);
        let wakes = self.wakers.get(key).map(|waker| (waker.wakes.records.clone(), waker.wakes.stuck()));
        let (records, stuck) = wakes.unwrap_or_default();
        (self.sight(key, now.mono), records, stuck)
    }

    pub fn expect_job(&mut self, key: &Key, job: &JobEntry, selector: Option<Selector>, now: Now) {
        let Some(waker) = self.wakers.get_mut(key) else { return };
        let signal = key.sibling(&waker.spec.signal);
        let work = self.signals.get(&signal).and_then(|signal| signal.work).map(|work| match waker.covered_at {
            Some(covered) if covered > work.seen => Work { seen: covered, enqueued: None },
            _ => work,
        });
        waker.wakes.expect(job, selector, work, now.mono);
        self.attend(&signal, now.mono);
    }

    pub fn resumed_job(&mut self, key: &Key, uid: &str, now: Now) {
        self.wakers.entry(key.clone()).and_modify(|waker| waker.wakes.resumed(uid, now));
    }

    pub(super) fn show_pod_to_wakers(&mut self, pod: &Pod, sighting: PodEvent, now: Now) {
        let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
        let here = self.wakers.range(Key::new(namespace, "")..).take_while(|(key, _)| key.namespace == namespace);
        for key in here.filter(|(_, waker)| waker.wakes.is_waking()).map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.wakers.entry(key.clone()).and_modify(|waker| waker.wakes.saw_pod(pod, sighting, now.mono));
            self.advance_job_wakes(&key, now);
        }
    }

    pub(super) fn show_reading_to_wakers(&mut self, signal: &Key, item_taken: bool, work: Option<Work>, now: Now) {
        for key in self.wakers_of(signal) {
            self.wakers.entry(key).and_modify(|waker| waker.wakes.saw_reading(item_taken, work, now.mono));
        }
    }

    /// The namespaces in which a Job may wake.
    pub(super) fn namespaces_of_wakers(&self) -> BTreeSet<String> {
        let working = self.wakers.iter().filter(|(_, waker)| waker.memory.allowed && self.role.term().is_some());
        working.map(|(key, _)| key.namespace.clone()).collect()
    }

    fn advance_job_wakes(&mut self, key: &Key, now: Now) {
        let Some(waker) = self.wakers.get_mut(key).filter(|waker| waker.wakes.is_waking()) else { return };
        let signal = self.signals.get(&key.sibling(&waker.spec.signal));
        let (measures, news) =
            waker.wakes.advance(signal.map_or(Backlog::Pending, |signal| signal.backlog(now.mono)), now.mono);
        measures.into_iter().for_each(|measure| waker.meter.observe(measure));
        if news {
            self.call_waker(key);
        }
    }
}
