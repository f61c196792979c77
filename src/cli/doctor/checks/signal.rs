//! Brokers and signals.

use std::collections::BTreeSet;

use queuewake_core::{AwakeReason, ErrorKind};

use super::unseen;
use crate::api::{Key, Pin, QueueBroker, QueueSignal, QueueSignalStatus, Source};
use crate::cli::doctor::report::{Name, Report};
use crate::cli::doctor::snapshot::{Snapshot, current_status};
use crate::scaling::rule::{NOT_PATTERNS, looks_like_pattern};

const SECRET_FIX: &str = "create or correct the Secret in the broker's namespace, and let the adapter get it";

/// Conditions that are a finding while they hold. Their message is the cause.
const CONDITIONS: [(&str, Name, &str); 5] = [
    ("Held", Name::SignalHeld, "remove the cause; the hold then ends by itself, within spec.recovery"),
    (
        "NeverSeen",
        Name::QueueNeverSeen,
        "compare its name, prefix and database with the producer's, or enqueue one job; sleepDespite: [NeverSeen] lets it sleep meanwhile",
    ),
    ("WakeStuck", Name::WakeStuck, "remove the cause from the pod template, the nodes or the namespace's limits"),
    (
        "PodsCrashing",
        Name::PodsCrashing,
        "read `kubectl logs --previous` for that pod, and if one message causes it, take that out of the queue",
    ),
    ("Stranded", Name::Stranded, "run that command to get the work done, and then remove the cause"),
];

pub fn check(snapshot: &Snapshot, report: &mut Report) {
    let brokers = report.seen("the brokers", &snapshot.brokers);
    for (key, fault) in &snapshot.secret_faults {
        report.find(Name::SecretUnreadable, &format!("QueueBroker {key}"), fault, SECRET_FIX);
    }
    for (key, broker) in brokers.into_iter().flatten() {
        broker_status(key, broker, report);
    }
    let Some(signals) = report.seen("the signals, and what the HPAs select", &snapshot.signals) else { return };
    let mut read: BTreeSet<_> = snapshot.scalers.iter().flat_map(|it| snapshot.signals_of(it)).map(Key::of).collect();
    read.extend(snapshot.wakers.iter().flatten().map(|waker| Key::of(waker).sibling(&waker.spec.signal)));
    for (key, signal) in signals {
        let object = format!("QueueSignal {key}");
        let broker = brokers.map(|brokers| brokers.get(&key.sibling(&signal.spec.broker)));
        if matches!(broker, Some(None)) {
            let cause = format!("there is no QueueBroker {}", key.sibling(&signal.spec.broker));
            report.find(Name::BrokerMissing, &object, cause, "create it, or correct spec.broker");
        }
        let has_pattern = signal.spec.source.rabbitmq.as_ref().is_some_and(|source| source.pattern.is_some());
        if has_pattern && broker.flatten().is_some_and(unseen::has_only_amqp) {
            let cause = "it has a pattern, and AMQP cannot list queues, so it is never read";
            let fix = "set managementUrl in its QueueBroker, or name the queues";
            report.find(Name::PatternNeedsManagement, &object, cause, fix);
        }
        if snapshot.cluster.is_none() && snapshot.hpas.is_empty() {
            report.skip("the HPAs and their workloads", "the input holds no HorizontalPodAutoscaler");
        } else if !read.contains(key) {
            let fix = format!("give an HPA the metric queue_depth with the selector signal={}", key.name);
            report.find(Name::NoHpa, &object, "no HPA reads it, so it scales nothing", fix);
        }
        if let Some(pin) = signal.spec.pin {
            let cause = match pin {
                Pin::Asleep => "pin: Asleep serves 0, whatever waits",
                Pin::Awake => "pin: Awake serves at least 1, so the workload never sleeps",
            };
            report.find(Name::Pinned, &object, cause, "remove spec.pin once it has served its purpose");
        }
        let status = current_status(signal);
        unseen::check(snapshot, signal, broker.flatten(), report);
        match status {
            Some(status) => signal_status(&object, status, report),
            None if snapshot.cluster.is_none() => patterns(&object, signal, report),
            None => report.find(
                Name::NotObserved,
                &object,
                "the adapter has written no status for its present spec",
                "if it was not changed just now, check that the adapter runs, and read its log",
            ),
        }
    }
}

fn broker_status(key: &Key, broker: &QueueBroker, report: &mut Report) {
    let current = broker.status.iter().filter(|status| status.observed_generation == broker.metadata.generation);
    let mut conditions = current.flat_map(|status| &status.conditions);
    let Some(failure) = conditions.find(|c| c.type_ == "Ready" && c.status == "False") else { return };
    let object = format!("QueueBroker {key}");
    if failure.reason == ErrorKind::Secret.reason() {
        report.find(Name::SecretUnreadable, &object, &failure.message, SECRET_FIX);
    } else {
        let fix = "check its address, login and TLS, and that the adapter's pods may reach it";
        report.find(Name::BrokerUnreadable, &object, format!("{}: {}", failure.reason, failure.message), fix);
    }
}

fn signal_status(object: &str, status: &QueueSignalStatus, report: &mut Report) {
    for (type_, name, fix) in CONDITIONS {
        let holds = status.conditions.iter().find(|c| c.type_ == type_ && c.status == "True");
        // A hold for a failing HPA is reported under that HPA, or under its API.
        if let Some(condition) = holds.filter(|condition| condition.reason != "MetricFailing") {
            report.find(name, object, &condition.message, fix);
        }
    }
    // A queue that was never seen has a finding of its own.
    let kept_awake = status.conditions.iter().find(|c| c.type_ == "KeptAwake" && c.status == "True");
    if let Some(condition) = kept_awake.filter(|c| c.reason != AwakeReason::NeverSeen.name()) {
        report.find(Name::KeptAwake, object, &condition.message, "remove the cause, or accept it in spec.sleepDespite");
    }
    for queue in status.queues.iter().filter(|queue| queue.paused == Some(true)) {
        let cause = format!("queue {:?} is paused, so what waits in it ({}) wakes nothing", queue.name, queue.ready);
        report.find(Name::QueuePaused, object, cause, "resume it in the job framework");
    }
    if let Some(omitted) = status.queues_omitted {
        report.skip(format!("whether {omitted} queues of {object} are paused"), "its status does not list them");
    }
}

/// A Redis name is compared as it is written, so one with a star reads 0 for ever.
fn patterns(object: &str, signal: &QueueSignal, report: &mut Report) {
    let Some(Source::Redis(source)) = signal.spec.source.only() else { return };
    for name in source.names().iter().filter(|name| looks_like_pattern(name)) {
        report.find(
            Name::QueueNeverSeen,
            object,
            format!("{name:?} matches only a queue of that very name"),
            NOT_PATTERNS,
        );
    }
}
