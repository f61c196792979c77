//! The sizes at which a JobWaker resumes Jobs, and the CEL rules that validate them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::transform::Transform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::api::schema::rules::{ValidationRule, rule};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tier {
    /// The depth from which it is called for. The lowest tier also serves any smaller depth.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub min_depth: u32,
    /// Containers and init containers, by name. What a tier does not name stays as the Job has it.
    #[schemars(length(min = 1, max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    #[schemars(transform = add_size_rules)]
    pub containers: Vec<ContainerSize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContainerSize {
    /// A container or an init container of the Job.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Its requests and limits.
    pub resources: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// As in a container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub requests: BTreeMap<String, Quantity>,
    /// As in a container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub limits: BTreeMap<String, Quantity>,
}

fn quantities(_: &mut SchemaGenerator) -> Schema {
    let pattern = "^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$";
    json_schema!({
        "type": "object",
        "maxProperties": 16,
        "additionalProperties": {"x-kubernetes-int-or-string": true, "pattern": pattern, "maxLength": 40, "minimum": 0},
    })
}

/// The rules go on a tier's list and not on the type, which the status also uses for a Job's own sizes.
fn add_size_rules(list: &mut Schema) {
    let Some(Ok(size)) = list.get_mut("items").map(<&mut Schema>::try_from) else { return };
    for mut rule in [limits_cover_requests(), devices_are_whole("requests"), devices_are_whole("limits")] {
        rule.transform(size);
    }
}

/// The entry `r` of a map, as a quantity.
///
/// Before 1.34 the API server ignores the `maxLength` of an int-or-string when it estimates a rule's cost. It charges
/// for 3 MB where 40 characters are allowed, and refuses the CRD. It does not charge that for a macro's variable.
fn quantity_in(map: &str) -> String {
    format!("[{map}[r]].map(value, quantity(string(value)))[0]")
}

fn limits_cover_requests() -> ValidationRule {
    let requests = "self.resources.requests";
    let limits = "self.resources.limits";
    let is_under = format!("r in {limits} && {}.isLessThan({})", quantity_in(limits), quantity_in(requests));
    rule(
        &format!("!has({requests}) || !has({limits}) || !{requests}.exists(r, {is_under})"),
        "a limit is under its request: raise it",
    )
    .with_message_expression(&format!(
        "'the limit of %s for container %s is under its request: raise it'.format([{requests}.filter(r, {is_under})[0], self.name])"
    ))
}

/// An extended resource has a domain in its name.
fn devices_are_whole(field: &str) -> ValidationRule {
    let values = format!("self.resources.{field}");
    // isInteger() is false for 2000m and for 2.0.
    let number = format!("{}.asApproximateFloat()", quantity_in(&values));
    let is_fraction = format!("r.contains('/') && !r.contains('kubernetes.io/') && {number} != double(int({number}))");
    rule(&format!("!has({values}) || !{values}.exists(r, {is_fraction})"), "a GPU or other device is not a whole number")
        .with_message_expression(&format!(
            "'%s for container %s is fractional: write a whole number'.format([{values}.filter(r, {is_fraction})[0], self.name])"
        ))
}
