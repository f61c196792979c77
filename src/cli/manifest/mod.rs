//! Reads manifest files as kubectl does, and checks objects as the API server does.
//!
//! ```text
//! files ──▶ text ──▶ document ──▶ object (any kind, unchecked) ──▶ check ──▶ a typed resource
//! ```
//!
//! Only the kinds that a command asks for are checked. Problems are gathered, so that one run reports them all,
//! and none quotes a value: any of them may be a password.

mod check;
mod document;
mod files;
mod object;
mod problem;
mod scalar;
mod schema;
mod secret;
#[cfg(test)]
mod tests;
mod validator;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::check::Checker;
pub use self::object::Object;
pub use self::problem::{Problems, is_unprintable, printable};
pub use self::validator::Validator;
use crate::api::{Key, SecretValues};

/// The objects of some files, in order, each with a namespace.
pub struct Manifests {
    objects: Vec<Object>,
}

impl Manifests {
    /// Reads files, folders and `-`. Objects that name no namespace get `namespace`, or the one the files imply.
    pub fn read(paths: &[PathBuf], namespace: Option<&str>, problems: &mut Problems) -> Self {
        let mut objects = Vec::new();
        for path in files::expand(paths, problems) {
            let file = files::name(&path);
            match files::read(&path) {
                Ok(bytes) => objects.extend(object::parse(&file, &bytes, problems)),
                Err(problem) => problems.add(format!("{file}: {problem}")),
            }
        }
        Self::new(objects, namespace)
    }

    fn new(mut objects: Vec<Object>, namespace: Option<&str>) -> Self {
        let namespace = namespace.or_else(|| implied_namespace(&objects)).unwrap_or("default").to_owned();
        for object in objects.iter_mut().filter(|object| object.key.namespace.is_empty()) {
            object.key.namespace.clone_from(&namespace);
        }
        Self { objects }
    }

    /// The objects of one kind, in any version and unchecked. The core group is `""`.
    pub fn of_kind(&self, group: &str, kind: &str) -> Vec<&Object> {
        self.objects.iter().filter(|object| object.group() == group && object.kind == kind).collect()
    }

    /// The valid objects of one type, without their status.
    pub fn decode<K>(&self, problems: &mut Problems) -> Vec<(&Object, K)>
    where
        K: Resource<DynamicType = ()> + JsonSchema + DeserializeOwned,
    {
        let mut decoded = Vec::new();
        for (object, value) in self.checked::<K>(|_| true, problems) {
            match serde_json::from_value(value) {
                Ok(resource) => decoded.push((object, resource)),
                // Serde's own message would quote the value.
                Err(_) => {
                    problems.add(format!("{object}: a value has the wrong form: try kubectl apply --dry-run=server"))
                }
            }
        }
        decoded
    }

    /// The data of the wanted Secrets, by namespace. Other Secrets are not looked at: they may well be encrypted.
    pub fn secrets(&self, wanted: &BTreeSet<Key>, problems: &mut Problems) -> BTreeMap<String, SecretValues> {
        let mut namespaces = BTreeMap::<_, SecretValues>::new();
        for (object, value) in self.checked::<Secret>(|key| wanted.contains(key), problems) {
            let Key { namespace, name } = object.key.clone();
            namespaces.entry(namespace).or_default().insert(name, secret::data(&value));
        }
        namespaces
    }

    fn checked<K>(&self, wanted: impl Fn(&Key) -> bool, problems: &mut Problems) -> Vec<(&Object, Value)>
    where
        K: Resource<DynamicType = ()> + JsonSchema,
    {
        let checker = Checker::of::<K>();
        let (group, kind) = (K::group(&()), K::kind(&()));
        let (mut seen, mut valid) = (BTreeMap::new(), Vec::new());
        for object in self.of_kind(&group, &kind).into_iter().filter(|object| wanted(&object.key)) {
            if let Some(other) = seen.insert(&object.key, object).filter(|_| !object.key.name.is_empty()) {
                problems.add(format!("{object}: also defined at {}: remove or rename one of them", other.origin));
            }
            match checker.check(object) {
                Ok(value) => valid.push((object, value)),
                Err(faults) => faults.iter().for_each(|fault| problems.add(format!("{object}: {fault}"))),
            }
        }
        valid
    }
}

/// The one namespace that our resources name, or else the Secrets, if the files could be applied into it.
fn implied_namespace(objects: &[Object]) -> Option<&str> {
    let ours = objects.iter().filter(|object| object.is_ours());
    let secrets = objects.iter().filter(|object| object.group().is_empty() && object.kind == "Secret");
    let (open, placed): (Vec<_>, Vec<_>) = ours.chain(secrets).partition(|object| object.key.namespace.is_empty());
    let first = placed.first().filter(|first| first.key.namespace.len() <= object::MAX_IMPLIED)?;
    let agreed = placed.iter().all(|o| o.is_ours() != first.is_ours() || o.key.namespace == first.key.namespace);
    let taken = placed.iter().filter(|object| object.key.namespace == first.key.namespace);
    let taken: BTreeSet<_> = taken.map(|object| (&object.kind, &object.key.name)).collect();
    let clash = open.iter().any(|object| taken.contains(&(&object.kind, &object.key.name)));
    (agreed && !clash).then_some(&first.key.namespace)
}
