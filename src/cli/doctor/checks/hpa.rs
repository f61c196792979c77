//! How an HPA is written, and whether it gets its metrics.

use std::time::Duration;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;

use crate::api::{Key, Metric};
use crate::cli::doctor::report::{Name, Report};
use crate::cli::doctor::snapshot::{Scaler, Snapshot, group_of};
use crate::scaling::Target;
use crate::scaling::workload::{Fault, Route, ScaleUp, fault_of};

/// With less, a pause between two jobs costs a cold start.
const LEAST_SCALE_DOWN_WINDOW: Duration = Duration::from_mins(5);

pub fn check(snapshot: &Snapshot, scaler: &Scaler, report: &mut Report) {
    metrics(snapshot, scaler, report);
    rivals(&snapshot.hpas, scaler, report);
    if scaler.hpa.min_replicas == 0 {
        sleeping(scaler, report);
    }
}

fn metrics(snapshot: &Snapshot, scaler: &Scaler, report: &mut Report) {
    let (object, metrics) = (scaler.title(), &scaler.hpa.metrics);
    for metric in metrics {
        if snapshot.signals.is_ok() && snapshot.selected(&scaler.key, &metric.route).next().is_none() {
            let asked = match (&metric.route, metric.route.names()) {
                (Route::Object(name), _) => format!("the describedObject {name}"),
                (_, Some(names)) => format!("the selector for signal {}", names.join(" or ")),
                (_, None) => "a selector".into(),
            };
            let cause = format!("{asked} matches no QueueSignal in namespace {}", scaler.key.namespace);
            let fix = "name a QueueSignal of the HPA's own namespace, or create it there";
            report.find(Name::SelectorMatchesNothing, &object, cause, fix);
        } else if let (Ok(signals), Some(names)) = (&snapshot.signals, metric.route.names()) {
            for absent in names.iter().map(|name| scaler.key.sibling(name)).filter(|key| !signals.contains_key(key)) {
                let cause = format!("a selector names QueueSignal {absent}, which does not exist and so counts as 0");
                report.find(Name::SelectorMatchesNothing, &object, cause, "create it, or correct the selector");
            }
        }
        if matches!(metric.target, Target::Value(_)) {
            let cause =
                "a Value target is multiplied by the ready pods: it asks for 0 during a cold start, then compounds";
            report.find(Name::ValueTarget, &object, cause, "use type: AverageValue with averageValue");
        }
    }
    if !metrics.iter().any(|metric| metric.metric == Metric::Depth) {
        let cause = "it does not read queue_depth, the only metric that counts work in flight";
        report.find(
            Name::NoDepthMetric,
            &object,
            cause,
            "add queue_depth, with a pod's concurrency as its AverageValue",
        );
    }
}

/// Comes after the checks that may explain it.
pub fn failure(snapshot: &Snapshot, scaler: &Scaler, report: &mut Report) {
    let object = scaler.title();
    let api_services = snapshot.cluster.iter().flat_map(|cluster| cluster.api_services.iter().flatten());
    let mut of_others = api_services.filter(|it| !it.is_ours).map(|it| it.api.group());
    let asks_another_adapter = of_others.any(|group| scaler.hpa.metrics.iter().any(|it| group_of(&it.route) == group));
    match fault_of(&scaler.object) {
        Some((Fault::MetricFailing, cause)) if !asks_another_adapter => {
            let fix = "correct or remove that metric, or repair its API: until then the HPA does not scale down";
            report.find(Name::MetricFailing, &object, cause, fix);
        }
        Some((Fault::CannotScale, cause)) if !report.has(&[Name::TargetMissing, Name::TargetShared], &object) => {
            let fix =
                "remove that cause: the workload needs a selector of its own, and a /scale that the HPA may write";
            report.find(Name::CannotScale, &object, cause, fix);
        }
        _ => {}
    }
}

fn rivals(hpas: &[HorizontalPodAutoscaler], scaler: &Scaler, report: &mut Report) {
    let target = &scaler.hpa.target;
    let has_same_target = |other: &&HorizontalPodAutoscaler| {
        let theirs = &other.spec.scale_target_ref;
        let group = theirs.api_version.as_deref().and_then(|it| it.rsplit_once('/')).map_or("", |(group, _)| group);
        theirs.name == target.name && theirs.kind == target.kind && group == target.group()
    };
    for other in hpas.iter().filter(has_same_target).map(Key::of) {
        if other.namespace == scaler.key.namespace && other != scaler.key {
            let cause = format!("HPA {} also scales {target}, and the two cannot both decide", other.name);
            let fix = "keep one HPA with all the metrics; if KEDA made the other, delete its ScaledObject";
            report.find(Name::TargetShared, &scaler.title(), cause, fix);
        }
    }
}

/// What matters only to an HPA that may go to zero.
fn sleeping(scaler: &Scaler, report: &mut Report) {
    let (object, spec) = (scaler.title(), &scaler.object.spec);
    let blocked = match scaler.hpa.scale_up {
        ScaleUp::LeavesZero => None,
        ScaleUp::StaysAtZero => Some("its scale-up goes by a percentage, and any percentage of zero is zero"),
        ScaleUp::Disabled => Some("its scale-up has selectPolicy: Disabled"),
    };
    if let Some(cause) = blocked {
        let fix = "give behavior.scaleUp a policy of type Pods, and selectPolicy: Max";
        report.find(Name::CannotLeaveZero, &object, cause, fix);
    }
    let up_window = spec.behavior.as_ref().and_then(|it| it.scale_up.as_ref()?.stabilization_window_seconds);
    if let Some(seconds) = up_window.filter(|seconds| *seconds > 0) {
        let cause = format!("its scale-up window makes each of its steps up wait {seconds} s, that from zero too");
        report.find(Name::ScaleUpWindow, &object, cause, "set behavior.scaleUp.stabilizationWindowSeconds to 0");
    }
    if scaler.hpa.scale_down_window < LEAST_SCALE_DOWN_WINDOW {
        let (seconds, least) = (scaler.hpa.scale_down_window.as_secs(), LEAST_SCALE_DOWN_WINDOW.as_secs());
        let cause = format!("its scale-down window is {seconds} s, so a short pause in the work costs a cold start");
        let fix = format!("set behavior.scaleDown.stabilizationWindowSeconds to {least} or more");
        report.find(Name::ShortScaleDownWindow, &object, cause, fix);
    }
    for metric in spec.metrics.iter().flatten() {
        let of_container = metric.container_resource.as_ref().map(|source| &source.name);
        if let Some(name) = metric.resource.as_ref().map(|source| &source.name).or(of_container) {
            let cause = format!("an idle pod still uses some {name}, so that metric keeps the workload awake");
            report.find(Name::ResourceMetric, &object, cause, format!("remove the {name} metric"));
        }
    }
}
