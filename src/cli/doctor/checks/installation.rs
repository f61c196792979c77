//! Faults that concern the whole cluster.

use std::collections::BTreeMap;

use crate::cli::doctor::inventory::{ApiService, Autoscaler, Gathered, Installation, Inventory, Permission, group_of};
use crate::cli::doctor::report::{DoctorReport, FindingName};
use crate::runtime::metrics_api::Api;

pub fn check(inventory: &Inventory, cluster: &Installation, report: &mut DoctorReport) {
    let autoscalers = &inventory.autoscalers;
    if !cluster.has_crds {
        let fix = "install queuewake with its chart or install.yaml, or check --context";
        report.add(FindingName::NotInstalled, "cluster", "the QueueSignal CRD is not installed", fix);
    }
    let needs_gate = autoscalers.is_empty() || !autoscalers.iter().all(|it| inventory.has_direct_sleep(it));
    if needs_gate && report.known("whether scale-to-zero is on", &cluster.allows_zero) == Some(&false) {
        report.add(
            FindingName::ScaleToZeroOff,
            "cluster",
            "the API server refuses an HPA with minReplicas: 0",
            "keep minReplicas at 1 and give each QueueSignal sleep: Direct, as `queuewake init --sleep direct` does; or \
             turn on the feature gate HPAScaleToZero in kube-apiserver and kube-controller-manager",
        );
    }
    if let Some(existing) = report.known("the APIServices", &cluster.api_services)
        && cluster.has_crds
    {
        api_services(existing, autoscalers, report);
    }
    permissions(&cluster.permissions, report);
}

fn api_services(existing: &[ApiService], autoscalers: &[Autoscaler], report: &mut DoctorReport) {
    if !autoscalers.is_empty() && autoscalers.iter().all(|it| it.hpa.api_metrics().next().is_none()) {
        return;
    }
    let none_is_ours = !existing.iter().any(|api| api.is_ours);
    let theirs = |group| existing.iter().find(|it| it.api.group() == group && !it.is_ours);
    if let [Some(first), Some(second)] = Api::GROUPS.map(theirs) {
        let cause = format!(
            "the external API leads to {}, and the custom API to {}, so no HPA can reach queuewake",
            owner(first),
            owner(second)
        );
        let fix = "have the HPAs read the gauge queuewake_served_depth through Prometheus, and name each in its \
                   signal's spec.hpa; or free one group, and name it in the chart's apis.claim";
        return report.add(FindingName::ApiOfAnotherAdapter, "both metrics APIs", cause, fix);
    }
    for group in Api::GROUPS {
        let mut metrics = autoscalers.iter().flat_map(|autoscaler| autoscaler.hpa.api_metrics());
        // Before the first HPA, either group will do.
        let needed = metrics.any(|metric| group_of(&metric.route) == group) || (autoscalers.is_empty() && none_is_ours);
        let versions: Vec<_> = existing.iter().filter(|it| it.api.group() == group).collect();
        if needed && versions.is_empty() {
            let fix = "check that the adapter runs, and that the group is turned on under the chart's apis; \
                       if another adapter had the group, name it in apis.claim";
            report.add(FindingName::ApiMissing, &format!("API group {group}"), "no APIService registers it", fix);
        }
        for found @ ApiService { api, name, is_ours, unavailable_because, .. } in versions {
            let object = format!("APIService {name}");
            let owner = owner(found);
            if needed && !is_ours {
                let other = if *api == Api::External { "Object" } else { "External" };
                let cause = format!("it leads to {owner}, which is not queuewake");
                let fix =
                    format!("use {other} metrics in the HPAs: only one adapter in a cluster can serve an API group");
                report.add(FindingName::ApiOfAnotherAdapter, &object, cause, fix);
            }
            if let Some(unavailable_because) = unavailable_because
                && (needed || *is_ours)
            {
                let fix = format!("check the pods behind {owner}, and that kube-apiserver may reach their port");
                report.add(FindingName::ApiUnavailable, &object, unavailable_because, fix);
            }
        }
    }
}

fn owner(found: &ApiService) -> String {
    found.service.as_ref().map_or_else(|| "kube-apiserver".into(), |key| format!("Service {key}"))
}

fn permissions(permissions: &[(Permission, Gathered<bool>)], report: &mut DoctorReport) {
    let mut denied = BTreeMap::<_, Vec<_>>::new();
    for (Permission { account, verb, group, resource, object }, allowed) in permissions {
        if report.known("the permissions of the adapter and the HPA controller", allowed) == Some(&false) {
            denied.entry((account, group, resource, object)).or_default().push(*verb);
        }
    }
    for ((account, group, resource, object), verbs) in denied {
        let mut cause = format!("it may not {} {resource}", verbs.join(" or "));
        for (label, part) in [("of", group), ("named", &object.name), ("in namespace", &object.namespace)] {
            if !part.is_empty() {
                cause += &format!(" {label} {part}");
            }
        }
        let fix = match resource.as_str() {
            "secrets" => format!("add {} to the chart's rbac.secretNamespaces", object.namespace),
            _ => {
                "apply the chart's roles and bindings again; if the adapter has another account, pass --service-account"
                    .into()
            }
        };
        report.add(FindingName::MissingRight, &format!("ServiceAccount {account}"), cause, fix);
    }
}
