//! How an HPA is written, and whether it gets its metrics.

use std::time::Duration;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;

use crate::api::{Key, Metric, Milli, find_condition};
use crate::cli::doctor::inventory::{Autoscaler, Inventory, current_status, group_of};
use crate::cli::doctor::report::{DoctorReport, FindingName};
use crate::scaling::Target;
use crate::scaling::workload::{Fault, HpaMetric, Route, ScaleUp, SleepBlock, fault_of, sleeps_directly};

/// With less, a pause between two jobs costs a cold start.
const MIN_SCALE_DOWN_WINDOW: Duration = Duration::from_mins(5);

pub fn check(inventory: &Inventory, autoscaler: &Autoscaler, report: &mut DoctorReport) {
    metrics(inventory, autoscaler, report);
    shared_target(&inventory.hpas, autoscaler, report);
    if autoscaler.hpa.min_replicas == 0 {
        sleeping(autoscaler, report);
    } else if inventory.has_direct_sleep(autoscaler) {
        direct_sleep(inventory, autoscaler, report);
    }
}

fn metrics(inventory: &Inventory, autoscaler: &Autoscaler, report: &mut DoctorReport) {
    let object = autoscaler.title();
    let metrics = &autoscaler.hpa.metrics;
    for metric in metrics {
        if inventory.signals.is_ok() && inventory.selected(&autoscaler.key, &metric.route).next().is_none() {
            let asked = match (&metric.route, metric.route.names()) {
                (Route::Object(name), _) => format!("the describedObject {name}"),
                (_, Some(names)) => format!("the selector for signal {}", names.join(" or ")),
                (_, None) => "a selector".into(),
            };
            let cause = format!("{asked} matches no QueueSignal in namespace {}", autoscaler.key.namespace);
            let fix = "name a QueueSignal of the HPA's own namespace, or create it there";
            report.add(FindingName::SelectorMatchesNothing, &object, cause, fix);
        } else if let (Ok(signals), Some(names)) = (&inventory.signals, metric.route.names()) {
            for absent in names.iter().map(|name| autoscaler.key.sibling(name)).filter(|key| !signals.contains_key(key))
            {
                let cause = format!("a selector names QueueSignal {absent}, which does not exist and so counts as 0");
                report.add(FindingName::SelectorMatchesNothing, &object, cause, "create it, or correct the selector");
            }
        }
        if metric.metric == Metric::DesiredReplicas {
            desired_replicas(inventory, autoscaler, metric, report);
        }
        if matches!(metric.target, Target::Value(_)) {
            let cause = "a Value target is multiplied by the ready pods: it asks for 0 replicas while the first \
                         pod starts, and later for too many";
            report.add(FindingName::ValueTarget, &object, cause, "use type: AverageValue with averageValue");
        }
    }
    if !metrics.iter().any(|metric| metric.metric.counts_work()) {
        let cause = "it reads neither queue_depth nor desired_replicas, the only metrics that count work in flight";
        report.add(
            FindingName::NoDepthMetric,
            &object,
            cause,
            "add queue_depth, with a pod's concurrency as its AverageValue",
        );
    }
}

fn desired_replicas(inventory: &Inventory, autoscaler: &Autoscaler, metric: &HpaMetric, report: &mut DoctorReport) {
    let object = autoscaler.title();
    for signal in inventory.selected(&autoscaler.key, &metric.route).filter(|signal| signal.spec.max_wait.is_none()) {
        let cause = format!("it reads desired_replicas of QueueSignal {}, which has no maxWait", Key::of(signal));
        report.add(
            FindingName::DesiredReplicas,
            &object,
            cause,
            "set spec.maxWait to the longest that an item should wait",
        );
    }
    if metric.target.amount() != Milli::ONE {
        let cause =
            format!("it divides desired_replicas by {}, though the value is the replicas", metric.target.amount());
        report.add(FindingName::DesiredReplicas, &object, cause, "set its averageValue to 1");
    }
}

/// A failure that the HPA's own conditions show. Call it last: it is left out if another finding explains it.
pub fn failure(inventory: &Inventory, autoscaler: &Autoscaler, report: &mut DoctorReport) {
    let object = autoscaler.title();
    let api_services = inventory.cluster.iter().flat_map(|cluster| cluster.api_services.iter().flatten());
    let mut of_others = api_services.filter(|it| !it.is_ours).map(|it| it.api.group());
    let asks_another_adapter =
        of_others.any(|group| autoscaler.hpa.api_metrics().any(|it| group_of(&it.route) == group));
    match fault_of(&autoscaler.object) {
        Some((Fault::MetricFailing, cause)) if !asks_another_adapter => {
            let fix = "correct or remove that metric, or repair its API: until then the HPA does not scale down";
            report.add(FindingName::MetricFailing, &object, cause, fix);
        }
        Some((Fault::CannotScale, cause))
            if !report.has(&[FindingName::TargetMissing, FindingName::TargetShared], &object) =>
        {
            let fix = "give the workload a selector that no other shares, and check that the HPA controller \
                       may write its /scale";
            report.add(FindingName::CannotScale, &object, cause, fix);
        }
        _ => {}
    }
}

fn shared_target(hpas: &[HorizontalPodAutoscaler], autoscaler: &Autoscaler, report: &mut DoctorReport) {
    let target = &autoscaler.hpa.target;
    let has_same_target = |other: &&HorizontalPodAutoscaler| {
        let theirs = &other.spec.scale_target_ref;
        let group = theirs.api_version.as_deref().and_then(|it| it.rsplit_once('/')).map_or("", |(group, _)| group);
        theirs.name == target.name && theirs.kind == target.kind && group == target.group()
    };
    for other in hpas.iter().filter(has_same_target).map(Key::of) {
        if other.namespace == autoscaler.key.namespace && other != autoscaler.key {
            let cause = format!("HPA {} also scales {target}, and the two undo each other's changes", other.name);
            let fix = "keep one HPA with all the metrics; if KEDA made the other, delete its ScaledObject";
            report.add(FindingName::TargetShared, &autoscaler.title(), cause, fix);
        }
    }
}

/// What keeps `sleep: Direct` from taking the workload to zero.
fn direct_sleep(inventory: &Inventory, autoscaler: &Autoscaler, report: &mut DoctorReport) {
    let object = autoscaler.title();
    let signals: Vec<_> = inventory.signals_of(autoscaler).collect();
    let modes: Vec<_> =
        signals.iter().map(|it| (it.metadata.name.as_deref().unwrap_or_default(), it.spec.sleep)).collect();
    match sleeps_directly(&autoscaler.hpa, &modes, true) {
        // That has a finding of its own.
        Ok(()) | Err(SleepBlock::SignalMissing) => {}
        Err(block) => report.add(FindingName::CannotSleep, &object, block.cause(&autoscaler.key.name), block.fix()),
    }
    let mut conditions = signals.iter().filter_map(|it| find_condition(&current_status(it)?.conditions, "DirectSleep"));
    if let Some(failed) = conditions.find(|condition| condition.reason == "WriteFailed") {
        let fix = "let the adapter get and patch the workload's /scale, and check admission policies and webhooks";
        report.add(FindingName::CannotSleep, &object, &failed.message, fix);
    }
}

/// What matters only to an HPA that may go to zero.
fn sleeping(autoscaler: &Autoscaler, report: &mut DoctorReport) {
    let object = autoscaler.title();
    let spec = &autoscaler.object.spec;
    if autoscaler.hpa.metrics.iter().any(|metric| metric.via_prometheus) {
        let cause = "it gets its values a scrape late, so it can take a worker that was just woken back to zero";
        report.add(
            FindingName::ZeroThroughPrometheus,
            &object,
            cause,
            "set minReplicas: 1, and sleep: Direct on its signals",
        );
    }
    let blocked = match autoscaler.hpa.scale_up {
        ScaleUp::LeavesZero => None,
        ScaleUp::StaysAtZero => Some("its scale-up goes by a percentage, and any percentage of zero is zero"),
        ScaleUp::Disabled => Some("its scale-up has selectPolicy: Disabled"),
    };
    if let Some(cause) = blocked {
        let fix = "give behavior.scaleUp a policy of type Pods, and selectPolicy: Max";
        report.add(FindingName::CannotLeaveZero, &object, cause, fix);
    }
    let up_window = spec.behavior.as_ref().and_then(|it| it.scale_up.as_ref()?.stabilization_window_seconds);
    if let Some(seconds) = up_window.filter(|seconds| *seconds > 0) {
        let cause = format!("its scale-up window delays every scale-up by {seconds} s, including its own from zero");
        report.add(FindingName::ScaleUpWindow, &object, cause, "set behavior.scaleUp.stabilizationWindowSeconds to 0");
    }
    if autoscaler.hpa.scale_down_window < MIN_SCALE_DOWN_WINDOW {
        let seconds = autoscaler.hpa.scale_down_window.as_secs();
        let cause = format!("its scale-down window is {seconds} s, so a short pause in the work costs a cold start");
        let fix =
            format!("set behavior.scaleDown.stabilizationWindowSeconds to {} or more", MIN_SCALE_DOWN_WINDOW.as_secs());
        report.add(FindingName::ShortScaleDownWindow, &object, cause, fix);
    }
    for metric in spec.metrics.iter().flatten() {
        let of_container = metric.container_resource.as_ref().map(|source| &source.name);
        if let Some(name) = metric.resource.as_ref().map(|source| &source.name).or(of_container) {
            let cause = format!("an idle pod still uses some {name}, so that metric keeps the workload awake");
            report.add(
                FindingName::ResourceMetric,
                &object,
                cause,
                format!("remove the {name} metric, or set minReplicas: 1 and sleep: Direct"),
            );
        }
    }
}
