//! Discovery documents. They are fixed: an empty or failing one would break every client of the cluster.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};

use super::api::{Api, SIGNALS};
use super::status::Failure;
use crate::api::Metric;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// `/apis`, in the first form that the caller accepts. Given a 406, an older aggregator asks for each version instead.
pub fn groups(headers: &HeaderMap) -> Result<Response, Failure> {
    let accept = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let mut offers = accept.flat_map(|list| list.split(',')).peekable();
    let is_aggregated = if offers.peek().is_none() { Some(false) } else { offers.find_map(wants_aggregated) };
    match is_aggregated {
        Some(true) => Ok(([(header::CONTENT_TYPE, AGGREGATED)], Json(aggregated())).into_response()),
        Some(false) => {
            let groups = Api::GROUPS.map(group);
            Ok(Json(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups})).into_response())
        }
        None => Err(Failure::new(StatusCode::NOT_ACCEPTABLE, format!("accept application/json or {AGGREGATED}"))),
    }
}

/// `None` for a media type that is not served.
fn wants_aggregated(offer: &str) -> Option<bool> {
    let parts = || offer.split(';').map(str::trim);
    if AGGREGATED.split(';').all(|needed| parts().any(|part| part == needed)) {
        return Some(true);
    }
    let is_json = matches!(parts().next(), Some("application/json" | "application/*" | "*/*"));
    if is_json && !parts().any(|part| part.starts_with("as=")) { Some(false) } else { None }
}

/// `/apis/GROUP`.
pub fn group(name: &str) -> Value {
    let version = |api: Api| json!({"groupVersion": api.group_version(), "version": api.version()});
    let versions: Vec<_> = Api::versions_of(name).map(version).collect();
    json!({
        "kind": "APIGroup", "apiVersion": "v1", "name": name,
        "preferredVersion": versions.first(), "versions": versions,
    })
}

/// `/apis/GROUP/VERSION`.
pub fn resources(api: Api) -> Value {
    let resources = Value::from_iter(api.resource_names().into_iter().map(
        |name| json!({"name": name, "singularName": "", "namespaced": true, "kind": api.kind(), "verbs": ["get"]}),
    ));
    json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api.group_version(), "resources": resources})
}

fn aggregated() -> Value {
    let version =
        |api: Api| json!({"version": api.version(), "resources": aggregated_resources(api), "freshness": "Current"});
    let groups = Api::GROUPS.map(
        |name| json!({"metadata": {"name": name}, "versions": Api::versions_of(name).map(version).collect::<Value>()}),
    );
    json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}, "items": groups})
}

fn aggregated_resources(api: Api) -> Value {
    let kind = api.response_kind();
    if api == Api::External {
        return Value::from_iter(Metric::all_names().into_iter().map(|name| {
            json!({
                "resource": name, "singularResource": "", "scope": "Namespaced", "responseKind": kind, "verbs": ["get"],
            })
        }));
    }
    let metrics = Value::from_iter(
        Metric::all_names()
            .into_iter()
            .map(|name| json!({"subresource": name, "responseKind": kind, "verbs": ["get"]})),
    );
    // An empty kind tells clients that the parent is only a prefix.
    json!([{
        "resource": SIGNALS, "singularResource": "", "scope": "Namespaced",
        "responseKind": {"group": "", "version": "", "kind": ""}, "verbs": [], "subresources": metrics,
    }])
}
