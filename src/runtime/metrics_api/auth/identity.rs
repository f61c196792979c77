//! Who a caller is, and what it asks to do.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

const AUTHENTICATED: &str = "system:authenticated";

/// A caller, with the field names of a TokenReview.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    /// Adds the group `system:authenticated`, except to the anonymous callers whom the aggregator also passes on.
    pub fn authenticated(mut self) -> Self {
        let states_authentication = |group: &String| group == AUTHENTICATED || group == "system:unauthenticated";
        if self.username != "system:anonymous" && !self.groups.iter().any(states_authentication) {
            self.groups.push(AUTHENTICATED.to_owned());
        }
        self
    }
}

/// A permission, as it is written in the spec of an access review. An empty field does not apply.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub enum Access<'a> {
    #[serde(rename = "nonResourceAttributes")]
    Path { verb: &'a str, path: &'a str },
    #[serde(rename = "resourceAttributes")]
    Resource {
        verb: &'a str,
        group: &'a str,
        version: &'a str,
        namespace: &'a str,
        resource: &'a str,
        name: &'a str,
        subresource: &'a str,
    },
}

impl fmt::Display for Access<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Path { verb, path } => write!(f, "{verb} path {path:?}"),
            Self::Resource { verb, group, namespace, resource, name, subresource, .. } => {
                write!(f, "{verb} {resource}")?;
                let parts =
                    [("/", subresource), (" named ", name), (" in API group ", group), (" in namespace ", namespace)];
                parts.iter().filter(|(_, part)| !part.is_empty()).try_for_each(|(lead, part)| write!(f, "{lead}{part}"))
            }
        }
    }
}
