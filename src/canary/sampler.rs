//! Turns the store into one observation.

use std::time::{Duration, Instant};

use super::observation::{Observation, Sight};
use super::spread::{Bounds, UNBOUNDED};
use crate::clock::Now;
use crate::resources::Key;
use crate::selector::Selector;
use crate::store::{Signal, World};
use crate::timeline::Backlog;
use crate::workloads::Workload;

pub const EVERY: Duration = Duration::from_secs(1);

/// A worker may take its first item this long before its node reports that it has started.
const STATUS_LAG: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Sampler {
    sampled_at: Option<Instant>,
    /// Each signal's count of items that have left it, as of then.
    departed: Vec<(Key, u64)>,
    suspects: Vec<Suspect>,
}

/// Items that left the queue while the workload seemed to be down.
struct Suspect {
    count: u64,
    left_after: Instant,
    noticed: Instant,
}

pub struct Sample {
    pub observation: Observation,
    /// Why the workload cannot be observed at all.
    pub waits_for: Option<String>,
    /// Items that left while no pod was heard of, and the selector by which to make sure that none ran.
    pub suspects: Option<(u64, Option<Selector>)>,
}

impl Sampler {
    pub fn sample(&mut self, world: &World, hpa: &Key, now: Now) -> Sample {
        let keys = world.signals_of(hpa);
        let signals: Vec<_> = keys.iter().filter_map(|key| world.signals.get_key_value(key)).collect();
        let since = self.sampled_at.replace(now.mono).unwrap_or(now.mono);
        let before = std::mem::replace(
            &mut self.departed,
            signals.iter().map(|(key, signal)| ((*key).clone(), signal.departed)).collect(),
        );
        let mut observation = Observation { at: now.wall, ..Observation::default() };
        let (Some(workload), Some(timeline), false) =
            (world.workloads.get(hpa), world.timelines.get(hpa), signals.is_empty())
        else {
            let waits_for = Some(format!("HPA {} does not exist, or reads no QueueSignal", hpa.name));
            return Sample { observation, waits_for, suspects: None };
        };
        observation.min_replicas = Some(workload.hpa.min_replicas);
        observation.wakes = timeline.journal.clone();
        observation.wake_is_up = timeline.tracker.wake.as_ref().and_then(|wake| wake.has_been_ready());
        let names: Vec<_> = keys.iter().map(|key| key.name.as_str()).collect();
        observation.subject = format!("{} {}", workload.hpa.target, names.join(","));
        let all_match = workload.hpa.metrics.iter().all(|it| !world.selected(&hpa.namespace, &it.route).is_empty());
        if timeline.is_caught_up() && all_match {
            observation.sight = sight(world, workload, &signals, since, now.mono);
        }
        let stale = signals.iter().find(|(_, signal)| signal.rule.was_tried() && !signal.rule.is_fresh(now.mono));

        for (key, signal) in &signals {
            let count = before
                .iter()
                .find(|(known, _)| known == *key)
                .map_or(0, |(_, was)| signal.departed.saturating_sub(*was));
            let others = world.workloads.of_signal(signal.labels(key));
            if count > 0 && timeline.is_down() && others.iter().all(|(other, it)| *other == hpa || it.is_asleep()) {
                self.suspects.push(Suspect { count, left_after: signal.departed_after, noticed: now.mono });
            }
        }
        self.suspects.retain(|suspect| !timeline.heard_of_a_pod_since(suspect.left_after));
        let ripe = self.suspects.extract_if(.., |suspect| now.mono >= suspect.noticed + STATUS_LAG);
        let left = ripe.fold(0, |sum, suspect| suspect.count.saturating_add(sum));
        observation.doubt = !self.suspects.is_empty();
        Sample {
            observation,
            waits_for: stale.map(|(key, _)| format!("QueueSignal {} is stale", key.name)),
            suspects: (left > 0).then(|| (left, workload.selector.clone())),
        }
    }
}

fn sight(
    world: &World,
    workload: &Workload,
    signals: &[(&Key, &Signal)],
    since: Instant,
    now: Instant,
) -> Option<Sight> {
    let replicas = workload.replicas?;
    let has_condition = workload.hpa.scaled_to_zero.unwrap_or(world.wakes_any_sleeper);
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
        sight.sleeps_after = sight.sleeps_after.max(sleeps_after.as_secs_f64());
    }
    Some(sight)
}
