//! What a Sidekiq schedule of a million jobs costs Redis and queuewake. `docs/reference/performance.md` has the method.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use queuewake_lab::{Adapter, Cluster, Redis, eventually_eq, resource};
use serde_json::json;

use crate::machine;
use crate::target::Target;
use crate::usage::{mebibytes, millicores};

const SIGNALS: usize = 100;
const JOBS: usize = 1_000_000;
const DAY: f64 = 86_400.0;

pub async fn run(queuewake: &Path) -> Result<Vec<Target>> {
    let cluster = Cluster::start().await;
    let (adapter, redis) = (Adapter::start(&cluster, queuewake).await, Redis::start().await);
    let namespace = cluster.namespace("bench").await;
    namespace.apply(resource("QueueBroker", "main", json!({"redis": {"url": redis.url()}}))).await;
    for name in (0..SIGNALS).map(|index| format!("queue-{index}")) {
        let spec = json!({"broker": "main", "source": {"sidekiq": {"queues": [name]}}});
        namespace.apply(resource("QueueSignal", &name, spec)).await;
    }
    let measure = async |case: &str, with_work: bool| {
        eventually_eq("every signal reads as it should", SIGNALS, async || {
            let metrics = adapter.metrics().await;
            let depths = metrics.lines().filter(|line| line.starts_with("queuewake_queue_depth{"));
            depths.filter(|line| line.ends_with(" 0") != with_work).count()
        })
        .await;
        let [ours, theirs] = millicores([&[adapter.process()], &[redis.process()]]).await?;
        let resident = mebibytes(&[adapter.process()], |memory| memory.resident)?;
        println!("| {case} | {ours:.0} millicores | {resident:.0} MiB | {theirs:.0} millicores |");
        anyhow::Ok(())
    };
    let keep_adding = async || loop {
        add(&redis, 1, DAY).await?;
        tokio::time::sleep(Duration::from_millis(100)).await;
    };
    let measure_while_adding = async |case, with_work| {
        tokio::select! {
            measured = measure(case, with_work) => measured,
            failed = keep_adding() => failed,
        }
    };

    println!("| The schedule | queuewake's CPU | Its memory | Redis's CPU |\n|---|---|---|---|");
    measure("Empty", false).await?;
    add(&redis, JOBS, DAY).await?;
    measure("A million due tomorrow", false).await?;
    measure_while_adding("The same, and ten more each second", false).await?;
    redis.run(&["DEL", "schedule"]).await;
    add(&redis, JOBS, -DAY).await?;
    measure_while_adding("A million overdue, and ten more each second", true).await?;
    println!("\n{}; load {}", machine::hardware(), machine::load());
    Ok(Vec::new())
}

/// Schedules jobs of some 200 bytes, evenly over the queues and over the hour that starts `ahead` seconds from now.
async fn add(redis: &Redis, count: usize, ahead: f64) -> Result<()> {
    let (mut connection, now) = (redis.connect().await, SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64());
    for first in (0..count).step_by(1000) {
        let mut command = redis::cmd("ZADD");
        command.arg("schedule");
        for index in first..count.min(first + 1000) {
            let (queue, id) = (index % SIGNALS, fastrand::u64(..));
            let job = format!(
                r#"{{"retry":true,"queue":"queue-{queue}","class":"Mail","args":["{index:080}"],"jid":"{id:024x}","created_at":{now}}}"#
            );
            command.arg(now + ahead + 3600.0 * fastrand::f64()).arg(job);
        }
        command.exec_async(&mut connection).await?;
    }
    Ok(())
}
