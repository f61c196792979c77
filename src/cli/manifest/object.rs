//! Finds the objects in a file: opens lists, and tells each object's kind and name.

use std::fmt;
use std::sync::LazyLock;

use kube::Resource;
use serde_json::Value;

use super::check::DEFINITIONS;
use super::document::{self, SyntaxError};
use super::problem::{closest, name_part};
use super::{Problems, files};
use crate::api::{Key, QueueSignal};

/// An item of a typed list can be written as `{}`, and takes a hundred times that.
const MAX_OBJECTS: usize = 100_000;

/// No apiVersion, kind or namespace is longer. One that is passes to no other object, since each would hold a copy.
pub(super) const MAX_IMPLIED: usize = 253 + 1 + 63;

static OUR_KINDS: LazyLock<Vec<String>> =
    LazyLock::new(|| DEFINITIONS.iter().map(|crd| crd.spec.names.kind.clone()).collect());

/// An object of any kind, as written. It has no `Debug`, because it may be a Secret.
pub struct Object {
    /// Its file and line, and its place in a list.
    pub origin: String,
    pub api_version: String,
    pub kind: String,
    pub key: Key,
    pub value: Value,
    /// The fields that were written twice.
    pub(super) repeated: Vec<String>,
}

impl Object {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub(super) fn is_ours(&self) -> bool {
        self.group() == QueueSignal::group(&())
    }

    /// Why this is not the resource of ours that it seems meant to be. Skipping it as foreign would hide the slip.
    fn mistaken_identity(&self) -> Option<String> {
        let ours = QueueSignal::api_version(&());
        if OUR_KINDS.contains(&self.kind) {
            return (self.api_version != ours).then(|| format!("apiVersion: write {ours}"));
        }
        if self.kind.is_empty() || self.api_version.is_empty() {
            let field = if self.kind.is_empty() { "kind" } else { "apiVersion" };
            return Some(format!("{field}: required: every Kubernetes object has apiVersion and kind"));
        }
        self.api_version.to_lowercase().contains("queuewake.").then(|| {
            match closest(&self.kind, OUR_KINDS.iter().map(String::as_str)) {
                Some(kind) => format!("kind: unknown in {ours}: did you mean {kind}?"),
                None => format!("kind: unknown in {ours}: write one of {}", OUR_KINDS.join(", ")),
            }
        })
    }
}

impl fmt::Display for Object {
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

pub fn parse(file: &str, bytes: &[u8], problems: &mut Problems) -> Vec<Object> {
    let documents = files::text(bytes).map_err(|problem| format!("{file}: {problem}")).and_then(|text| {
        document::parse(&text)
            .map_err(|SyntaxError { line, column, problem }| format!("{file}:{line}:{column}: {problem}"))
    });
    let mut objects = Vec::new();
    for document in documents.map_err(|problem| problems.add(problem)).unwrap_or_default() {
        let origin = format!("{file}:{}", document.line);
        let mut finder = Finder { origin, repeated: document.repeated, objects: &mut objects, problems };
        finder.find(document.value, "", ("", ""));
    }
    if objects.len() > MAX_OBJECTS {
        problems.add(format!("{file}: more than the limit of {MAX_OBJECTS} objects: split the file"));
        objects.clear();
    }
    objects
}

struct Finder<'a> {
    origin: String,
    repeated: Vec<String>,
    objects: &'a mut Vec<Object>,
    problems: &'a mut Problems,
}

impl Finder<'_> {
    /// `implied` is the apiVersion and kind that the items of a typed list may leave out.
    fn find(&mut self, mut value: Value, path: &str, implied: (&str, &str)) {
        let origin = if path.is_empty() { self.origin.clone() } else { format!("{} {path}", self.origin) };
        match value {
            _ if self.objects.len() > MAX_OBJECTS => return,
            Value::Object(_) => {}
            Value::Null => return,
            Value::Array(items) => {
                let items = items.into_iter().enumerate();
                return items.for_each(|(index, item)| self.find(item, &format!("{path}[{index}]"), implied));
            }
            _ => return self.problems.add(format!("{origin}: not a Kubernetes object: it needs apiVersion and kind")),
        }
        let text = |pointer, absent: &str| value.pointer(pointer).and_then(Value::as_str).unwrap_or(absent).to_owned();
        let (api_version, kind) = (text("/apiVersion", implied.0), text("/kind", implied.1));
        let key = Key { namespace: text("/metadata/namespace", ""), name: text("/metadata/name", "") };
        let prefix = if path.is_empty() { String::new() } else { format!("{path}.") };
        let repeated: Vec<_> = self.repeated.iter().filter_map(|field| field.strip_prefix(&prefix)).collect();
        // One object, or one list, has overwritten another, so its kind says nothing about what was lost.
        if let Some(field) = repeated.iter().find(|field| matches!(**field, "kind" | "items")) {
            return self.problems.add(format!("{origin}: {field}: written twice: put a line with --- between objects"));
        }
        // As for kubectl, it is the items that make a list, whatever its kind says.
        if let Some(item_kind) = kind.strip_suffix("List").or(key.name.is_empty().then_some(""))
            && let Some(items) = value.get_mut("items")
        {
            let is_typed = !item_kind.is_empty() && item_kind.len().max(api_version.len()) <= MAX_IMPLIED;
            let implied = if is_typed { (api_version.as_str(), item_kind) } else { ("", "") };
            return self.find(items.take(), &format!("{prefix}items"), implied);
        }
        let repeated = repeated.into_iter().map(String::from).collect();
        let object = Object { origin, api_version, kind, key, value, repeated };
        match object.mistaken_identity() {
            Some(problem) => self.problems.add(format!("{object}: {problem}")),
            None if object.kind == "List" => self.problems.add(format!("{object}: items: required")),
            None => self.objects.push(object),
        }
    }
}
