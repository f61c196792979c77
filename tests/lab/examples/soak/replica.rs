//! Looks after a replica as a kubelet would, and samples what it holds.

use std::collections::HashSet;
use std::convert::Infallible;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result};
use queuewake_lab::{Adapter, ensure, eventually};
use tokio::time::sleep;

use crate::history::{Life, Recorder, Sample};
use crate::stack::Stack;

const SAMPLE_EVERY: Duration = Duration::from_secs(2);
/// Failed samples in a row that make a hang. A replica that a fault has frozen is not sampled.
const HUNG_AFTER: u32 = 10;
const RESTART_PAUSE: Duration = Duration::from_secs(1);

pub async fn supervise(stack: &Stack, recorder: &Recorder, replica: usize) -> Infallible {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(SAMPLE_EVERY).build();
    let http = http.expect("build an HTTP client");
    let mut missed = 0;
    loop {
        sleep(SAMPLE_EVERY).await;
        let mut adapter = stack.replicas[replica].lock().await;
        if let Some(status) = adapter.process().exit_status() {
            record_life(recorder, replica, &adapter, Some(status));
            revive(recorder, replica, &mut adapter).await;
        }
        match measure(&adapter, &http).await {
            Ok(values) => {
                missed = 0;
                recorder.history().samples.push(Sample { at: recorder.now(), process: adapter.process().id(), values });
            }
            Err(error) => {
                missed += 1;
                recorder.say(format!("no sample of replica {replica}: {error:#}"));
            }
        }
        if missed == HUNG_AFTER {
            let crash = Some(format!("/livez or /metrics failed {HUNG_AFTER} times in a row"));
            recorder.history().lives.push(Life { replica, end: recorder.now(), crash, log: adapter.logs() });
        }
    }
}

pub fn record_life(recorder: &Recorder, replica: usize, adapter: &Adapter, crash: Option<ExitStatus>) {
    let crash = crash.map(|status| status.to_string());
    recorder.history().lives.push(Life { replica, end: recorder.now(), crash, log: adapter.logs() });
}

/// Starts it until it is ready. It is meant to exit when it cannot reach the API server at its start.
pub async fn revive(recorder: &Recorder, replica: usize, adapter: &mut Adapter) {
    adapter.respawn().await;
    eventually("the replica is ready again", async || {
        if adapter.process().exit_status().is_some() {
            record_life(recorder, replica, adapter, None);
            sleep(RESTART_PAUSE).await;
            adapter.respawn().await;
        }
        ensure!(adapter.is_ready().await, "not ready, after this:\n{}", adapter.logs());
        Ok(())
    })
    .await;
}

async fn measure(adapter: &Adapter, http: &reqwest::Client) -> Result<[u64; 5]> {
    let (memory, sockets) = (adapter.process().memory()?.anonymous, adapter.process().sockets()?.len());

    let get =
        async |path| http.get(format!("http://{}/{path}", adapter.metrics_address())).send().await?.error_for_status();
    get("livez").await?;
    let metrics = get("metrics").await?.text().await?;
    let series = metrics.lines().filter(|line| {
        let name = line.split(['{', ' ']).next().unwrap_or_default();
        !(name == "#" || name.ends_with("_bucket") || name.ends_with("_sum"))
    });
    let labels = metrics.split(['{', ',', '}']);
    let objects: HashSet<_> =
        labels.filter(|label| ["signal=", "broker=", "hpa="].iter().any(|key| label.starts_with(key))).collect();
    let tasks = number_after("queuewake_tasks ", &metrics)?;
    Ok([memory, tasks, sockets as u64, series.count() as u64, objects.len() as u64])
}

fn number_after(start: &str, text: &str) -> Result<u64> {
    let word = text.lines().find_map(|line| line.strip_prefix(start)?.split_whitespace().next());
    Ok(word.with_context(|| format!("no line starts with {start:?}"))?.parse()?)
}
