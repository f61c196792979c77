//! Passes replica counts, pods and readings to each workload's tracker, and its wakes on to status and metrics.

use std::collections::BTreeSet;
use std::time::Instant;

use jiff::Timestamp;

use super::{Stop, Store};
use crate::api::{Key, Lookup, LookupResult, Now, Pod, ScaleTarget, Selector, Stuck, Trigger, WakeRecord};
use crate::instruments::{Measure, WakeMeter};
use crate::scaling::timeline::{Backlog, Cause, PodEvent, Tracker, Wake};

const JOURNAL: usize = 4;

/// The measures of a few wakes.
const MOST_UNCOUNTED: usize = 64;

/// The wakes of one HPA's workload.
pub struct Timeline {
    pub tracker: Tracker,
    pub meter: WakeMeter,
    /// Its latest wakes, for a canary, which looks once a second.
    pub journal: Vec<WakeRecord>,
    /// Its pods that have lately been stopped, for the same.
    pub stops: Vec<Stop>,
    /// What a leader measured while its Lease had lapsed. It counts only if no other replica took over.
    pub(super) uncounted: Vec<Measure>,
    /// When a pod that has run was last heard of.
    pod_heard_at: Option<Instant>,
    /// Whether the HPA reads any signal. `None` after a change.
    pub(super) joined: Option<bool>,
    /// Why the replicas are being raised, until `/scale` shows whether they were.
    pub(super) cause: Option<Cause>,
    question: Option<Lookup>,
    /// The statuses have been searched for a wake that an earlier process left open.
    resumed: bool,
}

impl Timeline {
    pub fn new(meter: WakeMeter) -> Self {
        Self {
            tracker: Tracker::default(),
            meter,
            journal: Vec::new(),
            stops: Vec::new(),
            uncounted: Vec::new(),
            pod_heard_at: None,
            joined: None,
            cause: None,
            question: None,
            resumed: false,
        }
    }

    /// Starts again from the stored records, as a new process would.
    pub(super) fn begin_term<'a>(&mut self, stored: impl Iterator<Item = &'a WakeRecord>) {
        (self.journal, self.resumed) = (Vec::new(), false);
        stored.filter(|record| record.has_ended()).for_each(|record| record.keep_in(&mut self.journal, JOURNAL));
    }

    pub(super) fn count(&mut self) {
        std::mem::take(&mut self.uncounted).into_iter().for_each(|measure| self.meter.observe(measure));
    }

    /// Its replicas are known, and any wake that an earlier process left open has been taken up.
    pub fn is_caught_up(&self) -> bool {
        self.resumed
    }

    /// It sleeps, or no pod of its wake has been Ready yet.
    pub fn is_down(&self) -> bool {
        self.tracker.is_asleep() || self.tracker.wake.as_ref().is_some_and(|wake| wake.has_been_ready() != Some(true))
    }

    pub fn heard_of_a_pod_since(&self, since: Instant) -> bool {
        self.pod_heard_at >= Some(since)
    }

    pub fn stuck(&self) -> Option<&Stuck> {
        self.tracker.wake.as_ref()?.record.stuck.as_ref()
    }
}

impl Store {
    /// The HPA reads the signal.
    pub(super) fn join(&mut self, signal: &Key, hpa: &Key, now: Now) {
        let (Some(signal), Some(timeline)) = (self.signals.get(signal), self.timelines.get_mut(hpa)) else { return };
        timeline.joined = None;
        // This cannot wait for the next tick: the HPA may ask before then.
        let left_open =
            |wake: &WakeRecord| wake.hpa == hpa.name && wake.trigger == Trigger::Direct && !wake.has_ended();
        if !timeline.resumed && signal.wakes.iter().any(left_open) {
            self.workloads.get_mut(hpa).into_iter().for_each(|workload| workload.resume_floor(now.mono));
        }
    }

    pub(super) fn track_replicas(&mut self, hpa: &Key, replicas: u32, raised_by_us: bool, now: Now) {
        // Our write succeeds only at zero, so it proves a sleep that we may have missed.
        if replicas == 0 || raised_by_us {
            self.track(hpa, now, |tracker| tracker.sleep(now.mono));
        }
        let Some(timeline) = self.timelines.get_mut(hpa) else { return };
        let expected = timeline.cause.take();
        if replicas > 0 {
            let cause = expected.or_else(|| self.cause(hpa));
            self.track(hpa, now, |tracker| tracker.rise(&hpa.name, raised_by_us, cause, now));
        }
    }

    /// Notes why the replicas are being raised, since the work may be gone by the time that is confirmed.
    pub(super) fn expect_wake(&mut self, hpa: &Key) {
        let cause = self.cause(hpa);
        self.timelines.entry(hpa.clone()).and_modify(|timeline| timeline.cause = cause);
    }

    /// The signal that has had work for longest, or else the first.
    fn cause(&self, hpa: &Key) -> Option<Cause> {
        let cause = |key: Key| Cause { work: self.signals.get(&key).and_then(|signal| signal.work), signal: key.name };
        let causes = self.signals_of(hpa).into_iter().map(cause);
        causes.min_by_key(|cause| (cause.work.is_none(), cause.work.map(|work| work.seen)))
    }

    /// After a reading of a signal whose workload sleeps or wakes.
    pub(super) fn track_reading(&mut self, key: &Key, now: Now) {
        let Some(signal) = self.signals.get(key) else { return };
        let work = signal.work;
        let taken = signal.fresh_reading(now.mono).is_some_and(|reading| reading.taken);
        self.show_reading_to_wakers(key, taken, work, now);
        for hpa in self.hpas_of(key) {
            self.track(&hpa, now, |tracker| {
                let Some(wake) = &mut tracker.wake else { return };
                if taken {
                    wake.saw_item_taken(now.mono);
                } else if let Some(work) = work.filter(|_| wake.signal == key.name) {
                    wake.date_work(work);
                }
            });
        }
    }

    pub fn saw_pod(&mut self, pod: &Pod, sighting: PodEvent, now: Now) {
        self.show_pod_to_wakers(pod, sighting, now);
        let label = |name: &str| pod.metadata.labels.as_ref()?.get(name).map(String::as_str);
        let workloads = self.workloads.in_namespace(pod.metadata.namespace.as_deref().unwrap_or_default());
        let owners = workloads.filter(|(_, workload)| workload.selector.as_ref().is_some_and(|s| s.matches(label)));
        for hpa in owners.map(|(hpa, _)| hpa.clone()).collect::<Vec<_>>() {
            // `/scale` cannot be watched, but a pod that comes or goes means that it may have changed.
            let expected = self.timelines.get(&hpa).is_some_and(|timeline| timeline.tracker.wake.is_some());
            if sighting != PodEvent::Live || pod.is_leaving() || (pod.is_new() && !expected) {
                self.queues.scales.add(&hpa);
            }
            if let Some(timeline) = self.timelines.get_mut(&hpa).filter(|_| pod.has_run()) {
                timeline.pod_heard_at = Some(now.mono);
            }
            self.saw_own_pod(&hpa, pod, sighting, now);
            self.track(&hpa, now, |tracker| tracker.saw_pod(pod, sighting, now.mono));
        }
    }

    /// Lets time pass for the open wakes. Returns the namespaces whose pods should be watched.
    pub fn tick_wakes(&mut self, now: Now) -> BTreeSet<String> {
        let mut namespaces = self.namespaces_of_wakers();
        if !self.listed {
            return namespaces;
        }
        self.workloads.expire_floors(now.mono);
        let needs_a_look =
            |timeline: &Timeline| timeline.tracker.wake.is_some() || timeline.joined.is_none() || !timeline.resumed;
        let due = self.timelines.iter().filter(|(_, timeline)| needs_a_look(timeline)).map(|(hpa, _)| hpa.clone());
        for hpa in due.collect::<Vec<_>>() {
            let signals = self.signals_of(&hpa);
            let Some(timeline) = self.timelines.get_mut(&hpa) else { continue };
            timeline.joined = Some(!signals.is_empty());
            if timeline.tracker.is_known() && !std::mem::replace(&mut timeline.resumed, true) {
                self.resume_wakes(&hpa, &signals, now);
            }
            self.track(&hpa, now, |_| {});
        }
        for (hpa, _) in self.timelines.iter().filter(|(_, timeline)| timeline.joined == Some(true)) {
            if !namespaces.contains(&hpa.namespace) {
                namespaces.insert(hpa.namespace.clone());
            }
        }
        namespaces
    }

    pub fn take_question(&mut self, hpa: &Key) -> Option<(Timestamp, ScaleTarget, Option<Selector>, Lookup)> {
        let (timeline, workload) = (self.timelines.get_mut(hpa)?, self.workloads.get(hpa)?);
        let (question, raised_at) = (timeline.question.take()?, timeline.tracker.wake.as_ref()?.record.raised_at.0);
        Some((raised_at, workload.hpa.target.clone(), workload.selector.clone(), question))
    }

    /// Takes in the answer to a question about the wake that began at `raised_at`.
    pub fn learn(&mut self, hpa: &Key, raised_at: Timestamp, finding: LookupResult, now: Now) {
        self.track(hpa, now, |tracker| {
            if let Some(wake) = tracker.wake.as_mut().filter(|wake| wake.record.raised_at.0 == raised_at) {
                wake.learn(finding, now.mono);
            }
        });
    }

    /// Changes a tracker, and reports what that did to its wake.
    pub(super) fn track(&mut self, hpa: &Key, now: Now, change: impl FnOnce(&mut Tracker)) {
        let Some(timeline) = self.timelines.get_mut(hpa) else { return };
        change(&mut timeline.tracker);
        let Some(mut wake) = timeline.tracker.wake.take() else { return };
        if !wake.closed {
            wake.advance(self.backlog(hpa, now), now.mono);
        }
        self.report_wake(hpa, &mut wake, now.mono);
        match self.timelines.get_mut(hpa).filter(|_| !wake.closed) {
            Some(timeline) => {
                if let Some(question) = wake.question(now.mono) {
                    timeline.question = Some(question);
                    self.queues.questions.add(hpa);
                }
                timeline.tracker.wake = Some(wake);
            }
            None => self.attend_hpa(hpa, now.mono),
        }
    }

    pub(super) fn report_wake(&mut self, hpa: &Key, wake: &mut Wake, now: Instant) {
        if wake.reported.as_ref() == Some(&wake.record) {
            return;
        }
        let (before, record) = (wake.reported.replace(wake.record.clone()), &wake.record);
        if let Some(timeline) = self.timelines.get_mut(hpa) {
            record.keep_in(&mut timeline.journal, JOURNAL);
            if self.role.term().is_some() && timeline.uncounted.len() < MOST_UNCOUNTED {
                timeline.uncounted.extend(record.measures_since(before.as_ref()));
            }
            if self.role.may_write(now) {
                timeline.count();
            }
        }
        let stuck_changed = before.as_ref().and_then(|before| before.stuck.as_ref()) != record.stuck.as_ref();
        if self.role.term().is_some() && record.has_ended() && !before.is_some_and(|before| before.has_ended()) {
            tracing::info!(%hpa, outcome = record.outcome.name(), "{}", record.summary);
        }
        if let Some(signal) = self.signals.get_mut(&hpa.sibling(&wake.signal)) {
            signal.keep_wake(record);
        }
        if stuck_changed {
            for key in self.signals_of(hpa) {
                self.signals.entry(key).and_modify(|signal| signal.stored.unsettled = true);
            }
        }
    }

    fn resume_wakes(&mut self, hpa: &Key, signals: &[Key], now: Now) {
        let records = signals.iter().filter_map(|key| self.signals.get_key_value(key)).flat_map(|(key, signal)| {
            let open = signal.wakes.iter().filter(|record| record.hpa == hpa.name && !record.has_ended());
            open.map(|record| Wake::resume(key.name.clone(), record.clone(), now))
        });
        for mut wake in records.collect::<Vec<_>>() {
            let Some(Timeline { tracker, journal, .. }) = self.timelines.get_mut(hpa) else { return };
            wake.record.keep_in(journal, JOURNAL);
            match &tracker.wake {
                Some(open) if open.record.raised_at == wake.record.raised_at => {}
                None if !tracker.is_asleep() => tracker.wake = Some(Box::new(wake)),
                _ => {
                    wake.lose();
                    self.report_wake(hpa, &mut wake, now.mono);
                }
            }
        }
        self.attend_hpa(hpa, now.mono);
    }

    fn backlog(&self, hpa: &Key, now: Now) -> Backlog {
        let signals = self.signals_of(hpa);
        let backlogs = signals.iter().filter_map(|key| self.signals.get(key)).map(|signal| signal.backlog(now.mono));
        backlogs.max().unwrap_or(Backlog::Empty)
    }
}
