//! One CanaryPolicy, as its watch shows it.

use std::sync::Arc;

use crate::api::{CanaryPolicySpec, CanaryPolicyStatus, OnFailure, Phase};

pub struct Canary {
    pub uid: String,
    pub generation: i64,
    pub spec: Arc<CanaryPolicySpec>,
    /// Without its evidence, which only the policy's task needs.
    pub status: CanaryPolicyStatus,
    pub has_evidence: bool,
    /// The latest result of its first query.
    pub error_rate: Option<f64>,
}

impl Canary {
    /// The stored phase, unless it is about an earlier spec.
    pub fn phase(&self) -> Option<Phase> {
        if self.status.observed_generation == Some(self.generation) { self.status.phase } else { None }
    }

    pub(in crate::store) fn keeps_awake(&self) -> bool {
        self.spec.on_failure == OnFailure::KeepAwake && self.phase() == Some(Phase::Failed)
    }
}
