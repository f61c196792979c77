//! What one JobWaker remembers from one reconcile to the next. A new process does as well without it.

use std::time::{Duration, Instant};

use queuewake_core::Backoff;

use super::plan::{Job, Rejections};
use crate::api::Key;
use crate::k8s;

/// Nothing tells us of a permission that is granted or taken away, and a starved waker's depth should not go out of date.
pub const RESYNC_IN_TROUBLE: Duration = Duration::from_secs(10);
pub const RESYNC_WHEN_IDLE: Duration = Duration::from_secs(300);

const TRIES: u32 = 3;

#[derive(Clone, Debug, Default)]
pub struct Retries {
    /// The server has said that we may patch its Jobs.
    pub allowed: bool,
    pub rejections: Rejections,
    /// The generation of the spec that `rejections` are about.
    generation: Option<i64>,
    /// After a failed reconcile: the backoff, and its end.
    failing: Option<(Backoff, Instant)>,
    /// The uid of the Job whose writes get no clear answer, and how many in a row have not.
    unanswered_job: String,
    unanswered_writes: u32,
}

impl Retries {
    pub fn is_backoff_over(&self, now: Instant) -> bool {
        self.failing.as_ref().is_none_or(|(_, until)| *until <= now)
    }

    pub fn begin(&mut self, generation: Option<i64>) {
        if self.generation != generation {
            self.generation = generation;
            self.rejections = Rejections::default();
        }
    }

    /// Counts a write that got no clear answer. False after several, as behind a webhook that hangs: that is reported.
    pub fn may_fail_again(&mut self, job: &Job, error: &k8s::Error) -> bool {
        if matches!(error.code(), Some(404 | 409)) {
            return true;
        }
        if self.unanswered_job != job.uid || self.failing.is_none() {
            self.unanswered_job.clone_from(&job.uid);
            self.unanswered_writes = 0;
        }
        self.unanswered_writes += 1;
        self.unanswered_writes < TRIES
    }

    /// Says when the next reconcile is due. The backoff is the waker's own, so that it delays no other.
    pub fn end(&mut self, key: &Key, outcome: Result<Duration, k8s::Error>, now: Instant) -> Instant {
        let failing = self.failing.take();
        match outcome {
            Ok(next) => now + next,
            Err(error) => {
                if failing.is_none() && !matches!(error.code(), Some(404 | 409)) {
                    tracing::warn!(waker = %key, %error, "cannot reconcile its Jobs; trying again");
                }
                let mut backoff = failing.map_or(Backoff::up_to(RESYNC_IN_TROUBLE), |(backoff, _)| backoff);
                let until = now + backoff.fail();
                self.failing = Some((backoff, until));
                until
            }
        }
    }
}
