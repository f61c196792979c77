//! Watches our resources and the HPAs.

use std::collections::HashSet;

use futures::future::join_all;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::core::NamespaceResourceScope;
use tokio::sync::watch;

use crate::api::{CanaryPolicy, Key, Now, QueueBroker, QueueSignal};
use crate::k8s::{Change, Decoded, Listing, Scope, Watchable, watch_in};
use crate::scaling::workload::Hpa;
use crate::store::{SharedStore, Store};

const KINDS: usize = 4;

/// It never returns.
pub async fn run(store: SharedStore, client: kube::Client, scope: Scope) {
    join_all(scope.parts().into_iter().map(|namespace| watch_part(&store, &client, &scope, namespace))).await;
}

async fn watch_part(store: &SharedStore, client: &kube::Client, scope: &Scope, namespace: Option<String>) {
    let informers = Informers { store, client, scope, namespace, listed: watch::Sender::new(0) };
    tokio::join!(
        informers.run(0, apply_hpa, |store| store.hpa_keys().cloned().collect()),
        informers.run(1, apply_broker, |store| store.brokers().keys().cloned().collect()),
        informers.run(2, apply_canary, |store| store.canaries().keys().cloned().collect()),
        informers.run(3, apply_signal, |store| store.signals().keys().cloned().collect()),
    );
}

/// Takes in an object, or `None` for one that is gone. Says whether the store keeps it.
type Apply<K> = fn(&mut Store, &Key, Option<Decoded<K>>) -> bool;

/// The watches of one namespace, or of the whole cluster.
struct Informers<'a> {
    store: &'a SharedStore,
    client: &'a kube::Client,
    scope: &'a Scope,
    namespace: Option<String>,
    /// The kinds whose first list has ended.
    listed: watch::Sender<usize>,
}

impl Informers<'_> {
    async fn run<K>(&self, turn: usize, apply: Apply<K>, stored_keys: fn(&Store) -> HashSet<Key>)
    where
        K: Watchable<Scope = NamespaceResourceScope>,
    {
        let namespace = self.namespace.as_deref();
        // A namespace may join after startup. Its signals come last, since they act at once.
        if namespace.is_some() {
            let _ = self.listed.subscribe().wait_for(|listed| *listed >= turn).await;
        }
        let mut is_synced = false;
        watch_in(self.client, namespace, |change| {
            let mut store = self.store.lock();
            match change {
                Change::Applied(key, object) => apply(&mut store, &key, Some(object)),
                Change::Found(key, object) => apply(&mut store, &key, Some(as_listed(object))),
                Change::Deleted(key, _) => apply(&mut store, &key, None),
                Change::Listed(keys) => {
                    let is_here = |key: &&Key| namespace.is_none_or(|namespace| key.namespace == namespace);
                    for gone in stored_keys(&store).difference(&keys).filter(is_here) {
                        apply(&mut store, gone, None);
                    }
                    self.listed.send_modify(|listed| *listed += usize::from(!is_synced));
                    is_synced = true;
                    if *self.listed.borrow() == KINDS {
                        self.note(&mut store, Listing::Done);
                    }
                    true
                }
                Change::Forbidden => {
                    self.note(&mut store, Listing::Forbidden);
                    true
                }
            }
        })
        .await;
    }

    fn note(&self, store: &mut Store, listing: Listing) {
        if self.scope.note(self.namespace.as_deref(), listing) && !store.is_synced() {
            store.set_synced();
        }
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
