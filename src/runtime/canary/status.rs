//! Writes the evidence and its checks as a policy's status.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::baseline::BaselineTotals;
use super::checks;
use super::distribution::{Bounds, UNBOUNDED};
use super::evidence::{Evidence, Unreadable};
use super::figures::{number, significant};
use super::observation::NotObservable;
use super::run::Run;
use crate::api::{
    BaselineStatus, CanaryPolicySpec, CanaryPolicyStatus, Check, CheckResult, ConditionBuilder, Measures, OnFailure,
    PackedJson, Phase,
};

const DAY: f64 = 86_400.0;

/// `not_observable` says why neither a baseline nor a run can be observed, if that is so.
pub fn render(
    spec: &CanaryPolicySpec,
    evidence: &Evidence,
    not_observable: Option<&NotObservable>,
    builder: &ConditionBuilder,
) -> CanaryPolicyStatus {
    let run = evidence.run.as_ref();
    let phase = run.map_or(Phase::Baseline, |run| run.verdict.unwrap_or(Phase::Running));
    let checks = run.map(|run| checks::all(spec, run)).unwrap_or_default();
    let baseline = baseline(spec, &run.map_or_else(|| evidence.baseline.total(), |run| run.baseline.clone()));
    let not_observable = if phase.is_verdict() { None } else { not_observable };
    let message = match not_observable {
        Some(not_observable) => format!("the workload cannot be observed: {}", not_observable.cause),
        None if phase == Phase::Passed && run.is_some_and(|run| run.is_unseen) => {
            let passed = message(spec, phase, &checks, &baseline);
            format!(
                "{passed}; running jobs cannot be seen, so a pod that exited with 0 is assumed to have finished its jobs"
            )
        }
        None => message(spec, phase, &checks, &baseline),
    };
    let second = |at: jiff::Timestamp| jiff::Timestamp::from_second(at.as_second()).ok().map(Time);
    let ends_at = |run: &Run| {
        if phase.is_verdict() {
            return Some(run.observed_until);
        }
        run.started_at.checked_add(Duration::try_from_secs_f64(run.planned_seconds(spec)).ok()?).ok()
    };
    CanaryPolicyStatus {
        observed_generation: Some(builder.generation),
        phase: Some(phase),
        next_step: Some(
            not_observable.map_or_else(|| next_step(spec, phase, &checks), |not_observable| not_observable.fix.clone()),
        ),
        started_at: run.and_then(|run| second(run.started_at)),
        ends_at: run.and_then(ends_at).and_then(second),
        measures: run.map(|run| measures(spec, run)),
        baseline: Some(baseline),
        evidence: PackedJson::of(evidence),
        conditions: conditions(phase.is_verdict(), phase == Phase::Passed, phase.name(), &message, builder),
        message: Some(message),
        checks,
    }
}

/// The stored status, with its evidence untouched, and a message that says why it cannot be judged.
pub fn unreadable(stored: &CanaryPolicyStatus, why: &Unreadable, builder: &ConditionBuilder) -> CanaryPolicyStatus {
    let message = why.to_string();
    let conditions = conditions(false, false, "EvidenceUnreadable", &message, builder);
    CanaryPolicyStatus { message: Some(message), conditions, ..stored.clone() }
}

fn conditions(finished: bool, passed: bool, reason: &str, message: &str, builder: &ConditionBuilder) -> Vec<Condition> {
    vec![
        builder.condition("Finished", Some(finished), reason, message),
        builder.condition("Passed", if finished { Some(passed) } else { None }, reason, message),
    ]
}

fn message(spec: &CanaryPolicySpec, phase: Phase, checks: &[Check], baseline: &BaselineStatus) -> String {
    let with = |result| checks.iter().filter(move |check| check.result == result);
    let reasons = |result| {
        // Work that may have been lost comes first.
        let mut checks: Vec<_> = with(result).collect();
        checks.sort_by_key(|check| check.name != "NothingMissed");
        let reasons =
            checks.iter().map(|check| format!("{}: {}", check.name, check.message.as_deref().unwrap_or_default()));
        reasons.collect::<Vec<_>>().join("; ")
    };
    let skipped: Vec<_> = with(CheckResult::Skipped).map(|check| check.name.as_str()).collect();
    let skipped = if skipped.is_empty() { String::new() } else { format!(" (skipped: {})", skipped.join(", ")) };
    match phase {
        Phase::Baseline => {
            let idle = baseline.idle_hours_per_day.map(|hours| format!("; it would sleep {hours:.1} hours a day"));
            let saving = baseline.saving_per_day.map(|saving| format!(" and save {} a day", number(saving)));
            format!(
                "recording a baseline until minReplicas is 0 or sleep is Direct{}{}",
                idle.unwrap_or_default(),
                saving.unwrap_or_default()
            )
        }
        Phase::Running => format!("running; the verdict comes {} after the start, plus any warm time", spec.duration),
        Phase::Passed => format!("every check that ran has passed{skipped}"),
        Phase::Failed => format!("{}{skipped}", reasons(CheckResult::Fail)),
        Phase::Inconclusive => format!("{}{skipped}", reasons(CheckResult::Unknown)),
    }
}

fn next_step(spec: &CanaryPolicySpec, phase: Phase, checks: &[Check]) -> String {
    let hpa = &spec.hpa;
    match phase {
        Phase::Baseline => {
            format!("Set minReplicas to 0 on HPA {hpa}, or sleep: Direct on its signals, to start the run.")
        }
        Phase::Running => "Wait for the verdict.".into(),
        Phase::Passed => "Let it go on sleeping, and move on to the next workload.".into(),
        Phase::Failed => {
            let meanwhile = match spec.on_failure {
                OnFailure::KeepAwake => "One replica is kept up until this policy is changed or deleted.",
                OnFailure::Report => {
                    "Set pin: Awake on its QueueSignal, and go back to minReplicas: 1 and sleep: HPA once a replica is up."
                }
            };
            let remedy = match first_with(checks, CheckResult::Fail) {
                "ColdStart" | "OldestAge" | "AgeAgainstBaseline" => {
                    "Shorten the longest phase of its wakes, or add capacity"
                }
                "NothingMissed" => "Look for a message TTL, a length limit, or a Stranded signal",
                "CleanShutdown" => {
                    "Make workers finish their jobs and exit on SIGTERM, within terminationGracePeriodSeconds"
                }
                "Saving" => "Lengthen the HPA's scale-down window, so that it wakes less often",
                _ => "Lower maxReplicas or slow the scale-up, so that a backlog does not flood the dependency",
            };
            format!("{meanwhile} {remedy}, and then change the spec to run again.")
        }
        Phase::Inconclusive => remedy_for_inconclusive(spec, checks).into(),
    }
}

/// The name of the first check with this result.
fn first_with(checks: &[Check], result: CheckResult) -> &str {
    checks.iter().find(|check| check.result == result).map_or("", |check| check.name.as_str())
}

fn remedy_for_inconclusive(spec: &CanaryPolicySpec, checks: &[Check]) -> &'static str {
    // Blind time can be the cause of any other unknown, so it comes first.
    if checks.iter().any(|check| check.name == "Coverage" && check.result == CheckResult::Unknown) {
        return "Find out why the signal was stale or queuewake was down, and then change the spec to run again.";
    }
    match first_with(checks, CheckResult::Unknown) {
        "NothingMissed" => {
            "Make workers finish their jobs and exit with 0 on SIGTERM, or let the source show running jobs, \
             and then change the spec to run again."
        }
        "ReachedZero" | "Wakes" | "CleanShutdown" | "Saving" => {
            "Run again with a longer duration that covers both busy and idle periods."
        }
        "DependencyErrorRate" | "DependencySaturation" => {
            "Make the query return a number at all times. Changing it starts a new run."
        }
        "AgeAgainstBaseline" if spec.baseline.required => {
            "Record a baseline at minReplicas: 1, or set baseline.oldestAgeP95, and run again."
        }
        _ => {
            "The waits could not be measured closely enough. Lower the workers' prefetch (on RabbitMQ, also use \
             acknowledgements and a managementUrl) or poll more often, and then change the spec to run again."
        }
    }
}

fn measures(spec: &CanaryPolicySpec, run: &Run) -> Measures {
    let count = |value: u64| i64::try_from(value).unwrap_or(i64::MAX);
    Measures {
        elapsed_seconds: run.elapsed().round(),
        idle_seconds: run.idle_seconds.round(),
        blind_seconds: run.blind_seconds.round(),
        replica_hours: significant(run.replica_seconds / 3600.0),
        replica_hours_per_day: per_day(run.replica_seconds / 3600.0, run.elapsed() - run.blind_seconds),
        wakes: count(run.cold_starts.count()),
        short_sleeps: count(run.short_sleeps),
        drained_per_second: if run.drained > 0 && run.drain_seconds > 0.0 {
            Some(significant(run.drained as f64 / run.drain_seconds))
        } else {
            None
        },
        slo_left_seconds: run.cold_starts.p95().and_then(|p95| slo_left(spec.slo.0.as_secs_f64(), p95)),
        saving: checks::saved(spec, run).map(|saved| significant(saved.low)),
    }
}

/// After a wake that failed, only a shortfall is known.
fn slo_left(slo: f64, p95: Bounds) -> Option<f64> {
    if p95.high < UNBOUNDED {
        Some(significant(slo - p95.high))
    } else if p95.low > slo {
        Some(significant(slo - p95.low))
    } else {
        None
    }
}

fn baseline(spec: &CanaryPolicySpec, record: &BaselineTotals) -> BaselineStatus {
    let per_day = |amount| per_day(amount, record.observed_seconds);
    let idle_hours = record.idle_seconds / 3600.0;
    BaselineStatus {
        observed_seconds: record.observed_seconds.round(),
        busy_periods: i64::try_from(record.peaks.count()).unwrap_or(i64::MAX),
        oldest_age_p95_seconds: checks::baseline_p95(spec, record).map(|p95| p95.low),
        replica_hours_per_day: spec.baseline.replica_hours_per_day.or(per_day(record.replica_seconds / 3600.0)),
        idle_hours_per_day: per_day(idle_hours),
        wakes_per_day: per_day(record.wakes as f64),
        saving_per_day: spec.cost.and_then(|cost| per_day(idle_hours * cost.pod_hour)),
    }
}

fn per_day(amount: f64, seconds: f64) -> Option<f64> {
    if seconds >= 1.0 { Some(significant(amount * DAY / seconds)) } else { None }
}
