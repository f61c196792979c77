//! Brokers and signals.

use std::collections::BTreeSet;

use queuewake_core::{AwakeReason, ErrorKind};

use super::grace_period::{self, has_only_amqp};
use crate::api::{Key, Pin, QueueBroker, QueueSignal, QueueSignalStatus, Source, find_condition, true_condition};
use crate::cli::doctor::inventory::{Inventory, current_status};
use crate::cli::doctor::report::{DoctorReport, FindingName};
use crate::scaling::rule::{NOT_PATTERNS, looks_like_pattern};

const SECRET_FIX: &str = "create or correct the Secret in the broker's namespace, and let the adapter get it";

/// Conditions that are a finding while they hold. Their message is the cause.
const CONDITIONS: [(&str, FindingName, &str); 6] = [
    (
        "Held",
        FindingName::SignalHeld,
        "if the broker cannot be read, mend that; the hold then ends by itself, or at once with spec.recovery: 0s",
    ),
    (
        "NeverSeen",
        FindingName::QueueNeverSeen,
        "compare its name, prefix and database with the producer's, or enqueue one job; \
         sleepDespite: [NeverSeen] lets it sleep meanwhile",
    ),
    (
        "WakeStuck",
        FindingName::WakeStuck,
        "remove the cause from the pod template, the nodes or the namespace's limits",
    ),
    (
        "PodsCrashing",
        FindingName::PodsCrashing,
        "read `kubectl logs --previous` for that pod, and if one message causes it, take that out of the queue",
    ),
    ("NotDraining", FindingName::NotDraining, "mend the cause: more replicas would only add to the load"),
    (
        "Stranded",
        FindingName::Stranded,
        "run that command to get the work done, and see that the cause does not come back",
    ),
];

pub fn check(inventory: &Inventory, report: &mut DoctorReport) {
    let brokers = report.known("the brokers", &inventory.brokers);
    for (key, fault) in &inventory.secret_faults {
        report.add(FindingName::SecretUnreadable, &format!("QueueBroker {key}"), fault, SECRET_FIX);
    }
    for (key, broker) in brokers.into_iter().flatten() {
        broker_status(key, broker, report);
    }
    let Some(signals) = report.known("the signals, and what the HPAs select", &inventory.signals) else { return };
    let mut in_use: BTreeSet<_> =
        inventory.autoscalers.iter().flat_map(|it| inventory.signals_of(it)).map(Key::of).collect();
    in_use.extend(inventory.wakers.iter().flatten().map(|waker| Key::of(waker).sibling(&waker.spec.signal)));
    for (key, signal) in signals {
        let object = format!("QueueSignal {key}");
        let broker = brokers.map(|brokers| brokers.get(&key.sibling(&signal.spec.broker)));
        if matches!(broker, Some(None)) {
            let cause = format!("there is no QueueBroker {}", key.sibling(&signal.spec.broker));
            report.add(FindingName::BrokerMissing, &object, cause, "create it, or correct spec.broker");
        }
        source(inventory, &object, signal, broker.flatten(), report);
        if inventory.cluster.is_none() && inventory.hpas.is_empty() {
            report.skip("the HPAs and their workloads", "the input holds no HorizontalPodAutoscaler");
        } else if !in_use.contains(key) {
            let fix = format!("give an HPA the metric queue_depth with the selector signal={}", key.name);
            report.add(FindingName::NoHpa, &object, "no HPA reads it, so it scales nothing", fix);
        }
        if let Some(pin) = signal.spec.pin {
            let cause = match pin {
                Pin::Asleep => "pin: Asleep serves 0, so the workload sleeps even while work waits",
                Pin::Awake => "pin: Awake serves at least 1, so the workload never sleeps",
            };
            report.add(FindingName::Pinned, &object, cause, "remove spec.pin once it has served its purpose");
        }
        grace_period::check(inventory, signal, broker.flatten(), report);
        match current_status(signal) {
            Some(status) => signal_status(&object, status, report),
            None if inventory.cluster.is_none() => {}
            None => report.add(
                FindingName::NotObserved,
                &object,
                "the adapter has not written a status since its spec last changed",
                "if it was not changed just now, check that the adapter runs, and read its log",
            ),
        }
    }
}

fn broker_status(key: &Key, broker: &QueueBroker, report: &mut DoctorReport) {
    let current = broker.status.as_ref().filter(|status| status.observed_generation == broker.metadata.generation);
    let ready = current.and_then(|status| find_condition(&status.conditions, "Ready"));
    let Some(failure) = ready.filter(|ready| ready.status == "False") else { return };
    let object = format!("QueueBroker {key}");
    if failure.reason == ErrorKind::Secret.reason() {
        report.add(FindingName::SecretUnreadable, &object, &failure.message, SECRET_FIX);
    } else {
        let fix = "check its address, login and TLS, and that the adapter's pods may reach it";
        report.add(FindingName::BrokerUnreadable, &object, format!("{}: {}", failure.reason, failure.message), fix);
    }
}

fn signal_status(object: &str, status: &QueueSignalStatus, report: &mut DoctorReport) {
    for (type_, name, fix) in CONDITIONS {
        // A hold for a failing HPA is reported under that HPA, or under its API.
        if let Some(condition) = true_condition(&status.conditions, type_)
            && condition.reason != "MetricFailing"
        {
            report.add(name, object, &condition.message, fix);
        }
    }
    let protection = find_condition(&status.conditions, "BusyPodsProtected");
    if let Some(condition) = protection.filter(|it| ["Refused", "NotJoined", "WriteFailed"].contains(&&*it.reason)) {
        let fix = "mend that, or set terminationGracePeriodSeconds to the longest job and protectBusyPodsFor to 0s";
        report.add(FindingName::BusyPodsUnprotected, object, &condition.message, fix);
    }
    // A queue that was never seen has a finding of its own.
    if let Some(condition) = true_condition(&status.conditions, "KeptAwake")
        && condition.reason != AwakeReason::NeverSeen.name()
    {
        report.add(
            FindingName::KeptAwake,
            object,
            &condition.message,
            "remove the cause, or accept it in spec.sleepDespite",
        );
    }
    for queue in status.queues.iter().filter(|queue| queue.paused == Some(true)) {
        let cause = format!("queue {:?} is paused, so its waiting jobs ({}) wake no worker", queue.name, queue.ready);
        report.add(FindingName::QueuePaused, object, cause, "resume it in the job framework");
    }
    if let Some(omitted) = status.queues_omitted {
        report.skip(format!("whether {omitted} queues of {object} are paused"), "its status does not list them");
    }
}

/// The faults that are particular to one kind of broker.
fn source(
    inventory: &Inventory,
    object: &str,
    signal: &QueueSignal,
    broker: Option<&QueueBroker>,
    report: &mut DoctorReport,
) {
    match signal.spec.source.only() {
        // In a cluster, the signal's status reports this.
        Some(Source::Redis(source)) if inventory.cluster.is_none() && current_status(signal).is_none() => {
            // Redis names are not expanded, so one with a star would read 0 for ever.
            for name in source.names().iter().filter(|name| looks_like_pattern(name)) {
                let cause = format!("{name:?} looks like a pattern, but matches only a queue with exactly that name");
                report.add(FindingName::QueueNeverSeen, object, cause, NOT_PATTERNS);
            }
        }
        Some(Source::RabbitMq(source)) if source.pattern.is_some() && broker.is_some_and(has_only_amqp) => {
            let cause = "it has a pattern, and AMQP cannot list queues, so it is never read";
            let fix = "set managementUrl in its QueueBroker, or name the queues";
            report.add(FindingName::PatternNeedsManagement, object, cause, fix);
        }
        Some(Source::Redis(_) | Source::RabbitMq(_)) | None => {}
    }
}
