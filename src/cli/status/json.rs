//! The status for programs. Its shape is a public contract, so it is spelled out here and not derived from the
//! stored status.

use serde_json::{Value, json};

use super::arithmetic::Proposal;
use super::fetch::StatusSnapshot;
use super::view::{SignalView, WorkloadView};
use crate::api::{QueueStatus, true_condition};
use crate::cli::canary;

pub fn document(snapshot: &StatusSnapshot, signals: &[SignalView]) -> Value {
    json!({
        "leader": snapshot.leader.is_present(),
        "warnings": snapshot.warnings().collect::<Vec<_>>(),
        "signals": signals.iter().map(signal).collect::<Vec<_>>(),
    })
}

fn signal(view: &SignalView) -> Value {
    let signal = &view.signal;
    let status = &signal.status;
    let kept_awake = true_condition(&status.conditions, "KeptAwake");
    json!({
        "namespace": signal.key.namespace,
        "name": signal.key.name,
        "current": signal.is_current,
        "problem": signal.problem,
        "state": status.state,
        "reason": signal.reason(),
        "depth": status.depth,
        "servedDepth": status.served_depth,
        "desiredReplicas": status.desired_replicas,
        "sizing": status.sizing.as_ref().map(|sizing| {
            json!({"summary": sizing.summary, "arrivalRate": sizing.arrival_rate, "podRate": sizing.pod_rate})
        }),
        "busyPods": Vec::from_iter(status.busy_pods.iter().map(|pod| json!({"name": pod.name, "since": pod.since}))),
        "ready": status.ready,
        "inFlight": status.in_flight,
        "due": status.due,
        "lowerBound": status.depth.map(|_| status.lower_bound == Some(true)),
        "lingerSeconds": status.linger.map(|linger| linger.0.as_secs_f64()),
        "lingerReason": status.linger_reason,
        "keptAwake": kept_awake.map(|condition| &condition.reason),
        "oldestAgeSeconds": status.oldest_age_seconds,
        "ageKind": status.age_kind,
        "arrivalRate": status.arrival_rate,
        "processingRate": status.processing_rate,
        "readyPods": status.ready_pods,
        "readAt": status.read_at,
        "faults": Vec::from_iter(view.faults().iter().map(|fault| json!({"name": fault.name, "cause": fault.cause}))),
        "warnings": signal.warnings(),
        "queues": status.queues.iter().map(queue).collect::<Vec<_>>(),
        "queuesOmitted": status.queues_omitted.unwrap_or(0),
        "workloads": view.workloads.iter().map(workload).collect::<Vec<_>>(),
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

fn workload(workload: &WorkloadView) -> Value {
    let canaries = workload.canaries.iter().map(|canary| json!({"name": canary.policy, "phase": canary.phase}));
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
        "metrics": workload.proposals.iter().map(proposal).collect::<Vec<_>>(),
        "notes": workload.notes,
    })
}

fn proposal(Proposal { metric, signals, value, replicas, text }: &Proposal) -> Value {
    json!({"metric": metric, "signals": signals, "value": value, "replicas": replicas, "arithmetic": text})
}
