//! A JobWaker's status, and the Events for a change in it.

use super::plan::{Blocked, JobState, Planner, QueueView};
use crate::api::{ConditionBuilder, JobWakerStatus, Stuck, WAKER_LABEL, WakeRecord, true_condition};
use crate::k8s::{Event, ended_wakes};

pub const NOT_ALLOWED: &str = "queuewake may not read or patch Jobs: set the chart value rbac.jobs=true";

/// What a look at the Jobs found.
pub struct Observed<'a> {
    pub name: &'a str,
    pub planner: &'a Planner<'a>,
    pub foreign: u32,
    pub blocked: Option<&'a Blocked>,
    /// A Job is about to be written.
    pub acts: bool,
    pub wakes: Vec<WakeRecord>,
    pub stuck: Option<(String, Stuck)>,
}

pub fn render(found: Observed, builder: &ConditionBuilder) -> JobWakerStatus {
    let Observed { name, planner, foreign, blocked, acts, wakes, stuck } = found;
    let spec = planner.spec;
    let signal = &spec.signal;
    let active = planner.count(JobState::Active);
    let waiting = planner.count(JobState::Waiting);
    let unready =
        |reason, why: &str| builder.condition("Ready", Some(false), reason, &format!("no Job is resumed: {why}"));
    let ready = match planner.queue {
        QueueView::NoSignal => unready("NoSignal", &format!("this namespace has no QueueSignal {signal}")),
        QueueView::Stale => unready("Stale", &format!("QueueSignal {signal} is stale, and its status says why")),
        QueueView::Pinned => unready("Pinned", &format!("QueueSignal {signal} has pin: Asleep")),
        QueueView::Fresh(_) | QueueView::Outdated(_) => builder.condition("Ready", Some(true), "Ready", ""),
    };
    let blocked = match (blocked, true_condition(builder.before, "Blocked")) {
        (Some(blocked), _) => builder.condition("Blocked", Some(true), blocked.reason, &blocked.message),
        // Another try is no success yet.
        (None, Some(was)) if acts => builder.condition("Blocked", Some(true), &was.reason, &was.message),
        (None, _) => builder.condition("Blocked", Some(false), "NotBlocked", ""),
    };
    let wanted = planner.queue.wanted(spec);
    let unserved = planner.queue.depth().map(|depth| match waiting == 0 && wanted > Some(active) {
        true => depth.saturating_sub(u64::from(active) * u64::from(spec.depth_per_job)),
        false => 0,
    });
    let starved = match unserved {
        // The Job that has just ended may have left nothing.
        Some(1..)
            if matches!(planner.queue, QueueView::Fresh(_)) || true_condition(builder.before, "Starved").is_some() =>
        {
            let fix = format!("create a suspended Job with the label {WAKER_LABEL}={name}");
            builder.condition(
                "Starved",
                Some(true),
                "NoJobLeft",
                &format!("work waits and no Job is left to resume: {fix}"),
            )
        }
        Some(_) => builder.condition("Starved", Some(false), "NotStarved", ""),
        None => builder.condition("Starved", None, "DepthUnknown", ""),
    };
    let stuck = match stuck {
        Some((job, stuck)) => {
            builder.condition("WakeStuck", Some(true), &stuck.reason, &format!("Job {job} is stuck: {}", stuck.message))
        }
        None => builder.condition("WakeStuck", Some(false), "NotStuck", ""),
    };
    let conditions = vec![ready, blocked, starved, stuck];
    JobWakerStatus {
        observed_generation: Some(builder.generation),
        message: conditions.iter().map(|it| it.message.clone()).find(|message| !message.is_empty()),
        wanted,
        active: Some(active),
        waiting: Some(waiting),
        foreign: Some(foreign).filter(|foreign| *foreign > 0),
        unserved_depth: unserved.map(|depth| depth.try_into().unwrap_or(i64::MAX)),
        jobs: planner.ledger.to_vec(),
        wakes,
        conditions,
    }
}

/// The status while the Jobs cannot be seen. The ledger is kept for when they can.
pub fn without_jobs(
    before: &JobWakerStatus,
    reason: &str,
    message: &str,
    builder: &ConditionBuilder,
) -> JobWakerStatus {
    let unknown = ["Blocked", "Starved", "WakeStuck"].map(|name| builder.condition(name, None, reason, ""));
    JobWakerStatus {
        observed_generation: Some(builder.generation),
        message: Some(message.into()),
        jobs: before.jobs.clone(),
        wakes: before.wakes.clone(),
        conditions: [builder.condition("Ready", Some(false), reason, message)].into_iter().chain(unknown).collect(),
        ..JobWakerStatus::default()
    }
}

pub fn events(before: &JobWakerStatus, after: &JobWakerStatus) -> Vec<Event> {
    let troubles = ["Blocked", "Starved", "WakeStuck"].into_iter().filter_map(|name| {
        let now = true_condition(&after.conditions, name)?;
        let is_new = true_condition(&before.conditions, name).is_none_or(|was| was.reason != now.reason);
        is_new.then(|| Event::warning(name, &now.message))
    });
    troubles.chain(ended_wakes(&before.wakes, &after.wakes)).collect()
}
