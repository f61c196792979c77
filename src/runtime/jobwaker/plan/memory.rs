//! What one JobWaker's turns hand on to each other. A new process does as well without it.

use std::time::{Duration, Instant};

use super::job::Job;
use super::refusal::Refusals;
use crate::api::Key;
use crate::k8s::{self, Backoff};

/// Nothing tells us of a right that is granted or taken away, and a starved waker's depth should not go out of date.
pub const LOOK_AGAIN_IN_TROUBLE: Duration = Duration::from_secs(10);
pub const LOOK_AGAIN_AT_REST: Duration = Duration::from_secs(300);

const TRIES: u32 = 3;

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The server has said that we may patch its Jobs.
    pub allowed: bool,
    pub refusals: Refusals,
    /// The generation of the spec that `refusals` are about.
    generation: Option<i64>,
    /// After a failed turn: the backoff, and its end.
    failing: Option<(Backoff, Instant)>,
    /// The Job whose writes get no verdict, by uid, and how many have not.
    unanswered: (String, u32),
}

impl Memory {
    pub fn has_rested(&self, now: Instant) -> bool {
        self.failing.as_ref().is_none_or(|(_, until)| *until <= now)
    }

    pub fn begin_turn(&mut self, generation: Option<i64>) {
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.refusals = Refusals::default();
        }
    }

    /// Counts a write that got no verdict. Once that has become the rule, as behind a webhook that hangs, it is reported.
    pub fn may_fail_again(&mut self, job: &Job, error: &k8s::Error) -> bool {
        if matches!(error.code(), Some(404 | 409)) {
            return true;
        }
        let before = if self.unanswered.0 == job.uid && self.failing.is_some() { self.unanswered.1 } else { 0 };
        self.unanswered = (job.uid.clone(), before + 1);
        before + 1 < TRIES
    }

    /// Says when the next turn is due. The backoff is the waker's own, so that it delays no other.
    pub fn end_turn(&mut self, key: &Key, outcome: Result<Duration, k8s::Error>) -> Instant {
        let failing = self.failing.take();
        match outcome {
            Ok(next) => Instant::now() + next,
            Err(error) => {
                if failing.is_none() && !matches!(error.code(), Some(404 | 409)) {
                    tracing::warn!(waker = %key, %error, "cannot attend to its Jobs; trying again");
                }
                let mut backoff = failing.map_or(Backoff::up_to(LOOK_AGAIN_IN_TROUBLE), |(backoff, _)| backoff);
                let until = Instant::now() + backoff.fail();
                self.failing = Some((backoff, until));
                until
            }
        }
    }
}
