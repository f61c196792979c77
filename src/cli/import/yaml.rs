//! Writes YAML that kubectl reads back unchanged.

use serde_json::Value;

use crate::cli::manifest::printable;
use crate::cli::output::yaml_string;

pub fn comment(text: &str) -> String {
    format!("# {}\n", printable(text))
}

pub fn document(object: &Value) -> String {
    lines(object).join("\n") + "\n---\n"
}

fn lines(value: &Value) -> Vec<String> {
    let mut all = Vec::new();
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                if value.as_object().is_some_and(|it| !it.is_empty()) || value.get(0).is_some() {
                    all.push(format!("{}:", yaml_string(key)));
                    all.extend(lines(value).iter().map(|line| format!("  {line}")));
                } else {
                    all.push(format!("{}: {}", yaml_string(key), lines(value).concat()));
                }
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, line) in items.iter().flat_map(|item| lines(item).into_iter().enumerate()) {
                all.push(format!("{} {line}", if index == 0 { '-' } else { ' ' }));
            }
        }
        Value::String(text) => all.push(yaml_string(text)),
        other => all.push(other.to_string()),
    }
    all
}
