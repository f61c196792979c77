//! Which of a workload's pods take work.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::api::WakeRecord;

/// The pods of the workloads that read a signal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pods {
    pub replicas: u32,
    pub ready: u32,
    pub stopping: u32,
    pub crashing: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColdStart {
    /// From more replicas to a new pod's first job.
    pub total: Duration,
    /// The part of it after the pod is Ready. With no readiness probe, that is most of it.
    pub after_ready: Duration,
}

impl ColdStart {
    /// For a workload that has not been seen to wake.
    const ASSUMED: Self = Self { total: Duration::from_secs(15), after_ready: Duration::ZERO };

    /// The median of these wakes.
    pub fn of(wakes: &[WakeRecord]) -> Self {
        let time = |seconds: f64| Duration::try_from_secs_f64(seconds.clamp(0.0, 3600.0)).unwrap_or_default();
        let of_wake = |wake: &WakeRecord| {
            let ready = wake.timeline.ready?;
            // A wake for a delayed job takes nothing until that is due.
            let was_waiting = wake.timeline.work_seen.is_some_and(|seen| seen <= ready);
            let first_work = wake.timeline.first_work.filter(|_| was_waiting).unwrap_or(ready);
            Some(Self { total: time(first_work), after_ready: time(first_work - ready) })
        };
        let mut starts: Vec<_> = wakes.iter().filter_map(of_wake).collect();
        starts.sort_by_key(|start| start.total);
        starts.get(starts.len() / 2).copied().unwrap_or(Self::ASSUMED)
    }
}

/// A pod that stops being Ready still counts, so that the work it fails to do is noticed.
#[derive(Clone, Debug, Default)]
pub(super) struct WorkingPods {
    /// Each rise of the Ready pods that is too recent for them to take work: when, and to how many.
    rises: VecDeque<(Instant, u32)>,
    working: u32,
    /// Since when there have been replicas, none of which has taken an item.
    pub starting_since: Option<Instant>,
}

impl WorkingPods {
    /// For pods that were there before the first reading.
    pub fn found(pods: Pods) -> Self {
        Self { working: pods.ready, ..Self::default() }
    }

    pub fn count(&self) -> u32 {
        self.working
    }

    pub fn update(&mut self, pods: Pods, was_item_taken: bool, cold_start: ColdStart, now: Instant) {
        if pods.replicas == 0 {
            *self = Self::default();
            return;
        }
        if pods.ready > self.rises.back().map_or(self.working, |(_, ready)| *ready) {
            self.rises.push_back((now, pods.ready));
        }
        if self.working == 0 && !was_item_taken {
            self.starting_since.get_or_insert(now);
            return;
        }
        self.starting_since = None;
        while let Some((_, ready)) = self.rises.pop_front_if(|(at, _)| now >= *at + cold_start.after_ready) {
            self.working = ready;
        }
        self.working = self.working.clamp(1, pods.replicas);
    }
}
