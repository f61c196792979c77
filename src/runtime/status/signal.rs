//! The status of a QueueSignal, how it differs from the stored one, and the Events that mark a change.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use queuewake_core::{Count, MAX_QUEUES, QueueReading, Rates, Reading, Warning};

use super::wakes;
use crate::api::{
    Conditions, GoDuration, Key, Metric, Now, Pin, QueueSignalStatus, QueueStatus, State, WarningStatus, true_condition,
};
use crate::k8s::Event;
use crate::scaling::rule::{Floor, Reader, Trace, answer};
use crate::store::{Signal, Store};

/// Brokers stamp items in whole seconds, so the start of one wait seems to move by about this much.
const SAME_WAIT: i64 = 2;

/// A pattern can match thousands of queues, which would not fit in an object. Then this many are listed.
const DEEPEST: usize = 20;

/// How a new status differs from the stored one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    None,
    Numbers,
    State,
}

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

pub fn render(world: &Store, key: &Key, signal: &Signal, now: Now) -> QueueSignalStatus {
    let (rule, labels, workloads) = (&signal.rule, signal.labels(key), &world.workloads);
    let (state, reason) = (rule.state(now.mono), reason(signal, now.mono));
    let readers = workloads.readers(&[labels], Metric::Depth, None);
    let served = answer(&[(&key.name, rule)], Metric::Depth, &readers, now).ok();
    let hold = why_held(signal, &readers, now.mono);
    let served_depth = served.and_then(|items| Some(items.first()?.value.whole()));
    let floor = why_not_the_reading(signal, &readers, served_depth, now.mono);

    let conditions = Conditions { before: &signal.stored.status.conditions, generation: signal.generation, now };
    let ready = match state {
        State::Stale => conditions.make("Ready", Some(false), reason, rule.stale_cause()),
        _ => conditions.make("Ready", Some(true), "Read", ""),
    };
    let held_reason = if state != State::Fresh && hold.is_none() { "Pinned" } else { reason };
    let held = conditions.make("Held", Some(hold.is_some()), held_reason, hold.as_deref().unwrap_or_default());
    let never_seen = match signal.never_seen() {
        None => conditions.make("NeverSeen", None, "NotRead", ""),
        Some(None) if signal.trace == Trace::Pushed => conditions.make("NeverSeen", Some(false), "Pushed", ""),
        Some(None) => conditions.make("NeverSeen", Some(false), "Seen", ""),
        Some(Some(warning)) => conditions.make("NeverSeen", Some(true), warning.reason, &warning.message),
    };

    let kept_awake = match signal.kept_awake() {
        Some(warning) => conditions.make("KeptAwake", Some(true), warning.reason, &why_kept_awake(&warning)),
        None if signal.reading.is_none() => conditions.make("KeptAwake", None, "NotRead", ""),
        None => conditions.make("KeptAwake", Some(false), "MaySleep", ""),
    };

    let crashes = world.crashes(key, now.mono);
    let crashing = match &crashes {
        Some(message) => conditions.make("PodsCrashing", Some(true), "Crashing", message),
        None => conditions.make("PodsCrashing", Some(false), "NotCrashing", ""),
    };

    let reading = signal.fresh_reading(now.mono);
    let read_at = rule.read_at().unwrap_or(now.mono);
    let of_wakes = wakes::conditions(world, key, signal, &conditions, now.mono);
    let trouble =
        ["Stranded", "WakeStuck"].into_iter().find_map(|name| Some(true_condition(&of_wakes, name)?.message.as_str()));
    let why = [hold.as_deref(), trouble.or(crashes.as_deref()), floor.as_deref()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("; ");
    QueueSignalStatus {
        observed_generation: Some(signal.generation),
        state: Some(state),
        reason: Some(why).filter(|why| !why.is_empty()),
        served_depth: served_depth.map(count),
        recovering_until: rule.recovering_until(now.mono).map(|until| Time(now.second_of(until))),
        linger: Some(GoDuration(rule.linger().duration())),
        linger_reason: Some(rule.linger().reason().into()),
        linger_until: rule
            .lingers_until(&readers, now.mono)
            .filter(|_| !signal.has_work(now.mono))
            .map(|t| Time(now.second_of(t))),
        hpas: workloads.of_signal(labels).into_iter().map(|(hpa, _)| hpa.name.clone()).collect(),
        ready_pods: world.ready_pods(key).map(i64::from),
        sleepers: signal.sleepers.clone(),
        wakes: signal.wakes.clone(),
        conditions: [ready, held, never_seen, kept_awake, crashing].into_iter().chain(of_wakes).collect(),
        ..reading.map(|reading| numbers(reading, read_at, now)).unwrap_or_default()
    }
}

fn numbers(reading: &Reading, read_at: Instant, now: Now) -> QueueSignalStatus {
    let (age, rates) = (reading.age.value, reading.rates.map(Rates::per_second));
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
        // An idle signal's status is left alone, so a rate of 0 is not worth a write.
        arrival_rate: rates.filter(|rates| *rates != (0.0, 0.0)).map(|(arrival, _)| arrival),
        processing_rate: rates.filter(|rates| *rates != (0.0, 0.0)).map(|(_, processing)| processing),
        prefetched: reading.prefetched.map(Count::least).filter(|items| *items > 0).map(count),
        prefetch_limit: reading
            .prefetch_limit
            .filter(|_| reading.in_flight.least() > 0)
            .map(|limit| i64::try_from(limit).unwrap_or(0)),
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

fn why_held(signal: &Signal, readers: &[Reader], now: Instant) -> Option<String> {
    let rule = &signal.rule;
    if !rule.is_held(now) {
        None
    } else if !rule.is_fresh(now) {
        let unseen = readers.iter().any(Reader::is_asleep) && rule.floor(readers, now).is_none();
        let risk = if unseen { "; the workload is at zero, and work may be waiting unseen" } else { "" };
        Some(format!("{}{risk}", rule.stale_cause()))
    } else if rule.is_incomplete(now) {
        Some("a part of the queues was not read, so scale-down waits for a whole read".into())
    } else if let (None, Some(hpa)) = (rule.recovering_until(now), rule.blind_hpa()) {
        Some(format!("HPA {hpa} is failing to get this metric, and its scale-down will wait for as long"))
    } else {
        Some("scale-down waits until a blind period is made up for".into())
    }
}

fn why_not_the_reading(signal: &Signal, readers: &[Reader], served: Option<u64>, now: Instant) -> Option<String> {
    if signal.rule.policy().pin == Some(Pin::Asleep) {
        return Some("pin: Asleep serves 0, whatever waits".into());
    }
    let read = signal.fresh_reading(now).map(|reading| reading.depth().least());
    let is_raised = read.zip(served).is_some_and(|(read, served)| served > read);
    let why = match signal.rule.floor(readers, now) {
        Some(Floor::Pinned) => "pin: Awake serves at least 1",
        Some(Floor::Requested) => "`queuewake wake` has asked for a replica for a while, so at least 1 is served",
        Some(Floor::FailedCanary) => "a CanaryPolicy has failed, and its KeepAwake serves at least 1",
        Some(Floor::KeepOne) => "whenStale: KeepOne serves 1",
        Some(Floor::KeptAwake) => return signal.kept_awake().as_ref().map(why_kept_awake),
        Some(Floor::Woken) => "1 is served until the HPA has seen the replica that was woken",
        Some(Floor::Unread) => "1 is served because what has been unread for maxSampleAge may be work",
        Some(Floor::Peak) => {
            "a hold has just ended, and its highest reading is served for a moment more, so that replicas fall no sooner"
        }
        None if is_raised && signal.rule.has_long_job => {
            "a task has run for longer than its pod's grace period, and would be lost with it, so all replicas stay"
        }
        Some(Floor::Linger) | None if is_raised && signal.rule.linger().is_unseen() => {
            let linger = GoDuration(signal.rule.linger().duration());
            return Some(format!(
                "running jobs cannot be seen, so workers stay for {linger} after a job may have begun; spec.linger \
                 says how long the longest job takes"
            ));
        }
        Some(Floor::Linger) => "1 is served because there was work or traffic within linger",
        None => {
            // The 1 of `whenMissing: Wake` would pass for a backlog.
            let mut warnings = signal.fresh_reading(now)?.warnings.iter();
            &warnings.find(|warning| warning.reason == "QueueMissing")?.message
        }
    };
    Some(why.into())
}

fn why_kept_awake(Warning { reason, message, .. }: &Warning) -> String {
    format!("one worker stays up: {message}. To let it sleep anyway, set spec.sleepDespite: [{reason}]")
}

fn count(value: u64) -> i64 {
    i64::try_from(value).unwrap_or(i64::MAX)
}

pub fn difference(stored: &QueueSignalStatus, new: &QueueSignalStatus) -> Difference {
    let near = |a: &Option<Time>, b: &Option<Time>| match (a, b) {
        (Some(a), Some(b)) => (a.0.as_second() - b.0.as_second()).abs() <= SAME_WAIT,
        _ => a == b,
    };
    let wakes = |status: &QueueSignalStatus| {
        status.wakes.iter().map(|wake| (wake.raised_at.0, wake.outcome)).collect::<Vec<_>>()
    };
    // A restart takes its linger from these. Going quiet is written slowly, so this cannot flap.
    let busy = |status: &QueueSignalStatus| status.depth > Some(0) || status.linger_until.is_some();
    if (&stored.conditions, stored.state, &stored.hpas) != (&new.conditions, new.state, &new.hpas)
        || stored.sleepers != new.sleepers
        || (busy(new) && !busy(stored))
        || wakes(stored) != wakes(new)
        || !near(&stored.recovering_until, &new.recovering_until)
    {
        return Difference::State;
    }
    // One item that goes on waiting is no change: `oldestSince` ages by itself.
    let timeless = |status: &QueueSignalStatus| QueueSignalStatus {
        read_at: None,
        oldest_age_seconds: None,
        oldest_since: None,
        recovering_until: None,
        linger_until: None,
        ..status.clone()
    };
    if timeless(stored) == timeless(new)
        && near(&stored.oldest_since, &new.oldest_since)
        && near(&stored.linger_until, &new.linger_until)
    {
        Difference::None
    } else {
        Difference::Numbers
    }
}

/// The Events for a write that takes the status from `before` to `after`.
pub fn notices(before: &QueueSignalStatus, after: &QueueSignalStatus) -> Vec<Event> {
    let notice = match (true_condition(&before.conditions, "Held"), true_condition(&after.conditions, "Held")) {
        (was, Some(held)) if was.is_none_or(|was| was.reason != held.reason) => Some(match after.state {
            Some(State::Stale) => Event::warning("Held", &held.message),
            _ => Event::normal("Recovering", &held.message),
        }),
        (Some(_), None) => Some(Event::normal("HoldEnded", "the metrics are served again, and replicas may fall")),
        _ => None,
    };
    let kept_awake =
        match (true_condition(&before.conditions, "KeptAwake"), true_condition(&after.conditions, "KeptAwake")) {
            (was, Some(kept)) if was.is_none_or(|was| was.reason != kept.reason) => {
                Some(Event::warning("KeptAwake", &kept.message))
            }
            _ => None,
        };
    notice.into_iter().chain(kept_awake).chain(wakes::notices(before, after)).collect()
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
