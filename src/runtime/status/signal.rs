//! The status of a QueueSignal.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use queuewake_core::{Count, MAX_QUEUES, QueueReading, Rates, Reading};

use super::difference::is_same_time;
use super::{busy_pods, messages, sizing, sleep, wakes};
use crate::api::{
    ConditionBuilder, GoDuration, Key, Metric, Now, QueueSignalStatus, QueueStatus, State, WarningStatus,
    true_condition,
};
use crate::scaling::rule::{QueueEvidence, answer};
use crate::store::{Signal, Store};

/// A pattern can match thousands of queues, which would not fit in an object. Then this many are listed.
const DEEPEST: usize = 20;

/// The stable name of why a signal is in its state.
pub fn reason(signal: &Signal, now: Instant) -> &'static str {
    match (signal.rule.state(now), signal.rule.failure()) {
        (State::Fresh, _) => "Fresh",
        (State::Recovering, _) if signal.rule.is_incomplete(now) => "LowerBound",
        (State::Recovering, _) if signal.rule.recovering_until(now).is_none() => "MetricFailing",
        (State::Recovering, _) => "Recovering",
        (State::Stale, Some(error)) => error.kind.reason(),
        (State::Stale, None) => "SampleTooOld",
    }
}

pub fn render(store: &Store, key: &Key, signal: &Signal, now: Now) -> QueueSignalStatus {
    let rule = &signal.rule;
    let stored = &signal.stored.status;
    let readers = store.depth_readers(key, signal);
    let served =
        |metric, readers: &[_]| Some(answer(&[(&key.name, rule)], metric, readers, now).ok()?.first()?.value.whole());
    let served_depth = served(Metric::Depth, &readers);
    let desired_replicas = signal.max_wait.as_ref().and_then(|_| {
        served(
            Metric::DesiredReplicas,
            &store.workloads().readers(&[signal.labels(key)], Metric::DesiredReplicas, None),
        )
    });
    let recovering_until = deadline(rule.recovering_until(now.mono), &stored.recovering_until, now);
    let lingers_until = if signal.has_work(now.mono) { None } else { rule.lingers_until(&readers, now.mono) };
    let linger_until = deadline(lingers_until, &stored.linger_until, now);

    let builder = ConditionBuilder { before: &stored.conditions, generation: signal.generation, now };
    let hold = messages::why_held(signal, &readers, recovering_until.as_ref(), now.mono);
    let mut conditions = vec![
        ready(signal, &builder),
        held(signal, hold.as_deref(), &builder),
        never_seen(signal, &builder),
        kept_awake(signal, &builder),
        pods_crashing(store, key, &builder),
        busy_pods::condition(store, key, signal, &builder),
    ];
    conditions.extend(signal.max_wait.as_ref().map(|max_wait| sizing::condition(max_wait, &builder)));
    conditions.extend(wakes::conditions(store, key, signal, &builder));
    conditions.extend(sleep::condition(store, key, signal, &builder));

    let problems = ["Stranded", "WakeStuck", "PodsCrashing", "NotDraining"];
    let problem = problems.into_iter().find_map(|name| Some(true_condition(&conditions, name)?.message.clone()));
    let floor = messages::why_served_differs(signal, &readers, served_depth, linger_until.as_ref(), now);
    // A problem ends with a command, which should be easy to copy.
    let why: Vec<_> = [hold, floor, problem].into_iter().flatten().collect();

    let read_at = rule.read_at().unwrap_or(now.mono);
    QueueSignalStatus {
        observed_generation: Some(signal.generation),
        state: Some(rule.state(now.mono)),
        reason: if why.is_empty() { None } else { Some(why.join("; ")) },
        served_depth: served_depth.map(count),
        desired_replicas: desired_replicas.map(count),
        sizing: signal.max_wait.as_ref().map(|max_wait| sizing::status(max_wait, rule.is_fresh(now.mono))),
        busy_pods: busy_pods::listed(signal, now),
        recovering_until,
        linger: Some(GoDuration(rule.linger().duration())),
        linger_reason: Some(rule.linger().reason().into()),
        linger_until,
        hpas: store.workloads_of(key).into_iter().map(|(hpa, _)| hpa.name.clone()).collect(),
        ready_pods: store.ready_pods(key).map(i64::from),
        sleepers: signal.sleepers.clone(),
        going_to_sleep: signal.going_to_sleep.keys().cloned().collect(),
        wakes: signal.wakes.clone(),
        conditions,
        ..signal.fresh_reading(now.mono).map(|reading| numbers(reading, read_at, now)).unwrap_or_default()
    }
}

/// Messages name these times, so one that differs from the stored one only by rounding must not change them.
fn deadline(until: Option<Instant>, stored: &Option<Time>, now: Now) -> Option<Time> {
    let until = until.map(|until| Time(now.second_of(until)));
    if is_same_time(&until, stored) { stored.clone() } else { until }
}

fn ready(signal: &Signal, builder: &ConditionBuilder) -> Condition {
    if signal.rule.is_fresh(builder.now.mono) {
        builder.condition("Ready", Some(true), "Read", "")
    } else {
        builder.condition("Ready", Some(false), reason(signal, builder.now.mono), signal.rule.stale_cause())
    }
}

fn held(signal: &Signal, why: Option<&str>, builder: &ConditionBuilder) -> Condition {
    let now = builder.now.mono;
    match why {
        Some(why) => builder.condition("Held", Some(true), reason(signal, now), why),
        None if signal.rule.state(now) == State::Fresh => builder.condition("Held", Some(false), "Fresh", ""),
        None => builder.condition("Held", Some(false), "Pinned", ""),
    }
}

fn never_seen(signal: &Signal, builder: &ConditionBuilder) -> Condition {
    if let Some(warning) = signal.never_seen() {
        builder.condition("NeverSeen", Some(true), warning.reason, &warning.message)
    } else if signal.evidence == QueueEvidence::Pushed {
        builder.condition("NeverSeen", Some(false), "Pushed", "")
    } else if signal.evidence.is_seen() || signal.has_been_read() {
        builder.condition("NeverSeen", Some(false), "Seen", "")
    } else {
        builder.condition("NeverSeen", None, "NotRead", "")
    }
}

fn kept_awake(signal: &Signal, builder: &ConditionBuilder) -> Condition {
    match signal.kept_awake() {
        Some(warning) => {
            builder.condition("KeptAwake", Some(true), warning.reason, &messages::why_kept_awake(&warning))
        }
        None if signal.has_been_read() => builder.condition("KeptAwake", Some(false), "MaySleep", ""),
        None => builder.condition("KeptAwake", None, "NotRead", ""),
    }
}

fn pods_crashing(store: &Store, key: &Key, builder: &ConditionBuilder) -> Condition {
    match store.crashing_workload(key, builder.now.mono).and_then(|it| messages::crashing(it, &key.namespace)) {
        Some(message) => builder.condition("PodsCrashing", Some(true), "Crashing", &message),
        None => builder.condition("PodsCrashing", Some(false), "NotCrashing", ""),
    }
}

fn numbers(reading: &Reading, read_at: Instant, now: Now) -> QueueSignalStatus {
    let age = reading.age.value;
    // An idle signal's status is left alone, so a rate of 0 is not worth a write.
    let rates = reading.rates.map(Rates::per_second).filter(|rates| *rates != (0.0, 0.0));
    let prefetch_limit = if reading.in_flight.least() > 0 { reading.prefetch_limit } else { None };
    let listed = listed(&reading.queues);
    let omitted = reading.queues.len() - listed.len();
    let queues = listed.into_iter().map(|queue| QueueStatus {
        name: queue.name.clone(),
        ready: count(queue.ready),
        in_flight: queue.in_flight.reported().map(count),
        due: count(queue.due),
        paused: queue.paused.then_some(true),
    });
    let warnings = reading.warnings.iter();
    QueueSignalStatus {
        depth: Some(count(reading.depth().least())),
        ready: Some(count(reading.ready.least())),
        in_flight: reading.in_flight.reported().map(count),
        due: Some(count(reading.due.least())),
        lower_bound: reading.depth().is_unread().then_some(true),
        oldest_age_seconds: age.map(|age| age.as_millis() as f64 / 1000.0),
        oldest_since: age
            .filter(|age| *age >= Duration::from_secs(1))
            .and_then(|age| read_at.checked_sub(age))
            .map(|t| Time(now.second_of(t))),
        age_kind: age.map(|_| reading.age.kind.name().into()),
        arrival_rate: rates.map(|(arrival, _)| arrival),
        processing_rate: rates.map(|(_, processing)| processing),
        prefetched: reading.prefetched.map(Count::least).filter(|items| *items > 0).map(count),
        prefetch_limit: prefetch_limit.map(|limit| i64::try_from(limit).unwrap_or(0)),
        queues: queues.collect(),
        queues_omitted: (omitted > 0).then(|| count(omitted as u64)),
        read_at: Some(Time(now.second_of(read_at))),
        warnings: warnings.map(|w| WarningStatus { reason: w.reason.into(), message: w.message.clone() }).collect(),
        ..QueueSignalStatus::default()
    }
}

fn listed(queues: &[QueueReading]) -> Vec<&QueueReading> {
    let mut listed: Vec<_> = queues.iter().collect();
    if listed.len() > MAX_QUEUES {
        // The sort is stable, so equal queues keep their places and cause no write.
        listed.sort_by_key(|it| Reverse(it.ready.saturating_add(it.in_flight.least()).saturating_add(it.due)));
        listed.truncate(DEEPEST);
    }
    listed
}

fn count(value: u64) -> i64 {
    i64::try_from(value).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_thousands_of_queues_only_the_deepest_are_listed() {
        let mut queues: Vec<_> =
            (0..5000).map(|index| QueueReading { name: index.to_string(), ..QueueReading::default() }).collect();
        (queues[4000].ready, queues[4999].in_flight) = (1, queuewake_core::Count::exactly(2));
        let names: Vec<_> = listed(&queues).into_iter().map(|queue| queue.name.as_str()).collect();
        assert_eq!((&names[..4], names.len()), (&["4999", "4000", "0", "1"][..], DEEPEST));
        assert_eq!(listed(&queues[..MAX_QUEUES]).len(), MAX_QUEUES);
    }
}
