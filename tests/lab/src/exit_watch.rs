//! Lets a wait fail at once when a program that the test needs has exited by itself.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use tokio::sync::watch;

const TAIL_LINES: usize = 40;

thread_local! {
    /// Each test runs on a thread of its own, so one test's crash stops no other's waits.
    static WATCHED: RefCell<Vec<Weak<ProcessState>>> = const { RefCell::new(Vec::new()) };
}

/// What a [`Process`](crate::Process) shares with the waits that depend on it.
#[derive(Debug)]
pub(crate) struct ProcessState {
    pub name: String,
    pub log: PathBuf,
    pub exit: watch::Receiver<Option<ExitStatus>>,
    /// Whether it was sent a signal that should end it.
    pub told_to_exit: AtomicBool,
}

impl ProcessState {
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The end of the log, under a heading, to append to a message.
    pub fn log_tail(&self) -> String {
        let logs = self.logs();
        let lines: Vec<_> = logs.lines().collect();
        let tail = &lines[lines.len().saturating_sub(TAIL_LINES)..];
        format!("\n--- last output of {} ---\n{}", self.name, tail.join("\n"))
    }
}

/// Watches the process for the current test, until the process is dropped.
pub(crate) fn watch(process: &Arc<ProcessState>) {
    let process = Arc::downgrade(process);
    WATCHED.with_borrow_mut(|watched| {
        if !watched.iter().any(|other| other.ptr_eq(&process)) {
            watched.push(process);
        }
    });
}

/// Describes a watched process that has exited without being told to.
pub(crate) fn unexpected_exit() -> Option<String> {
    WATCHED.with_borrow(|watched| {
        for process in watched.iter().filter_map(Weak::upgrade) {
            let Some(status) = *process.exit.borrow() else { continue };
            if !process.told_to_exit.load(Ordering::SeqCst) {
                return Some(format!("{} has exited ({status}){}", process.name, process.log_tail()));
            }
        }
        None
    })
}
