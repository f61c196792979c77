//! The status for programs. Its shape is a public contract, and so is written out here, apart from the stored form.

use serde_json::{Value, json};

use super::arithmetic::Sum;
use super::fetch::Snapshot;
use super::view::{Signal, Workload};
use crate::api::QueueStatus;
use crate::cli::canary;

pub fn document(snapshot: &Snapshot, signals: &[Signal]) -> Value {
    json!({
        "leader": snapshot.leader.is_present(),
        "warnings": snapshot.warnings().collect::<Vec<_>>(),
        "signals": signals.iter().map(signal).collect::<Vec<_>>(),
    })
}

fn signal(signal: &Signal) -> Value {
    let status = &signal.status;
    let kept_awake = status.conditions.iter().find(|it| it.type_ == "KeptAwake" && it.status == "True");
    json!({
        "namespace": signal.key.namespace,
        "name": signal.key.name,
        "current": signal.is_current,
        "problem": signal.problem,
        "state": status.state,
        "reason": signal.reason(),
        "depth": status.depth,
        "servedDepth": status.served_depth,
        "ready": status.ready,
        "inFlight": status.in_flight,
        "due": status.due,
        "lowerBound": status.depth.map(|_| status.lower_bound == Some(true)),
        "lingerSeconds": status.linger.map(|linger| linger.0.as_secs_f64()),
        "lingerReason": status.linger_reason,
        "keptAwake": kept_awake.map(|condition| &condition.reason),
        "oldestAgeSeconds": signal.age_seconds,
        "ageKind": status.age_kind,
        "arrivalRate": status.arrival_rate,
        "processingRate": status.processing_rate,
        "readyPods": status.ready_pods,
        "readAt": status.read_at,
        "faults": Vec::from_iter(signal.faults().iter().map(|(name, cause)| json!({"name": name, "cause": cause}))),
        "warnings": signal.warnings(),
        "queues": status.queues.iter().map(queue).collect::<Vec<_>>(),
        "queuesOmitted": status.queues_omitted.unwrap_or(0),
        "workloads": signal.workloads.iter().map(workload).collect::<Vec<_>>(),
        "wakes": status.wakes.iter().map(|record| {
            let mut wake = canary::wake_json(record);
            wake["hpa"] = json!(record.hpa);
            wake
        }).collect::<Vec<_>>(),
    })
}

fn queue(QueueStatus { name, ready, in_flight, due, paused }: &QueueStatus) -> Value {
    json!({"name": name, "ready": ready, "inFlight": in_flight, "due": due, "paused": *paused == Some(true)})
}

fn workload(workload: &Workload) -> Value {
    let canaries = workload.canaries.iter().map(|(name, phase)| json!({"name": name, "phase": phase}));
    json!({
        "hpa": workload.hpa,
        "kind": workload.target.kind,
        "name": workload.target.name,
        "replicas": workload.replicas,
        "minReplicas": workload.min_replicas,
        "maxReplicas": workload.max_replicas,
        "desiredReplicas": workload.desired_replicas,
        "asleepSince": workload.asleep_since,
        "lastWakeAt": workload.last_wake.as_ref().map(|wake| &wake.raised_at),
        "canaries": canaries.collect::<Vec<_>>(),
        "metrics": workload.sums.iter().map(sum).collect::<Vec<_>>(),
        "notes": workload.remarks,
    })
}

fn sum(Sum { metric, signals, value, replicas, text }: &Sum) -> Value {
    json!({"metric": metric, "signals": signals, "value": value, "replicas": replicas, "arithmetic": text})
}
