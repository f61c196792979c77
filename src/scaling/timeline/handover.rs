//! Two replicas each time the same wake. When the Lease changes hands, the two records become one.

use super::measures::rounded;
use crate::api::{Timeline, Trigger, WakeRecord};

/// How far two nodes' clocks are taken to differ, in seconds.
const SKEW: f64 = 2.0;

/// A wake that creates no pod is noticed only at the HPA's next sync.
const NOTICED_WITHIN: f64 = 20.0;

/// The last leader's record of the wake that this replica recorded as `ours`.
pub fn find_same_wake<'a, S>(ours: &WakeRecord, stored: &'a [(S, WakeRecord)]) -> Option<&'a (S, WakeRecord)> {
    // What was raised before the workload fell asleep is an earlier wake.
    let earliest = ours.slept_seconds.map_or(SKEW, |slept| slept.min(NOTICED_WITHIN));
    let near = stored.iter().filter(|(_, theirs)| (-SKEW..=earliest).contains(&lag(ours, theirs)));
    near.min_by(|a, b| lag(ours, &a.1).abs().total_cmp(&lag(ours, &b.1).abs()))
}

/// How much later this replica dated the wake, in seconds.
pub(super) fn lag(ours: &WakeRecord, theirs: &WakeRecord) -> f64 {
    ours.raised_at.0.duration_since(theirs.raised_at.0).as_secs_f64()
}

/// Their record, with the steps and the end that only this replica saw.
pub(super) fn merge(ours: &WakeRecord, theirs: &WakeRecord) -> WakeRecord {
    if theirs.has_ended() {
        return theirs.clone();
    }
    let shift = lag(ours, theirs).max(0.0);
    let mine = ours.timeline;
    let kept = theirs.timeline;
    let step = |kept: Option<f64>, mine: Option<f64>| kept.or(mine.map(|at| rounded(at + shift)));
    // Only the replica that wrote `/scale` knows that it did, and why.
    let raiser = if ours.trigger == Trigger::Direct { ours } else { theirs };
    WakeRecord {
        trigger: raiser.trigger,
        outcome: ours.outcome,
        stuck: ours.stuck.clone(),
        image_pull_seconds: theirs.image_pull_seconds.or(ours.image_pull_seconds),
        timeline: Timeline {
            pod_created: step(kept.pod_created, mine.pod_created),
            gates_removed: step(kept.gates_removed, mine.gates_removed),
            scheduled: step(kept.scheduled, mine.scheduled),
            initialized: step(kept.initialized, mine.initialized),
            started: step(kept.started, mine.started),
            ready: step(kept.ready, mine.ready),
            first_work: step(kept.first_work, mine.first_work),
            ..raiser.timeline
        },
        ..theirs.clone()
    }
}
