//! JobWakers.

use crate::api::Key;
use crate::cli::doctor::report::{Name, Report};
use crate::cli::doctor::snapshot::Snapshot;

pub fn check(snapshot: &Snapshot, report: &mut Report) {
    for waker in report.seen("the JobWakers", &snapshot.wakers).into_iter().flatten() {
        let (key, fix) = (Key::of(waker), "remove the cause; the JobWaker then goes on by itself");
        let object = format!("JobWaker {key}");
        let signal = key.sibling(&waker.spec.signal);
        let status = waker.status.as_ref().filter(|status| status.observed_generation == waker.metadata.generation);
        if snapshot.signals.as_ref().is_ok_and(|signals| !signals.contains_key(&signal)) {
            let fix = "create it, or correct spec.signal";
            report.find(Name::JobsNotResumed, &object, format!("there is no QueueSignal {signal}"), fix);
        } else if let Some(message) = status.and_then(|status| status.message.as_ref()) {
            report.find(Name::JobsNotResumed, &object, message, fix);
        } else if status.is_none() && snapshot.cluster.is_some() {
            let fix = "check that the adapter runs, and that one replica holds the Lease";
            report.find(Name::NotObserved, &object, "no adapter has written a status for its spec", fix);
        }
    }
}
