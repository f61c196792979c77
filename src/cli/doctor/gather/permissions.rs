//! Asks the API server whether the adapter and the HPA controller may do what scaling takes.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::{Api, ApiResource, GroupVersionKind, PostParams};

use super::{ADAPTER, CALLS_AT_ONCE};
use crate::api::{Key, Metric, QueueBroker};
use crate::cli::doctor::inventory::{Autoscaler, Gathered, Permission, group_of};
use crate::k8s::within_deadline;
use crate::scaling::workload::Route;

/// Verbs, group and resource of what the adapter needs in every namespace.
const EVERYWHERE: [(&[&str], &str, &str); 7] = [
    (&["list", "watch"], "queuewake.dev", "queuebrokers"),
    (&["list", "watch"], "queuewake.dev", "queuesignals"),
    (&["list", "watch"], "queuewake.dev", "canarypolicies"),
    (&["patch"], "queuewake.dev", "queuebrokers/status"),
    (&["patch"], "queuewake.dev", "queuesignals/status"),
    (&["list", "watch"], "autoscaling", "horizontalpodautoscalers"),
    (&["create"], "authorization.k8s.io", "subjectaccessreviews"),
];

pub fn needed(adapter: &Key, brokers: &[QueueBroker], autoscalers: &[Autoscaler]) -> BTreeSet<Permission> {
    let mut permissions = BTreeSet::new();
    let mut need = |account: &Key, verbs: &[&'static str], group: &str, resource: &str, object: Key| {
        permissions.extend(verbs.iter().map(|&verb| Permission {
            account: account.clone(),
            verb,
            group: group.into(),
            resource: resource.into(),
            object: object.clone(),
        }));
    };
    for (verbs, group, resource) in EVERYWHERE {
        need(adapter, verbs, group, resource, Key::default());
    }
    need(adapter, &["list", "watch"], "", "configmaps", Key::new("kube-system", "extension-apiserver-authentication"));
    need(adapter, &["get", "update"], "coordination.k8s.io", "leases", adapter.sibling(ADAPTER));
    for broker in brokers {
        for secret in broker.spec.secret_names() {
            need(adapter, &["get"], "", "secrets", Key::of(broker).sibling(secret));
        }
    }
    let depth = Metric::Depth.name();
    let controller = Key::new("kube-system", "horizontal-pod-autoscaler");
    for Autoscaler { key, hpa, .. } in autoscalers {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(hpa.target.group(), "", &hpa.target.kind));
        need(adapter, &["get", "patch"], &kind.group, &format!("{}/scale", kind.plural), key.sibling(""));
        need(adapter, &["list", "watch"], "", "pods", key.sibling(""));
        for metric in hpa.api_metrics() {
            let (verb, resource) = match metric.route {
                Route::External(_) => ("list", depth.to_owned()),
                Route::Object(_) => ("get", format!("queuesignals.queuewake.dev/{depth}")),
            };
            need(&controller, &[verb], group_of(&metric.route), &resource, key.sibling(""));
        }
    }
    permissions
}

/// Sends a SubjectAccessReview for each, which stores nothing. It stops at the first call that fails.
pub async fn review(client: &kube::Client, permissions: BTreeSet<Permission>) -> Vec<(Permission, Gathered<bool>)> {
    let api = &Api::all(client.clone());
    let reviews = stream::iter(permissions).map(|permission| async move {
        let allowed = is_allowed(api, &permission).await;
        (permission, allowed)
    });
    let mut reviews = reviews.buffered(CALLS_AT_ONCE);
    let mut answers = Vec::new();
    while let Some((permission, allowed)) = reviews.next().await {
        let failed = allowed.is_err();
        answers.push((permission, allowed));
        if failed {
            break;
        }
    }
    answers
}

async fn is_allowed(api: &Api<SubjectAccessReview>, permission: &Permission) -> Gathered<bool> {
    let Key { namespace, name } = &permission.account;
    let (resource, subresource) = permission.resource.split_once('/').unwrap_or((&permission.resource, ""));
    let groups =
        ["system:authenticated".into(), "system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")];
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{namespace}:{name}")),
        groups: Some(groups.into()),
        resource_attributes: Some(ResourceAttributes {
            verb: Some(permission.verb.into()),
            group: Some(permission.group.clone()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            namespace: Some(permission.object.namespace.clone()),
            name: Some(permission.object.name.clone()),
            ..ResourceAttributes::default()
        }),
        ..SubjectAccessReviewSpec::default()
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let answer = within_deadline(api.create(&PostParams::default(), &review)).await;
    Ok(answer.map_err(|error| error.to_string())?.status.is_some_and(|status| status.allowed))
}
