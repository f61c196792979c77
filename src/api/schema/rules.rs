//! CEL rules for the CRDs. The API server and `probe` both evaluate them.
//!
//! The API server may quote a string that fails a check of its own. So a rule on a field that may hold a password,
//! even by mistake, sits on the enclosing object and only points at the field.

use schemars::Schema;
use schemars::transform::Transform;
use serde_json::{Value, json};

use crate::api::values::duration;

/// The name of an object: a DNS subdomain.
pub const OBJECT_NAME: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

/// One entry of `x-kubernetes-validations`, added with `#[schemars(transform = …)]`.
pub struct ValidationRule(Value);

impl ValidationRule {
    /// Reports the error at a field of the object that the rule sits on.
    pub fn at(mut self, field: &str) -> Self {
        self.0["fieldPath"] = format!(".{field}").into();
        self
    }

    /// The plain message is the fallback if this expression fails.
    pub fn with_message_expression(mut self, expression: &str) -> Self {
        self.0["messageExpression"] = expression.into();
        self
    }
}

impl Transform for ValidationRule {
    fn transform(&mut self, schema: &mut Schema) {
        if let Value::Array(rules) = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([])) {
            rules.push(self.0.clone());
        }
    }
}

pub fn rule(expression: &str, fix: &str) -> ValidationRule {
    ValidationRule(json!({"rule": expression, "message": fix}))
}

pub fn exactly_one(fields: &[&str]) -> ValidationRule {
    let counts: Vec<_> = fields.iter().map(|field| format!("(has(self.{field}) ? 1 : 0)")).collect();
    rule(&format!("{} == 1", counts.join(" + ")), &format!("give exactly one of {}", fields.join(", ")))
}

/// Exactly one of all the object's fields, so that a new field needs no new rule.
pub fn one_field(schema: &mut Schema) {
    let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let mut fields: Vec<_> = fields.map(|(name, _)| name.as_str()).collect();
    fields.sort_unstable();
    exactly_one(&fields).transform(schema);
}

pub fn at_most_one(a: &str, b: &str) -> ValidationRule {
    rule(&format!("!(has(self.{a}) && has(self.{b}))"), &format!("give {a} or {b}, not both"))
}

/// The message names only the first two schemes: plain and TLS. Any others are aliases.
pub fn scheme(field: &str, schemes: &[&str]) -> ValidationRule {
    let expression = format!("!has(self.{field}) || self.{field}.matches('^(?i)({})://')", schemes.join("|"));
    rule(&expression, &format!("start the URL with {}:// or {}://", schemes[0], schemes[1])).at(field)
}

pub fn object_name(field: &str, kind: &str) -> ValidationRule {
    let fix = format!("write the name of a {kind} in this namespace: lower-case letters, digits, '-' and '.'");
    rule(&format!("self.{field}.matches('{OBJECT_NAME}')"), &fix).at(field)
}

/// The spelling and range of a `GoDuration` field.
pub fn between(min: &str, max: &str) -> ValidationRule {
    let range = format!("duration(self) >= duration('{min}') && duration(self) <= duration('{max}')");
    let fix = format!("write a duration from {min} to {max} with the units h, m, s or ms, such as 90s or 1h30m");
    rule(&format!("self.matches('{}') && {range}", duration::SYNTAX), &fix)
}
