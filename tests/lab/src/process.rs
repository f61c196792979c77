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
use std::thread::{self, JoinHandle};

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use tokio::sync::watch;

use crate::{PATIENCE, scratch, unique, within};

const WATCHDOG: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";
const KEEP_LOGS: &str = "QUEUEWAKE_LAB_LOGS";
const LAST_LINES: usize = 40;

/// A running program. Dropping it kills the program and its children.
#[derive(Debug)]
pub struct Process {
    name: String,
    pid: Pid,
    log: PathBuf,
    exit: watch::Receiver<Option<ExitStatus>>,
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
            .stdout(scratch::lease()?)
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
        Ok(Self { name: name.to_owned(), pid, log, exit, watchdog, reaper: Some(reaper) })
    }

    /// The program's process id.
    pub fn id(&self) -> u32 {
        self.pid.as_raw().cast_unsigned()
    }

    /// All that it has written to standard output and standard error.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        *self.exit.borrow()
    }

    /// Sends a signal to the program alone, unless it has ended.
    pub fn signal(&self, signal: Signal) {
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
        let status = self.exit.clone().wait_for(Option::is_some).await.ok().and_then(|status| *status);
        status.expect("a child of ours has an exit status")
    }

    /// Sends SIGTERM and waits for its end.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        let ended = tokio::time::timeout(PATIENCE, self.exited()).await;
        ended.unwrap_or_else(|_| panic!("{} still runs {PATIENCE:?} after SIGTERM{}", self.name, self.last_words()))
    }

    /// Sends SIGKILL and waits for its end.
    pub async fn kill(&self) -> ExitStatus {
        self.signal(Signal::SIGKILL);
        self.exited().await
    }

    /// Waits until `check` passes, and panics at once if the program ends first.
    pub async fn ready<T>(&self, check: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
        let what = format!("{} is ready", self.name);
        tokio::select! {
            status = self.exited() => panic!("{} ended before it was ready ({status}){}", self.name, self.last_words()),
            ready = within(PATIENCE, &what, check) => ready.unwrap_or_else(|error| panic!("{error}{}", self.last_words())),
        }
    }

    fn last_words(&self) -> String {
        let logs = self.logs();
        let lines: Vec<_> = logs.lines().collect();
        format!(
            "\n--- last output of {} ---\n{}",
            self.name,
            lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
        )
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
            eprintln!("{}", self.last_words());
        }
        if self.log.starts_with(scratch::root()) {
            let _ = std::fs::remove_file(&self.log);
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
