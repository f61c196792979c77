//! Spells out the HPA's arithmetic for one metric.

use super::signal::CheckedSignal;
use crate::api::{Key, Metric, Milli, State};
use crate::cli::output::count_of;
use crate::cli::served_value::{is_capped_by_depth, served_value, sum_known};
use crate::scaling::Target;
use crate::scaling::workload::HpaMetric;

/// What one metric asks for, before the HPA's tolerance, limits and windows.
pub struct Proposal {
    pub metric: &'static str,
    pub signals: Vec<String>,
    pub value: Option<f64>,
    pub replicas: Option<u64>,
    /// Such as "depth 40 ÷ 100 a pod → 1 replica".
    pub text: String,
}

/// `selected` are the signals that the metric reads, and `shown` is the one whose page this is.
pub fn explain(hpa_metric: &HpaMetric, selected: &[CheckedSignal], shown: &Key, replicas: Option<u32>) -> Proposal {
    let &HpaMetric { metric, target, .. } = hpa_metric;
    let (label, unit) = match metric {
        Metric::Depth => ("depth", ""),
        Metric::Age => ("age", "s"),
        Metric::ArrivalRate => ("arrival rate", "/s"),
        Metric::ProcessingRate => ("processing rate", "/s"),
        Metric::DesiredReplicas => ("desired replicas", ""),
    };
    let signals = selected.iter().map(|signal| signal.key.name.clone()).collect();
    let subject = match selected {
        [] => label.to_owned(),
        [only] if only.key == shown => label.to_owned(),
        [other] => format!("{label} of {}", other.key.name),
        several => format!("{label} of {} signals", several.len()),
    };
    let value = match combined_value(metric, selected) {
        Ok(value) => value,
        Err(why) => {
            let text = format!("{subject}: {why}");
            return Proposal { metric: metric.name(), signals, value: None, replicas: None, text };
        }
    };

    let mut proposed = proposal(target, value, replicas);
    let mut cap = String::new();
    let items = sum_known(selected.iter().map(|signal| signal.status.depth));
    if is_capped_by_depth(metric) && proposed > Some(items) {
        if selected.iter().all(|signal| signal.status.in_flight.is_some()) {
            proposed = Some(items);
            cap = format!(", one for each of {}", count_of(items, "item"));
        } else {
            // The adapter's cap also allows for running jobs that it cannot see, and the status does not show it.
            cap = ", but no more than there are items".into();
        }
    }

    let per = match (target, replicas) {
        (Target::AverageValue(_), _) => " a pod".into(),
        (Target::Value(_), Some(0)) => String::new(),
        (Target::Value(_), Some(count)) => format!(" × {}, if ready", count_of(count, "pod")),
        (Target::Value(_), None) => " × the ready pods".into(),
    };
    let [value, amount] = [value, target.amount()].map(|milli| milli.0 as f64 / 1000.0);
    let result = proposed.map_or("unknown".into(), |count| count_of(count, "replica"));
    let text = format!("{subject} {value}{unit} ÷ {amount}{unit}{per} → {result}{cap}");
    Proposal { metric: metric.name(), signals, value: Some(value), replicas: proposed, text }
}

/// `None` for a target of 0, and for a Value target while the replicas are not known.
fn proposal(target: Target, value: Milli, replicas: Option<u32>) -> Option<u64> {
    if target.amount() == Milli::ZERO {
        return None;
    }
    match target {
        Target::AverageValue(_) => Some(target.proposal(value, replicas.unwrap_or(0))),
        Target::Value(_) => Some(target.proposal(value, replicas?)),
    }
}

/// What the HPA is served, or why that is not known.
fn combined_value(metric: Metric, selected: &[CheckedSignal]) -> Result<Milli, String> {
    if selected.is_empty() {
        return Err("it selects no signal, so the HPA does not scale down".into());
    }
    let mut values = Vec::new();
    let mut floor = Milli::ZERO;
    for signal in selected {
        let value = value_of(metric, signal)?;
        // Floors are not added up: however many signals have one, together they ask for one replica.
        if metric.counts_work() && value == Milli::ONE && signal.status.depth < Some(1) {
            floor = Milli::ONE;
        } else {
            values.push(value);
        }
    }
    Ok(metric.combine(values.into_iter()).max(floor))
}

fn value_of(metric: Metric, signal: &CheckedSignal) -> Result<Milli, String> {
    let name = &signal.key.name;
    let missing = || format!("unknown, since the status of {name} does not show it");
    if signal.problem.is_some() {
        return Err(format!("unknown, since {name} has no current status"));
    }
    if signal.status.served_depth.is_none() {
        return Err(format!("{name} is held, so the HPA does not scale down"));
    }
    // What counts work already allows for a pin and for a stale reading. The other values are as they were read.
    if !metric.counts_work() {
        if signal.object.data["spec"]["pin"] == "Asleep" {
            return Ok(Milli::ZERO);
        }
        if signal.status.state == Some(State::Stale) {
            return Err(missing());
        }
    }
    served_value(metric, &signal.status).ok_or_else(missing)
}
