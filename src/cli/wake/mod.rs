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

use self::plan::Target;
use super::{connection, output};
use crate::api::{AWAKE_UNTIL, GoDuration, Key, Pod, QueueSignal, Scale};
use crate::cli::manifest::printable;
use crate::k8s::{self, ScaleClient, list_untyped, untyped, within_deadline};
use crate::scaling::workload::needs_scaled_to_zero;

const AT_ONCE: usize = 16;
const LOOK_EVERY: Duration = Duration::from_secs(1);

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
    /// Wake what an HPA put to sleep, in every namespace or the one given. What a person stopped stays stopped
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
    let connection::Connection { client, namespace } = args.connection.connect().await?;
    let namespace = if args.all { args.connection.given_namespace() } else { Some(namespace.as_str()) };
    let signals = match list_untyped::<QueueSignal>(&client, namespace).await {
        // With no CRD there is no sleeper, and an uninstall must go on.
        Err(error) if error.code() == Some(404) => Vec::new(),
        listed => listed.context("cannot list the QueueSignals")?,
    };
    let hpas = list_untyped::<HorizontalPodAutoscaler>(&client, namespace).await.context("cannot list the HPAs")?;
    let version = within_deadline(client.apiserver_version()).await.context("cannot read the cluster's version")?;
    let targets = plan::targets(&signals, hpas, args.name.as_deref(), needs_scaled_to_zero(&version));
    if let Some(name) = args.name.as_ref().filter(|_| targets.is_empty()) {
        let cause = if signals.iter().any(|it| it.name_any() == *name) { "no HPA reads" } else { "there is no" };
        bail!("{cause} QueueSignal {name:?} in namespace {}: see `queuewake status -A`", namespace.unwrap_or_default());
    }

    let until = jiff::Timestamp::now().checked_add(args.stay.0).context("--for is too long")?;
    let (scales, by_name) = (ScaleClient::new(client), args.name.is_some());
    let deadline = Instant::now() + args.timeout.0.min(Duration::from_hours(24));
    // Every write comes before any wait, so that one slow pod holds up no other workload.
    let raised = stream::iter(&targets).map(async |target| (target, raise(&scales, target, until, by_name).await));
    let raised: Vec<_> = raised.buffered(AT_ONCE).collect().await;
    let outcomes = stream::iter(raised).map(async |(target, raised)| match raised {
        Ok(None) => (target, await_ready(&scales, target, deadline).await),
        Ok(Some(why_left)) => (target, Ok(why_left)),
        Err(error) => (target, Err(error)),
    });
    let (mut outcomes, mut failures) = (std::pin::pin!(outcomes.buffered(AT_ONCE)), 0);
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

/// Returns why there is no pod to wait for, if there is none.
async fn raise(
    scales: &ScaleClient,
    target: &Target,
    until: jiff::Timestamp,
    by_name: bool,
) -> anyhow::Result<Option<&'static str>> {
    let Some(Key { name: signal, .. }) = &target.signal else {
        anyhow::ensure!(!by_name, "its signal has pin: Asleep, so remove that first");
        return Ok(Some("left alone, since it is pinned asleep"));
    };
    let replicas = match scales.read(&target.namespace, &target.workload).await {
        Err(error) if error.code() == Some(404) && !by_name => return Ok(Some("does not exist")),
        Err(k8s::Error::UnknownKind(_)) if !by_name => return Ok(Some("does not exist")),
        scale => scale.context("cannot read its scale")?.replicas,
    };
    if replicas == 0 && !target.is_sleeper && !by_name {
        return Ok(Some("left at zero, since no HPA is known to have put it there"));
    }
    // Also for one that is up, which its HPA may be about to put to sleep.
    let stay_up = Patch::Merge(json!({"metadata": {"annotations": {AWAKE_UNTIL: until}}}));
    let signals = untyped::<QueueSignal>(scales.client(), Some(&target.namespace));
    let noted = within_deadline(signals.patch_metadata(signal, &PatchParams::default(), &stay_up)).await;
    scales.raise_from_zero(&target.namespace, &target.workload).await.context("cannot write its scale")?;
    noted.context("it has a replica, but may go back to sleep, since its signal cannot be annotated")?;
    Ok((replicas > 0 && !by_name).then_some("has replicas already"))
}

async fn await_ready(scales: &ScaleClient, target: &Target, deadline: Instant) -> anyhow::Result<&'static str> {
    let pods = Api::<Pod>::namespaced(scales.client().clone(), &target.namespace);
    loop {
        let Scale { replicas, selector } = scales.read(&target.namespace, &target.workload).await?;
        if replicas == 0 {
            // The HPA had read its metric just before the annotation was made.
            scales.raise_from_zero(&target.namespace, &target.workload).await?;
        }
        let Some(selector) = selector else { return Ok("has one replica, and its scale does not say which pods") };
        let found = within_deadline(pods.list(&ListParams::default().labels(&selector.to_string()))).await?;
        if replicas > 0 && found.items.iter().any(Pod::is_ready) {
            return Ok("a pod is Ready");
        }
        anyhow::ensure!(
            Instant::now() < deadline,
            "it has a replica, but no Ready pod yet: `queuewake doctor` says why"
        );
        sleep(LOOK_EVERY).await;
    }
}
