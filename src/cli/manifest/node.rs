//! A YAML value as it was written.
//!
//! Reading straight into a JSON value would lose the keys that are written twice. Those are an error in an object
//! that a command uses, and harmless in any other: Helm charts often repeat a label.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::problem::field_path;

const MERGE_KEY: &str = "<<";

pub enum YamlNode {
    Scalar(Value),
    List(Vec<YamlNode>),
    Mapping(Vec<(String, YamlNode)>),
}

enum PathSegment<'a> {
    Key(&'a str),
    Index(usize),
}

impl YamlNode {
    /// How many values it holds, counting keys and itself.
    pub fn count(&self) -> usize {
        match self {
            Self::Scalar(_) => 1,
            Self::List(items) => 1 + items.iter().map(Self::count).sum::<usize>(),
            Self::Mapping(entries) => 1 + entries.iter().map(|(_, value)| 1 + value.count()).sum::<usize>(),
        }
    }

    /// The paths of the keys that are written twice, or `None` if there are more than `limit`.
    pub fn duplicate_keys(&self, limit: usize) -> Option<Vec<String>> {
        let mut found = Vec::new();
        self.find_duplicates(&mut Vec::new(), &mut found, limit);
        (found.len() <= limit).then_some(found)
    }

    fn find_duplicates<'a>(&'a self, path: &mut Vec<PathSegment<'a>>, found: &mut Vec<String>, limit: usize) {
        match self {
            Self::Scalar(_) => {}
            Self::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    path.push(PathSegment::Index(index));
                    item.find_duplicates(path, found, limit);
                    path.pop();
                }
            }
            Self::Mapping(entries) => {
                let mut keys = HashSet::new();
                for (key, value) in entries {
                    // A key with no value may be a piece of a password.
                    let has_value = !matches!(value, Self::Scalar(Value::Null));
                    path.push(PathSegment::Key(if has_value { key } else { "…" }));
                    let is_duplicate = !keys.insert(key) && key != MERGE_KEY;
                    if is_duplicate && found.len() <= limit {
                        found.push(path_text(path));
                    }
                    value.find_duplicates(path, found, limit);
                    path.pop();
                }
            }
        }
    }

    /// As in kubectl, a key or a merge replaces the keys above it, and the first of several merged mappings wins.
    pub fn into_value(self) -> Value {
        match self {
            Self::Scalar(value) => value,
            Self::List(items) => items.into_iter().map(Self::into_value).collect(),
            Self::Mapping(entries) => {
                let mut map = Map::new();
                for (key, value) in entries {
                    match value.into_value() {
                        Value::Object(merged) if key == MERGE_KEY => map.extend(merged),
                        Value::Array(merged) if key == MERGE_KEY && merged.iter().all(Value::is_object) => {
                            map.extend(merged.iter().rev().filter_map(Value::as_object).flat_map(Map::clone));
                        }
                        value => {
                            map.insert(key, value);
                        }
                    }
                }
                map.into()
            }
        }
    }
}

fn path_text(path: &[PathSegment]) -> String {
    path.iter().fold(String::new(), |text, segment| match segment {
        PathSegment::Key(key) => field_path(&text, key),
        PathSegment::Index(index) => format!("{text}[{index}]"),
    })
}

impl<'de> Deserialize<'de> for YamlNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlNodeVisitor)
    }
}

struct YamlNodeVisitor;

impl<'de> Visitor<'de> for YamlNodeVisitor {
    type Value = YamlNode;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<YamlNode, E> {
        Ok(YamlNode::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<YamlNode, E> {
        Ok(YamlNode::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<YamlNode, E> {
        Ok(YamlNode::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<YamlNode, E> {
        Ok(YamlNode::Scalar(value.into()))
    }

    /// kubectl sends 2.0 as 2, which an integer field takes.
    fn visit_f64<E>(self, value: f64) -> Result<YamlNode, E> {
        let is_whole = value.fract() == 0.0 && value.abs() < 9e15;
        Ok(YamlNode::Scalar(if is_whole { (value as i64).into() } else { value.into() }))
    }

    fn visit_str<E>(self, value: &str) -> Result<YamlNode, E> {
        Ok(YamlNode::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<YamlNode, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(YamlNode::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<YamlNode, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = mapping.next_key()? {
            let key = match key {
                YamlNode::Scalar(Value::String(text)) => text,
                YamlNode::Scalar(other) => other.to_string(),
                _ => return Err(de::Error::custom("a key must be text: if this is a template, render it first")),
            };
            entries.push((key, mapping.next_value()?));
        }
        // A file may hold a million small mappings.
        entries.shrink_to_fit();
        Ok(YamlNode::Mapping(entries))
    }
}
