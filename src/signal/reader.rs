//! The arithmetic of an HPA that reads a metric.

use crate::metric::Milli;

/// What an HPA compares a metric with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    AverageValue(Milli),
    Value(Milli),
}

/// One HPA's use of one metric.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    pub hpa: &'a str,
    pub target: Target,
    pub min_replicas: u32,
    /// Unknown until the HPA's first sync or our first read of `/scale`.
    pub replicas: Option<u32>,
    /// Its Ready pods, or 0 while any of its pods crashes.
    pub working_pods: u32,
    /// We woke its workload, and it has not yet wanted a replica itself.
    pub woken: bool,
    /// Its canary has failed, with `onFailure: KeepAwake`.
    pub kept_awake: bool,
}

impl Reader<'_> {
    pub fn is_asleep(&self) -> bool {
        self.replicas == Some(0)
    }

    /// The least value at which it keeps its replicas. Its tolerance is left out, which errs towards holding.
    pub fn least_to_stay(&self) -> Milli {
        match (self.replicas, self.target) {
            (None, _) => Milli(1),
            (Some(replicas), _) if replicas <= self.min_replicas => Milli::ZERO,
            (Some(replicas), Target::AverageValue(each)) => {
                Milli(each.0.saturating_mul(u64::from(replicas - 1)).saturating_add(1))
            }
            (Some(1), Target::Value(_)) => Milli(1),
            (Some(_), Target::Value(whole)) => whole,
        }
    }

    /// The highest value at which it asks for no more than this many pods.
    pub fn most_for(&self, pods: u64) -> Milli {
        match self.target {
            Target::AverageValue(each) => Milli::thousandths(each.0.saturating_mul(pods)),
            Target::Value(whole) => {
                Milli::thousandths(whole.0.saturating_mul(pods) / u64::from(self.replicas.unwrap_or(1).max(1)))
            }
        }
    }

    pub fn is_lowered_by(&self, value: Milli) -> bool {
        value < self.least_to_stay()
    }

    pub fn is_raised_by(&self, value: Milli) -> bool {
        match (self.replicas.unwrap_or(0), self.target) {
            (0, _) => value > Milli::ZERO,
            (replicas, Target::AverageValue(each)) => value.0 > each.0.saturating_mul(u64::from(replicas)),
            (_, Target::Value(whole)) => value > whole,
        }
    }
}
