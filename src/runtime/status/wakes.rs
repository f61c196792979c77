//! What a signal's status says of waking: who will do it, whether one is stuck, and work that nothing will wake.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::api::{Conditions, Key};
use crate::store::{Signal, Store, StrandedWork};

pub const WRITE_FAILED: &str = "WriteFailed";

pub fn conditions(store: &Store, key: &Key, signal: &Signal, make: &Conditions) -> [Condition; 3] {
    [direct_wake(store, key, signal, make), wake_stuck(store, key, make), stranded(store, key, signal, make)]
}

fn direct_wake(store: &Store, key: &Key, signal: &Signal, make: &Conditions) -> Condition {
    let workloads = store.workloads_of(key);
    if workloads.is_empty() {
        return if store.has_subscriber(key) {
            make.make("DirectWake", Some(true), "JobWaker", "")
        } else {
            make.make("DirectWake", Some(false), "NoHPA", "no HPA reads this signal")
        };
    }
    for (hpa, workload) in workloads {
        if let Err(blocked) = store.eligibility(key, signal, workload).direct() {
            return make.make("DirectWake", Some(false), blocked.reason(), &blocked.cause(&hpa.name));
        }
        if let Some(why) = &workload.write_failure {
            return make.make("DirectWake", Some(false), WRITE_FAILED, &format!("the last direct wake failed: {why}"));
        }
    }
    make.make("DirectWake", Some(true), "Enabled", "")
}

fn wake_stuck(store: &Store, key: &Key, make: &Conditions) -> Condition {
    for (hpa, _) in store.workloads_of(key) {
        if let Some(stuck) = store.wake_log(hpa).and_then(|log| log.stuck()) {
            let message = format!("the wake of {} is stuck: {}", hpa.name, stuck.message);
            return make.make("WakeStuck", Some(true), &stuck.reason, &message);
        }
    }
    make.make("WakeStuck", Some(false), "NotStuck", "")
}

fn stranded(store: &Store, key: &Key, signal: &Signal, make: &Conditions) -> Condition {
    match store.stranded_work(key, signal, make.now.mono) {
        Some(StrandedWork { hpa, workload, reason }) => {
            let cause = reason.cause(&hpa.name);
            let fix = reason.fix(key, &workload.hpa);
            let message = format!("work waits at zero replicas and nothing will wake it: {cause}. Run: {fix}");
            make.make("Stranded", Some(true), reason.reason(), &message)
        }
        None if store.workloads_of(key).is_empty() => make.make("Stranded", None, "NoHPA", ""),
        None => make.make("Stranded", Some(false), "NotStranded", ""),
    }
}
