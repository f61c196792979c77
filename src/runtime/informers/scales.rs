//! Reads a workload's `/scale` whenever the store suspects that it has changed. It cannot be watched.

use std::time::Instant;

use crate::api::{Key, Now};
use crate::k8s::{Retry, ScaleClient, WorkQueue};
use crate::store::{ScaleRead, SharedStore};

const READS_AT_ONCE: usize = 8;

/// It never returns.
pub async fn run(store: SharedStore, scales: ScaleClient) {
    let work = store.lock().work_queues();
    let queue = &work.scale_reads;
    queue.run(READS_AT_ONCE, |hpa| read(&store, &scales, queue, hpa)).await;
}

async fn read(store: &SharedStore, scales: &ScaleClient, queue: &WorkQueue, hpa: Key) -> Result<(), Retry> {
    let Some(start) = store.lock().begin_scale_read(&hpa, Instant::now()) else { return Ok(()) };
    let target = &start.target;
    let found = match scales.read(&hpa.namespace, target).await {
        Ok(scale) => ScaleRead::Found(scale),
        Err(error) if error.code() == Some(404) => {
            queue.exclude_from_age(&hpa);
            ScaleRead::NoTarget
        }
        Err(error) if error.code() == Some(403) => {
            if start.is_first() {
                tracing::warn!(%hpa, %target, %error, "may not read /scale; going by the HPA's status, which lags");
            }
            ScaleRead::Forbidden
        }
        Err(error) => {
            tracing::debug!(%hpa, %target, %error, "cannot read /scale; going by the HPA's status");
            return Err(Retry);
        }
    };
    // A target that is deleted and made again between two syncs changes nothing in its HPA, so ask again.
    let outcome = if matches!(found, ScaleRead::NoTarget) { Err(Retry) } else { Ok(()) };
    store.lock().end_scale_read(&hpa, &start, found, Now::read());
    outcome
}
