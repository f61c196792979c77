//! What a signal's status says of waking: who will do it, whether one is stuck, and work that nothing will wake.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::api::{ConditionBuilder, Key};
use crate::store::{Signal, Store, StrandedWork};

pub const WRITE_FAILED: &str = "WriteFailed";

pub fn conditions(store: &Store, key: &Key, signal: &Signal, builder: &ConditionBuilder) -> [Condition; 3] {
    [direct_wake(store, key, signal, builder), wake_stuck(store, key, builder), stranded(store, key, signal, builder)]
}

fn direct_wake(store: &Store, key: &Key, signal: &Signal, builder: &ConditionBuilder) -> Condition {
    let workloads = store.workloads_of(key);
    if workloads.is_empty() {
        return if store.has_subscriber(key) {
            builder.condition("DirectWake", Some(true), "JobWaker", "")
        } else {
            builder.condition("DirectWake", Some(false), "NoHPA", "no HPA reads this signal")
        };
    }
    for (hpa, workload) in workloads {
        if let Err(blocked) = store.eligibility(key, signal, workload).direct() {
            return builder.condition("DirectWake", Some(false), blocked.reason(), &blocked.cause(&hpa.name));
        }
        if let Some(why) = &workload.write_failure {
            return builder.condition(
                "DirectWake",
                Some(false),
                WRITE_FAILED,
                &format!("the last direct wake failed: {why}"),
            );
        }
    }
    builder.condition("DirectWake", Some(true), "Enabled", "")
}

fn wake_stuck(store: &Store, key: &Key, builder: &ConditionBuilder) -> Condition {
    for (hpa, _) in store.workloads_of(key) {
        if let Some(stuck) = store.wake_log(hpa).and_then(|log| log.stuck()) {
            let message = format!("the wake of {} is stuck: {}", hpa.name, stuck.message);
            return builder.condition("WakeStuck", Some(true), &stuck.reason, &message);
        }
    }
    builder.condition("WakeStuck", Some(false), "NotStuck", "")
}

fn stranded(store: &Store, key: &Key, signal: &Signal, builder: &ConditionBuilder) -> Condition {
    match store.stranded_work(key, signal, builder.now.mono) {
        Some(StrandedWork { hpa, workload, reason }) => {
            let cause = reason.cause(&hpa.name);
            let fix = reason.fix(key, &workload.hpa);
            let message = format!("work waits at zero replicas and nothing will wake it: {cause}. Run: {fix}");
            builder.condition("Stranded", Some(true), reason.reason(), &message)
        }
        None if store.workloads_of(key).is_empty() => builder.condition("Stranded", None, "NoHPA", ""),
        None => builder.condition("Stranded", Some(false), "NotStranded", ""),
    }
}
