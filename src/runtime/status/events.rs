//! The Events that mark a change in a signal's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::wakes::WRITE_FAILED;
use crate::api::{QueueSignalStatus, State, find_condition, true_condition};
use crate::k8s::{Event, ended_wakes};

/// For a write that takes the status from `before` to `after`.
pub fn between(before: &QueueSignalStatus, after: &QueueSignalStatus) -> Vec<Event> {
    let is_new = |condition: &&Condition| {
        let was = find_condition(&before.conditions, &condition.type_);
        was.is_none_or(|was| was.status != condition.status || was.reason != condition.reason)
    };
    let newly_true = |name| true_condition(&after.conditions, name).filter(is_new);

    let mut events = Vec::new();
    if let Some(held) = newly_true("Held") {
        events.push(match after.state {
            Some(State::Stale) => Event::warning("Held", &held.message),
            _ => Event::normal("Recovering", &held.message),
        });
    }
    if true_condition(&before.conditions, "Held").is_some() && true_condition(&after.conditions, "Held").is_none() {
        events.push(Event::normal("HoldEnded", "the metrics are served again, and replicas may fall"));
    }
    for (name, event) in [("DirectWake", "WakeFailed"), ("DirectSleep", "SleepFailed")] {
        let failed = find_condition(&after.conditions, name).filter(|direct| direct.reason == WRITE_FAILED);
        events.extend(failed.filter(is_new).map(|failed| Event::warning(event, &failed.message)));
    }
    for workload in &before.going_to_sleep {
        if after.sleepers.contains(workload) && !before.sleepers.contains(workload) {
            events
                .push(Event::normal("Slept", format!("queuewake took {workload} to zero, and will wake it for work")));
        }
    }
    for name in ["KeptAwake", "WakeStuck", "PodsCrashing", "NotDraining", "Stranded"] {
        events.extend(newly_true(name).map(|condition| Event::warning(name, &condition.message)));
    }
    events.extend(ended_wakes(&before.wakes, &after.wakes));
    events
}
