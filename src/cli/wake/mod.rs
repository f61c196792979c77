//! `queuewake wake`. It needs no running adapter.

mod plan;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::{StreamExt, stream};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;
use kube::api::{Api, ListParams, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use self::plan::WakeTarget;
use super::{connection, output};
use crate::api::{AWAKE_UNTIL, GoDuration, Pod, QueueSignal, Scale};
use crate::cli::output::printable;
use crate::k8s::{self, ScaleClient, list_untyped, untyped, within_deadline};

const CONCURRENCY: usize = 16;
const POLL_INTERVAL: Duration = Duration::from_secs(1);

const AFTER_HELP: &str = "\
Examples:
  queuewake wake orders -n shop   # the workloads of one signal, whoever stopped them
  queuewake wake --all            # every sleeper in the cluster, as before an uninstall

Exit status: 0 each that was named or raised has a Ready pod, 1 one has not, 2 bad usage, an unknown name or no cluster.";

#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The QueueSignal whose workloads to wake
    #[arg(required_unless_present = "all")]
    name: Option<String>,
    /// Wake what was put to sleep, in every namespace or the one given. What a person stopped stays stopped
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// How long they are kept from going back to sleep
    #[arg(long = "for", value_name = "DURATION", default_value = "15m")]
    stay: GoDuration,
    /// How long to wait for Ready pods
    #[arg(long, value_name = "DURATION", default_value = "4m")]
    timeout: GoDuration,
    #[command(flatten)]
    connection: connection::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let cluster = args.connection.connect().await?;
    let namespace = if args.all { args.connection.given_namespace() } else { Some(cluster.namespace.as_str()) };
    let signals = match list_untyped::<QueueSignal>(&cluster.client, namespace).await {
        // With no CRD there is no sleeper, and an uninstall must go on.
        Err(error) if error.code() == Some(404) => Vec::new(),
        listed => listed.context("cannot list the QueueSignals")?,
    };
    let hpas =
        list_untyped::<HorizontalPodAutoscaler>(&cluster.client, namespace).await.context("cannot list the HPAs")?;
    let targets = plan::targets(&signals, hpas, args.name.as_deref(), cluster.needs_scaled_to_zero().await?);
    if let Some(name) = &args.name
        && targets.is_empty()
    {
        let cause = if signals.iter().any(|it| it.name_any() == *name) { "no HPA reads" } else { "there is no" };
        bail!("{cause} QueueSignal {name:?} in namespace {}: see `queuewake status -A`", namespace.unwrap_or_default());
    }

    let until = jiff::Timestamp::now().checked_add(args.stay.0).context("--for is too long")?;
    let scales = ScaleClient::new(cluster.client.clone());
    let by_name = args.name.is_some();
    let deadline = Instant::now() + args.timeout.0.min(Duration::from_hours(24));
    // Every write comes before any wait, so that one slow pod holds up no other workload.
    let raised = stream::iter(&targets).map(async |target| (target, raise(&scales, target, until, by_name).await));
    let raised: Vec<_> = raised.buffered(CONCURRENCY).collect().await;
    let outcomes = stream::iter(raised).map(async |(target, raised)| match raised {
        Ok(NextStep::AwaitPod) => (target, await_ready(&scales, target, deadline).await),
        Ok(NextStep::Report(outcome)) => (target, Ok(outcome)),
        Err(error) => (target, Err(error)),
    });
    let mut outcomes = std::pin::pin!(outcomes.buffered(CONCURRENCY));
    let mut failures = 0;
    while let Some((target, outcome)) = outcomes.next().await {
        failures += usize::from(outcome.is_err());
        let outcome = outcome.map_or_else(|error| format!("failed: {error:#}"), String::from);
        let line = format!("{} in {}: {outcome}", target.workload.for_kubectl(), target.namespace);
        output::print(&(printable(&line) + "\n"))?;
    }
    if targets.is_empty() {
        output::note("No HPA reads a QueueSignal, so nothing sleeps.");
    }
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

enum NextStep {
    AwaitPod,
    /// There is no pod to wait for, and this says why.
    Report(&'static str),
}

/// Takes the workload from zero to its HPA's minimum, or to 1, and has its signal keep it up until `until`.
async fn raise(
    scales: &ScaleClient,
    target: &WakeTarget,
    until: jiff::Timestamp,
    by_name: bool,
) -> anyhow::Result<NextStep> {
    let Some(signal) = &target.signal else {
        anyhow::ensure!(!by_name, "its signal has pin: Asleep, so remove that first");
        return Ok(NextStep::Report("left alone, since it is pinned asleep"));
    };
    let replicas = match scales.read(&target.namespace, &target.workload).await {
        Err(error) if error.code() == Some(404) && !by_name => return Ok(NextStep::Report("does not exist")),
        Err(k8s::Error::UnknownKind(_)) if !by_name => return Ok(NextStep::Report("does not exist")),
        scale => scale.context("cannot read its scale")?.replicas,
    };
    if replicas == 0 && !target.is_sleeper && !by_name {
        return Ok(NextStep::Report("left at zero, since no HPA is known to have put it there"));
    }
    // A workload that is up gets the annotation too: its HPA may be about to take it to zero.
    let stay_up = Patch::Merge(json!({"metadata": {"annotations": {AWAKE_UNTIL: until}}}));
    let signals = untyped::<QueueSignal>(scales.client(), Some(&target.namespace));
    let annotated = within_deadline(signals.patch_metadata(&signal.name, &PatchParams::default(), &stay_up)).await;
    scales
        .raise_from_zero(&target.namespace, &target.workload, target.replicas)
        .await
        .context("cannot write its scale")?;
    annotated.context("it has a replica, but may go back to sleep, since its signal cannot be annotated")?;
    Ok(if replicas > 0 && !by_name { NextStep::Report("has replicas already") } else { NextStep::AwaitPod })
}

async fn await_ready(scales: &ScaleClient, target: &WakeTarget, deadline: Instant) -> anyhow::Result<&'static str> {
    let pods = Api::<Pod>::namespaced(scales.client().clone(), &target.namespace);
    loop {
        let Scale { replicas, selector } = scales.read(&target.namespace, &target.workload).await?;
        if replicas == 0 {
            // The HPA had read its metric just before the annotation was made.
            scales.raise_from_zero(&target.namespace, &target.workload, target.replicas).await?;
        }
        let Some(selector) = selector else {
            return Ok("has one replica; its /scale has no selector, so check its pod yourself");
        };
        let found = within_deadline(pods.list(&ListParams::default().labels(&selector.to_string()))).await?;
        if replicas > 0 && found.items.iter().any(Pod::is_ready) {
            return Ok("a pod is Ready");
        }
        anyhow::ensure!(
            Instant::now() < deadline,
            "it has a replica, but no Ready pod yet: `queuewake doctor` says why"
        );
        sleep(POLL_INTERVAL).await;
    }
}
