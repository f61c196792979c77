//! What a signal's status says of `sleep: Direct`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::wakes::WRITE_FAILED;
use crate::api::{ConditionBuilder, GoDuration, Key, SleepMode};
use crate::store::{Signal, Store};

/// `None` with `sleep: HPA`.
pub fn condition(store: &Store, key: &Key, signal: &Signal, builder: &ConditionBuilder) -> Option<Condition> {
    if signal.sleep_mode != SleepMode::Direct {
        return None;
    }
    let blocked = |reason, message: &str| Some(builder.condition("DirectSleep", Some(false), reason, message));
    let mut plans = Vec::new();
    for (hpa, workload) in store.workloads_of(key) {
        if let Err(block) = store.sleeps_directly(hpa, workload) {
            return blocked(block.reason(), &format!("{}: {}", block.cause(&hpa.name), block.fix()));
        }
        if let Some(why) = &workload.sleep.failure {
            return blocked(WRITE_FAILED, &format!("the last attempt to put it to sleep failed: {why}"));
        }
        plans.push(format!(
            "queuewake takes {} from {} to 0 once 0 has been served for {}",
            workload.hpa.target,
            workload.hpa.min_replicas,
            GoDuration(store.sleep_after(hpa, workload))
        ));
    }
    if plans.is_empty() {
        return blocked("NoHPA", "no HPA reads this signal");
    }
    Some(builder.condition("DirectSleep", Some(true), "Enabled", &plans.join("; ")))
}
