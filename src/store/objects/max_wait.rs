//! What a signal with `maxWait` keeps.

use std::time::{Duration, Instant};

use queuewake_core::Reading;

use crate::api::{QueueSignalSpec, SizingStatus, WakeRecord};
use crate::scaling::sizing::{ColdStart, Goal, Learned, Pods, Sizer, Sizing};

/// A longer `linger` tells of longer jobs. A shorter one says nothing of them where running jobs are seen.
const LONGEST_JOB: Duration = Duration::from_mins(15);

pub struct MaxWait {
    pub goal: Goal,
    pub sizer: Sizer,
    /// By the last good reading.
    pub sizing: Option<Sizing>,
}

impl MaxWait {
    /// Takes in a version of the object. What another process has learned is taken over until this one knows as much.
    pub(super) fn update(
        before: Option<Box<Self>>,
        spec: &QueueSignalSpec,
        stored: Option<&SizingStatus>,
        now: Instant,
    ) -> Option<Box<Self>> {
        let longest_job = spec.linger.map_or(LONGEST_JOB, |linger| linger.0.max(LONGEST_JOB));
        let goal = Goal { max_wait: spec.max_wait?.0, longest_job };
        let mut kept = before.unwrap_or_else(|| Box::new(Self { goal, sizer: Sizer::default(), sizing: None }));
        kept.goal = goal;
        if kept.sizer.learned().is_none()
            && let Some(sizer) = stored.and_then(|stored| resume(stored, now))
        {
            kept.sizer = sizer;
        }
        Some(kept)
    }

    /// Returns the replicas that are needed.
    pub(super) fn read(&mut self, reading: &Reading, pods: Pods, wakes: &[WakeRecord], now: Instant) -> u32 {
        self.sizing.insert(self.sizer.observe(reading, pods, self.goal, ColdStart::of(wakes), now)).replicas
    }
}

fn resume(stored: &SizingStatus, now: Instant) -> Option<Sizer> {
    let positive = |number: Option<f64>| number.filter(|number| number.is_normal() && *number > 0.0);
    let learned = Learned {
        pod_rate: positive(stored.pod_rate)?,
        job_seconds: positive(stored.job_seconds)?,
        concurrency: positive(stored.concurrency)?.max(1.0),
    };
    let slow_at = stored.slow_at_replicas.and_then(|replicas| replicas.try_into().ok());
    Some(Sizer::resume(learned, positive(Some(stored.arrival_rate)).unwrap_or(0.0), slow_at, now))
}
