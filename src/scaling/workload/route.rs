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

impl Route {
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
