//! What queuewake, its Redis and the API server count over one minute.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use queuewake_lab::{Adapter, Cluster, Redis};
use redis::aio::MultiplexedConnection;

use crate::usage::mebibytes;

const WINDOW: Duration = Duration::from_secs(60);

/// A busy fleet writes up to eight statuses a second for good.
const CALM_FOR: Duration = Duration::from_secs(15);
const CALM_WRITES: usize = 150;
const LONGEST_CATCH_UP: Duration = Duration::from_secs(300);

/// The commands of the simulated producers and workers, and of this meter.
const NOT_OURS: [&str; 12] = [
    "lpush",
    "rpop",
    "sadd",
    "srem",
    "incrby",
    "hset",
    "expire",
    "del",
    "publish",
    "info",
    "client|list",
    "config|set",
];

pub struct Meter<'a> {
    cluster: &'a Cluster,
    adapter: &'a Adapter,
    redis: MultiplexedConnection,
}

/// Requests are counted by the minute, and Redis's figures by the second.
pub struct Use {
    pub resident: f64,
    pub peak: f64,
    pub millicores: f64,
    pub status_writes: f64,
    pub secret_reads: f64,
    pub lists: f64,
    pub commands: f64,
    pub mebibytes_sent: f64,
}

impl<'a> Meter<'a> {
    pub async fn new(cluster: &'a Cluster, adapter: &'a Adapter, redis: &Redis, password: &str) -> Result<Self> {
        let mut redis = redis.connect().await;
        redis::cmd("AUTH").arg(password).exec_async(&mut redis).await?;
        Ok(Self { cluster, adapter, redis })
    }

    /// Waits until the statuses that follow a change of state have been written. Writes that outlast the wait count.
    pub async fn await_calm(&self) {
        let writes = || self.cluster.audited_requests("/status?").len();
        let (began, mut before) = (Instant::now(), writes());
        while began.elapsed() < LONGEST_CATCH_UP {
            tokio::time::sleep(CALM_FOR).await;
            let now = writes();
            if now - std::mem::replace(&mut before, now) < CALM_WRITES {
                return;
            }
        }
    }

    pub async fn measure(&self) -> Result<Use> {
        let process = self.adapter.process();
        let (began, began_at) = (Instant::now(), jiff::Timestamp::now());
        let (cpu_before, before) = (process.cpu_time()?, self.redis_totals().await?);
        // Prometheus scrapes twice a minute.
        for _ in 0..2 {
            tokio::join!(tokio::time::sleep(WINDOW / 2), self.adapter.metrics());
        }
        let (cpu, after) = (process.cpu_time()?, self.redis_totals().await?);
        let (seconds, window) = (began.elapsed().as_secs_f64(), began_at..jiff::Timestamp::now());

        let requests = |verb: &str, about: &str| {
            let all = self.cluster.audited_requests(&format!(r#""verb":"{verb}""#));
            let times = all.iter().filter(|it| it["requestURI"].as_str().is_some_and(|uri| uri.contains(about)));
            let times = times.filter_map(|it| it["stageTimestamp"].as_str()?.parse::<jiff::Timestamp>().ok());
            times.filter(|at| window.contains(at)).count() as f64 * 60.0 / seconds
        };
        Ok(Use {
            resident: mebibytes(&[process], |memory| memory.resident)?,
            peak: mebibytes(&[process], |memory| memory.peak)?,
            millicores: 1e3 * cpu.saturating_sub(cpu_before).as_secs_f64() / seconds,
            status_writes: requests("patch", "/status"),
            secret_reads: requests("get", "/secrets/"),
            lists: requests("list", "/"),
            commands: (after.0 - before.0) / seconds,
            mebibytes_sent: (after.1 - before.1) / seconds / f64::from(1 << 20),
        })
    }

    /// queuewake's commands, and the bytes that Redis has sent to it.
    async fn redis_totals(&self) -> Result<(f64, f64)> {
        let ask = async |words: [&str; 2]| redis::Cmd::new().arg(&words).query_async(&mut self.redis.clone()).await;
        let number_after = |text: &str, name: &str| -> Option<f64> {
            text.split_once(name)?.1.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
        };
        let commands: String = ask(["INFO", "commandstats"]).await?;
        let commands = commands.lines().filter_map(|line| line.strip_prefix("cmdstat_")?.split_once(':'));
        let ours = commands.filter(|(name, _)| !NOT_OURS.contains(name));
        let calls = ours.filter_map(|(_, counts)| number_after(counts, "calls=")).sum();

        let stats: String = ask(["INFO", "stats"]).await?;
        let sent = number_after(&stats, "total_net_output_bytes:").context("INFO has no total of bytes")?;
        let clients: String = ask(["CLIENT", "LIST"]).await?;
        let others = clients.lines().filter(|client| client.contains("resp=2"));
        let sent_to_others: f64 = others.filter_map(|client| number_after(client, "tot-net-out=")).sum();
        Ok((calls, sent - sent_to_others))
    }
}

impl Use {
    pub const HEAD: &str = "| Source | State | MiB (peak) | Millicores | Status writes | Secret reads | Lists \
        | Redis commands | MiB from Redis |\n|---|---|---|---|---|---|---|---|---|";
}

impl fmt::Display for Use {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resident, peak, millicores, status_writes, secret_reads, lists, commands, mebibytes_sent } = self;
        write!(
            f,
            "{resident:.0} ({peak:.0}) | {millicores:.0} | {status_writes:.0} | {secret_reads:.0} | {lists:.0} "
        )?;
        write!(f, "| {commands:.1} | {mebibytes_sent:.2}")
    }
}
