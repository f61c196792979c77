//! What a pod made from a template asks for, container by container and as a whole.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::api::ExactQuantity;

/// Amounts by resource name.
pub type Amounts = BTreeMap<String, ExactQuantity>;

/// Reads a resource list that the API server has stored, and so has already parsed.
pub fn stored(list: &Option<BTreeMap<String, Quantity>>) -> Amounts {
    list.iter().flatten().filter_map(|(name, value)| Some((name.clone(), ExactQuantity::of(value)?.stored()))).collect()
}

/// Adds the resources of `defaults` that `amounts` does not state.
pub fn fill(amounts: &mut Amounts, defaults: &Amounts) {
    for (name, amount) in defaults {
        amounts.entry(name.clone()).or_insert(*amount);
    }
}

fn merge(amounts: &mut Amounts, other: &Amounts, how: fn(ExactQuantity, ExactQuantity) -> ExactQuantity) {
    for (name, &amount) in other {
        amounts.entry(name.clone()).and_modify(|own| *own = how(*own, amount)).or_insert(amount);
    }
}

/// Whether a resource is a device or the like, which Kubernetes does not define itself.
pub fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}

/// The page size, if the resource is huge pages.
pub fn page_size(name: &str) -> Option<&str> {
    name.strip_prefix("hugepages-")
}

/// The requests and limits of a container or a pod.
#[derive(Clone, Default)]
pub struct ParsedResources {
    pub requests: Amounts,
    pub limits: Amounts,
}

impl ParsedResources {
    fn read(owner: &str, resources: Option<&ResourceRequirements>) -> Result<Self, String> {
        let Some(resources) = resources else { return Ok(Self::default()) };
        let read = |kind: &str, list: &Option<BTreeMap<String, Quantity>>| {
            let entry = |(name, value): (&String, &Quantity)| match ExactQuantity::of(value) {
                Some(amount) => Ok((name.clone(), amount.stored())),
                None => Err(format!("{owner} has a {name} {kind} of {:?}, not a quantity such as 2 or 4Gi", value.0)),
            };
            list.iter().flatten().map(entry).collect::<Result<Amounts, String>>()
        };
        Ok(Self { requests: read("request", &resources.requests)?, limits: read("limit", &resources.limits)? })
    }

    fn merge(&mut self, other: &Self, how: fn(ExactQuantity, ExactQuantity) -> ExactQuantity) {
        merge(&mut self.requests, &other.requests, how);
        merge(&mut self.limits, &other.limits, how);
    }

    /// Every request, then every limit.
    pub fn all(&self) -> impl Iterator<Item = (&String, &ExactQuantity)> {
        self.requests.iter().chain(&self.limits)
    }
}

/// When a container runs.
#[derive(Clone, Copy, PartialEq)]
pub enum ContainerRole {
    /// To its end, before the next one starts.
    Init,
    /// From its place among the init containers to the end of the pod.
    Sidecar,
    /// After the init containers.
    Main,
}

/// What one container asks for.
pub struct ContainerDemand<'a> {
    name: &'a str,
    pub role: ContainerRole,
    pub resources: ParsedResources,
}

impl ContainerDemand<'_> {
    /// The container, as a message names it.
    pub fn title(&self) -> String {
        format!("{}container {}", if self.role == ContainerRole::Main { "" } else { "init " }, self.name)
    }
}

/// A pod's resources after the API server's defaulting.
pub struct PodDemand<'a> {
    /// In the order in which they start.
    pub containers: Vec<ContainerDemand<'a>>,
    /// `spec.resources`, if it states anything.
    pub pod_level: Option<ParsedResources>,
    overhead: Amounts,
}

impl<'a> PodDemand<'a> {
    /// Fails on a quantity that cannot be read.
    pub fn of(pod: &'a PodSpec) -> Result<Self, String> {
        let init = pod.init_containers.iter().flatten().map(|container| match container.restart_policy.as_deref() {
            Some("Always") => (container, ContainerRole::Sidecar),
            _ => (container, ContainerRole::Init),
        });
        let mut demand = Self { containers: Vec::new(), pod_level: None, overhead: stored(&pod.overhead) };
        for (container, role) in init.chain(pod.containers.iter().map(|container| (container, ContainerRole::Main))) {
            let mut part = ContainerDemand { name: &container.name, role, resources: ParsedResources::default() };
            part.resources = ParsedResources::read(&part.title(), container.resources.as_ref())?;
            fill(&mut part.resources.requests, &part.resources.limits);
            demand.containers.push(part);
        }
        let mut own = ParsedResources::read("the pod", pod.resources.as_ref())?;
        if own.all().next().is_some() {
            let mut peak = demand.peak();
            peak.limits.retain(|name, _| page_size(name).is_some() && !own.requests.contains_key(name));
            fill(&mut own.limits, &peak.limits);
            if !own.limits.is_empty() {
                peak.requests.retain(|name, _| name == "cpu" || name == "memory");
                fill(&mut own.requests, &peak.requests);
                fill(&mut own.requests, &own.limits);
            }
            demand.pod_level = Some(own);
        }
        Ok(demand)
    }

    /// The most that the containers ask for at any one time.
    pub fn peak(&self) -> ParsedResources {
        let mut peak = ParsedResources::default();
        let mut still_running = ParsedResources::default();
        for part in &self.containers {
            let mut now = still_running.clone();
            now.merge(&part.resources, ExactQuantity::plus);
            peak.merge(&now, ExactQuantity::max);
            if part.role != ContainerRole::Init {
                still_running = now;
            }
        }
        peak
    }

    /// The pod as a LimitRange sees it: `spec.resources` where stated, the containers' peak elsewhere.
    pub fn total(&self) -> ParsedResources {
        let mut total = self.peak();
        if let Some(own) = &self.pod_level {
            total.merge(own, |_, own| own);
        }
        total
    }

    /// The pod as a quota sees it: with its overhead, which makes no limit where there is none.
    pub fn charged(&self) -> ParsedResources {
        let mut total = self.total();
        merge(&mut total.requests, &self.overhead, ExactQuantity::plus);
        for (name, limit) in total.limits.iter_mut().filter(|(_, limit)| **limit != ExactQuantity::ZERO) {
            *limit = limit.plus(self.overhead.get(name).copied().unwrap_or_default());
        }
        total
    }

    /// Whether the pod's quality of service is `BestEffort`.
    pub fn is_best_effort(&self) -> bool {
        let judged = self.pod_level.clone().unwrap_or_else(|| self.peak());
        !judged.all().any(|(name, amount)| (name == "cpu" || name == "memory") && *amount > ExactQuantity::ZERO)
    }
}
