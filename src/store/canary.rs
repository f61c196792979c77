//! One CanaryPolicy, as its watch shows it.

use std::sync::Arc;

use super::Store;
use crate::api::{CanaryPolicy, CanaryPolicySpec, CanaryPolicyStatus, Key, Now, OnFailure, Phase};

pub struct Canary {
    pub uid: String,
    pub generation: i64,
    pub spec: Arc<CanaryPolicySpec>,
    pub status: CanaryPolicyStatus,
    /// The latest result of its first query.
    pub error_rate: Option<f64>,
}

impl Canary {
    /// The stored phase, unless it is about an earlier spec.
    pub fn phase(&self) -> Option<Phase> {
        self.status.phase.filter(|_| self.status.observed_generation == Some(self.generation))
    }
}

impl Store {
    /// A verdict acts only once it is stored, so every replica and every restart acts on the same one.
    pub fn apply_canary(&mut self, key: &Key, policy: Option<CanaryPolicy>, now: Now) {
        let before = self.canaries.remove(key);
        if let Some(CanaryPolicy { metadata, spec, status }) = policy {
            let (uid, generation) = (metadata.uid.unwrap_or_default(), metadata.generation.unwrap_or_default());
            let error_rate = before
                .as_ref()
                .filter(|it| it.uid == uid && it.spec.dependency == spec.dependency)
                .and_then(|it| it.error_rate);
            let canary =
                Canary { uid, generation, spec: Arc::new(spec), status: status.unwrap_or_default(), error_rate };
            self.canaries.insert(key.clone(), canary);
        }
        let hpas = before.iter().chain(self.canaries.get(key)).map(|canary| key.sibling(&canary.spec.hpa));
        for hpa in hpas.collect::<Vec<_>>() {
            if self.keep_awake(&hpa) {
                self.attend_hpa(&hpa, now.mono);
            }
        }
    }

    /// Sets or lifts the floor of a failed canary. Says whether that changed anything.
    pub(super) fn keep_awake(&mut self, hpa: &Key) -> bool {
        let beside = self.canaries.range(hpa.sibling("")..).take_while(|(key, _)| key.namespace == hpa.namespace);
        let mut policies = beside.map(|(_, canary)| canary).filter(|canary| canary.spec.hpa == hpa.name);
        let kept = policies
            .any(|canary| canary.spec.on_failure == OnFailure::KeepAwake && canary.phase() == Some(Phase::Failed));
        self.workloads.get_mut(hpa).is_some_and(|workload| std::mem::replace(&mut workload.kept_awake, kept) != kept)
    }
}
