use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use nix::sys::signal::Signal;
use queuewake_lab::{Process, Redis, eventually, scratch};
use tokio::signal::unix::{self, SignalKind};

const AS_VICTIM: &str = "QUEUEWAKE_LAB_VICTIM";

/// Runs the named test again in a process of its own, where it starts a shared server and then meets `signal`.
async fn leaves_nothing_after(signal: Signal, test: &str) {
    if std::env::var_os(AS_VICTIM).is_some() {
        // A suite that a script started in the background inherits an ignored SIGINT, which only a handler undoes.
        let mut interrupts = unix::signal(SignalKind::interrupt()).expect("listen for SIGINT");
        println!("\nserving as {};", Redis::shared().await.process().id());
        interrupts.recv().await;
        // Like the signal's own default, this runs no destructor.
        std::process::exit(130);
    }
    let temporary = scratch("victim");
    let mut command = Command::new(std::env::current_exe().expect("find this test program"));
    command.args(["--exact", test, "--nocapture"]).env(AS_VICTIM, "1").env("TMPDIR", temporary.path());
    let victim = Process::spawn("victim", &mut command);
    let server = victim.ready(async || {
        let logs = victim.logs();
        let id = logs.lines().find_map(|line| line.strip_prefix("serving as ")?.strip_suffix(';'));
        Ok(id.context("no server yet")?.to_owned())
    });
    let server = server.await;
    // A process that has ended has no command line, even before it is reaped.
    let runs = || std::fs::read(format!("/proc/{server}/cmdline")).is_ok_and(|line| !line.is_empty());
    assert!(runs() && !is_empty(temporary.path()));

    victim.signal(signal);
    eventually("the server and its folder are gone", async || {
        ensure!(!runs(), "the server still runs");
        ensure!(is_empty(temporary.path()), "the folder is still there");
        Ok(())
    })
    .await;
}

fn is_empty(folder: &Path) -> bool {
    folder.read_dir().expect("list the folder").next().is_none()
}

#[tokio::test]
async fn sigkill_leaves_nothing() {
    leaves_nothing_after(Signal::SIGKILL, "cleanup::sigkill_leaves_nothing").await;
}

#[tokio::test]
async fn sigint_leaves_nothing() {
    leaves_nothing_after(Signal::SIGINT, "cleanup::sigint_leaves_nothing").await;
}
