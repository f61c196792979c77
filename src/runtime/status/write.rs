//! Writes one object's status, as it is at that moment.

use std::time::Instant;

use kube::Resource;
use kube::core::{DeserializeGuard, NamespaceResourceScope};
use serde::Serialize;

use super::broker::{self, Usage};
use super::difference::{Difference, difference};
use super::{events, signal};
use crate::api::{Key, Now, QueueBroker, QueueSignal};
use crate::instruments::FailureLog;
use crate::k8s::{EventRecorder, Retry, Watchable, replace_status};
use crate::store::SharedStore;

pub struct Writer<'a> {
    store: &'a SharedStore,
    client: kube::Client,
    events: EventRecorder,
    failure_log: FailureLog,
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a SharedStore, client: kube::Client) -> Self {
        Self {
            store,
            events: EventRecorder::new(client.clone()),
            client,
            failure_log: FailureLog::new("writing a status"),
        }
    }

    pub async fn signal(&self, key: Key) -> Result<(), Retry> {
        let (uid, status, events) = {
            let store = self.store.lock();
            let Some(known) = store.signals().get(&key).filter(|known| known.rule.was_tried()) else { return Ok(()) };
            let status = signal::render(&store, &key, known, Now::read());
            if difference(&known.stored.status, &status) == Difference::None {
                return Ok(());
            }
            let events = events::between(&known.stored.status, &status);
            (known.uid.clone(), status, events)
        };
        let Some(written) = self.write::<QueueSignal>(&key, &uid, &status).await? else { return Ok(()) };
        self.store.lock().wrote_signal_status(&key, &uid, written.meta(), status, Instant::now());
        for event in events {
            self.events.publish(&written.object_ref(&()), event).await;
        }
        Ok(())
    }

    pub async fn broker(&self, key: Key) -> Result<(), Retry> {
        let (uid, status) = {
            let store = self.store.lock();
            let Some(known) = store.brokers().get(&key) else { return Ok(()) };
            let status = broker::render(known, &Usage::of(&store, &key), Now::read());
            let Some(status) = status.filter(|status| *status != known.stored.status) else { return Ok(()) };
            (known.uid.clone(), status)
        };
        let Some(written) = self.write::<QueueBroker>(&key, &uid, &status).await? else { return Ok(()) };
        self.store.lock().wrote_broker_status(&key, &uid, written.meta(), status);
        Ok(())
    }

    /// `None` if the object is gone, or this replica may not write.
    async fn write<K: Watchable<Scope = NamespaceResourceScope>>(
        &self,
        key: &Key,
        uid: &str,
        status: &impl Serialize,
    ) -> Result<Option<DeserializeGuard<K>>, Retry> {
        // Whoever may write next looks at every object again.
        let Some(until) = self.store.lock().role().writes_until(Instant::now()) else { return Ok(None) };
        match replace_status(&self.client, key, uid, status, until).await {
            Ok(written) => {
                self.failure_log.worked();
                Ok(Some(written))
            }
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => {
                self.failure_log.failed_with_code(error.code(), format_args!("{} {key}: {error}", K::kind(&())));
                Err(Retry)
            }
        }
    }
}
