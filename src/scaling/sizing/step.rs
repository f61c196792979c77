//! What happened between two readings.

use queuewake_core::Reading;

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub seconds: f64,
    pub counts: Counts,
    /// How many more items are unfinished than before.
    pub growth: f64,
    /// `None` where items may have passed uncounted.
    pub finished: Option<f64>,
    /// The pods that take work.
    pub pods: u32,
    /// How many of them are new since the reading before.
    pub added_pods: u32,
    /// Those, and the pods that are starting or stopping, which may also hold a job.
    pub pods_with_jobs: u32,
}

/// One reading.
#[derive(Clone, Copy, Debug)]
pub(super) struct Counts {
    /// In the queue, or known to be in a worker's prefetch.
    pub waiting: u64,
    pub due: u64,
    pub running: Running,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Running {
    Exactly(u64),
    /// Some of these may be waiting in a prefetch.
    AtMost(u64),
    Unseen,
}

impl Counts {
    pub fn of(reading: &Reading) -> Self {
        let prefetched = reading.prefetched.map_or(0, |prefetched| prefetched.least());
        let is_prefetch_known = reading.prefetched.is_none_or(|prefetched| prefetched.exact().is_some());
        let running = match reading.in_flight.exact().map(|held| held.saturating_sub(prefetched)) {
            Some(running) if is_prefetch_known => Running::Exactly(running),
            Some(running) => Running::AtMost(running),
            None => Running::Unseen,
        };
        Self { waiting: reading.ready.least().saturating_add(prefetched), due: reading.due.least(), running }
    }

    /// The items that workers are seen to hold, and that are not known to wait.
    pub fn held(self) -> u64 {
        match self.running {
            Running::Exactly(items) | Running::AtMost(items) => items,
            Running::Unseen => 0,
        }
    }

    /// Takes the items in flight beyond this many to be waiting in a prefetch.
    pub fn with_running_at_most(self, most: u64) -> Self {
        match self.running {
            Running::AtMost(held) if held > most => {
                Self { waiting: self.waiting.saturating_add(held - most), running: Running::AtMost(most), ..self }
            }
            _ => self,
        }
    }

    pub fn unfinished(self) -> u64 {
        self.waiting.saturating_add(self.held())
    }
}

impl Step {
    /// How many pods had work, where each runs `concurrency` jobs at once. Unless [`Self::is_exact`], it is the most
    /// that can have had any.
    pub fn busy_pods(&self, concurrency: f64) -> f64 {
        let pods = f64::from(self.pods);
        match self.counts.running {
            _ if self.counts.waiting > 0 => pods,
            Running::Exactly(jobs) => pods.min(jobs as f64 / concurrency),
            Running::AtMost(jobs) => pods.min(jobs as f64),
            Running::Unseen if self.finished == Some(0.0) => 0.0,
            Running::Unseen => pods,
        }
    }

    pub fn is_exact(&self) -> bool {
        self.counts.waiting > 0 || matches!(self.counts.running, Running::Exactly(_))
    }
}
