//! A workload, and what its `/scale` subresource says.

use std::fmt;

use k8s_openapi::api::autoscaling::v1 as autoscaling;

use super::selector::Selector;

/// The workload that an HPA scales.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScaleTarget {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl ScaleTarget {
    pub fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }

    /// Such as `deployment/orders`.
    pub fn for_kubectl(&self) -> String {
        let kind = self.kind.to_ascii_lowercase();
        match self.group() {
            "" | "apps" => format!("{kind}/{}", self.name),
            group => format!("{kind}.{group}/{}", self.name),
        }
    }
}

impl fmt::Display for ScaleTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// What `/scale` says of a workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scale {
    /// `spec.replicas`.
    pub replicas: u32,
    /// Its pods. A custom resource need not say.
    pub selector: Option<Selector>,
}

impl From<autoscaling::Scale> for Scale {
    fn from(scale: autoscaling::Scale) -> Self {
        let replicas = scale.spec.and_then(|spec| spec.replicas).unwrap_or(0);
        let selector = scale.status.and_then(|status| status.selector?.parse::<Selector>().ok());
        Self { replicas: u32::try_from(replicas).unwrap_or(0), selector: selector.filter(|s| !s.is_empty()) }
    }
}
