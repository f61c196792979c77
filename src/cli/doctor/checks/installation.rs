//! Breaks that concern the whole cluster.

use std::collections::BTreeMap;

use crate::cli::doctor::report::{Name, Report};
use crate::cli::doctor::snapshot::{ApiService, Cluster, Right, Scaler, Seen, group_of};
use crate::runtime::metrics_api::Api;

pub fn check(cluster: &Cluster, scalers: &[Scaler], report: &mut Report) {
    if !cluster.has_crds {
        let fix = "install queuewake with its chart or install.yaml, or check --context";
        report.find(Name::NotInstalled, "cluster", "it serves no kind QueueSignal", fix);
    }
    if report.seen("whether scale-to-zero is on", &cluster.allows_zero) == Some(&false) {
        report.find(
            Name::ScaleToZeroOff,
            "cluster",
            "the API server refuses an HPA with minReplicas: 0",
            "turn on the feature gate HPAScaleToZero in kube-apiserver and kube-controller-manager, or use 1.37 or later",
        );
    }
    if let Some(existing) = report.seen("the APIServices", &cluster.api_services).filter(|_| cluster.has_crds) {
        api_services(existing, scalers, report);
    }
    rights(&cluster.rights, report);
}

fn api_services(existing: &[ApiService], scalers: &[Scaler], report: &mut Report) {
    let none_is_ours = !existing.iter().any(|api| api.is_ours);
    let theirs = |group| existing.iter().find(|it| it.api.group() == group && !it.is_ours);
    if let [Some(first), Some(second)] = Api::GROUPS.map(theirs) {
        let cause = format!(
            "the external API leads to {}, and the custom API to {}, so no HPA can reach queuewake",
            owner(first),
            owner(second)
        );
        let fix =
            "free one group by removing its adapter and APIServices, and name that group in the chart's apis.claim";
        return report.find(Name::ApiOfAnotherAdapter, "both metrics APIs", cause, fix);
    }
    for group in Api::GROUPS {
        let mut metrics = scalers.iter().flat_map(|scaler| &scaler.hpa.metrics);
        // Before the first HPA, either group will do.
        let needed = metrics.any(|metric| group_of(&metric.route) == group) || scalers.is_empty() && none_is_ours;
        let versions: Vec<_> = existing.iter().filter(|it| it.api.group() == group).collect();
        if needed && versions.is_empty() {
            let fix = "check that the adapter runs and the chart's apis has the group on; if another adapter had it, name it in apis.claim";
            report.find(Name::ApiMissing, &format!("API group {group}"), "no APIService registers it", fix);
        }
        for found @ ApiService { api, name, is_ours, trouble, .. } in versions {
            let (object, owner) = (format!("APIService {name}"), owner(found));
            if needed && !is_ours {
                let other = if *api == Api::External { "Object" } else { "External" };
                let cause = format!("it leads to {owner}, which does not answer as queuewake");
                let fix = format!("use {other} metrics in the HPAs: a group has one owner in a cluster");
                report.find(Name::ApiOfAnotherAdapter, &object, cause, fix);
            }
            if let Some(trouble) = trouble.as_ref().filter(|_| needed || *is_ours) {
                let fix = format!("check the pods behind {owner}, and that kube-apiserver may reach their port");
                report.find(Name::ApiUnavailable, &object, trouble, fix);
            }
        }
    }
}

fn owner(found: &ApiService) -> String {
    found.service.as_ref().map_or_else(|| "kube-apiserver".into(), |key| format!("Service {key}"))
}

fn rights(rights: &[(Right, Seen<bool>)], report: &mut Report) {
    let mut denied = BTreeMap::<_, Vec<_>>::new();
    for (Right { account, verb, group, resource, object }, allowed) in rights {
        if report.seen("the rights of the adapter and the HPA controller", allowed) == Some(&false) {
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
        report.find(Name::MissingRight, &format!("ServiceAccount {account}"), cause, fix);
    }
}
