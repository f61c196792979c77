//! The API server's rules for a pod's requests and limits.

use super::demand::{ContainerRole, ParsedResources, PodDemand, is_extended, page_size};
use crate::api::ExactQuantity;

/// Gives the first rule that the pod breaks.
pub fn check(demand: &PodDemand) -> Result<(), String> {
    for part in &demand.containers {
        container(&part.resources).map_err(|fault| format!("{} {fault}", part.title()))?;
    }
    demand.pod_level.as_ref().map_or(Ok(()), |own| within_pod(demand, own))
}

fn container(resources: &ParsedResources) -> Result<(), String> {
    resources.all().try_for_each(|(name, amount)| value(name, *amount))?;
    for (name, request) in &resources.requests {
        let exact = is_extended(name) || page_size(name).is_some();
        match resources.limits.get(name) {
            None if exact => return Err(format!("requests {request} of {name} and needs an equal limit")),
            Some(limit) if exact && limit != request => {
                return Err(format!("requests {request} of {name} and needs an equal limit, not {limit}"));
            }
            Some(limit) if limit < request => {
                return Err(format!("has a {name} limit of {limit}, under its request of {request}"));
            }
            _ => {}
        }
    }
    match resources.all().find(|(name, _)| page_size(name).is_some()) {
        Some((name, _)) if !resources.all().any(|(name, _)| name == "cpu" || name == "memory") => {
            Err(format!("asks for {name} and so must state cpu or memory too"))
        }
        _ => Ok(()),
    }
}

fn value(name: &str, amount: ExactQuantity) -> Result<(), String> {
    let pages = page_size(name);
    if !matches!(name, "cpu" | "memory" | "ephemeral-storage") && pages.is_none() && !name.contains('/') {
        Err(format!("asks for {name}, which is no standard resource and has no domain, as nvidia.com/gpu has"))
    } else if amount < ExactQuantity::ZERO {
        Err(format!("asks for {amount} of {name}, which must not be negative"))
    } else if is_extended(name) && !amount.is_multiple_of(ExactQuantity::ONE) {
        Err(format!("asks for {amount} of {name}, which must be a whole number"))
    } else if pages.is_some_and(|size| !ExactQuantity::parse(size).is_some_and(|size| amount.is_multiple_of(size))) {
        Err(format!("asks for {amount} of {name}, which must be a whole number of pages"))
    } else {
        Ok(())
    }
}

fn within_pod(demand: &PodDemand, own: &ParsedResources) -> Result<(), String> {
    // The API server holds only the main containers' limits against the pod's, and each one alone.
    for part in demand.containers.iter().filter(|part| part.role == ContainerRole::Main) {
        for (name, limit) in &part.resources.limits {
            if let Some(most) = own.limits.get(name).filter(|most| limit > most) {
                return Err(format!("{} has a {name} limit of {limit}, over the pod's limit of {most}", part.title()));
            }
        }
    }
    for (name, need) in &demand.peak().requests {
        for (kind, stated) in [("limit", &own.limits), ("request", &own.requests)] {
            if let Some(most) = stated.get(name).filter(|most| need > most) {
                let asking = demand.containers.iter().filter(|part| part.resources.requests.contains_key(name));
                let who = asking.map(|part| part.title()).collect::<Vec<_>>().join(" and ");
                return Err(format!("the {name} requests of {who} come to {need}, over the pod's {kind} of {most}"));
            }
        }
    }
    Ok(())
}
