//! Standard conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::api::Now;

/// Builds the conditions of one status. Each keeps its transition time for as long as its value stays.
pub struct ConditionBuilder<'a> {
    pub before: &'a [Condition],
    pub generation: i64,
    pub now: Now,
}

impl ConditionBuilder<'_> {
    /// A `value` of `None` is Unknown.
    pub fn condition(&self, name: &str, value: Option<bool>, reason: &str, message: &str) -> Condition {
        let status = value.map_or("Unknown", |value| if value { "True" } else { "False" });
        let unchanged = find_condition(self.before, name).filter(|before| before.status == status);
        Condition {
            type_: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: Some(self.generation),
            last_transition_time: unchanged
                .map_or(Time(self.now.second_of(self.now.mono)), |before| before.last_transition_time.clone()),
        }
    }
}

pub fn find_condition<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == name)
}

/// The condition, if it is True.
pub fn true_condition<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    find_condition(conditions, name).filter(|condition| condition.status == "True")
}
