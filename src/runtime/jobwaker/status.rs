//! A JobWaker's status, and the Events for a change in it.

use super::plan::{Blocked, JobState, Planner, QueueView};
use crate::api::{Conditions, JobWakerStatus, Stuck, WAKER_LABEL, WakeRecord, true_condition};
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

pub fn render(found: Observed, make: &Conditions) -> JobWakerStatus {
    let Observed { name, planner, foreign, blocked, acts, wakes, stuck } = found;
    let spec = planner.spec;
    let signal = &spec.signal;
    let active = planner.count(JobState::Active);
    let waiting = planner.count(JobState::Waiting);
    let unready = |reason, why: &str| make.make("Ready", Some(false), reason, &format!("no Job is resumed: {why}"));
    let ready = match planner.queue {
        QueueView::NoSignal => unready("NoSignal", &format!("this namespace has no QueueSignal {signal}")),
        QueueView::Stale => unready("Stale", &format!("QueueSignal {signal} is stale, and its status says why")),
        QueueView::Pinned => unready("Pinned", &format!("QueueSignal {signal} has pin: Asleep")),
        QueueView::Fresh(_) | QueueView::Outdated(_) => make.make("Ready", Some(true), "Ready", ""),
    };
    let blocked = match (blocked, true_condition(make.before, "Blocked")) {
        (Some(blocked), _) => make.make("Blocked", Some(true), blocked.reason, &blocked.message),
        // Another try is no success yet.
        (None, Some(was)) if acts => make.make("Blocked", Some(true), &was.reason, &was.message),
        (None, _) => make.make("Blocked", Some(false), "NotBlocked", ""),
    };
    let wanted = planner.queue.wanted(spec);
    let unserved = planner.queue.depth().map(|depth| match waiting == 0 && wanted > Some(active) {
        true => depth.saturating_sub(u64::from(active) * u64::from(spec.depth_per_job)),
        false => 0,
    });
    let starved = match unserved {
        // The Job that has just ended may have left nothing.
        Some(1..)
            if matches!(planner.queue, QueueView::Fresh(_)) || true_condition(make.before, "Starved").is_some() =>
        {
            let fix = format!("create a suspended Job with the label {WAKER_LABEL}={name}");
            make.make("Starved", Some(true), "NoJobLeft", &format!("work waits and no Job is left to resume: {fix}"))
        }
        Some(_) => make.make("Starved", Some(false), "NotStarved", ""),
        None => make.make("Starved", None, "DepthUnknown", ""),
    };
    let stuck = match stuck {
        Some((job, stuck)) => {
            make.make("WakeStuck", Some(true), &stuck.reason, &format!("Job {job} is stuck: {}", stuck.message))
        }
        None => make.make("WakeStuck", Some(false), "NotStuck", ""),
    };
    let conditions = vec![ready, blocked, starved, stuck];
    JobWakerStatus {
        observed_generation: Some(make.generation),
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
pub fn without_jobs(before: &JobWakerStatus, reason: &str, message: &str, make: &Conditions) -> JobWakerStatus {
    let unknown = ["Blocked", "Starved", "WakeStuck"].map(|name| make.make(name, None, reason, ""));
    JobWakerStatus {
        observed_generation: Some(make.generation),
        message: Some(message.into()),
        jobs: before.jobs.clone(),
        wakes: before.wakes.clone(),
        conditions: [make.make("Ready", Some(false), reason, message)].into_iter().chain(unknown).collect(),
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
