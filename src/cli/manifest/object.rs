//! Finds the objects in a file: opens lists, and tells each object's kind and name.

use std::fmt;
use std::sync::LazyLock;

use kube::Resource;
use serde_json::Value;

use super::files;
use super::problem::{Problems, closest, name_part};
use super::schema::DEFINITIONS;
use super::yaml::{self, SyntaxError};
use crate::api::{Key, QueueSignal};

/// An item of a typed list can be as short as `{}`, and takes hundreds of bytes in memory.
const MAX_OBJECTS: usize = 100_000;

/// No valid apiVersion, kind or namespace is longer. A longer one is not inherited, since each object would copy it.
pub(super) const MAX_INHERITED_LENGTH: usize = 253 + 1 + 63;

static OUR_KINDS: LazyLock<Vec<String>> =
    LazyLock::new(|| DEFINITIONS.iter().map(|crd| crd.spec.names.kind.clone()).collect());

/// An object of any kind, as written. It has no `Debug`, because it may be a Secret.
pub struct ManifestObject {
    /// Its file and line, and its place in a list.
    pub origin: String,
    pub api_version: String,
    pub kind: String,
    pub key: Key,
    pub value: Value,
    /// The fields that were written twice.
    pub(super) duplicate_keys: Vec<String>,
}

impl ManifestObject {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub(super) fn is_ours(&self) -> bool {
        self.group() == QueueSignal::group(&())
    }

    /// What is wrong with its apiVersion or kind. A misspelled resource of ours must not be skipped as a foreign one.
    fn type_problem(&self) -> Option<String> {
        let ours = QueueSignal::api_version(&());
        if OUR_KINDS.contains(&self.kind) {
            return (self.api_version != ours).then(|| format!("apiVersion: write {ours}"));
        }
        if self.kind.is_empty() || self.api_version.is_empty() {
            let field = if self.kind.is_empty() { "kind" } else { "apiVersion" };
            return Some(format!("{field}: required: every Kubernetes object has apiVersion and kind"));
        }
        if !self.api_version.to_lowercase().contains("queuewake.") {
            return None;
        }
        Some(match closest(&self.kind, OUR_KINDS.iter().map(String::as_str)) {
            Some(kind) => format!("kind: unknown in {ours}: did you mean {kind}?"),
            None => format!("kind: unknown in {ours}: write one of {}", OUR_KINDS.join(", ")),
        })
    }
}

impl fmt::Display for ManifestObject {
    /// Where it is and what it is: the start of every problem's text.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind.is_empty() { "object" } else { &self.kind };
        write!(f, "{}: {}", self.origin, name_part(kind))?;
        match (self.key.namespace.as_str(), self.key.name.as_str()) {
            (_, "") => Ok(()),
            ("", name) => write!(f, " {}", name_part(name)),
            (namespace, name) => write!(f, " {}/{}", name_part(namespace), name_part(name)),
        }
    }
}

pub fn parse(file: &str, bytes: &[u8], problems: &mut Problems) -> Vec<ManifestObject> {
    let documents = files::decode(bytes).map_err(|problem| format!("{file}: {problem}")).and_then(|text| {
        yaml::parse(&text).map_err(|SyntaxError { line, column, problem }| format!("{file}:{line}:{column}: {problem}"))
    });
    let documents = documents.unwrap_or_else(|problem| {
        problems.add(problem);
        Vec::new()
    });
    let mut objects = Vec::new();
    for document in documents {
        let origin = format!("{file}:{}", document.line);
        let duplicate_keys = document.duplicate_keys;
        let mut collector = ObjectCollector { origin, duplicate_keys, objects: &mut objects, problems };
        collector.collect(document.value, "", ItemType::default());
    }
    if objects.len() > MAX_OBJECTS {
        problems.add(format!("{file}: more than the limit of {MAX_OBJECTS} objects: split the file"));
        objects.clear();
    }
    objects
}

/// The apiVersion and kind that the items of a typed list, such as a `PodList`, may leave out.
#[derive(Clone, Copy, Default)]
struct ItemType<'a> {
    api_version: &'a str,
    kind: &'a str,
}

/// Collects the objects of one document.
struct ObjectCollector<'a> {
    origin: String,
    duplicate_keys: Vec<String>,
    objects: &'a mut Vec<ManifestObject>,
    problems: &'a mut Problems,
}

impl ObjectCollector<'_> {
    fn collect(&mut self, value: Value, path: &str, inherited: ItemType) {
        if self.objects.len() > MAX_OBJECTS {
            return;
        }
        let origin = if path.is_empty() { self.origin.clone() } else { format!("{} {path}", self.origin) };
        match value {
            Value::Null => {}
            Value::Object(_) => self.collect_mapping(value, origin, path, inherited),
            Value::Array(items) => {
                for (index, item) in items.into_iter().enumerate() {
                    self.collect(item, &format!("{path}[{index}]"), inherited);
                }
            }
            _ => self.problems.add(format!("{origin}: not a Kubernetes object: it needs apiVersion and kind")),
        }
    }

    fn collect_mapping(&mut self, mut value: Value, origin: String, path: &str, inherited: ItemType) {
        let text = |pointer, absent: &str| value.pointer(pointer).and_then(Value::as_str).unwrap_or(absent).to_owned();
        let api_version = text("/apiVersion", inherited.api_version);
        let kind = text("/kind", inherited.kind);
        let key = Key { namespace: text("/metadata/namespace", ""), name: text("/metadata/name", "") };
        let prefix = if path.is_empty() { String::new() } else { format!("{path}.") };
        let duplicates: Vec<_> = self.duplicate_keys.iter().filter_map(|field| field.strip_prefix(&prefix)).collect();
        // Two objects with no `---` between them read as one. The first is lost, so this is an error for any kind.
        if let Some(field) = duplicates.iter().find(|field| matches!(**field, "kind" | "items")) {
            return self.problems.add(format!("{origin}: {field}: written twice: put a line with --- between objects"));
        }
        // As for kubectl, an object with items and no name is a list too, whatever its kind.
        let may_be_list = kind.ends_with("List") || key.name.is_empty();
        if may_be_list && let Some(items) = value.get_mut("items") {
            let item_kind = kind.strip_suffix("List").unwrap_or_default();
            let is_typed = !item_kind.is_empty() && item_kind.len().max(api_version.len()) <= MAX_INHERITED_LENGTH;
            let item_type =
                if is_typed { ItemType { api_version: &api_version, kind: item_kind } } else { ItemType::default() };
            return self.collect(items.take(), &format!("{prefix}items"), item_type);
        }
        let duplicate_keys = duplicates.into_iter().map(String::from).collect();
        let object = ManifestObject { origin, api_version, kind, key, value, duplicate_keys };
        match object.type_problem() {
            Some(problem) => self.problems.add(format!("{object}: {problem}")),
            None if object.kind == "List" => self.problems.add(format!("{object}: items: required")),
            None => self.objects.push(object),
        }
    }
}
