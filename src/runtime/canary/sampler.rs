//! Turns the store into one observation.

use std::time::{Duration, Instant};

use super::observation::{Blocked, Observation, Sight};
use super::spread::{Bounds, UNBOUNDED};
use super::stops::Stops;
use crate::api::{Key, Now, Pin, Selector};
use crate::scaling::timeline::Backlog;
use crate::scaling::workload::Workload;
use crate::store::{PodStop, Signal, Store, Totals};

pub const EVERY: Duration = Duration::from_secs(1);

/// A worker may take its first item this long before its node reports that it has started.
const STATUS_LAG: Duration = Duration::from_secs(5);

/// A pod that was told to stop this near to a fall of the replicas went because of it, and not in a rollout.
const SCALE_DOWN_WITHIN: Duration = Duration::from_secs(10);

/// A pod can be gone before the fall of the replicas is known.
const STOP_JUDGED_AFTER: Duration = Duration::from_secs(3);

/// A grace period can be long, so this many falls are kept.
const FALLS_KEPT: usize = 256;

#[derive(Default)]
pub struct Sampler {
    sampled_at: Option<Instant>,
    /// Each signal's counts, as of then.
    counts: Vec<(Key, Totals)>,
    suspects: Vec<Suspect>,
    replicas: Option<u32>,
    /// When the replicas fell, oldest first.
    falls: Vec<Instant>,
    /// The last wait that was seen in the queue, in seconds...
    last_wait: f64,
    /// ...and what it was when workers last began to hold items in their prefetch, with the time.
    prefetching: Option<(f64, Instant)>,
}

/// Items that left the queue while the workload seemed to be down.
struct Suspect {
    count: u64,
    left_after: Instant,
    noticed: Instant,
}

pub struct Sample {
    pub observation: Observation,
    /// Its HPA exists, and reads a metric of ours.
    pub has_hpa: bool,
    pub waits_for: Option<Blocked>,
    /// Items that left while no pod was heard of, and the selector by which to make sure that none ran.
    pub suspects: Option<(u64, Option<Selector>)>,
}

impl Sampler {
    pub fn sample(&mut self, store: &Store, hpa: &Key, now: Now) -> Sample {
        let signals = store.signals_of(hpa);
        let since = self.sampled_at.replace(now.mono).unwrap_or(now.mono);
        let before = std::mem::replace(
            &mut self.counts,
            signals.iter().map(|(key, signal)| ((*key).clone(), signal.totals)).collect(),
        );
        let before = |key: &Key| before.iter().find(|(known, _)| known == key).map(|(_, counts)| *counts);
        let mut observation = Observation { at: now.wall, ..Observation::default() };
        let (Some(workload), Some(timeline), false) =
            (store.workloads().get(hpa), store.wake_log(hpa), signals.is_empty())
        else {
            let waits_for = Some(Blocked {
                cause: format!("the metrics of HPA {} select no QueueSignal", hpa.name),
                fix: "Create the signal, or correct the HPA's selector.".into(),
            });
            return Sample { observation, has_hpa: store.workloads().get(hpa).is_some(), waits_for, suspects: None };
        };
        observation.replicas = workload.replicas;
        observation.stops = self.stops(workload.replicas, &timeline.recent_stops, since, now.mono);
        observation.min_replicas = Some(workload.hpa.min_replicas);
        observation.wakes = timeline.recent_wakes.clone();
        observation.wake_is_up = timeline.open_wake().and_then(|wake| wake.has_been_ready());
        let names: Vec<_> = signals.iter().map(|(key, _)| key.name.as_str()).collect();
        observation.subject = format!("{} {}", workload.hpa.target, names.join(","));
        let all_match = workload.hpa.metrics.iter().all(|it| !store.selected(&hpa.namespace, &it.route).is_empty());
        if timeline.is_caught_up() && all_match {
            observation.sight = sight(store, workload, &signals, since, now.mono);
        }
        if let Some(sight) = &mut observation.sight {
            let finished = |(key, signal): &(&Key, &Signal)| {
                let was = before(key).filter(|was| was.uncounted == signal.totals.uncounted)?;
                // What has left for a buffer that cannot be seen is not finished.
                signal.fresh_reading(now.mono).filter(|it| it.prefetched.is_none_or(|held| held.most().is_ok()))?;
                signal.totals.finished.checked_sub(was.finished)
            };
            sight.finished = signals.iter().map(finished).sum();
            sight.age.high = self.wait_with_prefetch(sight, &signals, now.mono);
        }
        let stale = signals.iter().find(|(_, signal)| signal.rule.was_tried() && !signal.rule.is_fresh(now.mono));

        for (key, signal) in &signals {
            let count = before(key).map_or(0, |was| signal.totals.departed.saturating_sub(was.departed));
            let others = store.workloads_of(key);
            if count > 0 && timeline.is_down() && others.iter().all(|(other, it)| *other == hpa || it.is_asleep()) {
                self.suspects.push(Suspect { count, left_after: signal.totals.departed_after, noticed: now.mono });
            }
        }
        self.suspects.retain(|suspect| !timeline.heard_of_a_pod_since(suspect.left_after));
        let ripe = self.suspects.extract_if(.., |suspect| now.mono >= suspect.noticed + STATUS_LAG);
        let left = ripe.fold(0, |sum, suspect| suspect.count.saturating_add(sum));
        let is_stopping = workload.pods.as_ref().is_some_and(|pods| pods.stopping > 0)
            || timeline.recent_stops.iter().any(|stop| now.mono < stop.gone_at + STOP_JUDGED_AFTER);
        observation.doubt = is_stopping || !self.suspects.is_empty();
        Sample {
            observation,
            has_hpa: true,
            waits_for: stale.map(|(key, _)| Blocked {
                cause: format!("QueueSignal {} is stale", key.name),
                fix: format!("Run `queuewake status {}` for the cause, and mend it.", key.name),
            }),
            suspects: (left > 0).then(|| (left, workload.selector.clone())),
        }
    }

    /// The stops that scale-downs caused, among those that have come due since the sample before.
    fn stops(&mut self, replicas: Option<u32>, all: &[PodStop], since: Instant, now: Instant) -> Stops {
        if replicas.is_some() && replicas < self.replicas {
            self.falls.drain(..self.falls.len().saturating_sub(FALLS_KEPT - 1));
            self.falls.push(now);
        }
        self.replicas = replicas.or(self.replicas);
        let mut stops = Stops::default();
        for stop in all.iter().filter(|stop| (since..now).contains(&(stop.gone_at + STOP_JUDGED_AFTER))) {
            let is_near = |fall: &Instant| (*fall).max(stop.told_at) - (*fall).min(stop.told_at) <= SCALE_DOWN_WITHIN;
            if replicas == Some(0) || self.falls.iter().any(is_near) {
                stops.count(stop);
            }
        }
        stops
    }

    /// The upper bound of the oldest item's wait. An item in a worker's prefetch has not begun to run.
    fn wait_with_prefetch(&mut self, sight: &Sight, signals: &[(&Key, &Signal)], now: Instant) -> f64 {
        let (mut known, mut perhaps, mut is_unseen) = (0, 0, false);
        for (_, signal) in signals {
            let Some(prefetched) = signal.fresh_reading(now).and_then(|reading| reading.prefetched) else { continue };
            known = prefetched.least().saturating_add(known);
            match prefetched.most() {
                Ok(most) => perhaps = most.saturating_add(perhaps),
                // Also at zero, since a broker's statistics may show only late how the work was taken.
                Err(_) => is_unseen |= signal.rule.linger().active_at().is_some(),
            }
        }
        // Each pod is running one of the items in flight.
        let is_prefetching = known > 0 || perhaps > sight.replicas.into();
        let last_wait = std::mem::replace(&mut self.last_wait, sight.age.high);
        self.prefetching = is_prefetching.then(|| self.prefetching.unwrap_or((last_wait.max(sight.age.high), now)));
        let held = self.prefetching.map_or(0.0, |(wait, since)| wait + (now - since + EVERY).as_secs_f64());
        if is_unseen { UNBOUNDED } else { sight.age.high.max(held).min(UNBOUNDED) }
    }
}

fn sight(
    store: &Store,
    workload: &Workload,
    signals: &[(&Key, &Signal)],
    since: Instant,
    now: Instant,
) -> Option<Sight> {
    let replicas = workload.replicas?;
    let has_condition = workload.hpa.scaled_to_zero.unwrap_or(store.hpa_wakes_any_zero());
    let mut sight = Sight { replicas, scaled_to_zero: replicas == 0 && has_condition, ..Sight::default() };
    for (_, signal) in signals {
        let (reading, read_at) = (signal.fresh_reading(now)?, signal.rule.read_at()?);
        // What was not read is no evidence.
        if reading.depth().is_unread() {
            return None;
        }
        // The oldest item may have gone on waiting since the reading, and may until the next observation.
        let unseen = now.saturating_duration_since(read_at) + EVERY;
        let high = reading.age.wait.most().map_or(UNBOUNDED, |bound| (bound + unseen).as_secs_f64());
        sight.age = sight.age.max(Bounds { low: reading.age.wait.least().as_secs_f64(), high });
        sight.depth = sight.depth.saturating_add(reading.depth().least());
        sight.waiting |= signal.backlog(now) == Backlog::Waiting;
        sight.busy |= reading.has_work() || signal.rule.linger().active_at() > Some(since);
        let sleeps_after = signal.rule.linger().duration() + workload.hpa.scale_down_window;
        let never_sleeps = signal.kept_awake().is_some() || signal.rule.policy().pin == Some(Pin::Awake);
        sight.sleeps_after = sight.sleeps_after.max(if never_sleeps { UNBOUNDED } else { sleeps_after.as_secs_f64() });
        sight.is_unseen |= signal.rule.linger().is_unseen();
    }
    Some(sight)
}
