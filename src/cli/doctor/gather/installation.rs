//! What the cluster as a whole offers: scale-to-zero, and the metrics APIs.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::PostParams;
use serde_json::json;

use super::ADAPTER;
use crate::api::{Key, Metric};
use crate::cli::doctor::inventory::{ApiService, Gathered};
use crate::k8s::{Error, within_deadline};
use crate::runtime::metrics_api::Api;

/// Offers the server an HPA with `minReplicas: 0`, as a dry run.
pub async fn allows_zero(client: &kube::Client, namespace: &str) -> Gathered<bool> {
    let trial = serde_json::from_value(json!({
        "metadata": {"generateName": "queuewake-doctor-"},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "queuewake-doctor"},
            "minReplicas": 0,
            "maxReplicas": 1,
            "metrics": [{"type": "External", "external": {
                "metric": {"name": Metric::Depth.name(), "selector": {"matchLabels": {"signal": "queuewake-doctor"}}},
                "target": {"type": "AverageValue", "averageValue": "1"},
            }}],
        },
    }));
    let trial: HorizontalPodAutoscaler = trial.expect("the HPA is written out in the source");
    let api = kube::Api::<HorizontalPodAutoscaler>::namespaced(client.clone(), namespace);
    let dry_run = PostParams { dry_run: true, field_manager: None };
    let refusal = match within_deadline(api.create(&dry_run, &trial)).await {
        Ok(_) => return Ok(true),
        Err(refusal) => refusal,
    };
    let Error::Refused(status) = &refusal else { return Err(refusal.to_string()) };
    match status.details.as_ref().map(|details| details.causes.as_slice()).unwrap_or_default() {
        [] => Err(refusal.to_string()),
        // Any other cause is an admission policy's, and policies see only what has passed validation.
        causes => Ok(causes.iter().all(|cause| cause.field != "spec.minReplicas")),
    }
}

/// The APIServices of the metrics APIs that are registered, whoever serves them.
pub async fn api_services(client: &kube::Client) -> Gathered<Vec<ApiService>> {
    let all = kube::Api::<APIService>::all(client.clone());
    let mut existing = Vec::new();
    for api in Api::ALL {
        let name = format!("{}.{}", api.version(), api.group());
        let Some(found) = within_deadline(all.get_opt(&name)).await.map_err(|error| error.to_string())? else {
            continue;
        };
        let service = found.spec.and_then(|spec| spec.service).map(|service| Key {
            namespace: service.namespace.unwrap_or_default(),
            name: service.name.unwrap_or_default(),
        });
        let mut conditions = found.status.and_then(|status| status.conditions).into_iter().flatten();
        let unavailable_because = match conditions.find(|condition| condition.type_ == "Available") {
            Some(available) if available.status == "True" => None,
            other => {
                Some(other.and_then(|it| it.message).unwrap_or_else(|| "kube-apiserver has not reached it yet".into()))
            }
        };
        let is_ours = service.as_ref().is_some_and(|service| service.name == ADAPTER)
            || (unavailable_because.is_none() && lists_our_metrics(client, api).await?);
        existing.push(ApiService { api, name, service, is_ours, unavailable_because });
    }
    Ok(existing)
}

/// How the adapter is deployed.
pub struct Adapter {
    pub account: Key,
    /// Empty means all.
    pub watched: Vec<String>,
}

/// Goes by the Deployment beside our Service, or by the chart's defaults if that cannot be read.
pub async fn adapter(client: &kube::Client, api_services: &Gathered<Vec<ApiService>>, account: Option<Key>) -> Adapter {
    let service = api_services.iter().flatten().filter(|api| api.is_ours).find_map(|api| api.service.as_ref());
    let namespace = account.as_ref().or(service).map_or(ADAPTER, |it| &it.namespace).to_owned();
    let found = within_deadline(kube::Api::<Deployment>::namespaced(client.clone(), &namespace).get(ADAPTER)).await;
    let pod = found.ok().and_then(|found| found.spec.template.spec).unwrap_or_default();
    let arguments = pod.containers.iter().flat_map(|container| container.args.iter().flatten());
    let lists = arguments.filter_map(|argument| argument.strip_prefix("--watch-namespaces="));
    Adapter {
        account: account
            .unwrap_or_else(|| Key::new(&namespace, pod.service_account_name.as_deref().unwrap_or(ADAPTER))),
        watched: lists.flat_map(|list| list.split(',')).map(Into::into).collect(),
    }
}

/// Recognises the adapter behind a Service of another name.
async fn lists_our_metrics(client: &kube::Client, api: Api) -> Gathered<bool> {
    let listed = within_deadline(client.list_api_group_resources(&api.group_version())).await;
    let listed = listed.map_err(|error| format!("{}: {error}", api.group_version()))?.resources;
    // Every release serves the depth and both names of the age. Earlier ones lack the rates.
    Ok(api.resource_names().iter().take(3).all(|name| listed.iter().any(|resource| resource.name == *name)))
}
