//! What changes with this replica's role.

use std::time::{Duration, Instant};

use super::{Signal, Store};
use crate::api::{Key, Now, WakeRecord};
use crate::k8s::Role;
use crate::scaling::timeline::{Wake, counterpart};
use crate::scaling::workload::head_start;

impl Store {
    pub fn set_role(&mut self, role: Role, now: Now) {
        let before = std::mem::replace(&mut self.role, role);
        if role.term() != before.term() {
            self.timelines.values_mut().for_each(|timeline| timeline.uncounted.clear());
            self.canaries.values_mut().for_each(|canary| canary.error_rate = None);
            if role.term().is_some() {
                tracing::info!("leading: this replica writes status, Events and verdicts");
                self.take_over_wakes(now);
            }
        }
        if role.may_write(now.mono) && !before.may_write(now.mono) {
            self.timelines.values_mut().for_each(|timeline| timeline.count());
            self.signals.values_mut().for_each(|signal| signal.stored.unsettled = true);
            self.brokers.values_mut().for_each(|broker| broker.stored.unsettled = true);
        }
        if (role == Role::Follower) != (before == Role::Follower) {
            if role == Role::Follower {
                tracing::info!("following: another replica holds the Lease");
            }
            self.attend_all(now.mono);
        }
    }

    /// Until when a follower leaves this wake to the leader.
    pub fn leaders_turn(&self, hpa: &Key) -> Option<Instant> {
        let timeline = self.timelines.get(hpa).filter(|_| self.role == Role::Follower)?;
        let ends = |(key, signal): (&Key, &Signal)| {
            let broker = self.brokers.get(&key.sibling(&signal.subject.as_ref()?.broker))?;
            let poll = broker.spec.as_ref().map_or(Duration::ZERO, |spec| spec.poll_interval.0);
            Some(head_start(signal.work?.seen, signal.hinted_at, timeline.tracker.asleep_since(), poll))
        };
        self.signals_of(hpa).iter().filter_map(|key| self.signals.get_key_value(key)).filter_map(ends).min()
    }

    /// Goes on from the last leader's records, and adds what this replica saw after them.
    fn take_over_wakes(&mut self, now: Now) {
        let hpas = self.timelines.keys().map(|hpa| (hpa.clone(), self.wakes_of(hpa, |signal| &signal.wakes)));
        let witnessed: Vec<_> = hpas.collect();
        self.signals.values_mut().for_each(|signal| signal.wakes.clone_from(&signal.stored.status.wakes));
        for (hpa, witnessed) in witnessed {
            let stored = self.wakes_of(&hpa, |signal| &signal.wakes);
            let Some(timeline) = self.timelines.get_mut(&hpa) else { continue };
            timeline.begin_term(stored.iter().map(|(_, record)| record));
            let mut open = timeline.tracker.wake.take();
            for (signal, record) in witnessed {
                let followed = open.take_if(|open| open.record.is_same_wake(&record));
                let is_open = followed.is_some();
                let mut wake = followed.unwrap_or_else(|| Box::new(Wake::resume(signal, record, now)));
                match counterpart(&wake.record, &stored) {
                    Some((signal, theirs)) => wake.take_over(signal, theirs),
                    None if self.is_news(&hpa.sibling(&wake.signal), &wake.record) => wake.reported = None,
                    None => continue,
                }
                self.report_wake(&hpa, &mut wake, now.mono);
                open = open.or(is_open.then_some(wake));
            }
            self.timelines.entry(hpa).and_modify(|timeline| timeline.tracker.wake = open);
        }
    }

    /// A status keeps only the latest wakes, so an older one that it lacks was counted long ago.
    fn is_news(&self, signal: &Key, record: &WakeRecord) -> bool {
        let stored = self.signals.get(signal).map(|signal| signal.stored.status.wakes.as_slice()).unwrap_or_default();
        stored.iter().all(|stored| stored.raised_at < record.raised_at)
    }

    /// The HPA's wakes, oldest first, each with the name of the signal that keeps it.
    fn wakes_of(&self, hpa: &Key, kept: fn(&Signal) -> &[WakeRecord]) -> Vec<(String, WakeRecord)> {
        let mut wakes = Vec::new();
        for key in self.signals_of(hpa) {
            let records = self.signals.get(&key).map(kept).unwrap_or_default().iter();
            wakes.extend(records.filter(|it| it.hpa == hpa.name).map(|it| (key.name.clone(), it.clone())));
        }
        wakes.sort_by_key(|(_, record)| record.raised_at.0);
        wakes
    }
}
