//! Tells a zero that the HPA made from one that a person did.
//!
//! From Kubernetes 1.36 the HPA notes its own zero in one status write, which can be lost. The write to `/scale` names
//! no author. So this goes by whether the HPA could have gone to zero just then.

use std::time::{Duration, Instant};

use super::Hpa;

/// How much later than the HPA's scale-down window we may start to count: a sync, and three lost status writes.
const SLACK: Duration = Duration::from_secs(60);

/// The HPA has synced at least once in this time.
const A_SYNC: Duration = Duration::from_secs(20);

/// What an HPA last made of its metrics while its workload was up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Demand {
    /// It has seen no work for longer than we have watched it.
    #[default]
    Idle,
    IdleSince(Instant),
    Work,
}

impl Demand {
    pub fn after(self, hpa: &Hpa, now: Instant) -> Self {
        match self {
            _ if hpa.sees_work => Self::Work,
            Self::Work if !hpa.scaling_disabled => Self::IdleSince(now),
            unchanged => unchanged,
        }
    }
}

/// A workload that was up and has just been found at zero.
pub struct Fall<'a> {
    pub hpa: &'a Hpa,
    pub demand: Demand,
    /// A signal is stale or makes up for a blind period, so the HPA cannot have lowered anything.
    pub is_held: bool,
    /// Since when its signals have had work.
    pub work_since: Option<Instant>,
}

impl Fall<'_> {
    /// In doubt it is the HPA's, since work that waits for ever is worse than a worker that comes back.
    pub fn is_the_hpas(&self, now: Instant) -> bool {
        if self.hpa.min_replicas > 0 || self.is_held {
            return false;
        }
        let window = self.hpa.scale_down_window;
        // With a short window, the status that shows no work may be the very one that was lost.
        if window <= SLACK {
            return self.work_since.is_none_or(|since| now < since + A_SYNC);
        }
        match self.demand {
            Demand::Idle => true,
            Demand::IdleSince(since) => now + SLACK >= since + window,
            Demand::Work => false,
        }
    }
}
