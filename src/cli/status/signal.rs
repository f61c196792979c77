//! A signal's status, as far as it can be trusted.

use jiff::Timestamp;
use kube::api::DynamicObject;
use serde::Deserialize;

use super::fetch::StatusSnapshot;
use crate::api::{Key, QueueSignalStatus, WakeRecord, true_condition};

/// Why a status is not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum StatusProblem {
    NoLeader,
    NoStatus,
    Outdated,
    Unreadable,
}

impl StatusProblem {
    pub fn cause(self) -> &'static str {
        match self {
            Self::NoLeader => {
                "no replica of queuewake is the leader, so its status may be out of date: check that one is running"
            }
            Self::NoStatus => "it has no status yet: if none comes within a minute, read queuewake's log",
            Self::Outdated => {
                "its status describes an earlier spec: if it does not catch up within a minute, read queuewake's log"
            }
            Self::Unreadable => "this release cannot decode its status: upgrade queuewake",
        }
    }
}

pub struct CheckedSignal<'a> {
    pub key: &'a Key,
    pub object: &'a DynamicObject,
    pub problem: Option<StatusProblem>,
    /// `None` if the Lease does not tell.
    pub is_current: Option<bool>,
    /// If there is a problem, it holds only the wakes that have ended, since those stay true.
    pub status: QueueSignalStatus,
}

impl<'a> CheckedSignal<'a> {
    pub fn new(snapshot: &'a StatusSnapshot, key: &'a Key, now: Timestamp) -> Self {
        let object = &snapshot.signals[key];
        let decoded = Option::<QueueSignalStatus>::deserialize(&object.data["status"]).map(Option::unwrap_or_default);
        let problem = match &decoded {
            Ok(status) => problem_of(status, object, snapshot.leader.is_present()),
            Err(_) => Some(StatusProblem::Unreadable),
        };
        let mut status = decoded.unwrap_or_default();
        if problem.is_some() {
            let wakes = status.wakes.into_iter().filter(WakeRecord::has_ended).collect();
            status = QueueSignalStatus { wakes, ..Default::default() };
        }
        // The status is not written again while an item only goes on waiting, so bring its age up to date.
        if let (Some(age), Some(since)) = (&mut status.oldest_age_seconds, &status.oldest_since) {
            *age = age.max(now.duration_since(since.0).as_secs() as f64);
        }
        let is_current = if problem.is_some() { Some(false) } else { snapshot.leader.is_present() };
        Self { key, object, problem, is_current, status }
    }

    /// Why it is not shown, is held, or serves something other than its depth.
    pub fn reason(&self) -> Option<&str> {
        self.problem.map(StatusProblem::cause).or(self.status.reason.as_deref())
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.status.warnings.iter().map(|it| (&it.reason, &it.message)).collect();
        if let Some(never_seen) = true_condition(&self.status.conditions, "NeverSeen")
            && warnings.iter().all(|(_, message)| **message != never_seen.message)
        {
            warnings.push((&never_seen.reason, &never_seen.message));
        }
        // Do not repeat what the reason already says.
        warnings.retain(|(_, message)| !self.reason().is_some_and(|reason| reason.contains(message.as_str())));
        warnings.iter().map(|(reason, message)| format!("{reason}: {message}")).collect()
    }
}

fn problem_of(status: &QueueSignalStatus, object: &DynamicObject, has_leader: Option<bool>) -> Option<StatusProblem> {
    if status.state.is_none() {
        // A state that only a newer release knows is decoded as none.
        let is_written = !object.data["status"]["state"].is_null();
        Some(if is_written { StatusProblem::Unreadable } else { StatusProblem::NoStatus })
    } else if status.observed_generation != object.metadata.generation {
        Some(StatusProblem::Outdated)
    } else if has_leader == Some(false) {
        Some(StatusProblem::NoLeader)
    } else {
        None
    }
}
