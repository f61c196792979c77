//! What a signal's status says of waking: who will do it, whether one is stuck, and work that nothing will wake.

use std::time::Instant;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::api::{Conditions, Key, QueueSignalStatus, find_condition, true_condition};
use crate::k8s::{Event, ended_wakes};
use crate::store::{Signal, Store};

const WRITE_FAILED: &str = "WriteFailed";

pub fn conditions(world: &Store, key: &Key, signal: &Signal, make: &Conditions, now: Instant) -> [Condition; 3] {
    let workloads = world.workloads.of_signal(signal.labels(key));
    let not_direct =
        workloads.iter().find_map(|(hpa, workload)| match world.situation(key, signal, workload).direct() {
            Err(obstacle) => Some((obstacle.reason(), obstacle.cause(&hpa.name))),
            Ok(()) => workload.write_failure.as_ref().map(|why| (WRITE_FAILED, format!("the last one failed: {why}"))),
        });
    let direct = match not_direct {
        _ if workloads.is_empty() && !world.wakers_of(key).is_empty() => {
            make.make("DirectWake", Some(true), "JobWaker", "")
        }
        _ if workloads.is_empty() => make.make("DirectWake", Some(false), "NoHPA", "no HPA reads this signal"),
        Some((reason, message)) => make.make("DirectWake", Some(false), reason, &message),
        None => make.make("DirectWake", Some(true), "Enabled", ""),
    };
    let stuck = match workloads.iter().find_map(|(hpa, _)| Some((hpa, world.timelines.get(hpa)?.stuck()?))) {
        Some((hpa, stuck)) => {
            let message = format!("the wake of {} is stuck: {}", hpa.name, stuck.message);
            make.make("WakeStuck", Some(true), &stuck.reason, &message)
        }
        None => make.make("WakeStuck", Some(false), "NotStuck", ""),
    };
    let stranded = match world.stranded(key, signal, now) {
        Some((obstacle, hpa, workload)) => {
            let (cause, fix) = (obstacle.cause(&hpa.name), obstacle.fix(key, &workload.hpa));
            let message = format!("work waits at zero replicas and nothing will wake it: {cause}. Run: {fix}");
            make.make("Stranded", Some(true), obstacle.reason(), &message)
        }
        None if workloads.is_empty() => make.make("Stranded", None, "NoHPA", ""),
        None => make.make("Stranded", Some(false), "NotStranded", ""),
    };
    [direct, stuck, stranded]
}

/// The Events for a write that takes the status from `before` to `after`.
pub fn notices(before: &QueueSignalStatus, after: &QueueSignalStatus) -> Vec<Event> {
    let is_new = |now: &&Condition| {
        find_condition(&before.conditions, &now.type_)
            .is_none_or(|was| (&was.status, &was.reason) != (&now.status, &now.reason))
    };
    let conditions = [
        ("WakeFailed", find_condition(&after.conditions, "DirectWake").filter(|direct| direct.reason == WRITE_FAILED)),
        ("WakeStuck", true_condition(&after.conditions, "WakeStuck")),
        ("PodsCrashing", true_condition(&after.conditions, "PodsCrashing")),
        ("Stranded", true_condition(&after.conditions, "Stranded")),
    ];
    let troubles =
        conditions.into_iter().filter_map(|(reason, now)| Some(Event::warning(reason, &now.filter(is_new)?.message)));
    troubles.chain(ended_wakes(&before.wakes, &after.wakes)).collect()
}
