//! Reads metrics straight from an adapter, with the certificate and the headers that kube-apiserver would use.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use queuewake_lab::{Cluster, LONG_TIMEOUT, Pki};
use reqwest::StatusCode;

use crate::latencies::Latencies;
use crate::observer::client;

const HPA: &str = "system:serviceaccount:kube-system:horizontal-pod-autoscaler";
pub const A_SECOND: u32 = 1000;
const WARM_UP: usize = 1000;
const TIMED: usize = 5000;

/// A server that falls further behind than this gets fewer requests, which the rate then shows.
const AT_ONCE: usize = 32;

pub struct Reads {
    pub p50: Duration,
    pub p99: Duration,
    pub a_second: f64,
}

/// Goes round the paths at a steady rate. Each answer must have the expected status.
pub async fn measure(cluster: &Cluster, address: SocketAddr, paths: &[String], expected: StatusCode) -> Result<Reads> {
    let http = client(cluster, &cluster.pki().request_header.client(Pki::FRONT_PROXY, None))?;
    let read = async |path: &String| {
        let request = http.get(format!("https://{address}{path}")).header("X-Remote-User", HPA).timeout(LONG_TIMEOUT);
        let sent = Instant::now();
        let response = request.send().await?;
        let (status, body) = (response.status(), response.text().await?);
        let took = sent.elapsed();
        ensure!(status == expected, "{path} gave {status}: {body}");
        Ok(took)
    };
    let run = async |count| {
        let ticks = stream::unfold(tokio::time::interval(Duration::from_secs(1) / A_SECOND), async |mut ticks| {
            ticks.tick().await;
            Some(((), ticks))
        });
        let reads = stream::iter(paths.iter().cycle().take(count)).zip(ticks).map(|(path, ())| read(path));
        reads.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await
    };
    run(WARM_UP).await?;
    let start = Instant::now();
    let times = run(TIMED).await?;
    let a_second = times.len() as f64 / start.elapsed().as_secs_f64();
    let times: Latencies = times.into_iter().collect();
    Ok(Reads { p50: times.percentile(50), p99: times.percentile(99), a_second })
}
