//! The three APIs that are served.

use crate::api::Metric;

/// How the custom metrics API names the resource that it describes.
pub const SIGNALS: &str = "queuesignals.queuewake.dev";

/// One version of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    External,
    CustomV1beta2,
    CustomV1beta1,
}

impl Api {
    /// Within a group, the preferred version comes first.
    pub const ALL: [Self; 3] = [Self::External, Self::CustomV1beta2, Self::CustomV1beta1];
    pub const GROUPS: [&str; 2] = [Self::External.group(), Self::CustomV1beta2.group()];

    pub fn versions_of(group: &str) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |api| api.group() == group)
    }

    pub fn find(group: &str, version: &str) -> Option<Self> {
        Self::versions_of(group).find(|api| api.version() == version)
    }

    pub const fn group(self) -> &'static str {
        match self {
            Self::External => "external.metrics.k8s.io",
            Self::CustomV1beta2 | Self::CustomV1beta1 => "custom.metrics.k8s.io",
        }
    }

    pub const fn version(self) -> &'static str {
        match self {
            Self::External | Self::CustomV1beta1 => "v1beta1",
            Self::CustomV1beta2 => "v1beta2",
        }
    }

    pub fn group_version(self) -> String {
        format!("{}/{}", self.group(), self.version())
    }

    pub const fn kind(self) -> &'static str {
        match self {
            Self::External => "ExternalMetricValueList",
            Self::CustomV1beta2 | Self::CustomV1beta1 => "MetricValueList",
        }
    }

    /// The group, version and kind of an answer.
    pub fn response_kind(self) -> serde_json::Value {
        serde_json::json!({"group": self.group(), "version": self.version(), "kind": self.kind()})
    }

    /// The metrics as discovery lists them.
    pub fn resource_names(self) -> Vec<String> {
        let resource = |name: &str| if self == Self::External { name.to_owned() } else { format!("{SIGNALS}/{name}") };
        Metric::all_names().into_iter().map(resource).collect()
    }
}
