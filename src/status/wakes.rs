//! What a signal's status says of waking: who will do it, whether one is stuck, and work that nothing will wake.

use std::time::Instant;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::conditions::{Conditions, find, holding};
use crate::cluster::Notice;
use crate::resources::{Key, QueueSignalStatus, WakeOutcome, WakeRecord};
use crate::store::{Signal, World};

const WRITE_FAILED: &str = "WriteFailed";

pub fn conditions(world: &World, key: &Key, signal: &Signal, make: &Conditions, now: Instant) -> [Condition; 3] {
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
pub fn notices(before: &QueueSignalStatus, after: &QueueSignalStatus) -> Vec<Notice> {
    let is_new = |now: &&Condition| {
        find(&before.conditions, &now.type_).is_none_or(|was| (&was.status, &was.reason) != (&now.status, &now.reason))
    };
    let conditions = [
        ("WakeFailed", find(&after.conditions, "DirectWake").filter(|direct| direct.reason == WRITE_FAILED)),
        ("WakeStuck", holding(&after.conditions, "WakeStuck")),
        ("PodsCrashing", holding(&after.conditions, "PodsCrashing")),
        ("Stranded", holding(&after.conditions, "Stranded")),
    ];
    let troubles =
        conditions.into_iter().filter_map(|(reason, now)| Some(Notice::warning(reason, &now.filter(is_new)?.message)));
    troubles.chain(ended_wakes(&before.wakes, &after.wakes)).collect()
}

/// An Event for each wake that has ended since `before`.
pub fn ended_wakes(before: &[WakeRecord], after: &[WakeRecord]) -> impl Iterator<Item = Notice> {
    let ended = after.iter().filter(|wake| wake.has_ended());
    let ended = ended.filter(move |wake| !before.iter().any(|was| was.is_same_wake(wake) && was.has_ended()));
    ended.map(|wake| match wake.outcome {
        WakeOutcome::Abandoned => Notice::warning("WakeAbandoned", &wake.summary),
        WakeOutcome::TimedOut => Notice::warning("WakeTimedOut", &wake.summary),
        _ => Notice::normal("Woke", &wake.summary),
    })
}
