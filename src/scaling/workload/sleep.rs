//! The steps by which `sleep: Direct` takes a workload from its HPA's minimum to zero.
//!
//! ```text
//! Waiting ──▶ Announced ──▶ Reading ──▶ Ready ──▶ Writing
//! ```
//!
//! The intent is stored before the write, so that no crash can leave a zero that nobody owns. The queues are read after
//! that, so that the write rests on the newest reading. Any doubt goes back a step, or to the start.

use std::time::{Duration, Instant};

/// The steps are looked at twice a second. After a longer pause the process was frozen, and its last read may be old.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A replica costs little, so a write that failed is in no hurry.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// The API server gives a request 60 s, so a write that got no answer can take effect for about that long.
pub const WRITE_MAY_LAND_WITHIN: Duration = Duration::from_secs(90);

/// What the signals and the cluster say of one workload now.
#[derive(Clone, Copy, Debug)]
pub struct SleepFacts {
    /// Every signal lets it sleep.
    pub is_quiet: bool,
    /// The last work or traffic, which may have come and gone between two looks.
    pub active_at: Option<Instant>,
    pub sleep_after: Duration,
    /// The time that a worker gets for its first job, before `sleep_after` begins.
    pub first_linger: Duration,
    /// This replica leads, and the workload is at the HPA's minimum.
    pub may_act: bool,
    /// The stored status of every signal says that it is going to sleep.
    pub is_announced: bool,
    /// When the oldest of the signals' readings began.
    pub read_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SleepAction {
    Announce,
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Step {
    #[default]
    Waiting,
    Announced,
    Reading {
        asked: Instant,
    },
    /// The write waits for its turn.
    Ready {
        asked: Instant,
        answered: Instant,
    },
    Writing,
}

#[derive(Clone, Debug, Default)]
pub struct DirectSleep {
    /// Why the last write failed.
    pub failure: Option<String>,
    step: Step,
    quiet_since: Option<Instant>,
    /// When the workload was first seen above zero.
    up_since: Option<Instant>,
    looked_at: Option<Instant>,
    retry_at: Option<Instant>,
}

impl DirectSleep {
    /// Takes the next step, and says what it needs. `None` for facts is a workload that is not ours to put to sleep.
    pub fn advance(&mut self, facts: Option<SleepFacts>, now: Instant) -> Option<SleepAction> {
        let was_paused = self.looked_at.replace(now).is_none_or(|at| now > at + LONGEST_PAUSE);
        if self.step == Step::Writing {
            return None;
        }
        let Some(facts) = facts else {
            self.start_over();
            return None;
        };
        let up_since = *self.up_since.get_or_insert(now);
        if !facts.is_quiet || now < up_since + facts.first_linger {
            (self.quiet_since, self.step) = (None, Step::Waiting);
            return None;
        }
        let quiet_since = self.quiet_since.unwrap_or(now);
        let quiet_since = facts.active_at.map_or(quiet_since, |at| at.max(quiet_since));
        self.quiet_since = Some(quiet_since);
        let is_due = now >= quiet_since + facts.sleep_after && self.retry_at.is_none_or(|at| now >= at);

        let read_again = (Step::Reading { asked: now }, Some(SleepAction::Read));
        let (step, action) = match self.step {
            _ if !is_due || !facts.may_act => (Step::Waiting, None),
            _ if !facts.is_announced => (Step::Announced, Some(SleepAction::Announce)),
            Step::Waiting => (Step::Announced, Some(SleepAction::Announce)),
            Step::Announced => read_again,
            Step::Reading { asked } | Step::Ready { asked, .. } if was_paused || quiet_since > asked => read_again,
            Step::Reading { asked } if facts.read_at >= Some(asked) => {
                (Step::Ready { asked, answered: now }, Some(SleepAction::Write))
            }
            Step::Ready { answered, .. } if now > answered + LONGEST_PAUSE => read_again,
            step => (step, None),
        };
        self.step = step;
        action
    }

    /// The quiet time counts anew.
    pub fn start_over(&mut self) {
        self.quiet_since = None;
        self.up_since = None;
        if self.step != Step::Writing {
            self.step = Step::Waiting;
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.step != Step::Waiting
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.step, Step::Ready { .. })
    }

    pub fn begin_write(&mut self) {
        self.step = Step::Writing;
    }

    /// The attempt is over, with or without a write.
    pub fn end(&mut self, failure: Option<String>, now: Instant) {
        self.step = Step::Waiting;
        self.retry_at = failure.is_some().then(|| now + RETRY_AFTER);
        self.failure = failure;
    }
}
