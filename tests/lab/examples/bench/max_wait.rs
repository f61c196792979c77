//! Confirms the replay on the real HPA, with its default period and behaviour, and real workers.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use futures::future::try_join_all;
use jiff::Timestamp;
use queuewake_lab::{Adapter, Cluster, ClusterOptions, Hpa, MetricsApi, Namespace, Redis, Worker, resource, scratch};
use serde_json::json;
use tokio::time::{interval, sleep_until};

use crate::scenario::HPA_PERIOD;
use crate::target::Target;

const MAX_WAIT: Duration = Duration::from_secs(60);
const COLD_START: Duration = Duration::from_secs(15);
const LENGTH: u64 = 900;

/// The best for such traffic in the replay.
const STEADY_DEPTH_TARGET: u32 = 50;
const BURST_DEPTH_TARGET: u32 = 30;

/// By then the pods for the first backlog have left the HPA's window.
const SETTLED: usize = 540;

struct Case {
    name: &'static str,
    /// Jobs a second at that second. A job takes a second on average.
    rate: fn(u64) -> f64,
    /// `None` scales on `desired_replicas`.
    depth_target: Option<u32>,
}

struct Outcome {
    p95_wait: Duration,
    /// In each second.
    replicas: Vec<i32>,
}

pub async fn run(queuewake: &Path) -> Result<Vec<Target>> {
    let cluster = Cluster::start_with(ClusterOptions { hpa_sync_period: HPA_PERIOD, ..Default::default() }).await;
    let (_adapter, redis) = tokio::join!(Adapter::start(&cluster, queuewake), Redis::start());
    let namespace = cluster.namespace("bench").await;
    namespace.apply(resource("QueueBroker", "redis", json!({"redis": {"url": redis.url()}}))).await;
    let steady = |_| 3.5;
    let burst = |second| if (240..480).contains(&second) { 15.0 } else { 1.5 };
    let cases = [
        Case { name: "steady", rate: steady, depth_target: None },
        Case { name: "steady-depth", rate: steady, depth_target: Some(STEADY_DEPTH_TARGET) },
        Case { name: "burst", rate: burst, depth_target: None },
        Case { name: "burst-depth", rate: burst, depth_target: Some(BURST_DEPTH_TARGET) },
    ];
    println!("Four workloads get {LENGTH} s of traffic at once.\n");
    let outcomes = try_join_all(cases.iter().map(|case| measure(&namespace, &redis, case))).await?;

    println!("| Traffic | Scaled on | Pod-seconds | p95 wait | Replicas each minute |\n|---|---|---|---|---|");
    for (case, Outcome { p95_wait, replicas }) in cases.iter().zip(&outcomes) {
        let scaled_on = case.depth_target.map_or("`maxWait`".into(), |target| format!("A depth of {target}"));
        let each_minute: Vec<_> = replicas.iter().skip(59).step_by(60).collect();
        let pod_seconds: i32 = replicas.iter().sum();
        println!("| {} | {scaled_on} | {pod_seconds} | {p95_wait:.0?} | {each_minute:?} |", case.name);
    }
    let is_near_four = outcomes[0].replicas[SETTLED..].iter().all(|replicas| (3..=5).contains(replicas));
    Ok(vec![
        Target::at_most("steady, p95 wait", outcomes[0].p95_wait, MAX_WAIT),
        Target::at_most("burst, p95 wait", outcomes[2].p95_wait, MAX_WAIT),
        Target { claim: "steady, within one of the 4 replicas that are needed".into(), met: is_near_four },
    ])
}

async fn measure(namespace: &Namespace, redis: &Redis, case: &Case) -> Result<Outcome> {
    let (name, folder) = (case.name, scratch("max-wait"));
    let mut signal = json!({"broker": "redis", "source": {"redisStream": {"key": name, "group": "workers"}}});
    let mut hpa = match case.depth_target {
        Some(target) => Hpa::new(name).metric(MetricsApi::External, name, "queue_depth", target),
        None => {
            signal["maxWait"] = json!(format!("{}s", MAX_WAIT.as_secs()));
            Hpa::new(name).metric(MetricsApi::External, name, "desired_replicas", 1)
        }
    }
    .max_replicas(50)
    .manifest();
    hpa["spec"]["behavior"] = json!({});
    let journal = folder.path().join("journal");
    let worker = Worker::redis_stream(name, &redis.url(), name, "workers").start_delay(COLD_START).journal(&journal);
    redis.run(&["XGROUP", "CREATE", name, "workers", "0", "MKSTREAM"]).await;
    namespace.apply(resource("QueueSignal", name, signal)).await;
    namespace.apply(worker).await;
    namespace.apply(hpa).await;

    let count_replicas = async {
        let (mut clock, mut replicas) = (interval(Duration::from_secs(1)), Vec::new());
        for _ in 0..LENGTH {
            clock.tick().await;
            replicas.push(namespace.replicas(name).await);
        }
        replicas
    };
    let (sent, replicas) = tokio::join!(produce(redis, case), count_replicas);
    let started = std::fs::read_to_string(journal.with_extension("started"))?;
    let mut waits: Vec<_> = started.lines().map(wait_of).collect::<Option<_>>().context("a line of the journal")?;
    // Those that still wait count as late.
    waits.resize(sent.max(waits.len()), Duration::from_secs(LENGTH));
    waits.sort();
    Ok(Outcome { p95_wait: waits[waits.len() * 95 / 100], replicas })
}

/// Returns how many jobs it sent.
async fn produce(redis: &Redis, case: &Case) -> usize {
    let (began, mut rng, mut at, mut sent) = (Instant::now(), Rng::with_seed(1), 0.0, 0);
    while at < LENGTH as f64 {
        sleep_until((began + Duration::from_secs_f64(at)).into()).await;
        let body = format!("{} work={}ms", Timestamp::now(), rng.u32(500..1500));
        redis.run(&["XADD", case.name, "*", "sent", &body]).await;
        at -= (1.0 - rng.f64()).ln() / (case.rate)(at as u64);
        sent += 1;
    }
    sent
}

/// A line is when the job was started, the field's name, and when it was sent.
fn wait_of(line: &str) -> Option<Duration> {
    let [started, _, sent, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
    Some(started.parse::<Timestamp>().ok()?.duration_since(sent.parse().ok()?).unsigned_abs())
}
