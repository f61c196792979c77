//! What the rule knows of an HPA that reads a metric.

use crate::api::Milli;
use crate::scaling::Target;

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
    /// The replicas without which a long job could be stopped.
    pub busy_replicas: u32,
    /// We woke its workload, and it has not yet wanted a replica itself.
    pub is_just_woken: bool,
    /// Its canary has failed, with `onFailure: KeepAwake`.
    pub has_failed_canary: bool,
}

impl Reader<'_> {
    pub fn is_asleep(&self) -> bool {
        self.replicas == Some(0)
    }

    /// The least value at which it keeps its replicas. Its tolerance is left out, which errs towards holding.
    pub fn least_to_stay(&self) -> Milli {
        match self.replicas {
            None => Milli(1),
            Some(replicas) if replicas <= self.min_replicas => Milli::ZERO,
            Some(replicas) => self.target.value_to_keep(replicas),
        }
    }

    /// The least value at which it keeps its `busy_replicas`. It never adds one.
    pub fn least_for_busy_pods(&self) -> Milli {
        match self.busy_replicas.min(self.replicas.unwrap_or(0)) {
            0 => Milli::ZERO,
            kept => self.target.value_to_keep(kept),
        }
    }

    /// The highest value at which it asks for no more than this many pods.
    pub fn most_for(&self, pods: u64) -> Milli {
        Milli::thousandths(self.target.highest_value_for(pods, self.replicas.unwrap_or(1)).0)
    }

    pub fn is_lowered_by(&self, value: Milli) -> bool {
        value < self.least_to_stay()
    }

    pub fn is_raised_by(&self, value: Milli) -> bool {
        let replicas = self.replicas.unwrap_or(0);
        self.target.proposal(value, replicas) > replicas.into()
    }
}
