//! Whether each JobWaker can resume its Jobs.

use crate::api::Key;
use crate::cli::doctor::inventory::Inventory;
use crate::cli::doctor::report::{DoctorReport, FindingName};

pub fn check(inventory: &Inventory, report: &mut DoctorReport) {
    for waker in report.known("the JobWakers", &inventory.wakers).into_iter().flatten() {
        let key = Key::of(waker);
        let object = format!("JobWaker {key}");
        let signal = key.sibling(&waker.spec.signal);
        let status = waker.status.as_ref().filter(|status| status.observed_generation == waker.metadata.generation);
        if inventory.signals.as_ref().is_ok_and(|signals| !signals.contains_key(&signal)) {
            let fix = "create it, or correct spec.signal";
            report.add(FindingName::JobsNotResumed, &object, format!("there is no QueueSignal {signal}"), fix);
        } else if let Some(message) = status.and_then(|status| status.message.as_ref()) {
            report.add(
                FindingName::JobsNotResumed,
                &object,
                message,
                "remove the cause; the JobWaker then goes on by itself",
            );
        } else if status.is_none() && inventory.cluster.is_some() {
            let fix = "check that the adapter runs, and that one replica holds the Lease";
            report.add(
                FindingName::NotObserved,
                &object,
                "the adapter has not written a status since its spec last changed",
                fix,
            );
        }
    }
}
