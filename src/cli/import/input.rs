//! Finds the objects that a ScaledObject refers to.

use std::collections::BTreeSet;

use base64::prelude::*;
use serde_json::Value;

use super::fields::items;
use crate::cli::manifest::{ManifestObject, Manifests};

pub const LOCAL: &str = "TriggerAuthentication";
pub const CLUSTER_WIDE: &str = "ClusterTriggerAuthentication";

pub struct ImportInput<'a> {
    pub manifests: &'a Manifests,
    pub keda_namespace: &'a str,
}

impl<'a> ImportInput<'a> {
    pub fn new(manifests: &'a Manifests, keda_namespace: &'a str) -> Self {
        Self { manifests, keda_namespace }
    }

    /// The last of that name, as it would be after `kubectl apply`.
    pub fn find(&self, group: &str, kind: &str, namespace: &str, name: &str) -> Option<&'a Value> {
        let placed = |object: &ManifestObject| kind == CLUSTER_WIDE || object.key.namespace == namespace;
        let found = self.manifests.of_kind(group, kind).into_iter().rfind(|it| it.key.name == name && placed(it));
        found.map(|object| &object.value)
    }

    /// One value of a `Secret` or a `ConfigMap`.
    pub fn value(&self, kind: &str, namespace: &str, name: &str, key: &str) -> Option<String> {
        let object = self.find("", kind, namespace, name)?;
        match (object["stringData"][key].as_str(), object["data"][key].as_str()) {
            (Some(text), _) => Some(text.to_owned()),
            (None, Some(data)) if kind == "Secret" => {
                String::from_utf8(BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).ok()?).ok()
            }
            (None, data) => data.map(String::from),
        }
    }

    /// Whether the input shows that a Secret has no such key. One with no data may be filled by other means.
    pub fn secret_lacks(&self, namespace: &str, name: &str, key: &str) -> bool {
        let Some(secret) = self.find("", "Secret", namespace, name) else { return false };
        let keys: Vec<_> = ["data", "stringData"].iter().filter_map(|it| secret[it].as_object()).flatten().collect();
        !keys.is_empty() && keys.iter().all(|(found, _)| *found != key)
    }

    pub fn unused_authentications(&self, users: &[&ManifestObject]) -> Vec<&'a ManifestObject> {
        let mut used = BTreeSet::new();
        for user in users {
            for reference in items(&user.value["spec"]["triggers"]).iter().map(|it| &it["authenticationRef"]) {
                let namespace =
                    if reference["kind"] == CLUSTER_WIDE { None } else { Some(user.key.namespace.as_str()) };
                used.insert((namespace, reference["name"].as_str()));
            }
        }
        let mut all = [LOCAL, CLUSTER_WIDE].map(|kind| self.manifests.of_kind("keda.sh", kind)).concat();
        all.retain(|it| {
            let namespace = if it.kind == LOCAL { Some(it.key.namespace.as_str()) } else { None };
            !used.contains(&(namespace, Some(it.key.name.as_str())))
        });
        all
    }
}
