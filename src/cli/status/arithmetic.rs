//! The sum that an HPA does for one metric, before its tolerance, limits and windows.

use std::time::Duration;

use super::view::Signal;
use crate::api::{Key, Metric, Milli, State};
use crate::cli::output::count_of;
use crate::scaling::Target;
use crate::scaling::workload::HpaMetric;

pub struct Sum {
    pub metric: &'static str,
    pub signals: Vec<String>,
    pub value: Option<f64>,
    pub replicas: Option<u64>,
    /// Such as "depth 40 ÷ 100 a pod → 1 replica".
    pub text: String,
}

/// `selected` are the signals that the metric reads, and `shown` is the one whose page this is.
pub fn sum(metric: &HpaMetric, selected: &[Signal], shown: &Key, replicas: Option<u32>) -> Sum {
    let (name, word, unit) = match metric.metric {
        Metric::Depth => (Metric::Depth.name(), "depth", ""),
        Metric::Age => (Metric::Age.name(), "age", "s"),
        Metric::ArrivalRate => (Metric::ArrivalRate.name(), "arrival rate", "/s"),
        Metric::ProcessingRate => (Metric::ProcessingRate.name(), "processing rate", "/s"),
    };
    let signals: Vec<_> = selected.iter().map(|signal| signal.key.name.clone()).collect();
    let subject = match selected {
        [] => word.to_owned(),
        [only] if only.key == shown => word.to_owned(),
        [other] => format!("{word} of {}", other.key.name),
        several => format!("{word} of {} signals", several.len()),
    };
    let value = match total(metric.metric, selected) {
        Ok(value) => value,
        Err(why) => {
            return Sum { metric: name, signals, value: None, replicas: None, text: format!("{subject}: {why}") };
        }
    };
    let (target, times, per) = match (metric.target, replicas) {
        (Target::AverageValue(each), _) => (each, Some(1), " a pod".into()),
        (Target::Value(whole), Some(0)) => (whole, Some(1), String::new()),
        (Target::Value(whole), Some(count)) => (whole, Some(count), format!(" × {}, if ready", count_of(count, "pod"))),
        (Target::Value(whole), None) => (whole, None, " × the ready pods".into()),
    };
    let asked = times.filter(|_| target > Milli::ZERO).map(|n| value.0.saturating_mul(n.into()).div_ceil(target.0));
    let items =
        selected.iter().filter_map(|signal| u64::try_from(signal.status.depth?).ok()).fold(0, u64::saturating_add);
    // Pods may hold jobs that cannot be seen, which the adapter allows for.
    let is_seen = selected.iter().all(|signal| signal.status.in_flight.is_some());
    let is_capped = metric.metric == Metric::Age && asked > Some(items);
    let (asked, cap) = match is_capped {
        true if is_seen => (Some(items), format!(", one for each of {}", count_of(items, "item"))),
        true => (asked, ", but no more than there are items".into()),
        false => (asked, String::new()),
    };
    let [value, target] = [value, target].map(|milli| milli.0 as f64 / 1000.0);
    let result = asked.map_or("unknown".into(), |count| count_of(count, "replica"));
    let text = format!("{subject} {value}{unit} ÷ {target}{unit}{per} → {result}{cap}");
    Sum { metric: name, signals, value: Some(value), replicas: asked, text }
}

/// What the HPA is served, or why that is not known.
fn total(metric: Metric, selected: &[Signal]) -> Result<Milli, String> {
    let values = selected.iter().map(|signal| {
        served(metric, signal).ok_or_else(|| match signal.problem {
            Some(_) => format!("unknown, since {} has no current status", signal.key.name),
            None if signal.status.served_depth.is_some() => format!("{} has none in its status", signal.key.name),
            None => format!("{} is held, so the HPA does not scale down", signal.key.name),
        })
    });
    let values: Vec<_> = values.collect::<Result<_, _>>()?;
    let largest = values.iter().copied().max().ok_or("it selects no signal, so the HPA does not scale down")?;
    // A floor asks for one replica, however many signals have one.
    let is_floor = |signal: &Signal, value: Milli| value == Milli::ONE && signal.status.depth < Some(1);
    let work = selected.iter().zip(values.iter().copied()).filter(|(signal, value)| !is_floor(signal, *value));
    Ok(match metric {
        Metric::Depth => Milli(work.fold(0, |sum, (_, value)| value.0.saturating_add(sum))).max(largest),
        Metric::Age => largest,
        Metric::ArrivalRate | Metric::ProcessingRate => metric.combine(values.iter().copied()),
    })
}

fn served(metric: Metric, signal: &Signal) -> Option<Milli> {
    let depth = Milli::count(signal.status.served_depth?.try_into().ok()?);
    match metric {
        Metric::Depth => Some(depth),
        _ if signal.object.data["spec"]["pin"] == "Asleep" => Some(Milli::ZERO),
        _ if signal.status.state == Some(State::Stale) => None,
        Metric::Age => Duration::try_from_secs_f64(signal.age_seconds?).ok().map(Milli::seconds),
        Metric::ArrivalRate => signal.status.arrival_rate.map(thousandths),
        Metric::ProcessingRate => signal.status.processing_rate.map(thousandths),
    }
}

fn thousandths(rate: f64) -> Milli {
    Milli::thousandths((rate * 1000.0).round() as u64)
}
