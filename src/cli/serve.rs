//! `queuewake serve`: the flags, and the one place that wires the parts together.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::api::GoDuration;
use crate::api::names::{parse_namespace, parse_object_name};
use crate::instruments::{Health, LogFormat, RegistrationMeter, start_logging};
use crate::k8s;
use crate::k8s::{LeaderElection, Listeners, ScaleClient, Scope};
use crate::runtime::admin::{self};
use crate::runtime::metrics_api::registration::{self, Registrar};
use crate::runtime::metrics_api::{self, Server};
use crate::runtime::{activator, canary, informers, jobwaker, marker, poller, status};
use crate::store::SharedStore;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A kubeconfig [default: KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// queuewake's own namespace [default: the kubeconfig's or the pod's]
    #[arg(long, short, value_parser = parse_namespace)]
    namespace: Option<String>,
    /// The namespaces whose signals to serve. It needs no permission in others [default: all]
    #[arg(long, value_name = "NAMESPACE,...", value_delimiter = ',', value_parser = parse_namespace)]
    watch_namespaces: Vec<String>,
    /// The addresses of the metrics APIs
    #[arg(long, value_name = "IP,...", default_value = "0.0.0.0", value_delimiter = ',')]
    bind_address: Vec<IpAddr>,
    /// The port of the metrics APIs
    #[arg(long, value_name = "PORT", default_value_t = 6443)]
    secure_port: u16,
    /// The address of /metrics, /livez and /readyz
    #[arg(long, value_name = "IP:PORT", default_value = "0.0.0.0:8080", value_parser = addresses)]
    metrics_address: Addresses,
    /// The Lease in its own namespace whose holder writes status, Events and verdicts
    #[arg(long, value_name = "NAME", default_value = "queuewake", value_parser = parse_object_name)]
    lease_name: String,
    /// How long after a leader's last renewal another replica takes over
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = seconds_between(3, 300))]
    lease_duration: Duration,
    /// How long to go on serving after SIGTERM, while the Service's routes move to another replica
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = seconds_between(0, 300))]
    shutdown_delay: Duration,
    /// The form of log lines. RUST_LOG sets their level
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    registration: registration::Args,
}

#[derive(Clone, Debug)]
struct Addresses(Vec<SocketAddr>);

/// Takes a list of either family in the brackets, so that a manifest can say `[$(POD_IPS)]:8080`.
fn addresses(text: &str) -> Result<Addresses, &'static str> {
    let parse = || -> Option<Vec<_>> {
        let (hosts, port) = text.rsplit_once(':')?;
        let hosts = hosts.trim_matches(['[', ']']).split(',');
        hosts.map(|host| Some(SocketAddr::new(host.parse().ok()?, port.parse().ok()?))).collect()
    };
    parse().map(Addresses).ok_or("write IP:PORT, or [IP,IP]:PORT for several addresses")
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.registration.check()?;
    let _logging = start_logging(args.log_format);
    let config = k8s::configure(args.kubeconfig.as_deref(), None).await?;
    // Probes are answered from the first, so that a start that waits for the API server is not taken for a hang.
    let metrics = Listeners::bind(&args.metrics_address.0).await;
    let metrics =
        metrics.map_err(|(address, error)| anyhow!("cannot listen on --metrics-address {address}: {error}"))?;
    let store = SharedStore::default();
    let health = Arc::new(Health::default());
    let wakers = Arc::new(Mutex::new(jobwaker::Wakers::new(store.clone())));
    let other_gauges = {
        let wakers = wakers.clone();
        Arc::new(move || wakers.lock().gauges())
    };
    let mut parts = JoinSet::new();
    parts.spawn(admin::run(metrics, admin::Sources { store: store.clone(), health: health.clone(), other_gauges }));

    let k8s::Clients { routine: client, urgent } = k8s::connect_clients(&config).await?;
    let namespace = args.namespace.unwrap_or_else(|| client.default_namespace().into());
    let addresses: Vec<_> = args.bind_address.iter().map(|&ip| SocketAddr::new(ip, args.secure_port)).collect();
    let (registrar, certificate) = Registrar::prepare(args.registration, &client, &namespace).await?;
    let server =
        Server::bind(metrics_api::Options { addresses: addresses.clone(), certificate }, urgent.clone()).await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace, ?addresses, "serving");

    let meter = RegistrationMeter::new(&store.lock().meters().registry);
    let is_leader = {
        let store = store.clone();
        move || store.lock().role().may_write(Instant::now())
    };
    let cleanup = registrar.cleanup();
    parts.spawn(registrar.run(server.certificate(), meter, is_leader));

    let election = LeaderElection::new(urgent.clone(), &namespace, args.lease_name, args.lease_duration);
    let scales = ScaleClient::new(client.clone());
    let scope = Scope::new(args.watch_namespaces);
    parts.spawn(informers::lease(store.clone(), election.clone()));
    parts.spawn(informers::resources(store.clone(), client.clone(), scope.clone()));
    parts.spawn(informers::scales(store.clone(), scales.clone()));
    parts.spawn(informers::pods(store.clone(), scales.clone()));
    parts.spawn(poller::run(store.clone(), client.clone()));
    parts.spawn(marker::run(store.clone(), urgent.clone()));
    parts.spawn(activator::run(store.clone(), scales.with_client(urgent)));
    parts.spawn(jobwaker::run(wakers, store.clone(), scales, scope.clone()));
    parts.spawn(canary::run(store.clone(), client.clone()));
    parts.spawn(status::run(store.clone(), client, health.clone()));

    let shutdown = CancellationToken::new();
    tokio::select! {
        () = server.serve(store, scope, shutdown.clone()) => {}
        stopped = drain_then_quit(&health, args.shutdown_delay, &shutdown) => stopped?,
        // None of them returns, so this is a panic. A restart is safer than serving on without that part.
        Some(ended) = parts.join_next() => ended?,
    }
    parts.shutdown().await;
    tokio::join!(election.resign(), cleanup);
    Ok(ExitCode::SUCCESS)
}

fn seconds_between(least: u64, most: u64) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let GoDuration(duration) = text.parse::<GoDuration>().map_err(|error| error.to_string())?;
        let allowed = Duration::from_secs(least)..=Duration::from_secs(most);
        allowed.contains(&duration).then_some(duration).ok_or_else(|| format!("must be from {least}s to {most}s"))
    }
}

/// Drains on the first signal, and returns on the second.
async fn drain_then_quit(health: &Health, delay: Duration, shutdown: &CancellationToken) -> std::io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut next = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    next().await;
    tracing::info!("stopping once open requests are answered");
    health.stop();
    if tokio::time::timeout(delay, next()).await.is_err() {
        shutdown.cancel();
        next().await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metrics_address_may_list_both_families() {
        let parsed = |text| addresses(text).map(|it| format!("{:?}", it.0)).ok();
        assert_eq!(parsed("[10.0.0.1,fd00::1]:80").as_deref(), Some("[10.0.0.1:80, [fd00::1]:80]"));
        assert_eq!(parsed("[::]:80").as_deref(), Some("[[::]:80]"));
        assert_eq!(parsed("0.0.0.0:80").as_deref(), Some("[0.0.0.0:80]"));
        assert_eq!(["8080", "localhost:80", "[10.0.0.1,]:80"].map(parsed), [None, None, None]);
    }
}
