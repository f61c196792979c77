//! The workload that an HPA scales.

use serde_json::Value;

use super::capacity;
use crate::api::{Key, Metric, WakeMode};
use crate::cli::doctor::report::{Name, Report};
use crate::cli::doctor::snapshot::{Scaler, Snapshot, Workload};
use crate::scaling::Target;
use crate::scaling::workload::{BlockReason, WakeEligibility};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn check(snapshot: &Snapshot, scaler: &Scaler, report: &mut Report) {
    let target = &scaler.hpa.target;
    let object = format!("{} {}", target.kind, scaler.key.sibling(&target.name));
    let Some(found) = report.seen(&object, &scaler.workload) else { return };
    let Some(workload) = found else {
        let cause = format!("there is no {object} of {:?} that can be scaled", target.api_version);
        return report.find(Name::TargetMissing, &scaler.title(), cause, "create it, or correct spec.scaleTargetRef");
    };
    if let Some(writer) = replicas_writer(workload) {
        let cause = format!("{writer} sets spec.replicas, so each deploy undoes what the HPA decided");
        report.find(Name::ReplicasManaged, &object, cause, "remove spec.replicas from its manifest");
    }
    if scaler.hpa.min_replicas == 0 {
        services(snapshot, scaler, &object, workload, report);
    }
    match workload.replicas {
        Some(0) => asleep(snapshot, scaler, &object, report),
        Some(replicas) => capacity::check(snapshot, scaler, (&object, workload), replicas, report),
        None => {}
    }
}

fn replicas_writer(workload: &Workload) -> Option<String> {
    let sets_replicas = |manifest: &Value| !manifest["spec"]["replicas"].is_null();
    if workload.replicas.is_none() {
        return sets_replicas(&workload.object).then(|| "its manifest".into());
    }
    let metadata = &workload.object["metadata"];
    // Whoever creates an object owns its defaults too. Only an apply shows that the field was written out.
    let applier = metadata["managedFields"].as_array().into_iter().flatten().find(|entry| {
        entry["operation"] == "Apply"
            && entry["subresource"].is_null()
            && !entry["fieldsV1"]["f:spec"]["f:replicas"].is_null()
    });
    if let Some(entry) = applier {
        return Some(format!("the field manager {}", entry["manager"]));
    }
    let last_applied = serde_json::from_str(metadata["annotations"][LAST_APPLIED].as_str()?).ok()?;
    sets_replicas(&last_applied).then(|| "the manifest that was last applied".into())
}

fn services(snapshot: &Snapshot, scaler: &Scaler, object: &str, workload: &Workload, report: &mut Report) {
    let Some(services) = report.seen("the Services", &snapshot.services) else { return };
    let Some(labels) = workload.object.pointer("/spec/template/metadata/labels") else {
        return report.skip(format!("the Services of {object}"), "it has no pod template with labels");
    };
    for service in services.iter().filter(|it| it.metadata.namespace.as_ref() == Some(&scaler.key.namespace)) {
        // A headless Service gives pods their names, or lists them for scraping.
        let spec = service.spec.as_ref().filter(|spec| spec.cluster_ip.as_deref() != Some("None"));
        let selector = spec.and_then(|spec| spec.selector.as_ref()).filter(|selector| !selector.is_empty());
        if selector.is_some_and(|selector| selector.iter().all(|(label, value)| labels[label] == *value)) {
            let cause = format!("Service {} sends it traffic, which fails at zero and wakes nothing", Key::of(service));
            let fix = "serve requests from another workload, or set minReplicas: 1; for scraping, use clusterIP: None";
            report.find(Name::ServiceToSleeper, object, cause, fix);
        }
    }
}

fn asleep(snapshot: &Snapshot, scaler: &Scaler, object: &str, report: &mut Report) {
    let (hpa, key) = (&scaler.hpa, &scaler.key);
    let needs_scaled_to_zero = snapshot.cluster.as_ref().is_some_and(|cluster| cluster.needs_scaled_to_zero);
    let mut statuses = snapshot.signals_of(scaler).filter_map(|signal| signal.status.as_ref());
    let is_sleeper = statuses.any(|status| status.sleepers.contains(&hpa.target.for_kubectl()));
    let plain = WakeEligibility {
        mode: WakeMode::Direct,
        pin: None,
        hpa,
        asleep: true,
        is_sleeper,
        reads_depth: false,
        needs_scaled_to_zero,
    };
    // The other obstacles have findings of their own.
    let Err(obstacle @ (BlockReason::MinReplicas | BlockReason::NotScaledToZero)) = plain.by_hpa() else { return };
    let we_wake_it = hpa.metrics.iter().any(|metric| {
        let reads_depth = metric.metric == Metric::Depth && matches!(metric.target, Target::AverageValue(_));
        let mut modes = snapshot.selected(key, &metric.route).map(|signal| signal.spec.wake);
        modes.any(|mode| WakeEligibility { mode, reads_depth, ..plain }.direct().is_ok())
    });
    if !we_wake_it {
        let cause = format!("it is at zero and will stay there: {}", obstacle.cause(&key.name));
        report.find(Name::NeverWakes, object, cause, obstacle.fix(key, hpa));
    }
}
