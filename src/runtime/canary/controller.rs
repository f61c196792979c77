//! Keeps one task running for each policy while this replica leads.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use super::sampler::SAMPLE_INTERVAL;
use super::storage::Storage;
use super::task::PolicyTask;
use crate::k8s::propagate_panics;
use crate::store::SharedStore;

/// It never returns.
pub async fn run(shared: SharedStore, client: kube::Client) {
    let storage = Arc::new(Storage::new(client));
    let mut tasks = JoinSet::new();
    // By the policy's uid and the leader's term.
    let mut running = HashMap::<(String, Instant), AbortHandle>::new();
    loop {
        let mut obsolete = std::mem::take(&mut running);
        {
            let store = shared.lock();
            if store.is_synced()
                && let Some(term) = store.role().term()
            {
                for (key, canary) in store.canaries() {
                    let id = (canary.uid.clone(), term);
                    let handle = obsolete.remove(&id).unwrap_or_else(|| {
                        let task =
                            PolicyTask::new(shared.clone(), storage.clone(), key.clone(), canary.uid.clone(), term);
                        tasks.spawn(task.run())
                    });
                    running.insert(id, handle);
                }
            }
        }
        obsolete.values().for_each(AbortHandle::abort);
        propagate_panics(&mut tasks);
        sleep(SAMPLE_INTERVAL / 2).await;
    }
}
