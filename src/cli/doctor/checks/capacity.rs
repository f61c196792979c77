//! Whether a running workload has, and keeps, the pods that its work needs.

use crate::api::{Key, Metric, Milli, QueueSignal, QueueSignalStatus};
use crate::cli::doctor::report::{Name, Report};
use crate::cli::doctor::snapshot::{Scaler, Snapshot, Workload, current_status};
use crate::cli::output::count_of;
use crate::scaling::Target;

pub fn check(snapshot: &Snapshot, scaler: &Scaler, workload: (&str, &Workload), replicas: u32, report: &mut Report) {
    let limited = scaler.condition("ScalingLimited").filter(|limited| limited.status == "True");
    let wants_more = limited.is_some_and(|limited| limited.reason.as_deref() == Some("TooManyReplicas"));
    let statuses = || snapshot.signals_of(scaler).filter_map(current_status);
    let holds = |name| statuses().flat_map(|status| &status.conditions).any(|c| c.type_ == name && c.status == "True");
    // More pods would only crash too.
    if wants_more && replicas >= scaler.max_replicas() && !holds("PodsCrashing") {
        let cause = format!("its metrics ask for more than maxReplicas, which is {}", scaler.max_replicas());
        let fix = "raise maxReplicas if what the workers call can take it, or make them faster";
        report.find(Name::AtMaxReplicas, &scaler.title(), cause, fix);
    }
    let is_stuck_wake = replicas == 1 && holds("WakeStuck");
    if !is_stuck_wake {
        pending(workload, report);
    }
    if !holds("PodsCrashing") {
        in_flight(snapshot, scaler, replicas.into(), report);
    }
    if replicas > 1 {
        snapshot.signals_of(scaler).for_each(|signal| prefetch(signal, replicas, report));
    }
}

/// Pods that were added find the queue empty, since the first ones have taken its items into their memory.
fn prefetch(signal: &QueueSignal, replicas: u32, report: &mut Report) {
    let Some(status) = current_status(signal).filter(|status| status.ready == Some(0)) else { return };
    let in_flight = status.in_flight.unwrap_or(0);
    let (cause, fix) = match (status.prefetched, status.prefetch_limit) {
        (Some(items), _) => (
            format!("{items} wait in workers' prefetch"),
            "set Celery's worker_prefetch_multiplier to 1, with task_acks_late or worker_disable_prefetch",
        ),
        (None, Some(limit)) if in_flight > replicas.into() && (limit == 0 || limit >= in_flight) => (
            format!("one consumer's prefetch has room for all {in_flight} items in flight"),
            "set the consumers' prefetch count (basic.qos) to the jobs that one pod runs at once",
        ),
        _ => return,
    };
    let cause = format!("{cause}, so the queue has nothing left for the others of its {replicas} pods");
    report.find(Name::PrefetchStarvesPods, &format!("QueueSignal {}", Key::of(signal)), cause, fix);
}

fn pending((object, workload): (&str, &Workload), report: &mut Report) {
    let fix = "add nodes or quota, or correct the pod's requests, placement or image";
    if let Some(reasons @ [first, ..]) = report.seen("Pending pods", &workload.pending).map(Vec::as_slice) {
        report.find(Name::ReplicasPending, object, format!("{} Pending: {first}", count_of(reasons.len(), "pod")), fix);
    }
    // A quota's refusal leaves no pod to look at.
    let mut conditions = workload.object["status"]["conditions"].as_array().into_iter().flatten();
    if let Some(failure) = conditions.find(|c| c["type"] == "ReplicaFailure" && c["status"] == "True") {
        let cause = format!("a pod cannot be created: {}", failure["message"].as_str().unwrap_or_default());
        report.find(Name::ReplicasPending, object, cause, fix);
    }
}

/// The HPA's arithmetic without its window, which only puts the outcome off.
fn in_flight(snapshot: &Snapshot, scaler: &Scaler, replicas: u64, report: &mut Report) {
    let (mut proposed, mut loads) = (u64::from(scaler.hpa.min_replicas), Vec::new());
    for metric in &scaler.hpa.metrics {
        let Target::AverageValue(each) = metric.target else { return };
        let statuses: Vec<_> = snapshot.selected(&scaler.key, &metric.route).filter_map(current_status).collect();
        let sum = |field: fn(&QueueSignalStatus) -> Option<i64>| {
            statuses.iter().filter_map(|status| u64::try_from(field(status)?).ok()).fold(0, u64::saturating_add)
        };
        let milli = |field: fn(&QueueSignalStatus) -> Option<f64>| {
            metric.metric.combine(statuses.iter().filter_map(|it| Some(Milli((field(it)? * 1000.0) as u64)))).0
        };
        let milli = match metric.metric {
            Metric::Depth => {
                loads.push((sum(|status| status.in_flight), sum(|status| status.ready), each.whole()));
                sum(|status| status.served_depth.or(status.depth)).saturating_mul(1000)
            }
            Metric::Age => milli(|it| it.oldest_age_seconds).min(sum(|it| it.depth).saturating_mul(each.0)),
            Metric::ArrivalRate => milli(|status| status.arrival_rate),
            Metric::ProcessingRate => milli(|status| status.processing_rate),
        };
        proposed = proposed.max(milli.div_ceil(each.0.max(1)));
    }
    let proposed = proposed.min(scaler.max_replicas().into());
    for (in_flight, ready, target) in loads {
        // While work waits, the pods hold all that they can, whatever the target says of them.
        let each = if ready > 0 { target.min(in_flight.div_ceil(replicas)) } else { target };
        if in_flight > proposed.saturating_mul(each) {
            let cause = format!(
                "{in_flight} jobs are in flight, but it proposes {} holding {each} each",
                count_of(proposed, "replica")
            );
            let fix =
                "set the depth's averageValue to the jobs that one pod runs at once, and leave room in maxReplicas";
            report.find(Name::InFlightExceedsReplicas, &scaler.title(), cause, fix);
        }
    }
}
