//! The HPA's arithmetic for one metric, before its tolerance, limits and windows.

use crate::api::Milli;

/// What an HPA compares a metric with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// For each pod.
    AverageValue(Milli),
    /// For the whole workload.
    Value(Milli),
}

impl Target {
    pub fn amount(self) -> Milli {
        match self {
            Self::AverageValue(amount) | Self::Value(amount) => amount,
        }
    }

    /// The replicas that the HPA proposes for `value`, if all that it has now are Ready.
    pub fn proposal(self, value: Milli, replicas: u32) -> u64 {
        value.0.saturating_mul(self.multiplier(replicas)).div_ceil(self.amount().0.max(1))
    }

    /// The highest value for which it proposes no more than `pods`.
    pub fn highest_value_for(self, pods: u64, replicas: u32) -> Milli {
        Milli(self.amount().0.saturating_mul(pods) / self.multiplier(replicas))
    }

    /// A value for which it keeps all of its `replicas`. No lower one is sure to.
    pub fn value_to_keep(self, replicas: u32) -> Milli {
        match self {
            // The HPA multiplies by the Ready pods, which may be fewer than the replicas.
            Self::Value(amount) if replicas > 1 => amount,
            _ => Milli(self.highest_value_for(replicas.saturating_sub(1).into(), replicas).0.saturating_add(1)),
        }
    }

    /// A `Value` target gives a ratio, which the HPA applies to the pods that it has.
    fn multiplier(self, replicas: u32) -> u64 {
        match self {
            Self::AverageValue(_) => 1,
            Self::Value(_) => replicas.max(1).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn proposals_are_those_of_the_hpa() {
        let [hundred, depth] = [100, 250].map(Milli::count);
        assert_eq!([0, 4].map(|replicas| Target::AverageValue(hundred).proposal(depth, replicas)), [3, 3]);
        assert_eq!([0, 4].map(|replicas| Target::Value(hundred).proposal(depth, replicas)), [3, 10]);
    }

    proptest! {
        #[test]
        fn the_inverses_agree_with_the_proposal(amount in 1..50_000_u64, replicas in 1..50_u32, pods in 0..50_u64) {
            for target in [Target::AverageValue(Milli(amount)), Target::Value(Milli(amount))] {
                let highest = target.highest_value_for(pods, replicas);
                prop_assert!(target.proposal(highest, replicas) <= pods);
                prop_assert!(target.proposal(Milli(highest.0 + 1), replicas) > pods);
                prop_assert_eq!(target.proposal(target.value_to_keep(replicas), replicas), u64::from(replicas));
            }
        }
    }
}
