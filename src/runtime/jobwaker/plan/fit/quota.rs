//! Which ResourceQuotas count a pod, and whether they have room for it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodSpec, ResourceQuota};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::demand::{ParsedResources, PodDemand, is_extended, page_size, stored};
use crate::api::ExactQuantity;

/// What an entry of a quota counts.
#[derive(Clone, Copy)]
enum QuotaResource<'a> {
    Pods,
    Requests(&'a str),
    Limits(&'a str),
    /// The devices of a DeviceClass, by either name under which a container can ask for them.
    Devices(&'a str),
}

/// A container asks for a device of any class as this prefix and the class's name.
const DEVICE_CLASS: &str = "deviceclass.resource.kubernetes.io/";

/// From each DeviceClass that has one, to its `extendedResourceName`.
pub type DeviceClasses = BTreeMap<String, String>;

/// Whether the quota has an entry that the DeviceClasses bear on.
pub fn counts_devices(quota: &ResourceQuota) -> bool {
    let mut entries = quota.status.iter().flat_map(|status| status.hard.iter().flatten());
    entries.any(|(entry, _)| match QuotaResource::by(entry) {
        Some(QuotaResource::Requests(name)) => is_extended(name),
        counted => matches!(counted, Some(QuotaResource::Devices(_))),
    })
}

impl<'a> QuotaResource<'a> {
    /// `None` for an entry that pods are not charged to, such as `services` or a limit on GPUs.
    fn by(entry: &'a str) -> Option<Self> {
        let compute = |name| matches!(name, "cpu" | "memory" | "ephemeral-storage");
        let native = |name| compute(name) || page_size(name).is_some();
        let class = entry.strip_prefix("requests.").and_then(|name| name.strip_prefix(DEVICE_CLASS));
        if let Some(class) = class.or(entry.strip_suffix(".deviceclass.resource.k8s.io/devices")) {
            return Some(Self::Devices(class));
        }
        match entry.split_once('.') {
            Some(("requests", name)) if native(name) || is_extended(name) => Some(Self::Requests(name)),
            Some(("limits", name)) if compute(name) => Some(Self::Limits(name)),
            _ if matches!(entry, "pods" | "count/pods") => Some(Self::Pods),
            _ => native(entry).then_some(Self::Requests(entry)),
        }
    }

    fn of(self, resources: &ParsedResources) -> Option<ExactQuantity> {
        match self {
            Self::Pods => Some(ExactQuantity::ONE),
            Self::Requests(name) => resources.requests.get(name).copied(),
            Self::Devices(class) => resources.requests.get(&format!("{DEVICE_CLASS}{class}")).copied(),
            Self::Limits(name) => resources.limits.get(name).copied(),
        }
    }

    fn must_be_stated(self) -> bool {
        matches!(self, Self::Requests("cpu" | "memory") | Self::Limits("cpu" | "memory"))
    }
}

/// A number of identical pods, as quotas see them.
pub struct Charge<'a> {
    pod: &'a PodSpec,
    demand: &'a PodDemand<'a>,
    each: ParsedResources,
    priority_class: Option<&'a str>,
    pods: u32,
}

impl<'a> Charge<'a> {
    /// `demand` is that of `pod`, with the LimitRanges' defaults.
    pub fn new(
        pod: &'a PodSpec,
        demand: &'a PodDemand<'a>,
        default_class: Option<&'a str>,
        classes: &DeviceClasses,
        pods: u32,
    ) -> Self {
        let priority_class = pod.priority_class_name.as_deref().filter(|name| !name.is_empty()).or(default_class);
        let mut each = demand.charged();
        // A device counts under both of its names.
        for (class, extended) in classes {
            let names = [format!("{DEVICE_CLASS}{class}"), extended.clone()];
            if let Some(all) =
                names.iter().filter_map(|name| each.requests.get(name).copied()).reduce(ExactQuantity::plus)
            {
                each.requests.extend(names.map(|name| (name, all)));
            }
        }
        Self { pod, demand, each, priority_class, pods }
    }

    /// Says why the quota would refuse one of the pods. Like admission, it goes by the status and not by `spec.hard`.
    pub fn check(&self, quota: &ResourceQuota) -> Result<(), String> {
        if self.pods == 0 || !self.in_scope(quota) {
            return Ok(());
        }
        let Some(status) = &quota.status else { return Ok(()) };
        let name = quota.metadata.name.as_deref().unwrap_or_default();
        let used = stored(&status.used);
        for (entry, hard) in stored(&status.hard) {
            let Some(counted) = QuotaResource::by(&entry) else { continue };
            if counted.must_be_stated()
                && self.demand.pod_level.is_none()
                && let Some(part) = self.demand.containers.iter().find(|part| counted.of(&part.resources).is_none())
            {
                return Err(format!("ResourceQuota {name} counts {entry}, which {} must state", part.title()));
            }
            let Some(&used) = used.get(&entry) else {
                return Err(format!("ResourceQuota {name} has not yet counted its use of {entry}"));
            };
            let need = self.need(counted);
            let left = hard.minus(used).max(ExactQuantity::ZERO);
            if need > left {
                let verb = if need == ExactQuantity::ONE { "is" } else { "are" };
                return Err(format!("ResourceQuota {name} has {left} of {entry} left, and {need} {verb} needed"));
            }
        }
        Ok(())
    }

    /// Adds the pods to what the quota has used. A use that is not known stays so.
    pub fn add_to(&self, quota: &mut ResourceQuota) {
        if !self.in_scope(quota) {
            return;
        }
        for (entry, used) in quota.status.iter_mut().flat_map(|status| status.used.iter_mut().flatten()) {
            if let (Some(counted), Some(before)) = (QuotaResource::by(entry), ExactQuantity::of(used)) {
                *used = Quantity(before.plus(self.need(counted)).to_string());
            }
        }
    }

    fn need(&self, counted: QuotaResource) -> ExactQuantity {
        counted.of(&self.each).unwrap_or_default().max(ExactQuantity::ZERO).times(self.pods)
    }

    fn in_scope(&self, quota: &ResourceQuota) -> bool {
        let Some(spec) = &quota.spec else { return true };
        let mut selectors = spec.scope_selector.iter().flat_map(|selector| selector.match_expressions.iter().flatten());
        spec.scopes.iter().flatten().all(|scope| self.matches(scope, "Exists", &[]))
            && selectors.all(|by| self.matches(&by.scope_name, &by.operator, by.values.as_deref().unwrap_or_default()))
    }

    fn matches(&self, scope: &str, operator: &str, values: &[String]) -> bool {
        // The pod's own deadline: that of the Job is not handed down.
        let terminating = self.pod.active_deadline_seconds.is_some_and(|seconds| seconds >= 0);
        let listed = || values.iter().any(|value| Some(value.as_str()) == self.priority_class);
        match (scope, operator) {
            ("Terminating", _) => terminating,
            ("NotTerminating", _) => !terminating,
            ("BestEffort", _) => self.demand.is_best_effort(),
            ("NotBestEffort", _) => !self.demand.is_best_effort(),
            ("CrossNamespacePodAffinity", _) => looks_across_namespaces(self.pod),
            ("PriorityClass", "Exists") => self.priority_class.is_some(),
            ("PriorityClass", "DoesNotExist") => self.priority_class.is_none(),
            ("PriorityClass", "In") => listed(),
            ("PriorityClass", "NotIn") => !listed(),
            _ => false,
        }
    }
}

fn looks_across_namespaces(pod: &PodSpec) -> bool {
    let Some(affinity) = &pod.affinity else { return false };
    let near = affinity.pod_affinity.iter().map(|rules| {
        (
            &rules.required_during_scheduling_ignored_during_execution,
            &rules.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let apart = affinity.pod_anti_affinity.iter().map(|rules| {
        (
            &rules.required_during_scheduling_ignored_during_execution,
            &rules.preferred_during_scheduling_ignored_during_execution,
        )
    });
    near.chain(apart)
        .flat_map(|(required, preferred)| {
            required.iter().flatten().chain(preferred.iter().flatten().map(|weighted| &weighted.pod_affinity_term))
        })
        .any(|term| term.namespace_selector.is_some() || term.namespaces.as_ref().is_some_and(|list| !list.is_empty()))
}
