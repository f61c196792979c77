//! Logs a recurring failure when it begins and when it ends, not each time.

use std::fmt::Display;

use parking_lot::Mutex;

/// Whether one task is failing.
pub struct FailureLog {
    task: String,
    state: Mutex<TaskState>,
}

#[derive(PartialEq)]
enum TaskState {
    Working,
    Failing { http_code: Option<u16> },
}

impl FailureLog {
    /// `task` reads as the subject of a sentence, such as "accepting connections".
    pub fn new(task: impl Into<String>) -> Self {
        Self { task: task.into(), state: Mutex::new(TaskState::Working) }
    }

    pub fn failed(&self, error: impl Display) {
        self.failed_with_code(None, error);
    }

    /// Logs again when the HTTP status changes, so that an outage does not hide a missing permission after it.
    pub fn failed_with_code(&self, http_code: Option<u16>, error: impl Display) {
        if self.change_to(TaskState::Failing { http_code }) {
            tracing::warn!(%error, "{} fails", self.task);
        }
    }

    pub fn worked(&self) {
        if self.change_to(TaskState::Working) {
            tracing::info!("{} works again", self.task);
        }
    }

    /// Returns whether the state was another before.
    fn change_to(&self, next: TaskState) -> bool {
        let mut state = self.state.lock();
        let has_changed = *state != next;
        *state = next;
        has_changed
    }
}
