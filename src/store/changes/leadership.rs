//! This replica's role has changed, or its Lease has been renewed.

use crate::api::{Key, Now, WakeRecord};
use crate::k8s::Role;
use crate::scaling::timeline::{Wake, find_same_wake};
use crate::store::Store;
use crate::store::objects::WakeLog;

/// A wake, with the name of the signal in whose status it is kept.
type KeptWake = (String, WakeRecord);

impl Store {
    pub fn set_role(&mut self, role: Role, now: Now) {
        let before = std::mem::replace(&mut self.role, role);
        if role.term() != before.term() {
            self.wake_logs.values_mut().for_each(|log| log.pending_measures.clear());
            self.canaries.values_mut().for_each(|canary| canary.error_rate = None);
            if role.term().is_some() {
                tracing::info!("leading: this replica writes status, Events and verdicts");
                self.take_over_wakes(now);
                self.take_over_sleeps(now.mono);
            }
        }
        if role.may_write(now.mono) && !before.may_write(now.mono) {
            self.wake_logs.values_mut().for_each(WakeLog::flush_measures);
            self.mark_all_dirty();
        }
        if (role == Role::Follower) != (before == Role::Follower) {
            if role == Role::Follower {
                tracing::info!("following: another replica holds the Lease");
            }
            self.reconcile_all(now.mono);
        }
    }

    /// Goes on from the last leader's records, and adds what this replica saw after them.
    fn take_over_wakes(&mut self, now: Now) {
        let seen: Vec<_> = self.wake_logs.keys().map(|hpa| (hpa.clone(), self.wakes_of(hpa))).collect();
        self.signals.values_mut().for_each(|signal| signal.wakes.clone_from(&signal.stored.status.wakes));
        for (hpa, seen) in seen {
            self.merge_wakes(&hpa, seen, now);
        }
    }

    fn merge_wakes(&mut self, hpa: &Key, seen: Vec<KeptWake>, now: Now) {
        let stored = self.wakes_of(hpa);
        let Some(log) = self.wake_logs.get_mut(hpa) else { return };
        // Start again from the stored records, as a new process would.
        log.is_resumed = false;
        log.recent_wakes.clear();
        stored.iter().filter(|(_, record)| record.has_ended()).for_each(|(_, record)| log.add_wake(record));

        let mut open = log.tracker.wake.take();
        for (signal, record) in seen {
            let tracked = open.take_if(|open| open.record.is_same_wake(&record));
            let is_open = tracked.is_some();
            let mut wake = tracked.unwrap_or_else(|| Box::new(Wake::resume(signal, record, now)));
            match find_same_wake(&wake.record, &stored) {
                Some((signal, theirs)) => wake.take_over(signal, theirs),
                None if self.is_newer_than_stored(&hpa.sibling(&wake.signal), &wake.record) => wake.reported = None,
                // A status keeps only the latest wakes, so an older one that it lacks was counted long ago.
                None => continue,
            }
            self.report_wake(hpa, &mut wake, now.mono);
            if is_open {
                open = Some(wake);
            }
        }
        self.wake_logs.entry(hpa.clone()).and_modify(|log| log.tracker.wake = open);
    }

    fn is_newer_than_stored(&self, signal: &Key, record: &WakeRecord) -> bool {
        let stored = self.signals.get(signal).map(|signal| signal.stored.status.wakes.as_slice()).unwrap_or_default();
        stored.iter().all(|stored| stored.raised_at < record.raised_at)
    }

    /// The HPA's wakes, oldest first.
    pub(super) fn wakes_of(&self, hpa: &Key) -> Vec<KeptWake> {
        let mut wakes = Vec::new();
        for (key, signal) in self.signals_of(hpa) {
            let records = signal.wakes.iter().filter(|record| record.hpa == hpa.name);
            wakes.extend(records.map(|record| (key.name.clone(), record.clone())));
        }
        wakes.sort_by_key(|(_, record)| record.raised_at.0);
        wakes
    }
}
