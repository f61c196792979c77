//! Checks objects that a command has made, before it prints them.

use kube::Resource;
use schemars::JsonSchema;
use serde_json::Value;

use super::check::Checker;
use super::object::ManifestObject;
use crate::api::Key;

/// The API server's checks for some kinds. They are slow to compile, so make one and reuse it.
#[derive(Default)]
pub struct Validator(Vec<(String, Checker)>);

impl Validator {
    pub fn with<K: Resource<DynamicType = ()> + JsonSchema>(mut self) -> Self {
        self.0.push((K::kind(&()).into(), Checker::of::<K>()));
        self
    }

    /// Each fault, with its field and its fix. An object of another kind has none.
    pub fn faults(&self, value: &Value) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = ManifestObject {
            origin: String::new(),
            api_version: text(&value["apiVersion"]),
            kind: text(&value["kind"]),
            key: Key::new(
                value["metadata"]["namespace"].as_str().unwrap_or("default"),
                &text(&value["metadata"]["name"]),
            ),
            value: value.clone(),
            duplicate_keys: Vec::new(),
        };
        let checkers = self.0.iter().filter(|(kind, _)| *kind == object.kind);
        let faults = checkers.filter_map(|(_, checker)| checker.check(&object).err()).flatten();
        faults.map(|fault| fault.to_string()).collect()
    }
}
