//! `sleep: Direct`: the facts on which its steps go, and the start and the end of the activator's write of 0.

use std::time::{Duration, Instant};

use super::direct_wake::describe_failure;
use crate::api::{Key, Now, Scale, ScaleTarget};
use crate::k8s;
use crate::scaling::rule::{Offer, SHORT_LINGER};
use crate::scaling::workload::{SleepAction, SleepBlock, SleepFacts, WRITE_MAY_LAND_WITHIN, Workload, sleeps_directly};
use crate::store::{Signal, Store};

/// How an attempt to put a workload to sleep ended.
pub enum SleepOutcome {
    Slept(Scale),
    /// `/scale` could not be read, so nothing was written.
    Unread(k8s::Error),
    /// The write failed, or got no answer.
    Failed(k8s::Error),
}

impl Store {
    /// Whether it is for queuewake to take this HPA's workload to zero.
    pub fn sleeps_directly(&self, hpa: &Key, workload: &Workload) -> Result<(), SleepBlock> {
        let modes: Vec<_> = self.signals_of(hpa).into_iter().map(|(key, it)| (&*key.name, it.sleep_mode)).collect();
        sleeps_directly(&workload.hpa, &modes, self.all_metrics_match(hpa, &workload.hpa))
    }

    /// For how long its signals must have served 0 before it goes to zero. The longest of theirs counts.
    pub fn sleep_after(&self, hpa: &Key, workload: &Workload) -> Duration {
        let window = workload.hpa.scale_down_window;
        self.signals_of(hpa).iter().map(|(_, signal)| signal.sleep_after.unwrap_or(window)).max().unwrap_or(window)
    }

    pub(super) fn tick_sleeps(&mut self, now: Instant) {
        let may_sleep = |it: &Workload| it.hpa.min_replicas > 0 && !it.is_asleep();
        let mut hpas = Vec::new();
        for (hpa, workload) in self.workloads.iter_mut() {
            if may_sleep(workload) {
                hpas.push(hpa.clone());
            } else {
                workload.sleep.start_over();
            }
        }
        hpas.iter().for_each(|hpa| self.advance_sleep(hpa, now));
        if self.role.term().is_some() {
            self.settle_announcements(now);
        }
    }

    pub(super) fn advance_sleep(&mut self, hpa: &Key, now: Instant) {
        let facts = self.sleep_facts(hpa, now);
        match self.workloads.get_mut(hpa).and_then(|workload| workload.sleep.advance(facts, now)) {
            Some(SleepAction::Announce) => self.announce_sleep(hpa, now),
            Some(SleepAction::Read) => {
                // With no poll loop to hear of it, the signal is stale and nothing sleeps.
                self.signals_of(hpa).iter().for_each(|(_, signal)| drop(self.work.reads.send(signal.source_id)));
            }
            Some(SleepAction::Write) => self.work.sleeps.add(hpa),
            None => {}
        }
    }

    fn sleep_facts(&self, hpa: &Key, now: Instant) -> Option<SleepFacts> {
        let workload = self.workloads.get(hpa).filter(|workload| workload.replicas > Some(0))?;
        self.sleeps_directly(hpa, workload).ok()?;
        let reader = workload.own_reader(hpa)?;
        let name = workload.hpa.target.for_kubectl();
        let signals: Vec<&Signal> = self.signals_of(hpa).into_iter().map(|(_, signal)| signal).collect();
        // The queues of a signal that is pinned asleep do not matter.
        let rules = || signals.iter().map(|signal| &signal.rule).filter(|rule| !rule.is_pinned_asleep());
        Some(SleepFacts {
            is_quiet: signals.iter().all(|signal| Offer::lets_sleep(&signal.rule, reader, now)),
            active_at: rules().filter_map(|rule| rule.linger().active_at()).max(),
            sleep_after: self.sleep_after(hpa, workload),
            first_linger: rules().map(|rule| rule.linger().without_jobs().min(SHORT_LINGER)).max().unwrap_or_default(),
            may_act: self.role.may_write(now) && workload.replicas == Some(workload.hpa.min_replicas),
            is_announced: signals
                .iter()
                .all(|it| it.going_to_sleep.contains_key(&name) && it.stored.status.going_to_sleep.contains(&name)),
            read_at: rules().map(|rule| rule.read_at()).min().unwrap_or(Some(now)),
        })
    }

    /// Has each signal's status say that the workload is going to sleep, at least until then.
    fn announce_sleep(&mut self, hpa: &Key, until: Instant) {
        let Some(name) = self.workloads.get(hpa).map(|workload| workload.hpa.target.for_kubectl()) else { return };
        for key in self.signal_keys_of(hpa) {
            let Some(signal) = self.signals.get_mut(&key) else { continue };
            let known = signal.going_to_sleep.entry(name.clone()).or_insert(until);
            *known = until.max(*known);
            signal.stored.is_dirty = true;
        }
    }

    /// An announcement that came to nothing is withdrawn only once `/scale` has shown that the workload is still up.
    fn settle_announcements(&mut self, now: Instant) {
        let mut orphans = Vec::new();
        for (key, signal) in &self.signals {
            for (name, _) in signal.going_to_sleep.iter().filter(|(_, may_land_until)| now >= **may_land_until) {
                match self.workloads_of(key).into_iter().find(|(_, it)| it.hpa.target.for_kubectl() == *name) {
                    Some((_, workload)) if workload.sleep.is_under_way() => {}
                    Some((hpa, _)) => self.work.scale_reads.add(hpa),
                    None => orphans.push((key.clone(), name.clone())),
                }
            }
        }
        // Its HPA is gone, so nothing can be read. It may be at zero, and must wake if the HPA comes back.
        for (key, name) in orphans {
            let Some(signal) = self.signals.get_mut(&key) else { continue };
            signal.going_to_sleep.remove(&name);
            signal.add_sleeper(&name);
            signal.stored.is_dirty = true;
        }
    }

    /// The last leader may have been frozen with a write in its hands.
    pub(super) fn take_over_sleeps(&mut self, now: Instant) {
        for may_land_until in self.signals.values_mut().flat_map(|signal| signal.going_to_sleep.values_mut()) {
            *may_land_until = now + WRITE_MAY_LAND_WITHIN;
        }
    }

    /// The workload whose `/scale` to read, if it should still sleep now that its turn in the queue has come.
    pub fn workload_to_put_to_sleep(&self, hpa: &Key) -> Option<ScaleTarget> {
        self.workloads.get(hpa).filter(|it| it.sleep.is_ready()).map(|workload| workload.hpa.target.clone())
    }

    /// The last check before the write, given what `/scale` has just said. Returns the time by which it must be made.
    pub fn begin_direct_sleep(&mut self, hpa: &Key, target: &ScaleTarget, found: u32, now: Instant) -> Option<Instant> {
        self.advance_sleep(hpa, now);
        let workload = self.workloads.get_mut(hpa).filter(|it| it.hpa.target == *target && it.sleep.is_ready())?;
        if found != workload.hpa.min_replicas {
            workload.end_sleep(None, now);
            self.work.scale_reads.add(hpa);
            return None;
        }
        let deadline = self.role.writes_until(now)?;
        workload.begin_sleep_write();
        Some(deadline)
    }

    pub fn end_direct_sleep(&mut self, hpa: &Key, target: &ScaleTarget, outcome: SleepOutcome, now: Now) {
        let Some(workload) = self.workloads.get_mut(hpa).filter(|workload| workload.hpa.target == *target) else {
            return;
        };
        let failure = match &outcome {
            SleepOutcome::Slept(_) => None,
            // The workload changed between the read and the write.
            SleepOutcome::Failed(error) if is_conflict(error) => None,
            SleepOutcome::Unread(error) | SleepOutcome::Failed(error) => Some(describe_failure(target, error)),
        };
        if failure.is_some() && failure != workload.sleep.failure {
            tracing::warn!(%hpa, cause = failure, "cannot put the workload to sleep");
        }
        workload.end_sleep(failure, now.mono);
        match outcome {
            SleepOutcome::Slept(scale) => {
                tracing::info!(%hpa, "put {target} to sleep");
                // This replica may have lost the Lease meanwhile, and its announcement with it.
                self.announce_sleep(hpa, now.mono);
                self.saw_scale(hpa, scale, false, now);
            }
            SleepOutcome::Failed(error) if error.code().is_none_or(|code| code >= 500) => {
                self.announce_sleep(hpa, now.mono + WRITE_MAY_LAND_WITHIN);
            }
            SleepOutcome::Unread(_) | SleepOutcome::Failed(_) => self.mark_signals_dirty(hpa),
        }
        self.work.scale_reads.add(hpa);
    }
}

/// A failed test in a JSON Patch is a 422 with no cause. An admission policy's refusal has one.
fn is_conflict(error: &k8s::Error) -> bool {
    let k8s::Error::Refused(status) = error else { return false };
    let has_cause = status.details.as_ref().is_some_and(|details| !details.causes.is_empty());
    status.code == 409 || (status.code == 422 && !has_cause)
}
