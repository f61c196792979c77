//! The JobWakers' gauges. They come from the stored status, so that every replica says the same.

use super::state::Wakers;
use crate::instruments::Gauges;

impl Wakers {
    pub fn gauges(&self) -> Vec<Gauges> {
        let mut waiting = Gauges::new("queuewake_jobs_waiting", "Suspended Jobs that the waker may resume.");
        let mut active = Gauges::new("queuewake_jobs_active", "The waker's Jobs that run.");
        let mut wanted = Gauges::new("queuewake_jobs_wanted", "The Jobs that the depth calls for. Absent while stale.");
        let mut unserved = Gauges::new("queuewake_jobs_unserved_depth", "Backlog for which no Job is left to resume.");
        let mut blocked = Gauges::new("queuewake_jobs_blocked", "1 while something keeps a Job from being resumed.");
        for (key, status) in self.statuses() {
            let labels = [("namespace", key.namespace.as_str()), ("waker", key.name.as_str())];
            status.waiting.into_iter().for_each(|count| waiting.add(labels, count.into()));
            status.active.into_iter().for_each(|count| active.add(labels, count.into()));
            status.wanted.into_iter().for_each(|count| wanted.add(labels, count.into()));
            status.unserved_depth.into_iter().for_each(|depth| unserved.add(labels, depth as f64));
            // It is Unknown while the Jobs cannot be seen, which blocks them all.
            if let Some(cause) = status.conditions.iter().find(|it| it.type_ == "Blocked" && it.status != "False") {
                blocked.add(labels.into_iter().chain([("reason", cause.reason.as_str())]), 1.0);
            }
        }
        [waiting, active, wanted, unserved, blocked].into()
    }
}
