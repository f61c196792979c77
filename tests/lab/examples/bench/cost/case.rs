//! One row of the table, on servers of its own.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use queuewake_lab::{Cluster, ClusterOptions, Process, QueueType, RabbitMq, Redis, eventually_eq};
use reqwest::StatusCode;
use tokio::time::sleep;

use super::Broker;
use super::contender::{Contender, USER, count};
use super::reads::{self, Reads};
use super::report::{Burst, Outage, Row, Use};
use crate::fleet::Fleet;
use crate::keda::Release;
use crate::latencies::Latencies;
use crate::queues::Queues;
use crate::scenario::{HPA_PERIOD, SETTLE, Scenario};
use crate::usage::{WINDOW, mebibytes, millicores};

/// The row at which the targets for bursts and for a broker that is down are measured.
pub const FULL: usize = 1000;
pub const BURST: usize = 200;
const BURSTS: usize = 3;
const WAKES: usize = 30;
const QUIET: Duration = Duration::from_secs(5);
const LONGEST_START_UP: Duration = Duration::from_secs(180);

pub struct Case<'a> {
    pub queuewake: &'a Path,
    /// Measured in place of queuewake.
    pub keda: Option<&'a Release>,
    pub broker: Broker,
    pub signals: usize,
    pub hpa_qps: u32,
}

impl Case<'_> {
    pub async fn measure(&self) -> Result<Row> {
        let cluster = Cluster::start_with(ClusterOptions {
            hpa_sync_period: HPA_PERIOD,
            run_deployments: false,
            controller_manager_arguments: vec![
                format!("--kube-api-qps={}", self.hpa_qps),
                "--kube-api-burst=30".into(),
            ],
            audited_user: Some(USER.into()),
            ..Default::default()
        })
        .await;
        let mut contender = Contender::start(&cluster, self.queuewake, self.keda).await?;
        let (redis, rabbitmq);
        let (scenario, queues) = match self.broker {
            Broker::Redis => {
                redis = Redis::start_with(&["--maxclients", "16000"]).await;
                (Scenario::Redis, Queues::redis(&redis).await?)
            }
            Broker::Rabbitmq => {
                rabbitmq = RabbitMq::start().await;
                (Scenario::Classic, Queues::rabbitmq(&rabbitmq, QueueType::Classic).await?)
            }
        };
        let ((server, ports), namespace) = (queues.server(), cluster.namespace("bench").await);
        let fleet = Fleet::start(self.keda.map_or(scenario, |_| Scenario::Keda), &cluster, &namespace, queues).await?;
        let mut asleep = fleet.add_watched(self.signals).await?;

        let ready = self.restart(&mut contender).await?;
        if self.signals > 0 {
            // An HPA's first sync writes its status, which is no part of sleeping. Ten thousand sync as they are made.
            sleep(HPA_PERIOD + Duration::from_secs(self.signals.min(FULL) as u64) / self.hpa_qps).await;
        }
        await_last_write(&cluster).await;
        let used = measure_use(&cluster, &contender, server, &ports).await?;
        if asleep.is_empty() {
            asleep = fleet.add_watched(1).await?;
        }
        let read = async |asleep: &[String], expected| -> Result<Reads> {
            let paths: Vec<_> = asleep.iter().map(|name| fleet.metric_path(name)).collect();
            reads::measure(&cluster, contender.api_address(), &paths, expected).await
        };
        let reads = read(&asleep, StatusCode::OK).await?;
        let wakes = match self.keda {
            Some(_) => wake_side_by_side(&fleet, &asleep).await?,
            None => wake_in_turn(&fleet, &mut asleep).await?,
        };
        let (mut burst, mut outage) = (None, None);
        if self.keda.is_none() && self.signals == FULL {
            burst = Some(wake_at_once(&fleet, &mut asleep).await?);
            await_rest(&contender, "queuewake_scaled_to_zero", FULL).await?;
            let alone_before = without_hpas(&cluster, read(&asleep, StatusCode::OK)).await?;
            server.kill().await;
            await_rest(&contender, "queuewake_signal_held", FULL).await?;
            let reads = read(&asleep, StatusCode::SERVICE_UNAVAILABLE).await?;
            let alone = without_hpas(&cluster, read(&asleep, StatusCode::SERVICE_UNAVAILABLE)).await?;
            outage = Some(Outage { reads, alone, alone_before });
        }
        let (is_keda, broker, signals) = (self.keda.is_some(), self.broker, self.signals);
        Ok(Row { is_keda, broker, signals, ready, used, reads, wakes, burst, outage })
    }

    /// The time from a start until it is ready and serves. The process that is measured is then one that found all its
    /// signals in place.
    async fn restart(&self, contender: &mut Contender) -> Result<Option<Duration>> {
        let Contender::Queuewake(adapter) = contender else { return Ok(None) };
        adapter.terminate().await;
        let start = Instant::now();
        adapter.restart().await;
        let ready = start.elapsed();
        adapter.await_lease().await;
        await_rest(contender, "queuewake_scaled_to_zero", self.signals).await?;
        Ok(Some(ready))
    }
}

/// The HPA controller keeps the API server and etcd busy, on the same cores. This shows how much of a time is theirs.
async fn without_hpas<T>(cluster: &Cluster, work: impl Future<Output = T>) -> T {
    cluster.controller_manager().pause();
    let result = work.await;
    cluster.controller_manager().resume();
    result
}

/// Waits until this many series of the gauge are 1, and nothing is left to write.
async fn await_rest(contender: &Contender, gauge: &str, expected: usize) -> Result<()> {
    let look = async || {
        // A status is queued up to a sweep after its change, and frequent scrapes would be a load of their own.
        sleep(Duration::from_secs(1)).await;
        let metrics = contender.scrape().await.unwrap_or_default();
        let mut depths = metrics.lines().filter(|line| line.starts_with("queuewake_workqueue_depth{"));
        (count(&metrics, gauge, "1"), depths.all(|line| line.ends_with(" 0")))
    };
    eventually_eq(&format!("{gauge} is 1 for all, and the work queues are empty"), (expected, true), look).await;
    Ok(())
}

async fn measure_use(cluster: &Cluster, contender: &Contender, broker: &Process, ports: &[u16]) -> Result<Use> {
    let processes = contender.processes();
    let groups = [&processes[..], &[broker]];
    let scrapes = async {
        sleep(WINDOW / 2).await;
        contender.scrape().await
    };
    let before = writes(cluster);
    let ([cpu, broker_cpu], metrics) = tokio::try_join!(millicores(groups), scrapes)?;
    let resident = mebibytes(&processes, |memory| memory.resident)?;
    let peak = mebibytes(&processes, |memory| memory.peak)?;
    let connections = processes.iter().map(|process| process.connections(ports)).sum::<Result<_>>()?;

    let after = writes(cluster);
    let a_minute = |before: usize, after: usize| (after - before) as f64 * 60.0 / WINDOW.as_secs_f64();
    let (lease_writes, other_writes) = (a_minute(before.lease, after.lease), a_minute(before.other, after.other));
    let fresh = count(&metrics, "queuewake_queue_depth", "0");
    Ok(Use { resident, peak, cpu, broker_cpu, connections, lease_writes, other_writes, fresh })
}

struct Writes {
    lease: usize,
    other: usize,
}

/// The contender's so far.
fn writes(cluster: &Cluster) -> Writes {
    let mut writes = Writes { lease: 0, other: 0 };
    for request in cluster.audited_requests("ResponseComplete") {
        let resource = request["objectRef"]["resource"].as_str().unwrap_or_default();
        // A review is a question, and nothing is stored.
        if !["get", "list", "watch"].iter().any(|verb| request["verb"] == *verb) && !resource.ends_with("reviews") {
            *(if resource == "leases" { &mut writes.lease } else { &mut writes.other }) += 1;
        }
    }
    writes
}

/// A warning that concerns every signal reaches only a few statuses a second. Writes that outlast the wait are counted.
async fn await_last_write(cluster: &Cluster) {
    let start = Instant::now();
    let mut before = writes(cluster).other;
    while start.elapsed() < LONGEST_START_UP {
        sleep(QUIET).await;
        let now = writes(cluster).other;
        if std::mem::replace(&mut before, now) == now {
            return;
        }
    }
}

/// Each woken workload is replaced, so that as many sleep as before.
async fn replace(fleet: &Fleet<'_>, asleep: &mut Vec<String>, count: usize) -> Result<()> {
    for name in asleep.drain(..count) {
        fleet.retire(&name).await?;
    }
    asleep.extend(fleet.add_watched(count).await?);
    Ok(())
}

async fn wake_in_turn(fleet: &Fleet<'_>, asleep: &mut Vec<String>) -> Result<Latencies> {
    let mut wakes = Latencies::default();
    while wakes.count() < WAKES && wakes.lost() == 0 {
        // Anywhere between two polls.
        sleep(SETTLE + Duration::from_secs(1).mul_f64(fastrand::f64())).await;
        wakes.record(fleet.time_messages(&asleep[..1]).await?);
        replace(fleet, asleep, 1).await?;
    }
    Ok(wakes)
}

async fn wake_side_by_side(fleet: &Fleet<'_>, asleep: &[String]) -> Result<Latencies> {
    let wake = async |name| {
        sleep(fleet.scenario.period().mul_f64(fastrand::f64())).await;
        fleet.time_messages(name).await
    };
    Ok(try_join_all(asleep.chunks(1).take(WAKES).map(wake)).await?.into_iter().collect())
}

async fn wake_at_once(fleet: &Fleet<'_>, asleep: &mut Vec<String>) -> Result<Burst> {
    let (mut wakes, mut floor) = (Latencies::default(), Latencies::default());
    for _ in 0..BURSTS {
        let bare = try_join_all((0..BURST).map(|_| fleet.add_bare())).await?;
        sleep(SETTLE * 5).await;
        floor.record(fleet.time_bare_writes(&bare).await?);
        sleep(SETTLE * 5 + Duration::from_secs(1).mul_f64(fastrand::f64())).await;
        wakes.record(fleet.time_messages(&asleep[..BURST]).await?);
        replace(fleet, asleep, BURST).await?;
    }
    Ok(Burst { took: wakes.percentile(50), floor: floor.percentile(50) })
}
