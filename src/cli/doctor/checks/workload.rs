//! The workload that an HPA scales.

use serde_json::Value;

use super::capacity;
use crate::api::{Key, WakeMode};
use crate::cli::doctor::inventory::{Autoscaler, Inventory, TargetWorkload};
use crate::cli::doctor::report::{DoctorReport, FindingName};
use crate::scaling::Target;
use crate::scaling::workload::{BlockReason, WakeEligibility};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn check(inventory: &Inventory, autoscaler: &Autoscaler, report: &mut DoctorReport) {
    let target = &autoscaler.hpa.target;
    let object = autoscaler.workload_title();
    let Some(found) = report.known(&object, &autoscaler.workload) else { return };
    let Some(workload) = found else {
        let cause = format!("there is no {object} with apiVersion {:?} that can be scaled", target.api_version);
        return report.add(
            FindingName::TargetMissing,
            &autoscaler.title(),
            cause,
            "create it, or correct spec.scaleTargetRef",
        );
    };
    if let Some(writer) = replicas_writer(workload) {
        let cause = format!("{writer} sets spec.replicas, so each deploy undoes what the HPA decided");
        report.add(FindingName::ReplicasManaged, &object, cause, "remove spec.replicas from its manifest");
    }
    if autoscaler.hpa.min_replicas == 0 || inventory.has_direct_sleep(autoscaler) {
        services(inventory, autoscaler, &object, workload, report);
    }
    match workload.replicas {
        Some(0) => asleep(inventory, autoscaler, &object, report),
        Some(replicas) => capacity::check(inventory, autoscaler, workload, replicas, report),
        None => {}
    }
}

fn replicas_writer(workload: &TargetWorkload) -> Option<String> {
    let sets_replicas = |manifest: &Value| !manifest["spec"]["replicas"].is_null();
    if workload.replicas.is_none() {
        return sets_replicas(&workload.object).then(|| "its manifest".into());
    }
    let metadata = &workload.object["metadata"];
    // The creator of an object also manages its defaulted fields. Only an Apply shows that a manifest sets this one.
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

fn services(
    inventory: &Inventory,
    autoscaler: &Autoscaler,
    object: &str,
    workload: &TargetWorkload,
    report: &mut DoctorReport,
) {
    let Some(services) = report.known("the Services", &inventory.services) else { return };
    let Some(labels) = workload.object.pointer("/spec/template/metadata/labels") else {
        return report.skip(format!("the Services of {object}"), "it has no pod template with labels");
    };
    for service in services.iter().filter(|it| it.metadata.namespace.as_ref() == Some(&autoscaler.key.namespace)) {
        // A headless Service gives pods their names, or lists them for scraping.
        let spec = service.spec.as_ref().filter(|spec| spec.cluster_ip.as_deref() != Some("None"));
        let selector = spec.and_then(|spec| spec.selector.as_ref()).filter(|selector| !selector.is_empty());
        if selector.is_some_and(|selector| selector.iter().all(|(label, value)| labels[label] == *value)) {
            let cause = format!(
                "Service {} sends it requests, which fail while it is at zero and do not wake it",
                Key::of(service)
            );
            let fix =
                "serve requests from another workload, or do not let this one sleep; for scraping, use clusterIP: None";
            report.add(FindingName::ServiceToSleeper, object, cause, fix);
        }
    }
}

fn asleep(inventory: &Inventory, autoscaler: &Autoscaler, object: &str, report: &mut DoctorReport) {
    let Autoscaler { hpa, key, .. } = autoscaler;
    let needs_scaled_to_zero = inventory.cluster.as_ref().is_some_and(|cluster| cluster.needs_scaled_to_zero);
    let mut statuses = inventory.signals_of(autoscaler).filter_map(|signal| signal.status.as_ref());
    let name = hpa.target.for_kubectl();
    let is_sleeper = statuses.any(|status| status.sleepers.contains(&name) || status.going_to_sleep.contains(&name));
    let eligibility = WakeEligibility {
        mode: WakeMode::Direct,
        pin: None,
        hpa,
        asleep: true,
        is_sleeper,
        sleeps_directly: inventory.has_direct_sleep(autoscaler),
        reads_depth: false,
        needs_scaled_to_zero,
    };
    // The other reasons have findings of their own.
    let Err(reason @ (BlockReason::MinReplicas | BlockReason::NotScaledToZero | BlockReason::Stopped)) =
        eligibility.by_hpa()
    else {
        return;
    };
    let adapter_wakes_it = hpa.metrics.iter().any(|metric| {
        let reads_depth = metric.metric.counts_work() && matches!(metric.target, Target::AverageValue(_));
        let mut modes = inventory.selected(key, &metric.route).map(|signal| signal.spec.wake);
        modes.any(|mode| WakeEligibility { mode, reads_depth, ..eligibility }.direct().is_ok())
    });
    if !adapter_wakes_it {
        let cause = format!("it is at zero and will stay there: {}", reason.cause(&key.name));
        report.add(FindingName::NeverWakes, object, cause, reason.fix(key, hpa));
    }
}
