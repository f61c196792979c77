//! Checks a value against the OpenAPI part of a schema: types, fields, choices, sizes and patterns.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Map, Value};

use super::problem::{FieldError, KEY_WITHOUT_VALUE, closest, field_path, name_part};
use super::secret::from_base64;

/// Our CRDs. Deriving them takes longer than checking most files.
pub static DEFINITIONS: LazyLock<Vec<CustomResourceDefinition>> = LazyLock::new(crate::api::definitions);

/// The schemas have few patterns, and a file can have a million values to match against one.
static PATTERNS: Mutex<BTreeMap<String, Option<Regex>>> = Mutex::new(BTreeMap::new());

/// Adds the faults of `value`. Like the API server, it first drops the fields that are null.
pub fn walk(schema: &Value, value: &mut Value, path: &str, faults: &mut Vec<FieldError>) {
    if let Some(fix) = wrong_type(schema, value) {
        return faults.push(FieldError::new(path, fix));
    }
    let fix =
        unknown_choice(schema, value).or_else(|| out_of_range(schema, value)).or_else(|| wrong_format(schema, value));
    if let Some(fix) = fix {
        return faults.push(FieldError::new(path, fix));
    }
    match value {
        Value::Object(map) => walk_fields(schema, map, path, faults),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                walk(&schema["items"], item, &format!("{path}[{index}]"), faults);
            }
        }
        _ => {}
    }
}

fn walk_fields(schema: &Value, map: &mut Map<String, Value>, path: &str, faults: &mut Vec<FieldError>) {
    let Some(known) = schema["properties"].as_object() else {
        map.retain(|_, value| !value.is_null());
        for (key, value) in map {
            walk(&schema["additionalProperties"], value, &field_path(path, key), faults);
        }
        return;
    };
    map.retain(|key, value| !value.is_null() || !known.contains_key(key));
    for (key, value) in map.iter_mut() {
        let field = field_path(path, key);
        let starts_as_a_field = known.contains_key(name_part(key).trim_end_matches('…'));
        match known.get(key) {
            Some(schema) => walk(schema, value, &field, faults),
            None if value.is_null() && !starts_as_a_field => faults.push(FieldError::new(path, KEY_WITHOUT_VALUE)),
            None => faults.push(FieldError::new(&field, unknown_field(key, known))),
        }
    }
    for missing in texts(&schema["required"]).filter(|field| !map.contains_key(*field)) {
        faults.push(FieldError::new(&field_path(path, missing), "required: add it"));
    }
}

fn unknown_field(key: &str, known: &Map<String, Value>) -> String {
    let names = || known.keys().map(String::as_str);
    if key.contains(':') {
        return "unknown field: put a space after the colon".into();
    }
    match closest(key, names()) {
        Some(name) => format!("unknown field: did you mean {name}?"),
        None => format!("unknown field: the fields here are {}", names().collect::<Vec<_>>().join(", ")),
    }
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn wrong_type(schema: &Value, value: &Value) -> Option<String> {
    let (fits, wanted) = match schema["type"].as_str()? {
        "string" => (value.is_string(), "text"),
        "integer" => (value.is_i64() || value.is_u64(), "a whole number"),
        "number" => (value.is_number(), "a number"),
        "boolean" => (value.is_boolean(), "true or false"),
        "array" => (value.is_array(), "a list, as in [a, b]"),
        "object" => (value.is_object(), "a mapping of fields"),
        _ => return None,
    };
    if fits {
        return None;
    }
    let found = match value {
        Value::Null => "empty",
        Value::Bool(_) => "true or false (as YAML also reads yes, no, on and off)",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    };
    // Prefer the message of the field's CEL rule: quotes alone would not turn 30 into a duration.
    let advice = match (schema["x-kubernetes-validations"][0]["message"].as_str(), value) {
        (Some(rule), _) if wanted == "text" => format!(": {rule}"),
        (_, Value::Bool(_) | Value::Number(_)) if wanted == "text" => ": put quotes around it".into(),
        _ => String::new(),
    };
    Some(format!("must be {wanted}, but is {found}{advice}"))
}

fn unknown_choice(schema: &Value, value: &Value) -> Option<String> {
    if schema["enum"].as_array()?.contains(value) {
        return None;
    }
    let choices = texts(&schema["enum"]).collect::<Vec<_>>().join(", ");
    Some(match value.as_str().and_then(|typed| closest(typed, texts(&schema["enum"]))) {
        Some(choice) => format!("must be one of {choices}: did you mean {choice}?"),
        None => format!("must be one of {choices}"),
    })
}

fn out_of_range(schema: &Value, value: &Value) -> Option<String> {
    let (size, min, max, unit) = match value {
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", "characters"),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", "items"),
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum", ""),
        _ => return None,
    };
    let (bound, limit) = match (schema[min].as_f64(), schema[max].as_f64()) {
        (Some(min), _) if size < min => ("at least", min),
        (_, Some(max)) if size > max => ("at most", max),
        _ => return None,
    };
    Some(if unit.is_empty() {
        format!("must be {bound} {limit}")
    } else if size == 0.0 {
        "must not be empty".into()
    } else {
        format!("must have {bound} {limit} {unit}, but has {size}")
    })
}

fn wrong_format(schema: &Value, value: &Value) -> Option<String> {
    let text = value.as_str()?;
    match schema["format"].as_str() {
        Some("byte") if from_base64(text).is_none() => {
            return Some("must be base64: encode it, or move it to stringData".into());
        }
        Some("date-time") if text.parse::<jiff::Timestamp>().is_err() => {
            return Some("must be a time such as 2030-01-31T12:00:00Z".into());
        }
        _ => {}
    }
    let pattern = schema["pattern"].as_str()?;
    let mut patterns = PATTERNS.lock();
    let compiled = patterns.entry(pattern.into()).or_insert_with(|| Regex::new(pattern).ok());
    let fits = compiled.as_ref().is_some_and(|pattern| pattern.is_match(text));
    (!fits).then(|| format!("must match {pattern}. {}", schema["description"].as_str().unwrap_or_default()))
}
