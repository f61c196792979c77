//! The time from a message to `spec.replicas` above 0. `docs/reference/performance.md` has the method.

mod report;
mod schedule;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use queuewake_lab::{Adapter, Cluster, ClusterOptions, QueueType, RabbitMq, Redis};
use tokio::sync::OnceCell;

use crate::fleet::Fleet;
use crate::keda::{self, Keda};
use crate::latencies::show;
use crate::machine;
use crate::queues::Queues;
use crate::scenario::{HPA_PERIOD, Scenario};
use crate::target::Target;

#[derive(Args)]
pub struct Options {
    /// The scenarios to run [default: all, and KEDA's only if QUEUEWAKE_BENCH_KEDA names its folder]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Scenario>,
    /// Wakes in each scenario
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..=500))]
    count: u32,
}

impl Options {
    fn scenarios(&self, has_keda: bool) -> Vec<Scenario> {
        let chosen = |scenario: &Scenario| match self.only.as_slice() {
            [] => has_keda || !scenario.is_keda(),
            only => only.contains(scenario),
        };
        Scenario::value_variants().iter().copied().filter(chosen).collect()
    }
}

pub async fn run(queuewake: &Path, options: &Options) -> Result<Vec<Target>> {
    let release = keda::Release::from_environment()?;
    let scenarios = options.scenarios(release.is_some());
    if scenarios.iter().any(|scenario| scenario.is_keda()) {
        ensure!(release.is_some(), "to measure KEDA, set {} to the folder of its operator and CRDs", keda::FOLDER);
        keda::isolate()?;
    }
    let (start, load_before) = (Instant::now(), machine::load());
    let progress = |text: &str| println!("{:>4} s  {text} (load {})", start.elapsed().as_secs(), machine::load());

    progress("Starting the servers");
    let cluster = Cluster::start_with(ClusterOptions { hpa_sync_period: HPA_PERIOD, ..Default::default() }).await;
    let version = cluster.version();
    let _adapter = Adapter::start(&cluster, queuewake).await;
    let redis = Redis::start().await;
    // Started when first needed, so that they do not weigh on the scenarios before.
    let (rabbitmq, keda) = (OnceCell::new(), OnceCell::new());

    // Namespaces are kept to the end: deleting one would keep the controllers busy during the next scenario.
    let (mut outcomes, mut namespaces) = (Vec::new(), Vec::new());
    for scenario in scenarios {
        progress(scenario.title());
        if let Some(release) = release.as_ref().filter(|_| scenario.is_keda()) {
            keda.get_or_try_init(|| Keda::start(release, &cluster, cluster.kubeconfig(), &[])).await?;
        }
        let amqp = async |kind| Queues::rabbitmq(rabbitmq.get_or_init(RabbitMq::start).await, kind).await;
        let queues = match scenario {
            Scenario::Classic => amqp(QueueType::Classic).await?,
            Scenario::Quorum => amqp(QueueType::Quorum).await?,
            Scenario::Redis | Scenario::Hpa | Scenario::Keda | Scenario::KedaFast => Queues::redis(&redis).await?,
        };
        let namespace = cluster.namespace("bench").await;
        let fleet = Fleet::start(scenario, &cluster, &namespace, queues).await?;
        let outcome = schedule::measure(&fleet, options.count).await.context(scenario.title())?;
        fleet.stop().await?;
        progress(&format!("Done, p50 {}", show(outcome.wakes.percentile(50))));
        outcomes.push(outcome);
        namespaces.push(namespace);
    }

    println!();
    report::print_table(&outcomes);
    println!("\n{}; load {load_before} before the run", machine::hardware());
    let keda = keda.get().map_or("not run".to_owned(), Keda::version);
    println!("Kubernetes {}.{}, HPA every {HPA_PERIOD:?}, a stand-in node; KEDA {keda}", version.major, version.minor);
    Ok(report::targets(&outcomes))
}
