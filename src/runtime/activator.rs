//! The direct wake: `/scale` from 0 to 1 as soon as there is work, without waiting for the HPA's next sync.
//!
//! The store decides on a wake, in `store/changes/reconcile.rs`. This makes the one write, on a client of its own so
//! that it never waits behind a watch or a status.

use std::time::Duration;

use queuewake_core::Backoff;

use crate::api::{Key, Now};
use crate::k8s::{Retry, ScaleClient, within_deadline};
use crate::scaling::workload::needs_scaled_to_zero;
use crate::store::SharedStore;

/// Enough to keep an API server busy, and few enough to stay inside its fair share.
const WAKES_AT_ONCE: usize = 16;

/// Well inside the 90 s for which an idle connection is kept, so that a wake finds one open.
const VERSION_EVERY: Duration = Duration::from_secs(30);

/// Wakes each workload that the store asks for. It never returns.
pub async fn run(store: SharedStore, scales: ScaleClient) {
    let work = store.lock().work_queues();
    tokio::join!(poll_version(&store, &scales), work.wakes.run(WAKES_AT_ONCE, |hpa| wake(&store, &scales, hpa)));
}

async fn wake(store: &SharedStore, scales: &ScaleClient, hpa: Key) -> Result<(), Retry> {
    let head_start = store.lock().leader_head_start(&hpa);
    if let Some(until) = head_start {
        tokio::time::sleep_until(until.into()).await;
    }
    let Some(target) = store.lock().begin_direct_wake(&hpa, Now::read()) else { return Ok(()) };
    let result = scales.raise_from_zero(&hpa.namespace, &target).await;
    let outcome = if result.is_ok() { Ok(()) } else { Err(Retry) };
    store.lock().end_direct_wake(&hpa, &target, result, Now::read());
    outcome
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
