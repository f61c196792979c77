//! The demo's CanaryPolicy, and its report.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use queuewake_lab::within;
use serde_json::{Value, json};

use crate::stage::{Queue, Stage};
use crate::story::STEP_BOUND;
use crate::timeline::Timeline;

pub const QUEUE: Queue = Queue::Emails;
pub const WAKES: usize = 2;

/// Room for the wakes, and for the scale-down window between them.
const DURATION: Duration = Duration::from_secs(35);
const SLO: Duration = Duration::from_secs(30);

/// Starts the run, and waits until it has seen the worker asleep.
pub async fn begin(stage: &Stage, timeline: &Timeline) -> Result<()> {
    println!(
        "   Shortened: the run lasts {DURATION:?}, usually 24h, and needs {WAKES} wakes, usually 5. The SLO is {SLO:?}.
   It starts only now: with the outage in it, the run would be too blind to pass."
    );
    let spec = json!({
        "hpa": QUEUE.name(), "slo": format!("{SLO:?}"), "duration": format!("{DURATION:?}"), "minWakes": WAKES,
        "cost": {"podHour": 0.12},
    });
    let policy = json!({
        "apiVersion": "queuewake.dev/v1alpha1", "kind": "CanaryPolicy", "metadata": {"name": QUEUE.name()}, "spec": spec,
    });
    stage.namespace.apply(policy).await;
    within(STEP_BOUND, "the run has begun", async || {
        let status = status(stage).await?;
        ensure!(status["measures"]["idleSeconds"].as_f64() > Some(0.0), "{}", status["message"]);
        Ok(())
    })
    .await?;
    timeline.line("the run has begun");
    Ok(())
}

/// Waits for the verdict, whichever it is.
pub async fn verdict(stage: &Stage) -> Result<String> {
    within(STEP_BOUND, "the canary has a verdict", async || {
        let status = status(stage).await?;
        let phase = status["phase"].as_str().unwrap_or_default();
        ensure!(["Passed", "Failed", "Inconclusive"].contains(&phase), "{}", status["message"]);
        Ok(phase.to_owned())
    })
    .await
}

/// Lets queuewake print the report, and checks its exit status against the verdict.
pub async fn report(stage: &Stage, timeline: &Timeline, queuewake: &Path) -> Result<()> {
    let arguments = ["canary", "report", QUEUE.name(), "-n", stage.namespace.name()];
    timeline.heading(format!("Every step happened.\n\n$ queuewake {}", arguments.join(" ")));
    let mut command = tokio::process::Command::new(queuewake);
    command.args(arguments).arg("--kubeconfig").arg(stage.cluster.kubeconfig()).env_clear();
    command.envs(std::env::vars_os().filter(|(name, _)| name == "NO_COLOR" || name == "TERM"));
    let exit = command.status().await.with_context(|| format!("cannot run {}", queuewake.display()))?;
    let verdict = verdict(stage).await?;
    ensure!(
        exit.code() == Some((verdict != "Passed").into()),
        "the verdict is {verdict}, but the report ended with {exit}"
    );
    Ok(())
}

async fn status(stage: &Stage) -> Result<Value> {
    let (namespace, name) = (stage.namespace.name(), QUEUE.name());
    let path = format!("/apis/queuewake.dev/v1alpha1/namespaces/{namespace}/canarypolicies/{name}");
    Ok(stage.cluster.get(&path).await?["status"].take())
}
