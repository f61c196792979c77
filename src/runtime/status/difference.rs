//! How a signal's new status differs from the stored one, which says how soon it is written.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::{QueueSignalStatus, State};

/// Brokers stamp items in whole seconds, so one moment seems to move by about this many.
const SAME_TIME: i64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    None,
    /// Written slowly.
    Numbers,
    /// It has become stale, or is no longer. That can happen to all signals at once, so it is written at a bounded rate.
    Health,
    /// Written at once.
    State,
}

pub fn difference(stored: &QueueSignalStatus, new: &QueueSignalStatus) -> Difference {
    let wakes = |status: &QueueSignalStatus| {
        status.wakes.iter().map(|wake| (wake.raised_at.0, wake.outcome)).collect::<Vec<_>>()
    };
    // A restart takes its linger from these, so becoming busy is written at once. Going quiet is not, lest it flap.
    let busy = |status: &QueueSignalStatus| status.depth > Some(0) || status.linger_until.is_some();
    let slow_at = |status: &QueueSignalStatus| status.sizing.as_ref().and_then(|sizing| sizing.slow_at_replicas);
    if stored.observed_generation != new.observed_generation
        || stored.hpas != new.hpas
        || stored.sleepers != new.sleepers
        || slow_at(stored) != slow_at(new)
        || stored.going_to_sleep != new.going_to_sleep
        || (busy(new) && !busy(stored))
        || wakes(stored) != wakes(new)
    {
        return Difference::State;
    }
    let is_held = |status: &QueueSignalStatus| status.state != Some(State::Fresh);
    if stored.conditions != new.conditions
        || stored.state != new.state
        || !is_same_time(&stored.recovering_until, &new.recovering_until)
    {
        return if is_held(stored) || is_held(new) { Difference::Health } else { Difference::State };
    }
    // One item that goes on waiting is no change: `oldestSince` ages by itself.
    let timeless = |status: &QueueSignalStatus| QueueSignalStatus {
        read_at: None,
        oldest_age_seconds: None,
        oldest_since: None,
        recovering_until: None,
        linger_until: None,
        ..status.clone()
    };
    if timeless(stored) == timeless(new)
        && is_same_time(&stored.oldest_since, &new.oldest_since)
        && is_same_time(&stored.linger_until, &new.linger_until)
    {
        Difference::None
    } else {
        Difference::Numbers
    }
}

pub fn is_same_time(a: &Option<Time>, b: &Option<Time>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => (a.0.as_second() - b.0.as_second()).abs() <= SAME_TIME,
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_paced_but_what_a_sleep_or_a_wake_rests_on_is_not() {
        let with = |state| QueueSignalStatus { state: Some(state), ..QueueSignalStatus::default() };
        assert_eq!(difference(&with(State::Fresh), &with(State::Stale)), Difference::Health);
        assert_eq!(difference(&with(State::Recovering), &with(State::Fresh)), Difference::Health);
        let sleepers = vec!["deployment/orders".to_owned()];
        for new in [
            QueueSignalStatus { sleepers, ..with(State::Fresh) },
            QueueSignalStatus { depth: Some(1), ..with(State::Fresh) },
        ] {
            assert_eq!(difference(&with(State::Stale), &new), Difference::State);
        }
    }
}
