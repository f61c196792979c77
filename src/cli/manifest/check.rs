//! The API server's checks on one object: its metadata, its schema and its CEL rules.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use kube_cel::{CompiledSchema, ErrorKind, compile_schema, validate_compiled};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::object::ManifestObject;
use super::problem::{FieldError, field_path};
use super::schema::{self, DEFINITIONS};
use crate::api::names::{is_label_key, is_label_value, is_namespace, is_object_name};
use crate::api::{Key, TIME_ZONE_RULE, time_zone};

pub struct Checker {
    api_version: String,
    schema: Value,
    rules: CompiledSchema,
}

impl Checker {
    /// Our kinds are checked against the very CRD that a cluster gets, and others against their type.
    pub fn of<K: Resource<DynamicType = ()> + JsonSchema>() -> Self {
        let mut crds = DEFINITIONS.iter().map(|crd| &crd.spec);
        let crd = crds.find(|crd| crd.group == K::group(&()) && crd.names.kind == K::kind(&()));
        let ours = crd.and_then(|crd| crd.versions.first()?.schema.as_ref()?.open_api_v3_schema.as_ref());
        let mut schema = ours.map_or_else(schema_of::<K>, |schema| json!(schema));
        let rules = compile_schema(&schema);
        schema["properties"]["apiVersion"] = json!({"type": "string"});
        schema["properties"]["kind"] = json!({"type": "string"});
        schema["properties"]["metadata"] = schema_of::<ObjectMeta>();
        Self { api_version: K::api_version(&()).into(), schema, rules }
    }

    /// The object as the API server would take it, or all its faults.
    pub fn check(&self, object: &ManifestObject) -> Result<Value, Vec<FieldError>> {
        if object.api_version != self.api_version {
            return Err(vec![FieldError::new("apiVersion", format!("write {}", self.api_version))]);
        }
        let mut value = object.value.clone();
        if let Value::Object(fields) = &mut value {
            fields.remove("status");
        }
        let mut faults: Vec<_> =
            object.duplicate_keys.iter().map(|field| FieldError::new(field, "written twice: keep one")).collect();
        schema::walk(&self.schema, &mut value, "", &mut faults);
        let reported: BTreeSet<_> = faults.iter().map(|fault| fault.field.clone()).collect();
        faults.extend(metadata_faults(object).into_iter().filter(|fault| !reported.contains(&fault.field)));
        faults.extend(self.broken_rules(&value, &faults));
        if !faults.is_empty() {
            return Err(faults);
        }
        value["apiVersion"] = object.api_version.as_str().into();
        value["kind"] = object.kind.as_str().into();
        value["metadata"]["namespace"] = object.key.namespace.as_str().into();
        Ok(value)
    }

    /// The CEL rules that fail, except on fields that already have an error.
    fn broken_rules(&self, value: &Value, known: &[FieldError]) -> Vec<FieldError> {
        let explained = |path: &str| {
            let mut rests = known.iter().filter_map(|fault| path.strip_prefix(&fault.field));
            rests.any(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let errors = validate_compiled(&self.rules, value, None).err().into_iter().flatten();
        let errors = errors.filter(|error| error.rule != TIME_ZONE_RULE);
        let faults = errors.filter(|error| !explained(&error.field_path)).filter_map(|error| match error.kind {
            ErrorKind::ValidationFailure => Some(FieldError::new(&error.field_path, error.message)),
            // The evaluator's own message may quote the value.
            _ if known.is_empty() => Some(FieldError::new(&error.field_path, format!("must satisfy {}", error.rule))),
            _ => None,
        });
        let mut faults: Vec<_> = faults.chain(unknown_time_zones(value)).collect();
        faults.sort_by(|a, b| a.field.cmp(&b.field));
        faults
    }
}

/// Stands in for `TIME_ZONE_RULE`, since this evaluator has no time zones.
fn unknown_time_zones(object: &Value) -> impl Iterator<Item = FieldError> {
    let windows = object["spec"]["keepWarm"].as_array().into_iter().flatten().enumerate();
    windows.filter_map(|(index, window)| {
        let fix = time_zone(window["timeZone"].as_str()?).err()?;
        Some(FieldError::new(&format!("spec.keepWarm[{index}].timeZone"), fix))
    })
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn metadata_faults(object: &ManifestObject) -> Vec<FieldError> {
    let mut faults = Vec::new();
    let Key { namespace, name } = &object.key;
    if name.is_empty() {
        faults.push(FieldError::new("metadata.name", "required: add it"));
    } else if !is_object_name(name) {
        let fix = "use at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end";
        faults.push(FieldError::new("metadata.name", fix));
    }
    if !is_namespace(namespace) {
        let fix = "use at most 63 lower-case letters, digits and '-', with a letter or digit at each end";
        faults.push(FieldError::new("metadata.namespace", fix));
    }
    let entries = |field: &str| object.value["metadata"][field].as_object().into_iter().flatten();
    let word = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    let bad_key = format!("a key is an optional domain and '/', then {word}");
    for (key, value) in entries("labels") {
        if !is_label_key(key) {
            faults.push(FieldError::new(&field_path("metadata.labels", key), &bad_key));
        } else if value.as_str().is_some_and(|value| !is_label_value(value)) {
            faults.push(FieldError::new(&field_path("metadata.labels", key), format!("a label's value is {word}")));
        }
    }
    for (key, _) in entries("annotations").filter(|(key, _)| !is_label_key(&key.to_lowercase())) {
        faults.push(FieldError::new(&field_path("metadata.annotations", key), &bad_key));
    }
    faults
}
