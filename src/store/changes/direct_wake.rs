//! The start and the end of the activator's write to `/scale`.

use std::time::{Duration, Instant};

use crate::api::{Key, Now, ScaleTarget};
use crate::k8s::{self, Raise, Role};
use crate::scaling::workload::leader_head_start;
use crate::store::{Signal, Store};

impl Store {
    /// Until when a follower leaves this wake to the leader.
    pub fn leader_head_start(&self, hpa: &Key) -> Option<Instant> {
        if self.role != Role::Follower {
            return None;
        }
        let asleep_since = self.wake_logs.get(hpa)?.tracker.asleep_since();
        let ends = |(key, signal): (&Key, &Signal)| {
            let poll = self.broker_of(key, signal)?.spec.as_ref().map_or(Duration::ZERO, |spec| spec.poll_interval.0);
            Some(leader_head_start(signal.work?.seen, signal.hinted_at, asleep_since, poll))
        };
        self.signals_of(hpa).into_iter().filter_map(ends).min()
    }

    /// The workload to raise and to how many replicas, if it should still be woken now that its turn in the queue has come.
    pub fn begin_direct_wake(&mut self, hpa: &Key, now: Now) -> Option<(ScaleTarget, u32)> {
        let workload = self.workloads.get(hpa)?;
        if !self.should_wake_for_any_signal(hpa, workload, now.mono) {
            return None;
        }
        self.expect_wake(hpa);
        let workload = self.workloads.get_mut(hpa)?;
        workload.begin_write(now.mono);
        Some((workload.hpa.target.clone(), workload.hpa.least_awake()))
    }

    pub fn end_direct_wake(&mut self, hpa: &Key, target: &ScaleTarget, result: Result<Raise, k8s::Error>, now: Now) {
        let Some(workload) = self.workloads.get_mut(hpa).filter(|workload| workload.hpa.target == *target) else {
            return;
        };
        let error = result.as_ref().err();
        let code = error.and_then(k8s::Error::code);
        let failure = error.map(|error| describe_failure(target, error));
        if failure.is_some() && failure != workload.write_failure {
            tracing::warn!(%hpa, cause = failure, "direct wake failed, and is tried again");
        }
        // A write that got no answer, or an error of the server, may have been made all the same.
        let was_refused = code.is_some_and(|code| code < 500);
        let must_read_again = workload.end_write(failure, was_refused);
        if must_read_again || code == Some(404) {
            self.work.scale_reads.add(hpa);
        }
        match result {
            Ok(Raise::Raised(scale)) => self.saw_scale(hpa, scale, true, now),
            Ok(Raise::AlreadyUp(scale)) => self.saw_scale(hpa, scale, false, now),
            Err(_) => {
                if let Some(log) = self.wake_logs.get_mut(hpa) {
                    log.meter.write_failed();
                    if was_refused {
                        log.expected_cause = None;
                    }
                }
                self.reconcile_hpa(hpa, now.mono);
            }
        }
    }
}

pub(super) fn describe_failure(target: &ScaleTarget, error: &k8s::Error) -> String {
    match error.code() {
        Some(403) => format!("queuewake may not write the scale of {target}: grant it get and patch on */scale"),
        Some(_) => format!("the API server refused to scale {target}: {error}"),
        None => format!("the API server did not answer the write to the scale of {target}"),
    }
}
