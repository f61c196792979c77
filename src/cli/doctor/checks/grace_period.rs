//! Where running jobs cannot be seen, a pod may be stopped in the middle of one. Its grace period must then outlast
//! the longest job.

use std::time::Duration;

use queuewake_core::Warning;

use crate::api::{GoDuration, Key, QueueBroker, QueueSignal};
use crate::cli::doctor::inventory::{Autoscaler, Inventory, current_status};
use crate::cli::doctor::report::{DoctorReport, FindingName};
use crate::scaling::rule::LONG_LINGER;

/// Kubernetes' default `terminationGracePeriodSeconds`.
const DEFAULT_GRACE: Duration = Duration::from_secs(30);

pub fn check(inventory: &Inventory, signal: &QueueSignal, broker: Option<&QueueBroker>, report: &mut DoctorReport) {
    let Some(why) = why_unseen(signal, broker) else { return };
    let key = Key::of(signal);
    let linger = signal.spec.linger;
    let object = format!("QueueSignal {key}");
    let autoscalers =
        inventory.autoscalers.iter().filter(|autoscaler| inventory.signals_of(autoscaler).any(|it| Key::of(it) == key));
    let grace = autoscalers.filter_map(grace_period).min();
    let longest = linger.unwrap_or(GoDuration(LONG_LINGER));
    let risk = match grace {
        Some(grace) if grace >= longest.0 => return,
        Some(grace) => format!("a pod that is stopped is killed after {}", GoDuration(grace)),
        None if linger.is_some() => {
            return report.skip(format!("the grace period of the workers of {object}"), "no pod template is known");
        }
        None => "its workers' grace period is not known".into(),
    };
    let (source, fix) = match linger {
        Some(_) => ("spec.linger", format!("set terminationGracePeriodSeconds to {}", longest.0.as_secs_f64().ceil())),
        None => (
            "the default, as spec.linger is not set",
            "set spec.linger (init --longest-job) and terminationGracePeriodSeconds to the longest job".into(),
        ),
    };
    let cause = format!("a job may run for up to {longest} ({source}), but {risk}: {why}");
    report.add(FindingName::InFlightUnseen, &object, cause, format!("let the source show running jobs, or {fix}"));
}

pub fn has_only_amqp(broker: &QueueBroker) -> bool {
    broker.spec.rabbitmq.as_ref().is_some_and(|it| it.management_url.is_none() && it.management_url_from.is_none())
}

fn why_unseen<'a>(signal: &'a QueueSignal, broker: Option<&QueueBroker>) -> Option<&'a str> {
    if broker.is_some_and(has_only_amqp) {
        return Some("with no managementUrl, its broker does not show running jobs");
    }
    signal.spec.source.why_unseen().or_else(|| {
        let warnings = &current_status(signal)?.warnings;
        Some(&warnings.iter().find(|warning| warning.reason == Warning::IN_FLIGHT_UNKNOWN)?.message)
    })
}

fn grace_period(autoscaler: &Autoscaler) -> Option<Duration> {
    let pod = autoscaler.workload.as_ref().ok()?.as_ref()?.object.pointer("/spec/template/spec")?;
    Some(pod["terminationGracePeriodSeconds"].as_u64().map_or(DEFAULT_GRACE, Duration::from_secs))
}
