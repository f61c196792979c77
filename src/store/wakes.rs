//! Passes readings and replica counts to the direct wake.

use std::time::Instant;

use super::{Signal, Store};
use crate::api::{Key, Metric, Now, Scale, ScaleTarget};
use crate::k8s::{self, Raise, Role};
use crate::scaling::Target;
use crate::scaling::rule::Floor;
use crate::scaling::timeline::{Backlog, Tracker};
use crate::scaling::workload::{BlockReason, WakeEligibility, Workload};

pub enum ScaleRead {
    Found(Scale),
    Forbidden,
    NoTarget,
}

impl Store {
    pub fn situation<'a>(&self, key: &Key, signal: &Signal, workload: &'a Workload) -> WakeEligibility<'a> {
        let mut metrics = workload.metrics_on(signal.labels(key));
        WakeEligibility {
            mode: signal.wake,
            pin: signal.rule.policy().pin,
            hpa: &workload.hpa,
            asleep: workload.is_asleep(),
            is_sleeper: workload.is_sleeper,
            reads_depth: metrics
                .any(|used| used.metric == Metric::Depth && matches!(used.target, Target::AverageValue(_))),
            needs_scaled_to_zero: !self.wakes_any_sleeper,
        }
    }

    /// Why work waits while every workload of the signal is at zero and will stay there.
    pub fn stranded(&self, key: &Key, signal: &Signal, now: Instant) -> Option<(BlockReason, &Key, &Workload)> {
        // Work in flight at zero is some stopped worker's, and only a new worker can recover it.
        let in_flight = signal.fresh_reading(now).is_some_and(|reading| reading.in_flight.least() > 0);
        if signal.backlog(now) != Backlog::Waiting && !in_flight {
            return None;
        }
        let obstacles = self.workloads.of_signal(signal.labels(key)).into_iter().map(|(hpa, workload)| {
            let situation = self.situation(key, signal, workload);
            let helpless = workload.is_asleep() && (situation.direct().is_err() || workload.write_failure.is_some());
            Some((situation.by_hpa().err().filter(|_| helpless)?, hpa, workload))
        });
        obstacles.collect::<Option<Vec<_>>>()?.into_iter().next()
    }

    /// Up to Kubernetes 1.35, an HPA with `minReplicas: 0` wakes any workload at zero.
    pub fn set_wakes_any_sleeper(&mut self, wakes_any_sleeper: bool, now: Now) {
        if std::mem::replace(&mut self.wakes_any_sleeper, wakes_any_sleeper) != wakes_any_sleeper {
            self.attend_all(now.mono);
        }
    }

    pub(super) fn attend_all(&mut self, now: Instant) {
        for signal in self.signals.keys().cloned().collect::<Vec<_>>() {
            self.attend(&signal, now);
        }
    }

    /// Looks at a signal beside its workloads, after a change to either: it asks for wakes, and for faster reads.
    pub(super) fn attend(&mut self, key: &Key, now: Instant) {
        self.note_sleepers(key);
        let mut urgent = self.attend_wakers(key, now);
        let Some(signal) = self.signals.get(key) else { return };
        let mut attended = urgent;
        for (hpa, workload) in self.workloads.of_signal(signal.labels(key)) {
            let wakeable = workload.is_asleep() && self.situation(key, signal, workload).direct().is_ok();
            let waking = self.timelines.get(hpa).is_some_and(|timeline| timeline.tracker.wake.is_some());
            attended |= workload.is_asleep() || waking;
            // The budget for fast reads is the broker's, so only one replica spends it on sleepers.
            urgent |= (wakeable && self.role != Role::Follower) || waking;
            if wakeable && self.wants_a_replica(key, signal, workload, now) {
                self.queues.wakes.add(hpa);
            }
        }
        if let Some(signal) = self.signals.get_mut(key) {
            signal.urgency.set(urgent);
            (signal.attended, signal.stored.unsettled) = (attended, true);
        }
    }

    /// A floor is the HPA's to act on, unless the HPA has forgotten its sleeper and reads no metric.
    fn wants_a_replica(&self, key: &Key, signal: &Signal, workload: &Workload, now: Instant) -> bool {
        let has_floor = || {
            let readers = self.workloads.readers(&[signal.labels(key)], Metric::Depth, None);
            signal.rule.floor(&readers, now).is_some_and(Floor::is_lasting)
        };
        let is_forgotten = workload.is_sleeper && self.situation(key, signal, workload).given_up().is_some();
        signal.has_work(now) || (is_forgotten && has_floor())
    }

    pub(super) fn attend_hpa(&mut self, hpa: &Key, now: Instant) {
        for signal in self.signals_of(hpa) {
            self.attend(&signal, now);
        }
    }

    /// The workload to raise, if it is still at zero and still has work.
    pub fn begin_direct_wake(&mut self, hpa: &Key, now: Now) -> Option<ScaleTarget> {
        let workload = self.workloads.get(hpa).filter(|workload| workload.is_asleep())?;
        let signals = self.signals_of(hpa);
        let mut signals = signals.iter().filter_map(|key| self.signals.get_key_value(key));
        signals.find(|(key, signal)| {
            self.wants_a_replica(key, signal, workload, now.mono)
                && self.situation(key, signal, workload).direct().is_ok()
        })?;
        self.expect_wake(hpa);
        let workload = self.workloads.get_mut(hpa)?;
        workload.begin_write(now.mono);
        Some(workload.hpa.target.clone())
    }

    pub fn end_direct_wake(&mut self, hpa: &Key, target: &ScaleTarget, result: Result<Raise, k8s::Error>, now: Now) {
        let Some(workload) = self.workloads.get_mut(hpa).filter(|workload| workload.hpa.target == *target) else {
            return;
        };
        let failure = result.as_ref().err().map(|error| match error.code() {
            Some(403) => format!("queuewake may not write the scale of {target}: grant it get and patch on */scale"),
            Some(_) => format!("the API server refused to scale {target}: {error}"),
            None => format!("the API server did not answer the write to the scale of {target}"),
        });
        if let Some(failure) = failure.as_ref().filter(|failure| workload.write_failure.as_ref() != Some(failure)) {
            tracing::warn!(%hpa, cause = failure, "direct wake failed; the HPA will wake it");
        }
        // A write that got no answer may have been made all the same.
        let refused = result.as_ref().is_err_and(|error| error.code().is_some_and(|code| code < 500));
        if workload.end_write(failure, refused) || result.as_ref().is_err_and(|error| error.code() == Some(404)) {
            self.queues.scales.add(hpa);
        }
        match result {
            Ok(Raise::Raised(scale)) => self.saw_scale(hpa, scale, true, now),
            Ok(Raise::AlreadyUp(scale)) => self.saw_scale(hpa, scale, false, now),
            Err(_) => {
                if let Some(timeline) = self.timelines.get_mut(hpa) {
                    timeline.meter.write_failed();
                    timeline.cause.take_if(|_| refused);
                }
                self.attend_hpa(hpa, now.mono);
            }
        }
    }

    /// Takes in a read of `/scale` that began in the given epoch and at the given time.
    pub fn read_scale(&mut self, hpa: &Key, (epoch, asked): (u64, Instant), found: ScaleRead, now: Now) {
        let Some(workload) = self.workloads.get_mut(hpa) else { return };
        if workload.puts_off_read() {
            return;
        }
        let scale = match found {
            _ if workload.epoch != epoch => return self.queues.scales.add(hpa),
            ScaleRead::Found(scale) => Some(scale),
            ScaleRead::Forbidden => workload.replicas.map(|replicas| Scale { replicas, selector: None }),
            ScaleRead::NoTarget => {
                workload.replicas = None;
                self.judge_zero(hpa, None, now.mono);
                self.track(hpa, now, Tracker::forget);
                return self.attend_hpa(hpa, now.mono);
            }
        };
        if let Some(scale) = scale {
            if scale.replicas == 0 {
                self.track(hpa, now, |tracker| tracker.still_asleep(asked));
            }
            self.saw_scale(hpa, scale, false, now);
        }
    }

    fn saw_scale(&mut self, hpa: &Key, scale: Scale, raised_by_us: bool, now: Now) {
        let replicas = scale.replicas;
        let Some(workload) = self.workloads.get_mut(hpa) else { return };
        let seen_asleep = self.timelines.get(hpa).is_some_and(|timeline| timeline.tracker.is_asleep());
        let has_risen = replicas > 0 && (seen_asleep || workload.is_asleep());
        workload.set_scale(scale);
        // That may be another replica's wake, and the HPA may ask here before the next poll finds the work.
        if has_risen {
            workload.resume_floor(now.mono);
        }
        self.judge_zero(hpa, Some(replicas), now.mono);
        self.track_replicas(hpa, replicas, raised_by_us, now);
        self.attend_hpa(hpa, now.mono);
    }
}
