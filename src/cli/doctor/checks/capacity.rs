//! Whether a running workload has, and keeps, the pods that its work needs.

use crate::api::{Key, Metric, QueueSignal, true_condition};
use crate::cli::doctor::inventory::{Autoscaler, Inventory, TargetWorkload, current_status};
use crate::cli::doctor::report::{DoctorReport, FindingName};
use crate::cli::output::count_of;
use crate::cli::served_value::{is_capped_by_depth, served_value, sum_known};
use crate::scaling::Target;

pub fn check(
    inventory: &Inventory,
    autoscaler: &Autoscaler,
    workload: &TargetWorkload,
    replicas: u32,
    report: &mut DoctorReport,
) {
    let wants_more = autoscaler
        .condition("ScalingLimited")
        .is_some_and(|limited| limited.status == "True" && limited.reason.as_deref() == Some("TooManyReplicas"));
    let statuses = || inventory.signals_of(autoscaler).filter_map(current_status);
    let any_signal_has = |name| statuses().any(|status| true_condition(&status.conditions, name).is_some());
    // While pods crash, more of them would not help.
    if wants_more && replicas >= autoscaler.max_replicas() && !any_signal_has("PodsCrashing") {
        let cause = format!("its metrics ask for more than maxReplicas, which is {}", autoscaler.max_replicas());
        let fix =
            "raise maxReplicas if the services that the workers call can take the load, or make the workers faster";
        report.add(FindingName::AtMaxReplicas, &autoscaler.title(), cause, fix);
    }
    let is_stuck_wake = replicas == 1 && any_signal_has("WakeStuck");
    if !is_stuck_wake {
        pending(&autoscaler.workload_title(), workload, report);
    }
    if !any_signal_has("PodsCrashing") {
        in_flight(inventory, autoscaler, replicas, report);
    }
    if replicas > 1 {
        inventory.signals_of(autoscaler).for_each(|signal| prefetch(signal, replicas, report));
    }
}

/// New pods find the queue empty, because the first ones have prefetched all its items.
fn prefetch(signal: &QueueSignal, replicas: u32, report: &mut DoctorReport) {
    let Some(status) = current_status(signal).filter(|status| status.ready == Some(0)) else { return };
    let in_flight = status.in_flight.unwrap_or(0);
    let (cause, fix) = match (status.prefetched, status.prefetch_limit) {
        (Some(items), _) => (
            format!("workers have prefetched {items} jobs that they have not started"),
            "set Celery's worker_prefetch_multiplier to 1, with task_acks_late or worker_disable_prefetch",
        ),
        (None, Some(limit)) if in_flight > replicas.into() && (limit == 0 || limit >= in_flight) => (
            format!("one consumer's prefetch has room for all {in_flight} items in flight"),
            "set the consumers' prefetch count (basic.qos) to the jobs that one pod runs at once",
        ),
        _ => return,
    };
    let cause = format!("{cause}, so the queue is empty and some of its {replicas} pods may sit idle");
    report.add(FindingName::PrefetchStarvesPods, &format!("QueueSignal {}", Key::of(signal)), cause, fix);
}

fn pending(object: &str, workload: &TargetWorkload, report: &mut DoctorReport) {
    let fix = "add nodes or quota, or correct the pod's requests, placement or image";
    if let Some(reasons @ [first, ..]) = report.known("Pending pods", &workload.pending).map(Vec::as_slice) {
        report.add(
            FindingName::ReplicasPending,
            object,
            format!("{} Pending: {first}", count_of(reasons.len(), "pod")),
            fix,
        );
    }
    // A quota's refusal leaves no pod to look at.
    let mut conditions = workload.object["status"]["conditions"].as_array().into_iter().flatten();
    if let Some(failure) = conditions.find(|c| c["type"] == "ReplicaFailure" && c["status"] == "True") {
        let cause = format!("a pod cannot be created: {}", failure["message"].as_str().unwrap_or_default());
        report.add(FindingName::ReplicasPending, object, cause, fix);
    }
}

/// Finds an HPA that proposes fewer pods than the running jobs need, and so will stop a busy one.
fn in_flight(inventory: &Inventory, autoscaler: &Autoscaler, replicas: u32, report: &mut DoctorReport) {
    let Some(proposed) = proposed_replicas(inventory, autoscaler, replicas) else { return };
    for metric in autoscaler.hpa.metrics.iter().filter(|metric| metric.metric == Metric::Depth) {
        let statuses = || inventory.selected(&autoscaler.key, &metric.route).filter_map(current_status);
        let in_flight = sum_known(statuses().map(|status| status.in_flight));
        let mut jobs_per_pod = metric.target.amount().whole();
        if sum_known(statuses().map(|status| status.ready)) > 0 {
            // Work is waiting, so each pod already runs as many jobs as it can, even if that is under the target.
            jobs_per_pod = jobs_per_pod.min(in_flight.div_ceil(replicas.into()));
        }
        if in_flight > proposed.saturating_mul(jobs_per_pod) {
            let cause = format!(
                "{in_flight} jobs are in flight, but it proposes {} for {} each, so it may stop a busy pod",
                count_of(proposed, "replica"),
                count_of(jobs_per_pod, "job")
            );
            let fix =
                "set the depth's averageValue to the jobs that one pod runs at once, and leave room in maxReplicas";
            report.add(FindingName::InFlightExceedsReplicas, &autoscaler.title(), cause, fix);
        }
    }
}

/// What the HPA will choose once its stabilization window has passed. `None` with a Value target, which has a
/// finding of its own.
fn proposed_replicas(inventory: &Inventory, autoscaler: &Autoscaler, replicas: u32) -> Option<u64> {
    let mut proposed = u64::from(autoscaler.hpa.min_replicas);
    for metric in &autoscaler.hpa.metrics {
        if matches!(metric.target, Target::Value(_)) {
            return None;
        }
        let statuses = || inventory.selected(&autoscaler.key, &metric.route).filter_map(current_status);
        let value = metric.metric.combine(statuses().filter_map(|status| served_value(metric.metric, status)));
        let mut proposal = metric.target.proposal(value, replicas);
        if is_capped_by_depth(metric.metric) {
            proposal = proposal.min(sum_known(statuses().map(|status| status.depth)));
        }
        proposed = proposed.max(proposal);
    }
    Some(proposed.min(autoscaler.max_replicas().into()))
}
