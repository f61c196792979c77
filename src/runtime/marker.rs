//! Sets and removes the deletion cost of busy pods. The store decides on each, in `store/changes/busy_pods.rs`.
//!
//! An HPA's request waits for these writes, so the replica that was asked makes them, whether or not it leads.

use std::time::Instant;

use futures::{StreamExt, stream};
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;

use crate::api::{DELETION_COST, Key, Pod};
use crate::k8s::{Retry, within_deadline};
use crate::store::SharedStore;

const WORKLOADS_AT_ONCE: usize = 4;
const PODS_AT_ONCE: usize = 8;

/// It never returns.
pub async fn run(store: SharedStore, client: kube::Client) {
    let work = store.lock().work_queues();
    work.marks.run(WORKLOADS_AT_ONCE, |hpa| mark_pods(&store, &client, hpa)).await;
}

/// A failure is not retried from here: the HPA's next request asks again.
async fn mark_pods(store: &SharedStore, client: &kube::Client, hpa: Key) -> Result<(), Retry> {
    let pods = Api::<Pod>::namespaced(client.clone(), &hpa.namespace);
    let params = PatchParams { field_manager: Some("queuewake".into()), ..PatchParams::default() };
    let marks = store.lock().pods_to_mark(&hpa, Instant::now());
    let (pods, params, hpa) = (&pods, &params, &hpa);
    let mark = |(pod, cost): (String, Option<i32>)| async move {
        let patch = json!({"metadata": {"annotations": {DELETION_COST: cost.map(|cost| cost.to_string())}}});
        let result = within_deadline(pods.patch_metadata(&pod, params, &Patch::Merge(patch))).await;
        store.lock().end_mark(hpa, &pod, cost, result.map(drop), Instant::now());
    };
    stream::iter(marks).for_each_concurrent(PODS_AT_ONCE, mark).await;
    Ok(())
}
