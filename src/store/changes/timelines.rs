//! Passes replica counts, pods and readings to each workload's tracker, and its wakes on to status and metrics.

use std::time::Instant;

use jiff::Timestamp;

use crate::api::{Key, Lookup, LookupResult, Now, ScaleTarget, Selector, Trigger, WakeRecord};
use crate::scaling::timeline::{Backlog, Tracker, Wake, WakeCause};
use crate::store::objects::WakeLog;
use crate::store::{Signal, Store};

/// A lookup for the wake that began at `raised_at`.
pub struct PendingLookup {
    pub raised_at: Timestamp,
    pub target: ScaleTarget,
    pub selector: Option<Selector>,
    /// The names of its pods, where the watch shows them.
    pub pods: Option<Vec<String>>,
    pub lookup: Lookup,
}

impl Store {
    pub fn take_lookup(&mut self, hpa: &Key) -> Option<PendingLookup> {
        let log = self.wake_logs.get_mut(hpa)?;
        let workload = self.workloads.get(hpa)?;
        let lookup = log.lookup.take()?;
        let namespace = self.pods.get(&hpa.namespace);
        // The first list of the namespace is under way, and serves all its wakes. They ask again.
        if matches!(lookup, Lookup::NoPod { .. }) && !namespace.is_some_and(|pods| pods.is_synced || pods.is_forbidden)
        {
            return None;
        }
        let watched = namespace.filter(|pods| !pods.is_forbidden).zip(workload.selector.as_ref());
        Some(PendingLookup {
            lookup,
            pods: watched.map(|(pods, selector)| pods.names_of(selector)),
            raised_at: log.open_wake()?.record.raised_at.0,
            target: workload.hpa.target.clone(),
            selector: workload.selector.clone(),
        })
    }

    pub fn end_lookup(&mut self, hpa: &Key, raised_at: Timestamp, result: LookupResult, now: Now) {
        self.track(hpa, now, |tracker| {
            if let Some(wake) = tracker.wake.as_mut().filter(|wake| wake.record.raised_at.0 == raised_at) {
                wake.learn(result, now.mono);
            }
        });
    }

    /// The HPA reads the signal, whose status may hold a wake that an earlier process left open.
    pub(super) fn join_wake_log(&mut self, signal: &Key, hpa: &Key, now: Now) {
        let (Some(signal), Some(log)) = (self.signals.get(signal), self.wake_logs.get_mut(hpa)) else { return };
        log.has_signals = None;
        let is_left_open =
            |wake: &WakeRecord| wake.hpa == hpa.name && wake.trigger == Trigger::Direct && !wake.has_ended();
        // Its floor cannot wait for the next tick: the HPA may ask before then.
        if !log.is_resumed
            && signal.wakes.iter().any(is_left_open)
            && let Some(workload) = self.workloads.get_mut(hpa)
        {
            workload.keep_woken_replica(now.mono);
        }
    }

    pub(super) fn track_replicas(&mut self, hpa: &Key, replicas: u32, raised_by_us: bool, now: Now) {
        // Our write succeeds only at zero, so it proves a sleep that we may have missed.
        if replicas == 0 || raised_by_us {
            self.track(hpa, now, |tracker| tracker.sleep(now.mono));
        }
        let Some(log) = self.wake_logs.get_mut(hpa) else { return };
        let expected = log.expected_cause.take();
        if replicas > 0 {
            let cause = expected.or_else(|| self.wake_cause(hpa));
            self.track(hpa, now, |tracker| tracker.rise(&hpa.name, raised_by_us, cause, now));
        }
    }

    /// Notes why the replicas are being raised, since the work may be gone by the time that is confirmed.
    pub(super) fn expect_wake(&mut self, hpa: &Key) {
        let cause = self.wake_cause(hpa);
        self.wake_logs.entry(hpa.clone()).and_modify(|log| log.expected_cause = cause);
    }

    /// The signal that has had work for longest, or else the first.
    fn wake_cause(&self, hpa: &Key) -> Option<WakeCause> {
        let cause = |(key, signal): (&Key, &Signal)| WakeCause { signal: key.name.clone(), work: signal.work };
        let causes = self.signals_of(hpa).into_iter().map(cause);
        causes.min_by_key(|cause| (cause.work.is_none(), cause.work.map(|work| work.seen)))
    }

    /// After a reading of a signal whose workload sleeps or wakes.
    pub(super) fn track_reading(&mut self, key: &Key, now: Now) {
        let Some(signal) = self.signals.get_mut(key) else { return };
        let work = signal.work;
        let was_taken = signal.fresh_reading(now.mono).is_some_and(|reading| reading.taken);
        if was_taken {
            signal.item_taken_at = Some(now.mono);
        }
        for hpa in self.hpa_keys_of(key) {
            self.track(&hpa, now, |tracker| {
                let Some(wake) = &mut tracker.wake else { return };
                if was_taken {
                    wake.saw_item_taken(now.mono);
                } else if let Some(work) = work
                    && wake.signal == key.name
                {
                    wake.learn_enqueue_time(work);
                }
            });
        }
    }

    pub(super) fn tick_wakes(&mut self, now: Now) {
        let is_due = |log: &WakeLog| log.open_wake().is_some() || log.has_signals.is_none() || !log.is_resumed;
        let due: Vec<_> = self.wake_logs.iter().filter(|(_, log)| is_due(log)).map(|(hpa, _)| hpa.clone()).collect();
        for hpa in due {
            let has_signals = !self.signals_of(&hpa).is_empty();
            let Some(log) = self.wake_logs.get_mut(&hpa) else { continue };
            log.has_signals = Some(has_signals);
            if log.tracker.is_known() && !log.is_resumed {
                log.is_resumed = true;
                self.resume_wakes(&hpa, now);
            }
            self.track(&hpa, now, |_| {});
        }
    }

    /// Changes a tracker, and reports what that did to its wake.
    pub(super) fn track(&mut self, hpa: &Key, now: Now, change: impl FnOnce(&mut Tracker)) {
        let Some(log) = self.wake_logs.get_mut(hpa) else { return };
        change(&mut log.tracker);
        let Some(mut wake) = log.tracker.wake.take() else { return };
        if !wake.closed {
            let backlogs = self.signals_of(hpa).into_iter().map(|(_, signal)| signal.backlog(now.mono));
            wake.advance(backlogs.max().unwrap_or(Backlog::Empty), now.mono);
        }
        self.report_wake(hpa, &mut wake, now.mono);
        if wake.closed {
            self.reconcile_hpa(hpa, now.mono);
        } else if let Some(log) = self.wake_logs.get_mut(hpa) {
            if let Some(lookup) = wake.next_lookup(now.mono) {
                log.lookup = Some(lookup);
                self.work.lookups.add(hpa);
            }
            log.tracker.wake = Some(wake);
        }
    }

    /// Passes a changed record on to the canaries, Prometheus, the log and the status.
    pub(super) fn report_wake(&mut self, hpa: &Key, wake: &mut Wake, now: Instant) {
        if wake.reported.as_ref() == Some(&wake.record) {
            return;
        }
        let before = wake.reported.replace(wake.record.clone());
        let record = &wake.record;
        let is_leader = self.role.term().is_some();
        if let Some(log) = self.wake_logs.get_mut(hpa) {
            log.add_wake(record);
            if is_leader {
                log.add_measures(record.measures_since(before.as_ref()));
            }
            if self.role.may_write(now) {
                log.flush_measures();
            }
        }
        if is_leader && record.has_ended() && !before.as_ref().is_some_and(WakeRecord::has_ended) {
            tracing::info!(%hpa, outcome = record.outcome.name(), "{}", record.summary);
        }
        if let Some(signal) = self.signals.get_mut(&hpa.sibling(&wake.signal)) {
            signal.keep_wake(record);
        }
        // The condition `WakeStuck` stands in every signal of the HPA.
        if before.and_then(|before| before.stuck) != record.stuck {
            self.mark_signals_dirty(hpa);
        }
    }

    /// Takes up the wakes that an earlier process left open, or ends them if the workload has slept since.
    fn resume_wakes(&mut self, hpa: &Key, now: Now) {
        for (signal, record) in self.wakes_of(hpa).into_iter().filter(|(_, record)| !record.has_ended()) {
            let mut wake = Wake::resume(signal, record, now);
            let Some(log) = self.wake_logs.get_mut(hpa) else { return };
            log.add_wake(&wake.record);
            match log.open_wake() {
                Some(open) if open.record.raised_at == wake.record.raised_at => {}
                None if !log.tracker.is_asleep() => log.tracker.wake = Some(Box::new(wake)),
                _ => {
                    wake.end_unobserved();
                    self.report_wake(hpa, &mut wake, now.mono);
                }
            }
        }
        self.reconcile_hpa(hpa, now.mono);
    }
}
