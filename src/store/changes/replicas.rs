//! A workload's `/scale` has been read.

use std::time::Instant;

use crate::api::{Key, Now, Scale, ScaleTarget};
use crate::scaling::timeline::Tracker;
use crate::store::Store;

/// What was known when a read of `/scale` began.
pub struct ScaleReadStart {
    pub target: ScaleTarget,
    epoch: u64,
    at: Instant,
}

impl ScaleReadStart {
    /// The workload's count has not changed since we first saw its HPA.
    pub fn is_first(&self) -> bool {
        self.epoch == 0
    }
}

pub enum ScaleRead {
    Found(Scale),
    Forbidden,
    NoTarget,
}

impl Store {
    pub fn begin_scale_read(&self, hpa: &Key, now: Instant) -> Option<ScaleReadStart> {
        let workload = self.workloads.get(hpa)?;
        Some(ScaleReadStart { target: workload.hpa.target.clone(), epoch: workload.epoch, at: now })
    }

    pub fn end_scale_read(&mut self, hpa: &Key, start: &ScaleReadStart, found: ScaleRead, now: Now) {
        let Some(workload) = self.workloads.get_mut(hpa) else { return };
        if workload.defers_read() {
            return;
        }
        if workload.epoch != start.epoch {
            // The count may have changed during the read.
            self.work.scale_reads.add(hpa);
            return;
        }
        let scale = match (found, workload.replicas) {
            (ScaleRead::Found(scale), _) => scale,
            // Go by the HPA's status.
            (ScaleRead::Forbidden, Some(replicas)) => Scale { replicas, selector: None },
            (ScaleRead::Forbidden, None) => return,
            (ScaleRead::NoTarget, _) => {
                workload.replicas = None;
                self.update_sleeper(hpa, None, now.mono);
                self.track(hpa, now, Tracker::forget);
                self.reconcile_hpa(hpa, now.mono);
                return;
            }
        };
        if scale.replicas == 0 {
            self.track(hpa, now, |tracker| tracker.still_asleep(start.at));
        }
        self.saw_scale(hpa, scale, false, now);
    }

    pub(super) fn saw_scale(&mut self, hpa: &Key, scale: Scale, raised_by_us: bool, now: Now) {
        let replicas = scale.replicas;
        let Some(workload) = self.workloads.get(hpa) else { return };
        let was_asleep = workload.is_asleep() || self.wake_logs.get(hpa).is_some_and(|log| log.tracker.is_asleep());
        self.workloads.set_scale(hpa, scale);
        // That may be another replica's wake, and the HPA may ask here before our next poll finds the work.
        if was_asleep
            && replicas > 0
            && let Some(workload) = self.workloads.get_mut(hpa)
        {
            workload.keep_woken_replica(now.mono);
        }
        self.update_sleeper(hpa, Some(replicas), now.mono);
        self.track_replicas(hpa, replicas, raised_by_us, now);
        self.reconcile_hpa(hpa, now.mono);
    }
}
