//! Lays a tier over a Job's resources, and says what that changes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Value, json};

use super::fit::{self, ExactQuantity};
use crate::api::{ContainerSize, Resources, Tier};

/// The tiers to try at this depth, largest first. Work never waits for want of a small enough tier.
pub fn called_for(tiers: &[Tier], depth: u64, too_large: Option<u32>) -> Vec<&Tier> {
    let mut tiers: Vec<_> = tiers.iter().collect();
    tiers.sort_by_key(|tier| Reverse(tier.min_depth));
    let lowest = tiers.last().map(|tier| tier.min_depth);
    let suits = |from: u32| u64::from(from) <= depth && too_large.is_none_or(|too_large| from < too_large);
    tiers.retain(|tier| suits(tier.min_depth) || Some(tier.min_depth) == lowest);
    tiers
}

/// The tiers under this one, largest first.
pub fn smaller(tiers: &[Tier], than: u32) -> impl Iterator<Item = &Tier> {
    called_for(tiers, u64::MAX, Some(than)).into_iter().filter(move |tier| tier.min_depth < than)
}

/// `known`, and the present resources of the other containers that any tier names.
pub fn noted(pod: &PodSpec, tiers: &[Tier], known: &[ContainerSize]) -> Vec<ContainerSize> {
    let is_named = |name: &str| tiers.iter().flat_map(|tier| &tier.containers).any(|size| size.name == name);
    let new = containers(pod).map(|(_, _, container)| container).filter(|container| is_named(&container.name));
    let new = new.filter(|container| known.iter().all(|size| size.name != container.name));
    let new = new.map(|container| ContainerSize { name: container.name.clone(), resources: resources(container) });
    known.iter().cloned().chain(new).collect()
}

/// The pod with its `original` resources back, and the tier over them. An error names the tier and what is wrong.
pub fn sized(pod: &PodSpec, original: &[ContainerSize], tier: &Tier) -> Result<PodSpec, String> {
    let mut pod = pod.clone();
    let from = tier.min_depth;
    for size in original {
        if let Some(container) = named(&mut pod, &size.name) {
            set(container, size.resources.clone());
        }
    }
    for ContainerSize { name, resources: laid } in &tier.containers {
        let Some(container) = named(&mut pod, name) else {
            let names: Vec<_> = containers(&pod).map(|(_, _, container)| container.name.as_str()).collect();
            return Err(format!("tier {from} names the unknown container {name}: write one of {}", names.join(", ")));
        };
        let mut merged = resources(container);
        merged.requests.extend(laid.requests.clone());
        merged.limits.extend(laid.limits.clone());
        set(container, merged);
    }
    fit::invalid(&pod).map_or(Ok(pod), |why| Err(format!("with tier {from}, {why}: correct the tier")))
}

/// Whether each of these containers has just these resources.
pub fn has(pod: &PodSpec, sizes: &[ContainerSize]) -> bool {
    sizes.iter().all(|size| {
        let found = containers(pod).find(|(_, _, container)| container.name == size.name);
        found.map(|(_, _, container)| resources(container)).is_some_and(|Resources { requests, limits }| {
            changes(&requests, &size.resources.requests).is_empty()
                && changes(&limits, &size.resources.limits).is_empty()
        })
    })
}

/// The difference between two sizes of one pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resize {
    /// A JSON Patch of the Job. It has no path to anything but requests and limits.
    pub operations: Vec<Value>,
    /// Each value, old and new.
    pub changes: Vec<String>,
}

impl Resize {
    /// `None` where the values are equal, however they are spelt.
    pub fn between(old: &PodSpec, new: &PodSpec) -> Option<Self> {
        let mut resize = Self::default();
        for ((list, index, container), (_, _, new)) in containers(old).zip(containers(new)) {
            let old = resources(container);
            let new = resources(new);
            for (field, old, new) in [("requests", old.requests, new.requests), ("limits", old.limits, new.limits)] {
                let changes = changes(&old, &new);
                if !changes.is_empty() {
                    let path = format!("/spec/template/spec/{list}/{index}/resources/{field}");
                    resize.operations.push(json!({"op": "add", "path": path, "value": new}));
                    resize.changes.extend(changes.iter().map(|change| format!("{} {field}.{change}", container.name)));
                }
            }
        }
        Some(resize).filter(|resize| !resize.operations.is_empty())
    }
}

fn changes(old: &BTreeMap<String, Quantity>, new: &BTreeMap<String, Quantity>) -> Vec<String> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed =
        names.into_iter().filter(|name| old.get(*name).map(ExactQuantity::of) != new.get(*name).map(ExactQuantity::of));
    let text = |value: Option<&Quantity>| value.map_or("none".into(), |value| value.0.clone());
    changed.map(|name| format!("{name} {} to {}", text(old.get(name)), text(new.get(name)))).collect()
}

fn containers(pod: &PodSpec) -> impl Iterator<Item = (&'static str, usize, &Container)> {
    let init = pod.init_containers.iter().flatten().enumerate().map(|(index, it)| ("initContainers", index, it));
    init.chain(pod.containers.iter().enumerate().map(|(index, it)| ("containers", index, it)))
}

fn named<'a>(pod: &'a mut PodSpec, name: &str) -> Option<&'a mut Container> {
    pod.init_containers.iter_mut().flatten().chain(&mut pod.containers).find(|container| container.name == name)
}

fn resources(container: &Container) -> Resources {
    let stated = container.resources.clone().unwrap_or_default();
    Resources { requests: stated.requests.unwrap_or_default(), limits: stated.limits.unwrap_or_default() }
}

fn set(container: &mut Container, Resources { requests, limits }: Resources) {
    let stated = container.resources.get_or_insert_default();
    (stated.requests, stated.limits) = (Some(requests), Some(limits));
}
