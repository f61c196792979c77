//! Watches our resources and the HPAs.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::Api;

use crate::api::{CanaryPolicy, Key, Now, QueueBroker, QueueSignal};
use crate::k8s::{Change, Decoded, Watchable, watch};
use crate::scaling::workload::Hpa;
use crate::store::{SharedStore, Store};

const KINDS: usize = 4;

/// It never returns.
pub async fn run(store: SharedStore, client: kube::Client) {
    let informers = Informers { store, client, unsynced: AtomicUsize::new(KINDS) };
    tokio::join!(
        informers.run(apply_signal, |store| store.signals().keys().cloned().collect()),
        informers.run(apply_broker, |store| store.brokers().keys().cloned().collect()),
        informers.run(apply_hpa, |store| store.hpa_keys().cloned().collect()),
        informers.run(apply_canary, |store| store.canaries().keys().cloned().collect()),
    );
}

/// Takes in an object, or `None` for one that is gone. Says whether the store keeps it.
type Apply<K> = fn(&mut Store, &Key, Option<Decoded<K>>) -> bool;

struct Informers {
    store: SharedStore,
    client: kube::Client,
    /// The kinds whose first list has not ended.
    unsynced: AtomicUsize,
}

impl Informers {
    async fn run<K: Watchable>(&self, apply: Apply<K>, stored_keys: fn(&Store) -> HashSet<Key>) {
        let mut is_synced = false;
        watch(Api::all(self.client.clone()), |change| {
            let mut store = self.store.lock();
            match change {
                Change::Applied(key, object) => apply(&mut store, &key, Some(object)),
                Change::Found(key, object) => apply(&mut store, &key, Some(as_listed(object))),
                Change::Deleted(key, _) => apply(&mut store, &key, None),
                Change::Listed(keys) => {
                    for gone in stored_keys(&store).difference(&keys) {
                        apply(&mut store, gone, None);
                    }
                    if !is_synced && self.unsynced.fetch_sub(1, Ordering::Relaxed) == 1 {
                        store.set_synced();
                    }
                    is_synced = true;
                    true
                }
            }
        })
        .await;
    }
}

/// Without its version, so that it replaces what is known. After a restore of etcd, the true version is the lower one.
fn as_listed<K: Watchable>(mut object: Decoded<K>) -> Decoded<K> {
    match &mut object {
        Ok(object) => object.meta_mut().resource_version = None,
        Err(metadata) => metadata.resource_version = None,
    }
    object
}

fn apply_signal(store: &mut Store, key: &Key, object: Option<Decoded<QueueSignal>>) -> bool {
    let now = Now::read();
    match object {
        Some(Ok(signal)) => {
            store.apply_signal(key, &signal.metadata, Some(&signal.spec), signal.status.unwrap_or_default(), now);
        }
        Some(Err(metadata)) => {
            let status = store.signals().get(key).map(|known| known.stored.status.clone());
            store.apply_signal(key, &metadata, None, status.unwrap_or_default(), now);
        }
        None => store.remove_signal(key, now),
    }
    true
}

fn apply_broker(store: &mut Store, key: &Key, object: Option<Decoded<QueueBroker>>) -> bool {
    let now = Now::read().mono;
    match object {
        Some(Ok(broker)) => {
            store.apply_broker(key, &broker.metadata, Some(broker.spec), broker.status.unwrap_or_default(), now);
        }
        Some(Err(metadata)) => {
            let status = store.brokers().get(key).map(|known| known.stored.status.clone());
            store.apply_broker(key, &metadata, None, status.unwrap_or_default(), now);
        }
        None => store.remove_broker(key, now),
    }
    true
}

fn apply_canary(store: &mut Store, key: &Key, object: Option<Decoded<CanaryPolicy>>) -> bool {
    match object.transpose() {
        Ok(policy) => store.apply_canary(key, policy, Now::read()),
        Err(_) => tracing::warn!(policy = %key, "cannot decode a CanaryPolicy; going by its last known state"),
    }
    true
}

fn apply_hpa(store: &mut Store, key: &Key, object: Option<Decoded<HorizontalPodAutoscaler>>) -> bool {
    let Ok(object) = object.transpose() else {
        tracing::warn!(hpa = %key, "cannot decode an HPA; going by its last known state");
        return true;
    };
    store.apply_hpa(key, object.as_ref().map(Hpa::of), Now::read());
    true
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
            apply_signal(&mut store.lock(), &key, Some(object));
            store.lock().signals()[&key].stored.status.depth
        };
        assert_eq!([at(90), at(80), as_listed(at(7)), at(8)].map(stored_after), [90, 90, 7, 8].map(Some));
    }
}
