//! Reads a metric's value out of a signal's status, for the commands that repeat the HPA's arithmetic.

use crate::api::{Metric, Milli, QueueSignalStatus};

/// The value that HPAs get. While it is withheld, this is the last value that was read.
pub fn served_value(metric: Metric, status: &QueueSignalStatus) -> Option<Milli> {
    let from_float = |value: f64| Milli::thousandths((value * 1000.0).round() as u64);
    match metric {
        Metric::Depth => u64::try_from(status.served_depth.or(status.depth)?).ok().map(Milli::count),
        Metric::DesiredReplicas => u64::try_from(status.desired_replicas?).ok().map(Milli::count),
        Metric::Age => status.oldest_age_seconds.map(from_float),
        Metric::ArrivalRate => status.arrival_rate.map(from_float),
        Metric::ProcessingRate => status.processing_rate.map(from_float),
    }
}

/// Whether the adapter lowers the metric, so that it asks for no more pods than there are items.
pub fn is_capped_by_depth(metric: Metric) -> bool {
    match metric {
        Metric::Age => true,
        Metric::Depth | Metric::ArrivalRate | Metric::ProcessingRate | Metric::DesiredReplicas => false,
    }
}

/// The sum of the counts that are known.
pub fn sum_known(counts: impl Iterator<Item = Option<i64>>) -> u64 {
    counts.filter_map(|count| u64::try_from(count?).ok()).fold(0, u64::saturating_add)
}
