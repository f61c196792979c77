//! The two writes to `/scale`: up from 0 as soon as there is work, and with `sleep: Direct` down to 0.
//!
//! The store decides on both, in `store/changes/reconcile.rs` and `direct_sleep.rs`. This makes the write, on a client
//! of its own so that it never waits behind a watch or a status.

use std::time::{Duration, Instant};

use queuewake_core::Backoff;

use crate::api::{Key, Now};
use crate::k8s::{self, Retry, ScaleClient, within_deadline};
use crate::scaling::workload::needs_scaled_to_zero;
use crate::store::{SharedStore, SleepOutcome};

/// Enough to keep an API server busy, and few enough to stay inside its fair share.
const WAKES_AT_ONCE: usize = 16;

const SLEEPS_AT_ONCE: usize = 4;

/// Well inside the 90 s for which an idle connection is kept, so that a wake finds one open.
const VERSION_EVERY: Duration = Duration::from_secs(30);

/// Makes each write that the store asks for. It never returns.
pub async fn run(store: SharedStore, scales: ScaleClient) {
    let work = store.lock().work_queues();
    tokio::join!(
        poll_version(&store, &scales),
        work.wakes.run(WAKES_AT_ONCE, |hpa| wake(&store, &scales, hpa)),
        work.sleeps.run(SLEEPS_AT_ONCE, |hpa| put_to_sleep(&store, &scales, hpa)),
    );
}

async fn wake(store: &SharedStore, scales: &ScaleClient, hpa: Key) -> Result<(), Retry> {
    let head_start = store.lock().leader_head_start(&hpa);
    if let Some(until) = head_start {
        tokio::time::sleep_until(until.into()).await;
    }
    let Some((target, replicas)) = store.lock().begin_direct_wake(&hpa, Now::read()) else { return Ok(()) };
    let result = scales.raise_from_zero(&hpa.namespace, &target, replicas).await;
    let outcome = if result.is_ok() { Ok(()) } else { Err(Retry) };
    store.lock().end_direct_wake(&hpa, &target, result, Now::read());
    outcome
}

/// A failure is not retried from here: a new attempt needs a new read of the queues.
async fn put_to_sleep(store: &SharedStore, scales: &ScaleClient, hpa: Key) -> Result<(), Retry> {
    let Some(target) = store.lock().workload_to_put_to_sleep(&hpa) else { return Ok(()) };
    let outcome = match scales.read_versioned(&hpa.namespace, &target).await {
        Err(error) => SleepOutcome::Unread(error),
        Ok((found, version)) => {
            let deadline = store.lock().begin_direct_sleep(&hpa, &target, found.replicas, Instant::now());
            let Some(deadline) = deadline else { return Ok(()) };
            let write = scales.lower_to_zero(&hpa.namespace, &target, found.replicas, &version);
            let written = tokio::time::timeout_at(deadline.into(), write).await.unwrap_or(Err(k8s::Error::Deadline));
            written.map_or_else(SleepOutcome::Failed, SleepOutcome::Slept)
        }
    };
    store.lock().end_direct_sleep(&hpa, &target, outcome, Now::read());
    Ok(())
}

/// Which zeros an HPA wakes depends on the server's version.
async fn poll_version(store: &SharedStore, scales: &ScaleClient) {
    let mut backoff = Backoff::up_to(VERSION_EVERY);
    loop {
        let wait = match within_deadline(scales.client().apiserver_version()).await {
            Ok(version) => {
                store.lock().set_hpa_wakes_any_zero(!needs_scaled_to_zero(&version), Now::read());
                backoff.reset();
                VERSION_EVERY
            }
            Err(_) => backoff.fail(),
        };
        tokio::time::sleep(wait).await;
    }
}
