//! Tells whether the HPA or a person took a workload to zero.
//!
//! From Kubernetes 1.36 the HPA notes its own zero in one status write, which can be lost. The write to `/scale` names
//! no author. So this goes by whether the HPA could have gone to zero just then.

use std::time::{Duration, Instant};

use super::Hpa;

/// How much later than the HPA's scale-down window we may start to count: a sync, and three lost status writes.
const SLACK: Duration = Duration::from_secs(60);

/// The HPA has synced at least once in this time.
const SYNCED_WITHIN: Duration = Duration::from_secs(20);

/// What an HPA last made of its metrics while its workload was up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HpaDemand {
    /// It has seen no work for longer than we have watched it.
    #[default]
    Idle,
    IdleSince(Instant),
    Work,
}

impl HpaDemand {
    pub fn after(self, hpa: &Hpa, now: Instant) -> Self {
        if hpa.sees_work {
            Self::Work
        } else if self == Self::Work && !hpa.scaling_disabled {
            Self::IdleSince(now)
        } else {
            self
        }
    }
}

/// A workload that was up and has just been found at zero.
pub struct DropToZero<'a> {
    pub hpa: &'a Hpa,
    pub demand: HpaDemand,
    /// A signal is stale or recovering, so the HPA cannot have lowered anything.
    pub is_held: bool,
    /// Since when its signals have had work.
    pub work_since: Option<Instant>,
}

impl DropToZero<'_> {
    /// When in doubt, it was the HPA: work that waits for ever is worse than a worker that comes back.
    pub fn was_made_by_hpa(&self, now: Instant) -> bool {
        if self.hpa.min_replicas > 0 || self.is_held {
            return false;
        }
        let window = self.hpa.scale_down_window;
        // With a short window, the status that shows no work may be the very one that was lost.
        if window <= SLACK {
            return self.work_since.is_none_or(|since| now < since + SYNCED_WITHIN);
        }
        match self.demand {
            HpaDemand::Idle => true,
            HpaDemand::IdleSince(since) => now + SLACK >= since + window,
            HpaDemand::Work => false,
        }
    }
}
