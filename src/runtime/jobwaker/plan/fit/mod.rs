//! Whether the pods of a Job would be admitted, worked out before the Job is resumed.
//!
//! A Job whose pods are refused stays resumed with nothing running, so the API server's steps are repeated here:
//!
//! ```text
//! template -> pod defaults -> LimitRange defaults -> validation -> LimitRange bounds -> quotas
//! ```
//!
//! What a webhook or a RuntimeClass adds to a pod later is not in the template and is not counted.

mod demand;
mod limit_range;
mod quota;
#[cfg(test)]
mod tests;
mod validate;

use k8s_openapi::api::core::v1::{LimitRange, PodSpec, ResourceQuota};

pub use crate::api::ExactQuantity;
use demand::PodDemand;

/// What validation would refuse in the resources of a pod made from this template.
pub fn invalid(pod: &PodSpec) -> Option<String> {
    PodDemand::of(pod).and_then(|demand| validate::check(&demand)).err()
}

/// What a namespace allows.
#[derive(Clone, Debug, Default)]
pub struct Room {
    /// Its LimitRanges. Where two give a default for one resource, the first wins.
    pub limit_ranges: Vec<LimitRange>,
    /// Its ResourceQuotas, with their status.
    pub quotas: Vec<ResourceQuota>,
    /// The cluster's `globalDefault` PriorityClass, which a pod that names none is given.
    pub default_priority_class: Option<String>,
    pub device_classes: quota::DeviceClasses,
}

impl Room {
    /// Whether `device_classes` can make a difference.
    pub fn counts_devices(&self) -> bool {
        self.quotas.iter().any(quota::counts_devices)
    }

    /// Counts pods that are about to be created as used.
    pub fn reserve(&mut self, pod: &PodSpec, pods: u32) {
        // A template that cannot be read yields no pods.
        let Ok(mut demand) = PodDemand::of(pod) else { return };
        for range in &self.limit_ranges {
            limit_range::fill(range, &mut demand);
        }
        let charge =
            quota::Charge::new(pod, &demand, self.default_priority_class.as_deref(), &self.device_classes, pods);
        self.quotas.iter_mut().for_each(|quota| charge.add_to(quota));
    }

    /// Checks that a pod made from this template is valid with the LimitRanges' defaults and keeps to their bounds.
    pub fn within_limit_ranges(&self, pod: &PodSpec) -> Result<(), String> {
        self.bounded(pod).map(drop)
    }

    /// Checks the LimitRanges, then that every quota has room for `pods` such pods.
    pub fn admits(&self, pod: &PodSpec, pods: u32) -> Result<(), String> {
        let demand = self.bounded(pod)?;
        let charge =
            quota::Charge::new(pod, &demand, self.default_priority_class.as_deref(), &self.device_classes, pods);
        self.quotas.iter().try_for_each(|quota| charge.check(quota))
    }

    fn bounded<'a>(&self, pod: &'a PodSpec) -> Result<PodDemand<'a>, String> {
        let mut demand = PodDemand::of(pod)?;
        validate::check(&demand)?;
        limit_range::admit(&self.limit_ranges, &mut demand)?;
        Ok(demand)
    }
}
