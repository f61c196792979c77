use std::path::PathBuf;

use crate::{released, server};

/// One of the control planes that the installer pins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KubernetesRelease {
    /// The one that most tests use, with the gate `HPAScaleToZero`.
    Current,
    /// 1.31 with no feature gate, so it refuses `minReplicas: 0` as a hosted cluster does.
    Stock131,
}

impl KubernetesRelease {
    pub(super) fn program(self, name: &str) -> PathBuf {
        match self {
            Self::Stock131 if name != "etcd" => released("kubernetes-1.31", name),
            _ => server(name),
        }
    }

    pub(super) fn feature_gates(self) -> Option<&'static str> {
        (self == Self::Current).then_some("--feature-gates=HPAScaleToZero=true")
    }
}
