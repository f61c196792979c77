//! What a signal's reading asks of a JobWaker.

use super::size::called_for;
use crate::api::JobWakerSpec;

/// What is known of the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueView {
    NoSignal,
    Stale,
    /// `pin: Asleep`.
    Pinned,
    /// Fresh, but read before a Job ended, which may have done the work since.
    Outdated(u64),
    Fresh(u64),
}

impl QueueView {
    pub fn depth(self) -> Option<u64> {
        match self {
            Self::Fresh(depth) | Self::Outdated(depth) => Some(depth),
            _ => None,
        }
    }

    /// How many Jobs should run.
    pub fn wanted(self, spec: &JobWakerSpec) -> Option<u32> {
        let jobs = self.depth()?.div_ceil(spec.depth_per_job.max(1).into());
        Some(u32::try_from(jobs).unwrap_or(u32::MAX).min(spec.max_active))
    }
}

/// As much of a [`QueueView`] as can change a decision, so that a depth which merely moves costs no request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    kind: std::mem::Discriminant<QueueView>,
    pub wanted: Option<u32>,
    tier: Option<u32>,
}

impl Demand {
    pub fn of(queue: QueueView, spec: &JobWakerSpec) -> Self {
        let tiers = queue.depth().map(|depth| called_for(&spec.tiers, depth, None)).unwrap_or_default();
        let tier = tiers.first().map(|tier| tier.min_depth);
        Self { kind: std::mem::discriminant(&queue), wanted: queue.wanted(spec), tier }
    }
}
