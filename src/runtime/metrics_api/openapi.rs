//! OpenAPI documents, v2 and v3.
//!
//! The aggregator merges them with the cluster's own, so they define nothing but the three list types.

use serde_json::{Map, Value, json};

use super::api::{Api, SIGNALS};
use crate::api::Metric;

#[derive(Clone, Copy)]
enum Dialect {
    V2,
    V3,
}

/// `/openapi/v2`.
pub fn v2() -> Value {
    let paths: Map<_, _> = Api::ALL.into_iter().flat_map(|api| paths(api, Dialect::V2)).collect();
    let definitions: Map<_, _> = Api::ALL.into_iter().map(|api| (schema_name(api), list_schema(api))).collect();
    json!({"swagger": "2.0", "info": info(), "paths": paths, "definitions": definitions})
}

/// `/openapi/v3`. Clients cache a document by its hash.
pub fn v3_index() -> Value {
    let entry = |api: Api| {
        let digest = ring::digest::digest(&ring::digest::SHA256, v3(api).to_string().as_bytes());
        let hash: String = digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
        let path = format!("apis/{}", api.group_version());
        let link = json!({"serverRelativeURL": format!("/openapi/v3/{path}?hash={hash}")});
        (path, link)
    };
    json!({"paths": Api::ALL.into_iter().map(entry).collect::<Map<_, _>>()})
}

/// `/openapi/v3/apis/GROUP/VERSION`.
pub fn v3(api: Api) -> Value {
    json!({
        "openapi": "3.0.0", "info": info(), "paths": paths(api, Dialect::V3).collect::<Map<_, _>>(),
        "components": {"schemas": {schema_name(api): list_schema(api)}},
    })
}

fn info() -> Value {
    json!({"title": "queuewake", "version": env!("CARGO_PKG_VERSION")})
}

fn schema_name(api: Api) -> String {
    format!("dev.queuewake.metrics.{}.{}", api.version(), api.kind())
}

fn paths(api: Api, dialect: Dialect) -> impl Iterator<Item = (String, Value)> {
    Metric::all_names().into_iter().map(move |metric| {
        let mut path = format!("/apis/{}/namespaces/{{namespace}}/", api.group_version());
        let mut parameters = vec![
            parameter(dialect, "namespace", "path", "The namespace of the QueueSignals."),
            parameter(dialect, "labelSelector", "query", "Matches a QueueSignal's labels, and signal=<its name>."),
        ];
        if api != Api::External {
            path += &format!("{SIGNALS}/{{name}}/");
            parameters.push(parameter(dialect, "name", "path", "A QueueSignal, or * with a selector."));
        }
        let mut get = json!({
            "description": format!("Reads {metric}."),
            "parameters": parameters,
            "responses": {"200": success(api, dialect)},
            "x-kubernetes-action": if api == Api::External { "list" } else { "get" },
            "x-kubernetes-group-version-kind": api.response_kind(),
        });
        if let Dialect::V2 = dialect {
            get["produces"] = json!(["application/json"]);
        }
        (path + metric, json!({"get": get}))
    })
}

fn parameter(dialect: Dialect, name: &str, place: &str, description: &str) -> Value {
    let mut parameter = json!({"name": name, "in": place, "required": place == "path", "description": description});
    match dialect {
        Dialect::V2 => parameter["type"] = json!("string"),
        Dialect::V3 => parameter["schema"] = json!({"type": "string"}),
    }
    parameter
}

fn success(api: Api, dialect: Dialect) -> Value {
    let reference = |place| json!({"$ref": format!("#/{place}/{}", schema_name(api))});
    match dialect {
        Dialect::V2 => json!({"description": "OK", "schema": reference("definitions")}),
        Dialect::V3 => {
            json!({"description": "OK", "content": {"application/json": {"schema": reference("components/schemas")}}})
        }
    }
}

fn list_schema(api: Api) -> Value {
    json!({
        "type": "object",
        "description": "The values of one metric, for the QueueSignals that were asked for.",
        "required": ["items"],
        "properties": {
            "apiVersion": text("The group and version of this list."),
            "kind": text("The kind of this list."),
            "metadata": {"type": "object", "description": "Always empty."},
            "items": {"type": "array", "description": "One or more values.", "items": item_schema(api)},
        },
        "x-kubernetes-group-version-kind": [api.response_kind()],
    })
}

fn item_schema(api: Api) -> Value {
    let mut fields = json!({
        "timestamp": {"type": "string", "format": "date-time", "description": "When the broker was read."},
        "value": text("A quantity: items for depth, seconds for age."),
    });
    let name = text("The name of the metric.");
    match api {
        Api::External | Api::CustomV1beta1 => fields["metricName"] = name,
        Api::CustomV1beta2 => fields["metric"] = json!({"type": "object", "properties": {"name": name}}),
    }
    let any = json!({"type": "string"});
    if api == Api::External {
        let description = "The label signal, which names the QueueSignal.";
        fields["metricLabels"] = json!({"type": "object", "description": description, "additionalProperties": any});
    } else {
        let reference = json!({"apiVersion": any, "kind": any, "namespace": any, "name": any});
        fields["describedObject"] =
            json!({"type": "object", "description": "The QueueSignal.", "properties": reference});
    }
    json!({"type": "object", "properties": fields})
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}
