//! What the fleet that `queuewake init` writes costs: asleep, with its password refused, and busy.
//! `docs/reference/performance.md` has the method.

mod meter;
mod traffic;
mod workloads;

use std::cell::RefCell;
use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use queuewake_lab::{Adapter, Cluster, ClusterOptions, Redis, within};
use redis::aio::MultiplexedConnection;
use tokio::time::{interval, sleep};

use self::meter::{Meter, Use};
use self::traffic::{BACKLOG, Framework};
use self::workloads::{Workloads, pod_name};
use crate::cost::{USER, count};
use crate::fleet::Fleet;
use crate::latencies::Latencies;
use crate::machine;
use crate::queues::Queues;
use crate::scenario::{HPA_PERIOD, SETTLE, Scenario};
use crate::target::Target;

const PASSWORD: &str = "right";
const LONGEST_CHANGE: Duration = Duration::from_secs(600);

const WAKES: usize = 20;
const POD_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct Options {
    /// The number of workloads. The targets are for 1,000
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    workloads: u32,
    /// What they read. Each takes about eight minutes
    #[arg(long, value_delimiter = ',', default_value = "list,sidekiq,celery")]
    sources: Vec<Framework>,
    /// Let the HPAs select their signals by two labels, and not by name
    #[arg(long)]
    by_label: bool,
}

pub async fn run(queuewake: &Path, options: &Options) -> Result<Vec<Target>> {
    println!("{}", Use::HEAD);
    let mut targets = Vec::new();
    for &framework in &options.sources {
        targets.extend(measure(queuewake, options, framework).await?);
    }
    println!("\n{}; load {}", machine::hardware(), machine::load());
    Ok(targets)
}

async fn measure(queuewake: &Path, options: &Options, framework: Framework) -> Result<Vec<Target>> {
    let cluster = Cluster::start_with(ClusterOptions {
        hpa_sync_period: HPA_PERIOD,
        run_deployments: false,
        audited_user: Some(USER.into()),
        ..Default::default()
    })
    .await;
    let mut adapter = Adapter::start(&cluster, queuewake).await;
    let redis = Redis::start_with(&["--requirepass", PASSWORD]).await;
    let mut admin = redis.connect().await;
    redis::cmd("AUTH").arg(PASSWORD).exec_async(&mut admin).await?;

    let namespace = cluster.namespace("shop").await;
    let workloads = Workloads::new(&cluster, namespace.name(), options.workloads as usize);
    let mut declarations = redis::pipe();
    workloads.names.iter().for_each(|name| framework.declare(&mut declarations, name));
    declarations.exec_async(&mut admin).await?;
    let url = format!("redis://:{PASSWORD}@{}", redis.address());
    workloads.create(&workloads::template(queuewake, &url, framework, options.by_label)?, &url).await?;
    let all = workloads.names.len();

    // Another tenant, whose wakes must not suffer.
    let (other_redis, other_namespace) = (Redis::start().await, cluster.namespace("neighbour").await);
    let neighbour =
        Fleet::start(Scenario::Redis, &cluster, &other_namespace, Queues::redis(&other_redis).await?).await?;

    let mut targets = Vec::new();
    let name = |what: &str| format!("{framework:?}, {what}");
    // The process that is measured finds the fleet in place, as after an upgrade.
    await_series(&adapter, "queuewake_scaled_to_zero", "1", all).await?;
    adapter.terminate().await;
    adapter.restart().await;
    adapter.await_lease().await;
    let meter = Meter::new(&cluster, &adapter, &redis, PASSWORD).await?;
    await_series(&adapter, "queuewake_queue_depth", "0", all).await?;
    meter.await_calm().await;
    let asleep = meter.measure().await?;
    println!("| {framework:?} | Asleep | {asleep} |");
    targets.push(Target::up_to(&name("asleep: MiB"), asleep.peak, 80.0));
    targets.push(Target::up_to(&name("asleep: status writes"), asleep.status_writes, 150.0));
    if framework == Framework::List {
        targets.push(Target::up_to(&name("asleep: Redis commands"), asleep.commands, 60.0));
    }

    let sleepers = neighbour.add_watched(2 * WAKES).await?;
    set_password(&mut admin, "changed").await?;
    drop_tracking_clients(&mut admin).await?;
    let wakes = name("wake p95 in a stale storm");
    let (refused, wakes) = tokio::try_join!(meter.measure(), time_wakes(&neighbour, &sleepers[..WAKES], &wakes))?;
    println!("| {framework:?} | Password refused | {refused} |");
    targets.push(Target::up_to(&name("refused: MiB"), refused.peak, 100.0));
    targets.push(Target::up_to(&name("refused: Secret reads"), refused.secret_reads, 3000.0));
    targets.push(wakes);
    set_password(&mut admin, PASSWORD).await?;

    let generations = RefCell::new(vec![0; all]);
    let busy = async {
        await_series(&adapter, "queuewake_scaled_to_zero", "0", all).await?;
        workloads.start_pods().await?;
        meter.await_calm().await;
        let busy = tokio::select! {
            busy = meter.measure() => busy?,
            Err(error) = replace_pods(&workloads, framework, &generations, admin.clone()) => return Err(error),
        };
        println!("| {framework:?} | Busy | {busy} |");
        targets.push(Target::up_to(&name("busy: millicores"), busy.millicores, 150.0));
        targets.push(Target::up_to(&name("busy: MiB a second from Redis"), busy.mebibytes_sent, 3.0));
        let metrics = adapter.metrics().await;
        let series = || metrics.lines().filter(|line| line.contains(namespace.name()));
        let own = series().filter(|line| !line.contains("broker=") && !line.contains("policy=")).count();
        let what = format!("series for each workload ({} with its broker's and canary's)", series().count() / all);
        targets.push(Target::up_to(&name(&what), own as f64 / all as f64, 60.0));

        let scrapes = async {
            loop {
                adapter.metrics().await;
            }
        };
        let wakes = name("wake p95 during scrapes");
        tokio::select! {
            wakes = time_wakes(&neighbour, &sleepers[WAKES..], &wakes) => targets.push(wakes?),
            () = scrapes => {}
        }
        Ok(())
    };
    tokio::select! {
        outcome = busy => outcome?,
        Err(error) = send_traffic(&workloads, framework, &generations, admin.clone()) => return Err(error),
    }
    Ok(targets)
}

async fn await_series(adapter: &Adapter, gauge: &str, value: &str, least: usize) -> Result<()> {
    let check = async || {
        sleep(Duration::from_secs(2)).await;
        let found = count(&adapter.metrics().await, gauge, value);
        anyhow::ensure!(found >= least, "it is for {found}");
        Ok(())
    };
    within(LONGEST_CHANGE, &format!("{gauge} is {value} for all"), check).await
}

async fn set_password(admin: &mut MultiplexedConnection, password: &str) -> Result<()> {
    Ok(redis::cmd("CONFIG").arg(&["SET", "requirepass", password]).exec_async(admin).await?)
}

/// Only queuewake's connections speak RESP3.
async fn drop_tracking_clients(admin: &mut MultiplexedConnection) -> Result<()> {
    let clients: String = redis::cmd("CLIENT").arg("LIST").query_async(admin).await?;
    let ours = clients.lines().filter(|client| client.contains("resp=3"));
    for id in ours.filter_map(|client| client.strip_prefix("id=")?.split(' ').next()) {
        redis::cmd("CLIENT").arg(&["KILL", "ID", id]).exec_async(admin).await?;
    }
    Ok(())
}

/// Wakes and bare writes take turns, so that both meet the same load.
async fn time_wakes(fleet: &Fleet<'_>, sleepers: &[String], what: &str) -> Result<Target> {
    let (mut wakes, mut floor) = (Latencies::default(), Latencies::default());
    for sleeper in sleepers.chunks(1) {
        let bare = [fleet.add_bare().await?];
        sleep(SETTLE).await;
        floor.record(fleet.time_bare_writes(&bare).await?);
        sleep(SETTLE).await;
        wakes.record(fleet.time_messages(sleeper).await?);
    }
    Ok(Target::at_most(what, wakes.percentile(95), floor.percentile(95).saturating_mul(3)))
}

/// Each queue gets one job a second, and its worker takes one.
async fn send_traffic(
    workloads: &Workloads,
    framework: Framework,
    generations: &RefCell<Vec<usize>>,
    mut redis: MultiplexedConnection,
) -> Result<Infallible> {
    const STEPS: u64 = 10;
    let mut ticks = interval(Duration::from_secs(1) / STEPS as u32);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut tick = 0;
    loop {
        ticks.tick().await;
        let (second, step) = (tick / STEPS, tick % STEPS);
        tick += 1;
        let mut commands = redis::pipe();
        for (index, queue) in workloads.names.iter().enumerate().skip(step as usize).step_by(STEPS as usize) {
            framework.send(&mut commands, queue, second);
            if let Some(number) = second.checked_sub(BACKLOG) {
                let pod = pod_name(queue, generations.borrow()[index]);
                framework.work(&mut commands, queue, &pod, number + index as u64 / STEPS);
            }
        }
        if !commands.is_empty() {
            commands.exec_async(&mut redis).await?;
        }
    }
}

async fn replace_pods(
    workloads: &Workloads,
    framework: Framework,
    generations: &RefCell<Vec<usize>>,
    mut redis: MultiplexedConnection,
) -> Result<Infallible> {
    let mut ticks = interval(POD_LIFETIME / workloads.names.len() as u32);
    loop {
        for (index, name) in workloads.names.iter().enumerate() {
            ticks.tick().await;
            let generation = generations.borrow()[index];
            workloads.replace_pod(name, generation + 1).await?;
            generations.borrow_mut()[index] += 1;
            let mut commands = redis::pipe();
            framework.stop_worker(&mut commands, &pod_name(name, generation));
            if !commands.is_empty() {
                commands.exec_async(&mut redis).await?;
            }
        }
    }
}
