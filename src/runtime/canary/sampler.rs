//! Turns the store into one observation.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::distribution::{Bounds, UNBOUNDED};
use super::observation::{Measurement, NotObservable, Observation};
use super::stops::Stops;
use crate::api::{Key, Now, Pin, Selector, SleepMode};
use crate::scaling::timeline::Backlog;
use crate::scaling::workload::Workload;
use crate::store::{PodStop, Signal, Store, Totals};

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// A worker may take its first item this long before its node reports that it has started.
const STATUS_LAG: Duration = Duration::from_secs(5);

/// A pod that was told to stop within this time of a scale-down was stopped by it, and not by a rollout.
const SCALE_DOWN_WITHIN: Duration = Duration::from_secs(10);

/// A pod can be gone before the scale-down is known.
const STOP_JUDGED_AFTER: Duration = Duration::from_secs(3);

/// A grace period can be long, so this many scale-downs are remembered.
const SCALE_DOWNS_KEPT: usize = 256;

/// A signal that the HPA reads, with its key.
type KeyedSignal<'a> = (&'a Key, &'a Signal);

#[derive(Default)]
pub struct Sampler {
    sampled_at: Option<Instant>,
    /// Each signal's totals at `sampled_at`.
    totals: HashMap<Key, Totals>,
    departures: Vec<Departure>,
    replicas: Option<u32>,
    /// Oldest first.
    scale_downs: Vec<Instant>,
    /// The last wait that was seen in the queue, in seconds.
    last_wait: f64,
    prefetch: Option<Prefetch>,
}

/// Items that left the queue while the workload seemed to be down.
struct Departure {
    count: u64,
    left_after: Instant,
    noticed_at: Instant,
}

/// A period in which workers hold items that they have not started.
struct Prefetch {
    since: Instant,
    /// How long the oldest item had waited by then, in seconds.
    wait_before: f64,
}

pub struct SamplerOutput {
    pub observation: Observation,
    /// Its HPA exists, and reads a metric of ours.
    pub has_hpa: bool,
    pub not_observable: Option<NotObservable>,
    pub possible_loss: Option<PossibleLoss>,
}

/// Items that left the queue while the watch showed no pod. They are lost unless a list of the pods finds one.
pub struct PossibleLoss {
    pub count: u64,
    pub pod_selector: Option<Selector>,
}

impl Sampler {
    pub fn sample(&mut self, store: &Store, hpa: &Key, now: Now) -> SamplerOutput {
        let signals = store.signals_of(hpa);
        let output = self.observe(store, hpa, &signals, now).unwrap_or_else(|| SamplerOutput {
            observation: Observation { at: now.wall, ..Observation::default() },
            has_hpa: store.workloads().get(hpa).is_some(),
            not_observable: Some(NotObservable {
                cause: format!("the metrics of HPA {} select no QueueSignal", hpa.name),
                fix: "Create the signal, or correct the HPA's selector.".into(),
            }),
            possible_loss: None,
        });
        self.sampled_at = Some(now.mono);
        self.totals = signals.iter().map(|(key, signal)| ((*key).clone(), signal.totals)).collect();
        output
    }

    /// `None` if the HPA is unknown or reads no signal.
    fn observe(&mut self, store: &Store, hpa: &Key, signals: &[KeyedSignal], now: Now) -> Option<SamplerOutput> {
        let workload = store.workloads().get(hpa)?;
        let wake_log = store.wake_log(hpa)?;
        if signals.is_empty() {
            return None;
        }
        let since = self.sampled_at.unwrap_or(now.mono);
        let stops = self.stops(workload.replicas, &wake_log.recent_stops, since, now.mono);

        let mut measurement = if wake_log.is_caught_up() && store.all_metrics_match(hpa, &workload.hpa) {
            measure(store, workload, signals, since, now.mono)
        } else {
            None
        };
        if let Some(measurement) = &mut measurement {
            measurement.finished = signals.iter().map(|(key, signal)| self.newly_finished(key, signal, now.mono)).sum();
            measurement.age.high = self.wait_with_prefetch(measurement, signals, now.mono);
        }

        if wake_log.is_down() {
            self.record_departures(store, hpa, signals, now.mono);
        }
        self.departures.retain(|departure| !wake_log.heard_of_a_pod_since(departure.left_after));
        let possible_loss = self.take_possible_loss(workload, now.mono);
        let is_stopping = workload.pods.as_ref().is_some_and(|pods| pods.stopping > 0)
            || wake_log.recent_stops.iter().any(|stop| now.mono < stop.gone_at + STOP_JUDGED_AFTER);

        let sleeps_directly = signals.iter().all(|(_, signal)| signal.sleep_mode == SleepMode::Direct);
        let names: Vec<_> = signals.iter().map(|(key, _)| key.name.as_str()).collect();
        let observation = Observation {
            at: now.wall,
            min_replicas: Some(if sleeps_directly { 0 } else { workload.hpa.min_replicas }),
            is_warm: signals.iter().any(|(_, signal)| signal.rule.warm_replicas() > 0),
            replicas: workload.replicas,
            measurement,
            wakes: wake_log.recent_wakes.clone(),
            wake_is_up: wake_log.open_wake().and_then(|wake| wake.has_been_ready()),
            target_and_signals: format!("{} {}", workload.hpa.target, names.join(",")),
            has_pending_outcome: is_stopping || !self.departures.is_empty(),
            stops,
            ..Observation::default()
        };
        Some(SamplerOutput {
            observation,
            has_hpa: true,
            not_observable: stale_signal(signals, now.mono),
            possible_loss,
        })
    }

    /// The items finished since the previous sample, if they could be counted.
    fn newly_finished(&self, key: &Key, signal: &Signal, now: Instant) -> Option<u64> {
        let before = self.totals.get(key)?;
        // An item that has left for a prefetch of unknown size may not be finished.
        let is_prefetch_unknown = signal.fresh_reading(now)?.prefetched.is_some_and(|held| held.most().is_err());
        if is_prefetch_unknown || before.uncounted != signal.totals.uncounted {
            return None;
        }
        signal.totals.finished.checked_sub(before.finished)
    }

    /// Notes the items that have left a queue since the previous sample, unless another workload may have taken them.
    fn record_departures(&mut self, store: &Store, hpa: &Key, signals: &[KeyedSignal], now: Instant) {
        for (key, signal) in signals {
            let count =
                self.totals.get(*key).map_or(0, |before| signal.totals.departed.saturating_sub(before.departed));
            if count > 0
                && store.workloads_of(key).iter().all(|(other, workload)| *other == hpa || workload.is_asleep())
            {
                self.departures.push(Departure { count, left_after: signal.totals.departed_after, noticed_at: now });
            }
        }
    }

    /// Takes the departures that no late pod status can explain any more.
    fn take_possible_loss(&mut self, workload: &Workload, now: Instant) -> Option<PossibleLoss> {
        let overdue = self.departures.extract_if(.., |departure| now >= departure.noticed_at + STATUS_LAG);
        let count = overdue.map(|departure| departure.count).fold(0, u64::saturating_add);
        if count == 0 { None } else { Some(PossibleLoss { count, pod_selector: workload.selector.clone() }) }
    }

    /// The stops that scale-downs caused, among those that have come due since the previous sample.
    fn stops(&mut self, replicas: Option<u32>, all: &[PodStop], since: Instant, now: Instant) -> Stops {
        if replicas.is_some() && replicas < self.replicas {
            self.scale_downs.drain(..self.scale_downs.len().saturating_sub(SCALE_DOWNS_KEPT - 1));
            self.scale_downs.push(now);
        }
        self.replicas = replicas.or(self.replicas);
        let mut stops = Stops::default();
        for stop in all.iter().filter(|stop| (since..now).contains(&(stop.gone_at + STOP_JUDGED_AFTER))) {
            let is_near = |at: &Instant| (*at).max(stop.told_at) - (*at).min(stop.told_at) <= SCALE_DOWN_WITHIN;
            if replicas == Some(0) || self.scale_downs.iter().any(is_near) {
                stops.count(stop);
            }
        }
        stops
    }

    /// The upper bound of the oldest item's wait. An item in a worker's prefetch has not begun to run.
    fn wait_with_prefetch(&mut self, measurement: &Measurement, signals: &[KeyedSignal], now: Instant) -> f64 {
        let mut least_held = 0;
        let mut most_held = 0;
        let mut is_unseen = false;
        for (_, signal) in signals {
            let Some(prefetched) = signal.fresh_reading(now).and_then(|reading| reading.prefetched) else { continue };
            least_held = prefetched.least().saturating_add(least_held);
            match prefetched.most() {
                Ok(most) => most_held = most.saturating_add(most_held),
                // Also at zero, since a broker's statistics may show only late how the work was taken.
                Err(_) => is_unseen |= signal.rule.linger().active_at().is_some(),
            }
        }
        // Each pod is running one of the items in flight.
        let is_prefetching = least_held > 0 || most_held > measurement.replicas.into();
        if is_prefetching {
            self.prefetch.get_or_insert(Prefetch { since: now, wait_before: self.last_wait.max(measurement.age.high) });
        } else {
            self.prefetch = None;
        }
        self.last_wait = measurement.age.high;
        let held =
            self.prefetch.as_ref().map_or(0.0, |it| it.wait_before + (now - it.since + SAMPLE_INTERVAL).as_secs_f64());
        if is_unseen { UNBOUNDED } else { measurement.age.high.max(held).min(UNBOUNDED) }
    }
}

fn stale_signal(signals: &[KeyedSignal], now: Instant) -> Option<NotObservable> {
    let (key, _) = signals.iter().find(|(_, signal)| signal.rule.was_tried() && !signal.rule.is_fresh(now))?;
    Some(NotObservable {
        cause: format!("QueueSignal {} is stale", key.name),
        fix: format!("Run `queuewake status {}` to see the cause, and fix it.", key.name),
    })
}

/// `None` unless the replicas are known and every signal has a fresh, complete reading.
fn measure(
    store: &Store,
    workload: &Workload,
    signals: &[KeyedSignal],
    since: Instant,
    now: Instant,
) -> Option<Measurement> {
    let replicas = workload.replicas?;
    let has_condition = workload.hpa.scaled_to_zero.unwrap_or(store.hpa_wakes_any_zero());
    let will_wake = if workload.hpa.min_replicas > 0 { workload.is_sleeper } else { has_condition };
    let mut measurement =
        Measurement { replicas, scaled_to_zero: replicas == 0 && will_wake, ..Measurement::default() };
    for (_, signal) in signals {
        let reading = signal.fresh_reading(now)?;
        let read_at = signal.rule.read_at()?;
        if reading.depth().is_unread() {
            return None;
        }
        // The oldest item may have gone on waiting since the reading, and may until the next observation.
        let unseen = now.saturating_duration_since(read_at) + SAMPLE_INTERVAL;
        let high = reading.age.wait.most().map_or(UNBOUNDED, |bound| (bound + unseen).as_secs_f64());
        measurement.age = measurement.age.max(Bounds { low: reading.age.wait.least().as_secs_f64(), high });
        measurement.depth = measurement.depth.saturating_add(reading.depth().least());
        measurement.waiting |= signal.backlog(now) == Backlog::Waiting;
        measurement.busy |= reading.has_work() || signal.rule.linger().active_at() > Some(since);
        let sleeps_after =
            signal.rule.linger().duration() + signal.sleep_after.unwrap_or(workload.hpa.scale_down_window);
        let never_sleeps = signal.kept_awake().is_some()
            || signal.rule.policy().pin == Some(Pin::Awake)
            || signal.rule.warm_replicas() > 0;
        measurement.sleeps_after =
            measurement.sleeps_after.max(if never_sleeps { UNBOUNDED } else { sleeps_after.as_secs_f64() });
        measurement.is_unseen |= signal.rule.linger().is_unseen();
    }
    Some(measurement)
}
