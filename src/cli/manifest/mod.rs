//! Reads manifest files as kubectl does, and checks objects as the API server does.
//!
//! ```text
//! files ──▶ yaml, node ──▶ object (any kind, unchecked) ──▶ check ──▶ a typed resource
//! ```
//!
//! Only the kinds that a command asks for are checked. Problems are gathered, so that one run reports them all,
//! and none quotes a value: any of them may be a password.

mod check;
mod faults;
mod files;
mod node;
mod object;
mod problem;
mod schema;
mod secret;
#[cfg(test)]
mod tests;
mod validator;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::check::Checker;
pub use self::faults::{secret_fault, source_fault};
pub use self::object::ManifestObject;
pub use self::problem::{KEY_WITHOUT_VALUE, Problems};
pub use self::validator::Validator;
use crate::api::{Key, SecretValues};

/// The objects of some files, in order, each with a namespace.
pub struct Manifests {
    objects: Vec<ManifestObject>,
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

    fn new(mut objects: Vec<ManifestObject>, namespace: Option<&str>) -> Self {
        let namespace = namespace.or_else(|| implied_namespace(&objects)).unwrap_or("default").to_owned();
        for object in objects.iter_mut().filter(|object| object.key.namespace.is_empty()) {
            object.key.namespace.clone_from(&namespace);
        }
        Self { objects }
    }

    /// The objects of one kind, in any version and unchecked. The core group is `""`.
    pub fn of_kind(&self, group: &str, kind: &str) -> Vec<&ManifestObject> {
        self.objects.iter().filter(|object| object.group() == group && object.kind == kind).collect()
    }

    /// The valid objects of one type, without their status.
    pub fn decode<K>(&self, problems: &mut Problems) -> Vec<(&ManifestObject, K)>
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

    fn checked<K>(&self, wanted: impl Fn(&Key) -> bool, problems: &mut Problems) -> Vec<(&ManifestObject, Value)>
    where
        K: Resource<DynamicType = ()> + JsonSchema,
    {
        let checker = Checker::of::<K>();
        let mut by_key = BTreeMap::new();
        let mut valid = Vec::new();
        for object in self.of_kind(&K::group(&()), &K::kind(&())).into_iter().filter(|object| wanted(&object.key)) {
            let earlier = by_key.insert(&object.key, object);
            if let Some(other) = earlier
                && !object.key.name.is_empty()
            {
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

/// The namespace for objects that name none: the one that all our resources name or, if none does, all Secrets.
/// There is none if they disagree, or if an object would then get the same name as another.
fn implied_namespace(objects: &[ManifestObject]) -> Option<&str> {
    let ours = objects.iter().filter(|object| object.is_ours());
    let secrets = objects.iter().filter(|object| object.group().is_empty() && object.kind == "Secret");
    let (without_namespace, with_namespace): (Vec<_>, Vec<_>) =
        ours.chain(secrets).partition(|object| object.key.namespace.is_empty());
    let first = with_namespace.first()?;
    let namespace = &first.key.namespace;
    let mut of_same_sort = with_namespace.iter().filter(|object| object.is_ours() == first.is_ours());
    if namespace.len() > object::MAX_INHERITED_LENGTH || of_same_sort.any(|object| object.key.namespace != *namespace) {
        return None;
    }
    let already_there = with_namespace.iter().filter(|object| object.key.namespace == *namespace);
    let taken: BTreeSet<_> = already_there.map(|object| (&object.kind, &object.key.name)).collect();
    if without_namespace.iter().any(|object| taken.contains(&(&object.kind, &object.key.name))) {
        return None;
    }
    Some(namespace)
}
