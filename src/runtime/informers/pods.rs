//! Watches the pods of the namespaces that have workloads, and makes the lookups that their wakes ask for.

use std::time::Duration;

use kube::Api;

use crate::api::{Key, Now, Pod};
use crate::k8s::{Change, LookupTarget, PerNamespace, Retry, ScaleClient, look_up, watch};
use crate::scaling::timeline::PodEvent;
use crate::store::{PendingLookup, SharedStore};

/// Only time-outs and stuck causes wait for this. A pod's steps are timed as they arrive.
const TICK: Duration = Duration::from_millis(500);

const LOOKUPS_AT_ONCE: usize = 4;

/// It never returns.
pub async fn run(store: SharedStore, scales: ScaleClient) {
    let work = store.lock().work_queues();
    let lookups = work.lookups.run(LOOKUPS_AT_ONCE, |hpa| run_lookup(&store, &scales, hpa));
    tokio::join!(tick(&store, scales.client()), lookups);
}

async fn tick(store: &SharedStore, client: &kube::Client) {
    let mut watches = PerNamespace::default();
    loop {
        let namespaces = store.lock().tick(Now::read());
        watches.keep(namespaces, |namespace| watch_pods(store.clone(), client.clone(), namespace.to_owned()));
        tokio::time::sleep(TICK).await;
    }
}

async fn watch_pods(store: SharedStore, client: kube::Client, namespace: String) {
    watch(Api::namespaced(client, &namespace), |change: Change<Pod>| {
        let (key, pod, event) = match change {
            Change::Applied(key, Ok(pod)) => (key, pod, PodEvent::Live),
            Change::Found(key, Ok(pod)) => (key, pod, PodEvent::Listed),
            Change::Deleted(key, Ok(pod)) => (key, pod, PodEvent::Deleted),
            Change::Listed(keys) => {
                store.lock().listed_pods(&namespace, &keys, Now::read().mono);
                return false;
            }
            Change::Forbidden => {
                store.lock().pods_forbidden(&namespace);
                return false;
            }
            _ => return false,
        };
        store.lock().saw_pod(&key, &pod, event, Now::read());
        true
    })
    .await;
}

async fn run_lookup(store: &SharedStore, scales: &ScaleClient, hpa: Key) -> Result<(), Retry> {
    let Some(PendingLookup { raised_at, target, selector, pods, lookup }) = store.lock().take_lookup(&hpa) else {
        return Ok(());
    };
    let about =
        LookupTarget { namespace: &hpa.namespace, target: &target, selector: selector.as_ref(), pods: pods.as_deref() };
    let result = look_up(scales, about, lookup).await;
    store.lock().end_lookup(&hpa, raised_at, result, Now::read());
    Ok(())
}
