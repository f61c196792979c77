//! Why an HPA is not scaling, by its own conditions.

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;

use super::hpa::is_scaling_disabled;
use crate::scaling::rule::MetricError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    MetricFailing,
    SelectorMatchesNothing,
    CannotScale,
}

/// The first false condition, with its reason and message. A hold and a workload that counts as stopped are no
/// faults of the HPA.
pub fn fault_of(hpa: &HorizontalPodAutoscaler) -> Option<(Fault, String)> {
    let conditions = hpa.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut failed =
        conditions.filter(|it| it.status == "False" && matches!(&*it.type_, "AbleToScale" | "ScalingActive"));
    failed.find_map(|condition| {
        let [reason, message] = [&condition.reason, &condition.message].map(|text| text.as_deref().unwrap_or_default());
        let is_of_a_metric = condition.type_ == "ScalingActive" && reason.starts_with("FailedGet");
        if is_scaling_disabled(condition) {
            return None;
        }
        let fault = if is_of_a_metric { metric_fault(message)? } else { Fault::CannotScale };
        Some((fault, format!("{reason}: {message}")))
    })
}

fn metric_fault(message: &str) -> Option<Fault> {
    match MetricError::recognise(message) {
        MetricError::Withheld { reason, .. } if reason != "NoRate" => None,
        MetricError::NoMatch => Some(Fault::SelectorMatchesNothing),
        _ => Some(Fault::MetricFailing),
    }
}
