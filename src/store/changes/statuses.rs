//! Which statuses may be out of date, and what became of the writes that mend them.

use std::time::Instant;

use kube::api::ObjectMeta;

use crate::api::{Key, QueueBrokerStatus, QueueSignalStatus};
use crate::store::Store;

impl Store {
    /// The signals whose stored status may no longer be true. A state also changes with time alone.
    pub fn dirty_signals(&self, now: Instant) -> Vec<Key> {
        let tried = self.signals.iter().filter(|(_, signal)| signal.rule.was_tried());
        let dirty = tried.filter(|(_, it)| it.stored.is_dirty || it.stored.status.state != Some(it.rule.state(now)));
        dirty.map(|(key, _)| key.clone()).collect()
    }

    /// The signal's stored status has been found true, and will stay so until something changes.
    pub fn mark_signal_clean(&mut self, key: &Key) {
        if let Some(signal) = self.signals.get_mut(key) {
            signal.stored.is_dirty = false;
        }
    }

    /// The brokers whose stored status may no longer be true. They count as clean from now on.
    pub fn take_dirty_brokers(&mut self) -> Vec<Key> {
        let mut dirty = Vec::new();
        for (key, broker) in self.brokers.iter_mut().filter(|(_, broker)| broker.stored.is_dirty) {
            broker.stored.is_dirty = false;
            dirty.push(key.clone());
        }
        dirty
    }

    pub fn wrote_signal_status(
        &mut self,
        key: &Key,
        uid: &str,
        written: &ObjectMeta,
        status: QueueSignalStatus,
        now: Instant,
    ) {
        if let Some(signal) = self.signals.get_mut(key).filter(|signal| signal.uid == uid) {
            signal.stored.update(written, status);
            signal.stored.written_at = Some(now);
        }
    }

    pub fn wrote_broker_status(&mut self, key: &Key, uid: &str, written: &ObjectMeta, status: QueueBrokerStatus) {
        if let Some(broker) = self.brokers.get_mut(key).filter(|broker| broker.uid == uid) {
            broker.stored.update(written, status);
        }
    }

    pub(super) fn mark_signals_dirty(&mut self, hpa: &Key) {
        for key in self.signal_keys_of(hpa) {
            self.signals.entry(key).and_modify(|signal| signal.stored.is_dirty = true);
        }
    }

    pub(super) fn mark_all_dirty(&mut self) {
        self.signals.values_mut().for_each(|signal| signal.stored.is_dirty = true);
        self.brokers.values_mut().for_each(|broker| broker.stored.is_dirty = true);
    }
}
