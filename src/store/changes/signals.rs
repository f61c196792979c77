//! QueueSignals come, change and go.

use kube::api::ObjectMeta;
use queuewake_core::SourceId;

use crate::api::{Key, Now, QueueSignalSpec, QueueSignalStatus};
use crate::store::objects::{ReadSpec, Signal};
use crate::store::{Store, Subscription};

impl Store {
    /// The informers have each ended their first list.
    pub fn set_synced(&mut self) {
        self.is_synced = true;
        self.work.replan.notify_one();
    }

    /// `spec` is `None` where this release cannot decode it.
    pub fn apply_signal(
        &mut self,
        key: &Key,
        metadata: &ObjectMeta,
        spec: Option<&QueueSignalSpec>,
        status: QueueSignalStatus,
        now: Now,
    ) {
        if self.signals.get(key).is_some_and(|known| Some(&known.uid) != metadata.uid.as_ref()) {
            self.remove_signal(key, now);
        }
        let hpas_before = self.hpa_keys_of(key);
        let read_spec = spec.and_then(ReadSpec::of);
        self.unindex_signal(key);
        match self.signals.get(key) {
            None => {
                let source_id = self.replace_source(key);
                self.signals.insert(key.clone(), Signal::resume(metadata, spec, &status, source_id, now));
            }
            Some(known) if known.read_spec != read_spec => {
                let source_id = self.replace_source(key);
                self.signals.entry(key.clone()).and_modify(|it| it.change_read_spec(read_spec, source_id, now.mono));
            }
            // `maxSampleAge` bounds the interval of its polls.
            Some(known) if known.generation != metadata.generation.unwrap_or_default() => self.work.replan.notify_one(),
            Some(_) => {}
        }
        if let Some(signal) = self.signals.get_mut(key) {
            signal.update(metadata, spec, status, self.role, now);
        }
        self.index_signal(key);
        // What an undecodable spec names is unknown, and its HPA must not lose a signal that may have work.
        if let Some(spec) = spec {
            self.name_hpa(key, spec.hpa.clone(), now);
        }
        self.show_hpas_to_signal(key, now);
        let hpas = self.hpa_keys_of(key);
        if hpas != hpas_before {
            self.after_signals_changed([hpas, hpas_before].concat(), now);
        }
    }

    pub fn remove_signal(&mut self, key: &Key, now: Now) {
        self.name_hpa(key, None, now);
        let hpas = self.hpa_keys_of(key);
        self.drop_source(key);
        self.unindex_signal(key);
        self.signals.remove(key);
        self.after_signals_changed(hpas, now);
    }

    fn index_signal(&mut self, key: &Key) {
        let Some(signal) = self.signals.get(key) else { return };
        self.signals_by_label.insert(key, signal.labels(key).iter());
        if let Some(broker) = signal.broker_name() {
            self.signals_by_broker.insert(key.sibling(broker), key.name.as_str());
        }
    }

    fn unindex_signal(&mut self, key: &Key) {
        let Some(signal) = self.signals.get(key) else { return };
        self.signals_by_label.remove(key, signal.labels(key).iter());
        if let Some(broker) = signal.broker_name() {
            self.signals_by_broker.remove(key.sibling(broker), key.name.as_str());
        }
    }

    /// Windows begin and end on the minute, so they are worked out once in each.
    pub(super) fn tick_warm_windows(&mut self, now: Now) {
        let minute = now.wall.as_second() / 60;
        if std::mem::replace(&mut self.warm_minute, minute) != minute {
            self.signals.values_mut().for_each(|signal| signal.update_warm(now));
        }
    }

    /// `None` ends the subscription.
    pub fn subscribe(&mut self, signal: &Key, subscription: Option<Subscription>, now: Now) {
        if self.subscriptions.get(signal) == subscription.as_ref() {
            return;
        }
        match subscription {
            Some(subscription) => self.subscriptions.insert(signal.clone(), subscription),
            None => self.subscriptions.remove(signal),
        };
        self.reconcile_signal(signal, now.mono);
    }

    /// A new id for the signal's reads, so that any read under way is dropped and the poller plans again.
    pub(super) fn replace_source(&mut self, signal: &Key) -> SourceId {
        self.drop_source(signal);
        self.last_source_id += 1;
        let id = SourceId(self.last_source_id);
        self.sources.insert(id, signal.clone());
        id
    }

    fn drop_source(&mut self, key: &Key) {
        self.work.replan.notify_one();
        let Some(signal) = self.signals.get(key) else { return };
        self.sources.remove(&signal.source_id);
        // A broker's status counts its signals.
        if let Some(broker) = signal.broker_name().and_then(|name| self.brokers.get_mut(&key.sibling(name))) {
            broker.stored.is_dirty = true;
        }
    }
}
