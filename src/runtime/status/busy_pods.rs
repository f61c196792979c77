//! What a signal's status says of its busy pods.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::wakes::WRITE_FAILED;
use crate::api::{BusyPodStatus, ConditionBuilder, Key, Now};
use crate::scaling::workload::Blindness;
use crate::store::{Signal, Store};

const MOST_LISTED: usize = 20;

pub fn listed(signal: &Signal, now: Now) -> Vec<BusyPodStatus> {
    let mut pods: Vec<_> = signal.jobs.busy_pods(now.mono).map(|(pod, since)| (since, pod)).collect();
    pods.sort_unstable();
    let status = |&(since, pod): &(_, &str)| BusyPodStatus { name: pod.into(), since: Time(now.second_of(since)) };
    pods.iter().take(MOST_LISTED).map(status).collect()
}

pub fn condition(store: &Store, key: &Key, signal: &Signal, builder: &ConditionBuilder) -> Condition {
    const NAME: &str = "BusyPodsProtected";
    let unprotected = |reason, message: &str| builder.condition(NAME, Some(false), reason, message);
    if signal.jobs.protected_for.is_zero() {
        return unprotected("Off", "spec.protectBusyPodsFor is 0s");
    }
    if !signal.has_been_read() {
        return builder.condition(NAME, None, "NotRead", "");
    }
    let any_pod = "so a scale-down may stop a busy pod";
    match &signal.jobs.blindness {
        Some(Blindness::NotShown) => {
            unprotected("NotShown", &format!("the source does not show who holds a job, {any_pod}"))
        }
        Some(Blindness::Refused(why)) => {
            unprotected("Refused", &format!("it is not known who holds a job, {any_pod}: {why}"))
        }
        Some(Blindness::NotJoined(holder)) => unprotected(
            "NotJoined",
            &format!(
                "a job is held by {holder:?}, which is none of the workload's pods, {any_pod}; unless a \
                 dead worker left it, have workers go by their pod's host name on Redis, and reach RabbitMQ with no NAT"
            ),
        ),
        None => match store.workloads_of(key).iter().find_map(|(_, workload)| workload.mark_failure.as_ref()) {
            Some((cause, _)) => unprotected(WRITE_FAILED, &format!("all replicas are kept during a long job: {cause}")),
            None => builder.condition(NAME, Some(true), "Enabled", ""),
        },
    }
}
