//! Brings the ledger in a JobWaker's status up to date with what became of its Jobs.

use std::time::Duration;

use jiff::Timestamp;

use super::job::{Job, JobState};
use super::rejection::Rejections;
use super::size;
use crate::api::{JobEntry, JobStep};
use crate::k8s::Event;

/// A write with no answer may yet be made. kube-apiserver gives up on one after half as long.
pub const CLAIM_LASTS: Duration = Duration::from_secs(120);

/// The entries that still hold, and the Events for the writes that turn out to have been made.
///
/// `is_covered`: as many Jobs run as are wanted.
pub fn catch_up(
    entries: &[JobEntry],
    jobs: &[&Job],
    rejections: &Rejections,
    is_covered: bool,
    now: Timestamp,
) -> (Vec<JobEntry>, Vec<(JobEntry, Event)>) {
    let mut kept = Vec::new();
    let mut events = Vec::new();
    for entry in entries {
        let Some(job) = jobs.iter().find(|job| job.uid == entry.uid) else { continue };
        let mut entry = entry.clone();
        if let Some(resizing) = entry.resizing.take_if(|resizing| size::has(&job.pod, &resizing.to)) {
            let tier = entry.tier.unwrap_or_default();
            let depth = entry.depth;
            let changes = resizing.changes;
            let message = format!("resized Job {} to tier {tier}, for a depth of {depth}: {changes}", job.name);
            events.push((entry.clone(), Event::normal("Resized", message)));
        }
        match (entry.step, job.suspended) {
            (JobStep::Resuming, false) => {
                entry.step = JobStep::Resumed;
                let tier = entry.tier.map_or("as it is".into(), |tier| format!("at tier {tier}"));
                let message = format!("resumed Job {} {tier}, for a depth of {}", job.name, entry.depth);
                events.push((entry.clone(), Event::normal("Resumed", message)));
            }
            (JobStep::Suspending, true) => {
                entry.step = JobStep::Suspended;
                entry.too_large = entry.tier;
                let tier = entry.tier.unwrap_or_default();
                let message = format!("suspended Job {} to step down from tier {tier}: no pod was scheduled", job.name);
                events.push((entry.clone(), Event::normal("Suspended", message)));
            }
            (JobStep::Resuming, true) if rejections.is_certain(job) || age(&entry, now) >= CLAIM_LASTS => {
                entry.step = JobStep::Suspended;
                entry.resizing = None;
            }
            // The next backlog may find room for the larger tier.
            (JobStep::Suspended, true) if is_covered && job.state == JobState::Waiting => entry.too_large = None,
            // Someone else has suspended or resumed it, so it is like any other Job again.
            (JobStep::Resumed, true) | (JobStep::Suspended, false) => continue,
            _ => {}
        }
        if job.has_run && !job.suspended {
            never_step_down(&mut entry);
        }
        let is_needless = is_at_rest(&entry) && size::has(&job.pod, &entry.original);
        if !job.has_ended() && !is_needless {
            kept.push(entry);
        }
    }
    (kept, events)
}

/// Nothing is under way, and the entry only keeps the Job's own resources.
pub fn is_at_rest(entry: &JobEntry) -> bool {
    entry.step == JobStep::Suspended && entry.too_large.is_none()
}

pub fn never_step_down(entry: &mut JobEntry) {
    entry.step = JobStep::Resumed;
    entry.may_step_down = false;
    entry.original.clear();
}

pub fn age(entry: &JobEntry, now: Timestamp) -> Duration {
    now.duration_since(entry.since.0).try_into().unwrap_or_default()
}

/// Replaces the Job's entry, or adds it.
pub fn enter(entries: &mut Vec<JobEntry>, entry: JobEntry) {
    match entries.iter_mut().find(|known| known.uid == entry.uid) {
        Some(known) => *known = entry,
        None => entries.push(entry),
    }
}

/// What has become of a Job that was to be resumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobOutcome {
    /// Still, or again on its way to a smaller tier.
    Suspended,
    Running,
    Succeeded,
    GivenUp,
}

/// By the Job's uid.
pub fn outcome(uid: &str, ledger: &[JobEntry], jobs: &[&Job]) -> JobOutcome {
    match ledger.iter().find(|entry| entry.uid == uid) {
        Some(entry) if is_at_rest(entry) => JobOutcome::GivenUp,
        Some(JobEntry { step: JobStep::Resuming | JobStep::Suspended, .. }) => JobOutcome::Suspended,
        Some(_) => JobOutcome::Running,
        None if jobs.iter().any(|job| job.uid == uid && job.state == JobState::Succeeded) => JobOutcome::Succeeded,
        None => JobOutcome::GivenUp,
    }
}
