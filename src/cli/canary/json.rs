//! The report for programs. Its shape is a public contract, so it is spelled out here and not derived from the
//! stored status.

use serde_json::{Value, json};

use super::report::{CanaryReport, PolicyState, all_passed, total_wakes};
use crate::api::{BaselineStatus, Check, Measures, WakeRecord};
use crate::runtime::canary::{Point, UNBOUNDED};

pub fn document(reports: &[CanaryReport]) -> Value {
    json!({"passed": all_passed(reports), "policies": reports.iter().map(policy).collect::<Vec<_>>()})
}

fn policy(report: &CanaryReport) -> Value {
    let CanaryReport { spec, status, run, .. } = report;
    let (phase, problem) = match report.state {
        PolicyState::Phase(phase) => (Some(phase), None),
        PolicyState::NoPhase(_) => (None, Some(report.state.name())),
    };
    json!({
        "namespace": report.key.namespace,
        "name": report.key.name,
        "hpa": spec.as_ref().map(|spec| &spec.hpa),
        "sloSeconds": spec.as_ref().map(|spec| spec.slo.0.as_secs_f64()),
        "passed": report.has_passed(),
        "phase": phase,
        "problem": problem,
        "message": report.message,
        "nextStep": report.next_step,
        "startedAt": status.started_at,
        "endsAt": status.ends_at,
        "checks": status.checks.iter().map(check).collect::<Vec<_>>(),
        "measures": status.measures.as_ref().map(measures),
        "baseline": status.baseline.as_ref().map(baseline),
        "wakes": run.iter().flat_map(|run| &run.wakes).map(wake).collect::<Vec<_>>(),
        "wakesOmitted": run.as_ref().map_or(0, |run| total_wakes(run) - run.wakes.len() as u64),
        "series": run.as_ref().map(|run| json!({
            "stepSeconds": run.series.step_seconds,
            "points": run.series.points.iter().map(|it| it.map(point)).collect::<Vec<_>>(),
        })),
    })
}

fn check(Check { name, result, observed, limit, baseline, samples, message }: &Check) -> Value {
    json!({
        "name": name, "result": result, "observed": observed, "limit": limit, "baseline": baseline,
        "samples": samples, "message": message,
    })
}

fn measures(measures: &Measures) -> Value {
    json!({
        "elapsedSeconds": measures.elapsed_seconds,
        "idleSeconds": measures.idle_seconds,
        "blindSeconds": measures.blind_seconds,
        "replicaHours": measures.replica_hours,
        "replicaHoursPerDay": measures.replica_hours_per_day,
        "wakes": measures.wakes,
        "shortSleeps": measures.short_sleeps,
        "drainedPerSecond": measures.drained_per_second,
        "sloLeftSeconds": measures.slo_left_seconds,
        "saving": measures.saving,
    })
}

fn baseline(baseline: &BaselineStatus) -> Value {
    json!({
        "observedSeconds": baseline.observed_seconds,
        "busyPeriods": baseline.busy_periods,
        "oldestAgeP95Seconds": baseline.oldest_age_p95_seconds,
        "replicaHoursPerDay": baseline.replica_hours_per_day,
        "idleHoursPerDay": baseline.idle_hours_per_day,
        "wakesPerDay": baseline.wakes_per_day,
        "savingPerDay": baseline.saving_per_day,
    })
}

pub fn wake(wake: &WakeRecord) -> Value {
    let phase = |(name, start, seconds): (&str, f64, f64)| {
        let seconds = (seconds * 1e6).round() / 1e6;
        json!({"name": name, "startSeconds": start, "seconds": seconds})
    };
    json!({
        "raisedAt": wake.raised_at,
        "trigger": wake.trigger,
        "outcome": wake.outcome,
        "summary": wake.summary,
        "wakeLatencySeconds": wake.wake_latency_seconds,
        "coldStartSeconds": wake.cold_start_seconds,
        "phases": wake.phases().into_iter().map(phase).collect::<Vec<_>>(),
    })
}

fn point(Point { replicas, age }: Point) -> Value {
    json!({
        "fewestReplicas": replicas.0,
        "mostReplicas": replicas.1,
        "ageAtLeastSeconds": age.low,
        "ageAtMostSeconds": (age.high < UNBOUNDED).then_some(age.high),
    })
}
