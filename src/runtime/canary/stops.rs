//! How the pods that scale-downs stopped have ended.

use serde::{Deserialize, Serialize};

use crate::api::Exit;
use crate::store::PodStop;

/// Each pod counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stops {
    /// It exited with 0, or had no job that the broker would not hand out again.
    pub harmless: u64,
    /// At the end of its grace period.
    pub killed: u64,
    /// It failed in the middle of a job of which the broker had no copy.
    pub interrupted: u64,
    /// It was not seen to exit cleanly, and running jobs could not be seen.
    pub unproven: u64,
}

impl Stops {
    pub fn count(&mut self, stop: &PodStop) {
        let tally = match stop.exit {
            Exit::Clean => &mut self.harmless,
            Exit::Killed => &mut self.killed,
            Exit::Failed if stop.was_busy => &mut self.interrupted,
            Exit::Failed | Exit::Unknown if stop.was_busy || stop.was_unseen => &mut self.unproven,
            Exit::Failed | Exit::Unknown => &mut self.harmless,
        };
        *tally += 1;
    }

    pub fn add(&mut self, other: Self) {
        self.harmless = self.harmless.saturating_add(other.harmless);
        self.killed = self.killed.saturating_add(other.killed);
        self.interrupted = self.interrupted.saturating_add(other.interrupted);
        self.unproven = self.unproven.saturating_add(other.unproven);
    }

    pub fn total(self) -> u64 {
        [self.harmless, self.killed, self.interrupted, self.unproven].into_iter().fold(0, u64::saturating_add)
    }
}
