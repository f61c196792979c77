//! Child processes that cannot outlive this one.
//!
//! Each child joins the process group of a watchdog, a shell that reads a pipe which only we hold. The kernel closes
//! the pipe however we end, and the watchdog then kills its group. That covers SIGKILL, and values in statics, which
//! are never dropped.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use tokio::sync::watch;

use crate::exit_watch::{self, ProcessState};
use crate::{LONG_TIMEOUT, scratch, unique, within};

const WATCHDOG: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";
const KEEP_LOGS: &str = "QUEUEWAKE_LAB_LOGS";

/// A running program. Dropping it kills the program and its children.
#[derive(Debug)]
pub struct Process {
    pid: Pid,
    state: Arc<ProcessState>,
    watchdog: Child,
    reaper: Option<JoinHandle<()>>,
}

impl Process {
    /// Starts the command, with its output in a log. `name` is for messages.
    pub fn spawn(name: &str, command: &mut Command) -> Self {
        Self::try_spawn(name, command).unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"))
    }

    pub(crate) fn try_spawn(name: &str, command: &mut Command) -> io::Result<Self> {
        let log = log_folder()?.join(format!("{}.log", unique(name)));
        let output = File::create(&log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let mut watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "queuewake-lab-watchdog"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(scratch::keep_alive()?)
            .stderr(Stdio::null())
            .spawn()?;
        let mut child = command.process_group(pid_of(&watchdog).as_raw()).spawn().inspect_err(|_| {
            let _ = watchdog.wait();
        })?;
        let pid = pid_of(&child);
        let (ended, exit) = watch::channel(None);
        let reaper = thread::spawn(move || {
            ended.send_replace(child.wait().ok());
        });
        let state = Arc::new(ProcessState { name: name.to_owned(), log, exit, told_to_exit: AtomicBool::new(false) });
        Ok(Self { pid, state, watchdog, reaper: Some(reaper) })
    }

    /// Makes the current test's waits fail at once if the program exits without a signal from the test.
    pub fn fail_waits_on_exit(&self) {
        exit_watch::watch(&self.state);
    }

    /// The program's process id.
    pub fn id(&self) -> u32 {
        self.pid.as_raw().cast_unsigned()
    }

    /// All that it has written to standard output and standard error.
    pub fn logs(&self) -> String {
        self.state.logs()
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        *self.state.exit.borrow()
    }

    /// Sends a signal to the program alone, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        if matches!(signal, Signal::SIGINT | Signal::SIGTERM | Signal::SIGKILL) {
            self.state.told_to_exit.store(true, Ordering::SeqCst);
        }
        if self.exit_status().is_none() {
            let _ = signal::kill(self.pid, signal);
        }
    }

    /// Freezes it, as a stalled machine would.
    pub fn pause(&self) {
        self.signal(Signal::SIGSTOP);
    }

    /// Lets it go on after [`pause`](Self::pause).
    pub fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// Waits for its end, without a bound.
    pub async fn exited(&self) -> ExitStatus {
        let status = self.state.exit.clone().wait_for(Option::is_some).await.ok().and_then(|status| *status);
        status.expect("a child of ours has an exit status")
    }

    /// Sends SIGTERM and waits for its end.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        let ended = tokio::time::timeout(LONG_TIMEOUT, self.exited()).await;
        ended.unwrap_or_else(|_| {
            panic!("{} still runs {LONG_TIMEOUT:?} after SIGTERM{}", self.state.name, self.state.log_tail())
        })
    }

    /// Sends SIGKILL and waits for its end.
    pub async fn kill(&self) -> ExitStatus {
        self.signal(Signal::SIGKILL);
        self.exited().await
    }

    /// Waits until `check` passes, and panics at once if the program ends first.
    pub async fn ready<T>(&self, check: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
        let name = &self.state.name;
        let what = format!("{name} is ready");
        tokio::select! {
            status = self.exited() => panic!("{name} ended before it was ready ({status}){}", self.state.log_tail()),
            ready = within(LONG_TIMEOUT, &what, check) => ready.unwrap_or_else(|error| panic!("{error}{}", self.state.log_tail())),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        // The watchdog is not reaped yet, so this group id cannot have passed to anyone else.
        let _ = signal::killpg(pid_of(&self.watchdog), Signal::SIGKILL);
        let _ = self.watchdog.wait();
        if let Some(reaper) = self.reaper.take() {
            let _ = reaper.join();
        }
        if thread::panicking() {
            eprintln!("{}", self.state.log_tail());
        }
        if self.state.log.starts_with(scratch::root()) {
            let _ = std::fs::remove_file(&self.state.log);
        }
    }
}

fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

fn log_folder() -> io::Result<PathBuf> {
    let Some(kept) = crate::programs::folder_from(KEEP_LOGS) else { return Ok(scratch::root().to_owned()) };
    let folder = kept.join(std::process::id().to_string());
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{eventually, eventually_eq};

    #[tokio::test]
    #[should_panic(expected = "stopped waiting until it answers, because server has exited (exit status: 3)")]
    async fn a_wait_fails_as_soon_as_a_watched_program_exits() {
        let process = Process::spawn("server", Command::new("sh").args(["-c", "exit 3"]));
        process.fail_waits_on_exit();
        eventually::<()>("it answers", async || anyhow::bail!("no answer")).await;
    }

    #[tokio::test]
    async fn a_wait_goes_on_after_the_test_has_killed_a_watched_program() {
        let process = Process::spawn("server", Command::new("sleep").arg("600"));
        process.fail_waits_on_exit();
        process.kill().await;
        let mut checks = 0;
        eventually_eq("it has checked twice", 2, async || {
            checks += 1;
            checks
        })
        .await;
    }
}
