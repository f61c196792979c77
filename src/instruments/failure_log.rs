//! Logs a recurring failure when it begins and when it ends, not each time.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whether one task is failing.
pub struct FailureLog {
    task: &'static str,
    is_failing: AtomicBool,
}

impl FailureLog {
    /// `task` reads as the subject of a sentence, such as "accepting connections".
    pub const fn new(task: &'static str) -> Self {
        Self { task, is_failing: AtomicBool::new(false) }
    }

    pub fn failed(&self, error: impl Display) {
        if !self.is_failing.swap(true, Ordering::Relaxed) {
            tracing::warn!(%error, "{} fails", self.task);
        }
    }

    pub fn worked(&self) {
        if self.is_failing.swap(false, Ordering::Relaxed) {
            tracing::info!("{} works again", self.task);
        }
    }
}
