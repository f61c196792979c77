//! CanaryPolicies come, change and go.

use std::sync::Arc;

use crate::api::{CanaryPolicy, Key, Now};
use crate::store::Store;
use crate::store::objects::Canary;

impl Store {
    /// A verdict acts only once its watch brings it here, so every replica and every restart acts on the same one.
    pub fn apply_canary(&mut self, key: &Key, policy: Option<CanaryPolicy>, now: Now) {
        let before = self.canaries.remove(key);
        let mut hpas: Vec<_> = before.iter().map(|before| key.sibling(&before.spec.hpa)).collect();
        hpas.iter().for_each(|hpa| self.canaries_by_hpa.remove(hpa, key.name.as_str()));
        if let Some(CanaryPolicy { metadata, spec, status }) = policy {
            hpas.push(key.sibling(&spec.hpa));
            self.canaries_by_hpa.insert(key.sibling(&spec.hpa), key.name.as_str());
            let mut status = status.unwrap_or_default();
            let uid = metadata.uid.unwrap_or_default();
            let same_query = before.filter(|before| before.uid == uid && before.spec.dependency == spec.dependency);
            let canary = Canary {
                uid,
                generation: metadata.generation.unwrap_or_default(),
                spec: Arc::new(spec),
                has_evidence: status.evidence.take().is_some(),
                status,
                error_rate: same_query.and_then(|before| before.error_rate),
            };
            self.canaries.insert(key.clone(), canary);
        }
        for hpa in hpas {
            self.update_canary_floor(&hpa);
            self.reconcile_hpa(&hpa, now.mono);
        }
    }

    pub fn set_error_rate(&mut self, policy: &Key, error_rate: Option<f64>) {
        if let Some(canary) = self.canaries.get_mut(policy) {
            canary.error_rate = error_rate;
        }
    }

    pub(super) fn update_canary_floor(&mut self, hpa: &Key) {
        if let Some(workload) = self.workloads.get_mut(hpa) {
            let mut canaries = self.canaries_by_hpa.get(hpa).filter_map(|name| self.canaries.get(&hpa.sibling(name)));
            workload.has_failed_canary = canaries.any(|canary| canary.spec.hpa == hpa.name && canary.keeps_awake());
        }
    }
}
