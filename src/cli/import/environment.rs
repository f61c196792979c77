//! The environment of a workload's container, as far as the input shows it.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::fields::{Notes, items, safe_name};
use super::input::ImportInput;

/// A setting's value, its place in a Secret, or both. It has no `Debug`, because it may be a password.
pub struct Setting {
    pub text: Option<String>,
    pub secret: Option<SecretLocation>,
}

pub struct SecretLocation {
    pub namespace: String,
    pub name: String,
    pub key: String,
}

impl Setting {
    pub fn inline(text: &str) -> Self {
        Self { text: Some(text.to_owned()), secret: None }
    }

    /// KEDA takes what is empty for not set.
    pub fn is_empty(&self) -> bool {
        self.text.as_deref().is_some_and(|text| text.trim().is_empty())
    }

    /// A key of a `Secret`, which need not be in the input, or of a `ConfigMap`, which must.
    pub fn stored(input: &ImportInput, kind: &str, namespace: &str, name: &str, key: &str) -> Result<Self> {
        if kind == "Secret" && input.secret_lacks(namespace, name, key) {
            return Ok(Self::inline(""));
        }
        let text = input.value(kind, namespace, name, key);
        if kind == "Secret" {
            let secret = SecretLocation { namespace: namespace.into(), name: name.into(), key: key.into() };
            return Ok(Self { text, secret: Some(secret) });
        }
        ensure!(
            text.is_some(),
            "add ConfigMap {namespace}/{}, with its key {}, to the input",
            safe_name(name),
            safe_name(key)
        );
        Ok(Self { text, secret: None })
    }
}

pub struct Environment<'a> {
    pub input: &'a ImportInput<'a>,
    pub namespace: &'a str,
    /// The workload's kind and name.
    pub title: String,
    pub workload: Option<&'a Value>,
    pub container: Option<String>,
}

impl Environment<'_> {
    /// It is empty if it is not set. With no container's name, it is the first container's.
    pub fn variable(&self, name: &str, wanted: Option<&str>, notes: &mut Notes) -> Result<Setting> {
        let title = &self.title;
        let workload = self.workload.with_context(|| format!("add {title} to the input, to show its environment"))?;
        let containers = items(&workload["spec"]["template"]["spec"]["containers"]);
        let container = containers.iter().find(|it| wanted.is_none_or(|name| it["name"] == name));
        let container = container.with_context(|| format!("{title} has no such container: correct its name"))?;
        let Some(variable) = items(&container["env"]).iter().rfind(|it| it["name"] == name) else {
            return self.search_env_from(container, name, notes);
        };
        for (field, kind) in [("secretKeyRef", "Secret"), ("configMapKeyRef", "ConfigMap")] {
            let reference = &variable["valueFrom"][field];
            if let (Some(name), Some(key)) = (reference["name"].as_str(), reference["key"].as_str()) {
                let setting = Setting::stored(self.input, kind, self.namespace, name, key)?;
                if reference["optional"] == true && setting.text.is_none() {
                    notes.push(format!("env: the optional key of Secret {} is now required", safe_name(name)));
                }
                return Ok(setting);
            }
        }
        match &variable["value"] {
            Value::String(text) if !text.contains("$(") => Ok(Setting::inline(text)),
            Value::Number(number) => Ok(Setting::inline(&number.to_string())),
            Value::Null if variable["valueFrom"].is_null() => Ok(Setting::inline("")),
            _ => bail!("{title} computes this variable when a pod starts: put its whole value in a Secret"),
        }
    }

    /// Looks through `envFrom`, where a later entry wins.
    fn search_env_from(&self, container: &Value, variable: &str, notes: &mut Notes) -> Result<Setting> {
        let mut candidates = Vec::new();
        for entry in items(&container["envFrom"]) {
            let Some(key) = variable.strip_prefix(entry["prefix"].as_str().unwrap_or_default()) else { continue };
            for (field, kind) in [("secretRef", "Secret"), ("configMapRef", "ConfigMap")] {
                let Some(name) = entry[field]["name"].as_str() else { continue };
                if self.input.value(kind, self.namespace, name, key).is_some() {
                    candidates = vec![(kind, name, key)];
                } else if self.input.find("", kind, self.namespace, name).is_none() {
                    candidates.push((kind, name, key));
                }
            }
        }
        let (kind, name, key) = match candidates[..] {
            [] => return Ok(Setting::inline("")),
            [only] => only,
            _ => {
                let names: Vec<_> =
                    candidates.iter().map(|(kind, name, _)| format!("{kind} {}", safe_name(name))).collect();
                bail!("the envFrom of {} may have it in {}: add those to the input", self.title, names.join(" or "))
            }
        };
        let setting = Setting::stored(self.input, kind, self.namespace, name, key)?;
        if setting.text.is_none() {
            notes.push(format!(
                "envFrom: assumed that Secret {}, which is not in the input, has the key",
                safe_name(name)
            ));
        }
        Ok(setting)
    }
}
