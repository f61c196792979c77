//! What one signal would serve by itself, before holds and other signals are considered.

use std::time::Instant;

use super::floor::Floor;
use super::reader::Reader;
use super::state::Rule;
use crate::api::{Metric, Milli};

/// The first of these that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    /// 0, whatever else is true.
    PinnedAsleep,
    /// 1, with no fresh reading: there is a floor, and every HPA that asks is below it.
    FloorWhileStale(Floor),
    /// Nothing.
    Stale,
    /// The highest reading of a hold that has just ended, which refills the HPA's scale-down window.
    Peak(Milli),
    /// 1, though 0 was read.
    Floor(Floor),
    Reading(Milli),
}

impl Offer {
    pub fn of(rule: &Rule, metric: Metric, readers: &[Reader], now: Instant) -> Self {
        if rule.is_pinned_asleep() {
            return Self::PinnedAsleep;
        }
        let floor = if metric.counts_work() { Floor::find(rule, readers, now) } else { None };
        let Some(values) = rule.fresh_values(now) else {
            // Serving 1 to five replicas would stop four, with no reading to say that they are idle.
            let wanted = rule.warm_replicas().max(1);
            let is_below = |reader: &Reader| reader.replicas.is_some_and(|replicas| replicas < wanted);
            let all_below = !readers.is_empty() && readers.iter().all(is_below);
            return match floor {
                Some(floor) if all_below => Self::FloorWhileStale(floor),
                _ => Self::Stale,
            };
        };
        let reading = values.of(metric);
        let peak = rule.peak_after_hold(now).of(metric);
        if peak > reading {
            return Self::Peak(peak);
        }
        match floor {
            Some(floor) if reading < Milli::ONE => Self::Floor(floor),
            _ => Self::Reading(reading),
        }
    }

    /// Whether the signal has no use for this HPA's workload: it is sure of its 0, or pinned to it.
    pub fn lets_sleep(rule: &Rule, reader: Reader, now: Instant) -> bool {
        match Self::of(rule, Metric::Depth, &[reader], now) {
            Self::PinnedAsleep => true,
            Self::Reading(Milli::ZERO) => !rule.is_held(now) && rule.possible_work(Metric::Depth, now) == Milli::ZERO,
            _ => false,
        }
    }

    pub fn floor(self) -> Option<Floor> {
        match self {
            Self::Floor(floor) | Self::FloorWhileStale(floor) => Some(floor),
            _ => None,
        }
    }

    pub(super) fn is_stale(self) -> bool {
        matches!(self, Self::Stale | Self::FloorWhileStale(_))
    }

    /// A floor counts as 0 here, since the floors of a request together ask for one replica.
    pub(super) fn value_without_floor(self) -> Option<Milli> {
        match self {
            Self::Stale => None,
            Self::PinnedAsleep | Self::Floor(_) | Self::FloorWhileStale(_) => Some(Milli::ZERO),
            Self::Peak(value) | Self::Reading(value) => Some(value),
        }
    }
}
