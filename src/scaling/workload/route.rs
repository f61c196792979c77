//! How a request picks its signals.

use std::collections::BTreeMap;

use crate::api::{Key, Selector};

/// By a selector on the external metrics API, or by a name on the custom one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    External(Selector),
    Object(String),
}

/// What a selector sees of a signal: its labels, and `signal=<its name>`.
#[derive(Clone, Copy, Debug)]
pub struct Labels<'a> {
    pub key: &'a Key,
    pub labels: &'a BTreeMap<String, String>,
}

impl<'a> Labels<'a> {
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        pairs(self.labels).chain([("signal", self.key.name.as_str())])
    }
}

pub fn pairs(labels: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, &str)> {
    labels.iter().map(|(label, value)| (label.as_str(), value.as_str()))
}

impl Route {
    /// Its selector, if that names no signals.
    pub fn label_selector(&self) -> Option<&Selector> {
        match self {
            Self::External(selector) if self.names().is_none() => Some(selector),
            _ => None,
        }
    }

    pub fn selects(&self, signal: Labels) -> bool {
        match self {
            Self::Object(name) => *name == signal.key.name,
            Self::External(selector) => selector.matches(|label| match label {
                "signal" => Some(signal.key.name.as_str()),
                _ => signal.labels.get(label).map(String::as_str),
            }),
        }
    }

    /// The only names that it can select, where it says.
    pub fn names(&self) -> Option<&[String]> {
        match self {
            Self::Object(name) => Some(std::slice::from_ref(name)),
            Self::External(selector) => selector.values_of("signal"),
        }
    }
}
