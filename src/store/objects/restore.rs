//! What a signal takes over from the status that another process wrote: after a restart, or as a follower.

use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ObjectMeta;
use queuewake_core::{AgeKind, Sample, StoredAge};

use crate::api::{Milli, Now, QueueSignalStatus, find_condition};
use crate::scaling::rule::{Policy, QueueEvidence, Rule, SHORT_LINGER};
use crate::scaling::workload::WRITE_MAY_LAND_WITHIN;

/// The status of a backlog that moves is written more often than this.
const RECENT: Duration = Duration::from_secs(120);

/// A rule that goes on with the hold, the outage and the floors in the status.
pub fn rule(policy: Policy, status: &QueueSignalStatus, now: Now) -> Rule {
    let recovering_until = status.recovering_until.as_ref().map(|until| now.instant_of(until.0));
    let stale_since = false_condition(status, "Ready").map(|ready| now.instant_of(ready.last_transition_time.0));
    let mut rule = Rule::new(policy, now.mono);
    rule.resume(recovering_until, stale_since, now.mono);
    inherit_floors(&mut rule, status, now);
    rule
}

/// Serves no less than the process that wrote the status, which may have seen work that this one did not.
pub fn inherit_floors(rule: &mut Rule, status: &QueueSignalStatus, now: Now) {
    if status.depth > Some(0) {
        rule.saw_traffic(now.mono);
    } else if let Some(until) = &status.linger_until {
        let linger = status.linger.map(|linger| linger.0).or(rule.policy().linger).unwrap_or(SHORT_LINGER);
        if let Some(active_at) = now.instant_of(until.0).checked_sub(linger) {
            rule.saw_traffic(active_at.min(now.mono));
        }
    }
    // Outside a hold, only its peak serves more than both the reading and 1, but for a floor of several replicas.
    if let Some(served) = status.served_depth
        && served > status.depth.unwrap_or(0).max(1)
        && let Some(not_held) = false_condition(status, "Held")
    {
        let hold_ended = now.instant_of(not_held.last_transition_time.0);
        let replicas = status.desired_replicas.map(|replicas| Milli::count(replicas.unsigned_abs()));
        rule.resume_peak(Milli::count(served.unsigned_abs()), replicas, hold_ended, now.mono);
    }
}

/// What has been seen of the present spec's queues, if anything has.
pub fn queue_evidence(metadata: &ObjectMeta, status: &QueueSignalStatus) -> Option<QueueEvidence> {
    if status.observed_generation != metadata.generation {
        return None;
    }
    let seen = false_condition(status, "NeverSeen")?;
    Some(if seen.reason == "Pushed" { QueueEvidence::Pushed } else { QueueEvidence::Found })
}

/// The process that wrote this status may have ended before it could note the zero that was about to come.
pub fn was_about_to_sleep(status: &QueueSignalStatus) -> bool {
    status.served_depth == Some(0) && status.ready_pods > Some(0)
}

/// The sleeps that another process announced. Its writes may still be on their way.
pub fn going_to_sleep(status: &QueueSignalStatus, now: Instant) -> impl Iterator<Item = (String, Instant)> {
    status.going_to_sleep.iter().map(move |workload| (workload.clone(), now + WRITE_MAY_LAND_WITHIN))
}

/// The age of the backlog, and what is needed to tell whether it is still the same backlog.
#[derive(Clone, Copy, Debug)]
pub struct InheritedAge {
    age: StoredAge,
    read_at: Instant,
    ready: u64,
}

impl InheritedAge {
    pub fn of(metadata: &ObjectMeta, status: &QueueSignalStatus, now: Now) -> Option<Self> {
        if status.observed_generation != metadata.generation {
            return None;
        }
        let is_upper_bound = status.age_kind.as_deref() == Some(AgeKind::UpperBound.name());
        Some(Self {
            age: StoredAge { since: now.instant_of(status.oldest_since.as_ref()?.0), is_upper_bound },
            read_at: now.instant_of(status.read_at.as_ref()?.0),
            ready: status.ready?.try_into().ok()?,
        })
    }

    /// An old status applies only if the backlog has not changed its length since.
    pub fn if_still_true(self, first: &Sample, now: Instant) -> Option<StoredAge> {
        let ready = first.queues.iter().map(|queue| queue.ready).fold(0, u64::saturating_add);
        (now < self.read_at + RECENT || ready == self.ready).then_some(self.age)
    }
}

fn false_condition<'a>(status: &'a QueueSignalStatus, name: &str) -> Option<&'a Condition> {
    find_condition(&status.conditions, name).filter(|condition| condition.status == "False")
}
