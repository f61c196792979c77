//! One container's life: pull, start, probe, end, and perhaps start again.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, ContainerState, ContainerStateRunning, ContainerStateTerminated};
use kube::ResourceExt;
use nix::sys::signal::Signal;
use tokio::time::timeout;

use super::image;
use super::launch::Launcher;
use super::pod::Sandbox;
use super::probe::{Prober, supported};
use super::status::{now, waiting};
use crate::Process;

/// A tenth of the kubelet's 10 s and 5 min.
pub(super) const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// What container runtimes report for a program that could not be started.
const START_ERROR: i32 = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Init,
    Main,
}

/// Runs the container until it will not run again, and returns whether it succeeded.
pub(super) async fn run(sandbox: &Sandbox, container: &Container, role: Role) -> bool {
    if !image::pull(sandbox, container).await {
        return false;
    }
    let policy = sandbox.pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
    let mut backoff = Duration::ZERO;
    let mut last_state = None;
    loop {
        let Some(launcher) = configure(sandbox, container).await else { return false };
        let end = run_once(sandbox, container, role, &launcher, last_state).await;
        let succeeded = end.exit_code == 0;
        last_state = Some(ContainerState { terminated: Some(end), ..Default::default() });
        let ended = sandbox.report(container, |status| {
            status.state = last_state.clone();
            status.started = Some(false);
            status.ready = succeeded && role == Role::Init;
        });
        ended.await;

        let restarts = match policy {
            Some("Never") => false,
            Some("OnFailure") => !succeeded,
            _ => !succeeded || role == Role::Main,
        };
        if !restarts || !sandbox.is_wanted_after(Duration::ZERO).await {
            return succeeded;
        }
        if !backoff.is_zero() {
            let message = format!("back-off {backoff:?} restarting failed container={}", container.name);
            let backing_off = sandbox.report(container, |status| {
                status.last_state = std::mem::replace(&mut status.state, waiting("CrashLoopBackOff", Some(message)));
            });
            backing_off.await;
            if !sandbox.is_wanted_after(backoff).await {
                return false;
            }
        }
        backoff = (backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
    }
}

/// Waits for what the container's environment refers to. Gives up when the pod is deleted.
async fn configure(sandbox: &Sandbox, container: &Container) -> Option<Launcher> {
    let mut pause = Duration::ZERO;
    while sandbox.is_wanted_after(pause).await {
        let message = match Launcher::new(sandbox, container).await {
            Ok(launcher) => return Some(launcher),
            Err(error) => format!("{error:#}"),
        };
        sandbox.report(container, |status| status.state = waiting("CreateContainerConfigError", Some(message))).await;
        pause = FIRST_BACKOFF;
    }
    None
}

async fn run_once(
    sandbox: &Sandbox,
    container: &Container,
    role: Role,
    launcher: &Launcher,
    last_state: Option<ContainerState>,
) -> ContainerStateTerminated {
    let started_at = Some(now());
    let name = format!("{}-{}", sandbox.pod.name_any(), container.name);
    let process = container
        .command
        .as_ref()
        .map(|command| launcher.spawn(&name, command.iter().chain(container.args.iter().flatten())));
    let process = process.transpose();
    let id = match &process {
        Ok(Some(process)) => format!("process://{}", process.id()),
        _ => format!("none://{name}"),
    };
    // With no process, nothing could answer an HTTP probe.
    let is_run = |probe| supported(probe).is_some_and(|probe| probe.exec.is_some() || container.command.is_some());
    let (starting, probed) = (is_run(&container.startup_probe), is_run(&container.readiness_probe));
    let running = sandbox.report(container, |status| {
        status.restart_count += i32::from(last_state.is_some());
        status.last_state = last_state;
        status.container_id = Some(id.clone());
        if process.is_ok() {
            let running = Some(ContainerStateRunning { started_at: started_at.clone() });
            status.state = Some(ContainerState { running, ..Default::default() });
            status.started = Some(!starting);
            status.ready = role == Role::Main && !starting && !probed;
        }
    });
    running.await;

    let exit = async {
        match &process {
            Ok(Some(process)) => exit_code(supervise(sandbox, process).await),
            Ok(None) if role == Role::Init => 0,
            Ok(None) => {
                sandbox.deleted().await;
                0
            }
            Err(_) => START_ERROR,
        }
    };
    let probing = async {
        if container.command.is_none() && !starting && !probed {
            return pending().await;
        }
        Prober { sandbox, container, launcher }.until_unhealthy().await;
        // As with the kubelet, a pod on its way out is left to its grace period.
        if !sandbox.is_wanted_after(Duration::ZERO).await {
            pending::<()>().await;
        }
    };
    let exit_code = tokio::select! {
        biased;
        code = exit => code,
        // The process is killed when it is dropped.
        () = probing => 128 + Signal::SIGKILL as i32,
    };
    let reason = match (&process, exit_code) {
        (Err(_), _) => "StartError",
        (_, 0) => "Completed",
        _ => "Error",
    };
    ContainerStateTerminated {
        container_id: Some(id),
        exit_code,
        reason: Some(reason.into()),
        message: process.err().map(|error| format!("{error:#}")),
        started_at,
        finished_at: Some(now()),
        signal: None,
    }
}

/// Waits for the process to end, and ends it when the pod is deleted.
async fn supervise(sandbox: &Sandbox, process: &Process) -> ExitStatus {
    let grace = tokio::select! {
        status = process.exited() => return status,
        grace = sandbox.deleted() => grace,
    };
    if !grace.is_zero() {
        process.signal(Signal::SIGTERM);
    }
    match timeout(grace, process.exited()).await {
        Ok(status) => status,
        Err(_) => process.kill().await,
    }
}

fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
