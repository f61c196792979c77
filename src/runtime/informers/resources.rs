//! Keeps the store in step with our resources, the HPAs and their replica counts.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::Api;

use crate::api::{CanaryPolicy, JobWaker, Key, Now, QueueBroker, QueueSignal};
use crate::k8s::{Change, Decoded, Retry, ScaleClient, Watched, watch};
use crate::scaling::workload::Hpa;
use crate::store::{ScaleRead, SharedStore, Store};

const SCALE_READS_AT_ONCE: usize = 8;

/// Watches our resources and the HPAs, and reads `/scale` when an HPA's counts change. It never returns.
pub async fn resources(store: SharedStore, scales: ScaleClient) {
    let (store, client) = (&store, scales.client());
    let unlisted = AtomicUsize::new(4);
    let list_ended = |first: bool| {
        if first && unlisted.fetch_sub(1, Ordering::Relaxed) == 1 {
            store.lock().listed = true;
            store.plan_changed.notify_one();
        }
    };
    tokio::join!(
        mirror(store, client, signal, |world| world.signals.keys().cloned().collect(), list_ended),
        mirror(store, client, broker, |world| world.brokers.keys().cloned().collect(), list_ended),
        mirror(store, client, hpa, |world| world.workloads.iter().map(|(key, _)| key.clone()).collect(), list_ended),
        mirror(store, client, canary, |world| world.canaries.keys().cloned().collect(), list_ended),
        // No answer depends on these, so readiness does not wait for them.
        mirror(store, client, waker, |world| world.wakers.keys().cloned().collect(), |_| {}),
        store.queues.scales.run(SCALE_READS_AT_ONCE, |key| read_scale(store, &scales, key)),
    );
}

/// Hands `set` each object of one kind, or `None` for each one that is gone.
async fn mirror<K: Watched>(
    store: &SharedStore,
    client: &kube::Client,
    set: fn(&SharedStore, &Key, Option<Decoded<K>>) -> bool,
    known: fn(&Store) -> HashSet<Key>,
    list_ended: impl Fn(bool),
) {
    let mut first = true;
    watch(Api::all(client.clone()), |change| match change {
        Change::Applied(key, object) => set(store, &key, Some(object)),
        Change::Found(key, object) => set(store, &key, Some(as_listed(object))),
        Change::Deleted(key, _) => set(store, &key, None),
        Change::Listed(keys) => {
            let known = known(&store.lock());
            for gone in known.difference(&keys) {
                set(store, gone, None);
            }
            list_ended(std::mem::take(&mut first));
            true
        }
    })
    .await;
}

/// Without its version, so that it replaces what is known. After a restore of etcd, the true one is the lower one.
fn as_listed<K: Watched>(mut object: Decoded<K>) -> Decoded<K> {
    match &mut object {
        Ok(object) => object.meta_mut().resource_version = None,
        Err(metadata) => metadata.resource_version = None,
    }
    object
}

fn signal(store: &SharedStore, key: &Key, object: Option<Decoded<QueueSignal>>) -> bool {
    let (mut world, now) = (store.lock(), Now::read());
    let changed = match object {
        Some(Ok(signal)) => {
            world.apply_signal(key, &signal.metadata, Some(&signal.spec), signal.status.unwrap_or_default(), now)
        }
        Some(Err(metadata)) => {
            let status = world.signals.get(key).map(|known| known.stored.status.clone());
            world.apply_signal(key, &metadata, None, status.unwrap_or_default(), now)
        }
        None => {
            world.remove_signal(key, now);
            true
        }
    };
    if changed {
        store.plan_changed.notify_one();
    }
    true
}

fn broker(store: &SharedStore, key: &Key, object: Option<Decoded<QueueBroker>>) -> bool {
    let (mut world, now) = (store.lock(), Now::read().mono);
    let changed = match object {
        Some(Ok(broker)) => {
            world.apply_broker(key, &broker.metadata, Some(broker.spec), broker.status.unwrap_or_default(), now)
        }
        Some(Err(metadata)) => {
            let status = world.brokers.get(key).map(|known| known.stored.status.clone());
            world.apply_broker(key, &metadata, None, status.unwrap_or_default(), now)
        }
        None => {
            world.start_broker_over(key, now);
            world.brokers.remove(key).is_some()
        }
    };
    if changed {
        store.plan_changed.notify_one();
    }
    true
}

fn canary(store: &SharedStore, key: &Key, object: Option<Decoded<CanaryPolicy>>) -> bool {
    match object.transpose() {
        Ok(policy) => store.lock().apply_canary(key, policy, Now::read()),
        Err(_) => tracing::warn!(policy = %key, "cannot decode a CanaryPolicy; going by its last known state"),
    }
    true
}

fn waker(store: &SharedStore, key: &Key, object: Option<Decoded<JobWaker>>) -> bool {
    match object.transpose() {
        Ok(waker) => store.lock().apply_waker(key, waker, Now::read().mono),
        Err(_) => tracing::warn!(waker = %key, "cannot decode a JobWaker; it resumes nothing"),
    }
    true
}

fn hpa(store: &SharedStore, key: &Key, object: Option<Decoded<HorizontalPodAutoscaler>>) -> bool {
    let hpa = match object {
        Some(Ok(object)) => Hpa::of(&object),
        Some(Err(_)) => {
            tracing::warn!(hpa = %key, "cannot decode an HPA; going by its last known state");
            return true;
        }
        None => None,
    };
    let ours = hpa.is_some();
    store.lock().apply_hpa(key, hpa, Now::read());
    ours
}

async fn read_scale(store: &SharedStore, scales: &ScaleClient, hpa: Key) -> Result<(), Retry> {
    let known = store.lock().workloads.get(&hpa).map(|workload| (workload.hpa.target.clone(), workload.epoch));
    let Some((target, epoch)) = known else { return Ok(()) };
    let began = (epoch, Now::read().mono);
    let found = match scales.read(&hpa.namespace, &target).await {
        Ok(scale) => ScaleRead::Found(scale),
        Err(error) if error.code() == Some(404) => {
            store.queues.scales.excuse(&hpa);
            ScaleRead::NoTarget
        }
        Err(error) if error.code() == Some(403) => {
            if epoch == 0 {
                tracing::warn!(%hpa, %target, %error, "may not read /scale; going by the HPA's status, which lags");
            }
            ScaleRead::Forbidden
        }
        Err(error) => {
            tracing::debug!(%hpa, %target, %error, "cannot read /scale; going by the HPA's status");
            return Err(Retry);
        }
    };
    // A target that is deleted and made again between two syncs changes nothing in its HPA.
    let outcome = if matches!(found, ScaleRead::NoTarget) { Err(Retry) } else { Ok(()) };
    store.lock().read_scale(&hpa, began, found, Now::read());
    outcome
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_late_event_leaves_a_newer_status_alone_but_a_list_after_a_restore_replaces_it() {
        let (store, key) = (SharedStore::default(), Key::new("shop", "orders"));
        let at = |version: i64| {
            let metadata = json!({"name": "orders", "uid": "u", "resourceVersion": version.to_string()});
            let spec = json!({"broker": "main", "source": {"redisList": {"keys": ["orders"]}}});
            let object = json!({"metadata": metadata, "spec": spec, "status": {"depth": version}});
            Ok(serde_json::from_value::<QueueSignal>(object).unwrap())
        };
        let stored_after = |object| {
            signal(&store, &key, Some(object));
            store.lock().signals[&key].stored.status.depth
        };
        assert_eq!([at(90), at(80), as_listed(at(7)), at(8)].map(stored_after), [90, 90, 7, 8].map(Some));
    }
}
