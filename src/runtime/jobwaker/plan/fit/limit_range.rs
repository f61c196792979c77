//! What LimitRanges add to a pod, and what they refuse.

use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem};

use super::demand::{self, ParsedResources, PodDemand, stored};
use super::validate;
use crate::api::ExactQuantity;

/// Gives a valid pod the defaults of every range, then holds it to the bounds of every range.
pub fn admit(ranges: &[LimitRange], demand: &mut PodDemand) -> Result<(), String> {
    // A later range may complete what an earlier one left invalid, so only the end result counts.
    let mut fault = None;
    for range in ranges {
        fill(range, demand);
        fault = validate::check(demand).err().map(|why| (fault.map_or(name(range), |(first, _)| first), why));
    }
    if let Some((range, why)) = fault {
        return Err(format!("with the defaults of LimitRange {range}, {why}"));
    }
    for range in ranges {
        check(range, demand).map_err(|why| format!("LimitRange {} {why}", name(range)))?;
    }
    Ok(())
}

/// Gives each container the range's defaults for what it does not state.
pub fn fill(range: &LimitRange, demand: &mut PodDemand) {
    // The API server has already derived missing defaults from `max` and `min` when it stored the range.
    for item in items(range, "Container") {
        let requests = stored(&item.default_request);
        let limits = stored(&item.default);
        for part in &mut demand.containers {
            demand::fill(&mut part.resources.requests, &requests);
            demand::fill(&mut part.resources.limits, &limits);
        }
    }
}

fn name(range: &LimitRange) -> &str {
    range.metadata.name.as_deref().unwrap_or_default()
}

fn items<'a>(range: &'a LimitRange, kind: &'a str) -> impl Iterator<Item = &'a LimitRangeItem> {
    range.spec.iter().flat_map(|spec| &spec.limits).filter(move |item| item.type_ == kind)
}

fn check(range: &LimitRange, demand: &PodDemand) -> Result<(), String> {
    for item in items(range, "Container") {
        demand.containers.iter().try_for_each(|part| bounds(item, &part.title(), &part.resources))?;
    }
    items(range, "Pod").try_for_each(|item| bounds(item, "the pod", &demand.total()))
}

fn bounds(item: &LimitRangeItem, who: &str, resources: &ParsedResources) -> Result<(), String> {
    let stated = |name: &str| (resources.requests.get(name).copied(), resources.limits.get(name).copied());
    for (name, min) in stored(&item.min) {
        let found = match stated(&name) {
            (None, _) => "no request".to_owned(),
            (Some(request), _) if request < min => format!("a request of {request}"),
            (_, Some(limit)) if limit < min => format!("a limit of {limit}"),
            _ => continue,
        };
        return Err(format!("asks for at least {min} of {name}, and {who} has {found}"));
    }
    for (name, max) in stored(&item.max) {
        let found = match stated(&name) {
            (_, None) => "no limit".to_owned(),
            (_, Some(limit)) if limit > max => format!("a limit of {limit}"),
            (Some(request), _) if request > max => format!("a request of {request}"),
            _ => continue,
        };
        return Err(format!("allows at most {max} of {name}, and {who} has {found}"));
    }
    for (name, ratio) in stored(&item.max_limit_request_ratio) {
        let found = match stated(&name) {
            (None | Some(ExactQuantity::ZERO), _) => "no request".to_owned(),
            (_, None | Some(ExactQuantity::ZERO)) => "no limit".to_owned(),
            // In floating point and in the API server's order, so that a pod on the bound gets the same answer.
            (Some(request), Some(limit))
                if limit.thousandths() / request.thousandths() * 1000.0 > ratio.thousandths() =>
            {
                format!("a limit of {limit} for a request of {request}")
            }
            _ => continue,
        };
        let ratio = ratio.thousandths() / 1000.0;
        return Err(format!("allows a {name} limit of {ratio} times the request, and {who} has {found}"));
    }
    Ok(())
}
