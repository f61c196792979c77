//! Writes one object's status, as it is at that moment.

use std::time::Instant;

use kube::Resource;
use kube::core::{DeserializeGuard, NamespaceResourceScope};
use parking_lot::Mutex;
use serde::Serialize;

use super::broker::{self, Usage};
use super::signal::{self, Difference};
use crate::api::{Key, Now, QueueBroker, QueueSignal};
use crate::k8s::{EventRecorder, Retry, Watched, replace_status};
use crate::store::SharedStore;

pub struct Writer<'a> {
    store: &'a SharedStore,
    client: kube::Client,
    events: EventRecorder,
    /// The HTTP status of the last failed write, so that an outage is logged once.
    failing: Mutex<Option<Option<u16>>>,
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a SharedStore, client: kube::Client) -> Self {
        Self { store, events: EventRecorder::new(client.clone()), client, failing: Mutex::default() }
    }

    pub async fn signal(&self, key: Key) -> Result<(), Retry> {
        let (uid, status, notices) = {
            let world = self.store.lock();
            let Some(known) = world.signals.get(&key).filter(|known| known.rule.was_tried()) else { return Ok(()) };
            let status = signal::render(&world, &key, known, Now::read());
            if signal::difference(&known.stored.status, &status) == Difference::None {
                return Ok(());
            }
            let notices = signal::notices(&known.stored.status, &status);
            (known.uid.clone(), status, notices)
        };
        let Some(written) = self.write::<QueueSignal>(&key, &uid, &status).await? else { return Ok(()) };
        if let Some(known) = self.store.lock().signals.get_mut(&key).filter(|known| known.uid == uid) {
            known.stored.update(written.meta(), status);
            known.stored.written_at = Some(Instant::now());
        }
        for notice in notices {
            self.events.publish(&written.object_ref(&()), notice).await;
        }
        Ok(())
    }

    pub async fn broker(&self, key: Key) -> Result<(), Retry> {
        let (uid, status) = {
            let world = self.store.lock();
            let Some(known) = world.brokers.get(&key) else { return Ok(()) };
            let status = broker::render(known, &Usage::of(&world, &key), Now::read());
            let Some(status) = status.filter(|status| *status != known.stored.status) else { return Ok(()) };
            (known.uid.clone(), status)
        };
        let Some(written) = self.write::<QueueBroker>(&key, &uid, &status).await? else { return Ok(()) };
        if let Some(known) = self.store.lock().brokers.get_mut(&key).filter(|known| known.uid == uid) {
            known.stored.update(written.meta(), status);
        }
        Ok(())
    }

    /// `None` if the object is gone, or this replica may not write.
    async fn write<K: Watched<Scope = NamespaceResourceScope>>(
        &self,
        key: &Key,
        uid: &str,
        status: &impl Serialize,
    ) -> Result<Option<DeserializeGuard<K>>, Retry> {
        // Whoever may write next looks at every object again.
        let Some(until) = self.store.lock().role.writes_until(Instant::now()) else { return Ok(None) };
        match replace_status(&self.client, key, uid, status, until).await {
            Ok(written) => {
                if self.failing.lock().take().is_some() {
                    tracing::info!("status is written again");
                }
                Ok(Some(written))
            }
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => {
                if self.failing.lock().replace(error.code()) != Some(error.code()) {
                    tracing::warn!(kind = %K::kind(&()), object = %key, %error, "cannot write a status; trying again");
                }
                Err(Retry)
            }
        }
    }
}
