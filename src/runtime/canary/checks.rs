//! Each check of a run. A figure that is known between bounds passes on its upper one and fails on its lower one.

use super::distribution::Bounds;
use super::figures::{number, range, time};
use super::run::{QueryHistory, Run};
use crate::api::CheckResult::{Fail, Pass, Skipped, Unknown};
use crate::api::{CanaryPolicySpec, Check, CheckResult, LimitedQuery};

/// No later event can make these pass once they have failed.
pub const IRREVERSIBLE: [&str; 5] =
    ["OldestAge", "NothingMissed", "CleanShutdown", "DependencyErrorRate", "DependencySaturation"];

pub fn all(spec: &CanaryPolicySpec, run: &Run) -> Vec<Check> {
    let queries = spec.dependency.as_ref().map_or([None, None], |it| [it.error_rate.as_ref(), it.saturation.as_ref()]);
    vec![
        reached_zero(run),
        wakes(spec, run),
        cold_start(spec, run),
        oldest_age(spec, run),
        nothing_missed(spec, run),
        clean_shutdown(run),
        against_baseline(spec, run),
        dependency("DependencyErrorRate", queries[0], &run.dependency[0], spec, run),
        dependency("DependencySaturation", queries[1], &run.dependency[1], spec, run),
        saving(spec, run),
        coverage(spec, run),
    ]
}

fn check(name: &str, result: CheckResult, why_not: impl Into<String>) -> Check {
    let message = if result == Pass { None } else { Some(why_not.into()) };
    Check { name: name.into(), result, observed: None, limit: None, baseline: None, samples: None, message }
}

impl Check {
    fn found(self, observed: impl Into<String>, limit: impl Into<String>) -> Self {
        Self { observed: Some(observed.into()), limit: Some(limit.into()), ..self }
    }

    fn with_samples(self, samples: u64) -> Self {
        Self { samples: Some(i64::try_from(samples).unwrap_or(i64::MAX)), ..self }
    }
}

fn within(observed: Bounds, limit: Bounds) -> CheckResult {
    if observed.high <= limit.low {
        Pass
    } else if observed.low > limit.high {
        Fail
    } else {
        Unknown
    }
}

fn bounded(name: &str, what: &str, observed: Bounds, limit: Bounds) -> Check {
    let result = within(observed, limit);
    let observed = range(observed);
    let limit = range(limit);
    let verb = if result == Fail { "is over" } else { "is too uncertain to compare with" };
    check(name, result, format!("{what}, {observed}, {verb} the limit of {limit}")).found(observed, limit)
}

fn reached_zero(run: &Run) -> Check {
    let why_not = if run.idle_seconds > 0.0 {
        "the workload was at zero, but neither its HPA nor queuewake is known to have put it there"
    } else {
        "the workload has not reached zero replicas"
    };
    let check = check("ReachedZero", if run.reached_zero { Pass } else { Unknown }, why_not);
    Check { observed: Some(format!("{} at zero", time(run.idle_seconds))), ..check }
}

fn wakes(spec: &CanaryPolicySpec, run: &Run) -> Check {
    let count = run.cold_starts.count();
    let least = spec.min_wakes;
    let result = if count >= least.into() { Pass } else { Unknown };
    check("Wakes", result, format!("work woke the workload {count} of the {least} times needed"))
        .found(count.to_string(), format!("{least} or more"))
}

pub fn cold_start_limit(spec: &CanaryPolicySpec) -> f64 {
    spec.slo.0.as_secs_f64() * spec.max_cold_start_percent / 100.0
}

fn cold_start(spec: &CanaryPolicySpec, run: &Run) -> Check {
    let limit = cold_start_limit(spec);
    // A wake that is already too slow counts before it ends.
    let mut cold_starts = run.cold_starts.clone();
    if let Some(lasted) = run.open_wake
        && lasted > limit
    {
        cold_starts.add(Bounds::exactly(lasted));
    }
    match cold_starts.p95() {
        Some(p95) => bounded("ColdStart", "the p95 of cold starts", p95, Bounds::exactly(limit))
            .with_samples(cold_starts.count()),
        None => {
            Check { limit: Some(time(limit)), ..check("ColdStart", Unknown, "no cold start was timed").with_samples(0) }
        }
    }
}

fn oldest_age(spec: &CanaryPolicySpec, run: &Run) -> Check {
    let slo = Bounds::exactly(spec.slo.0.as_secs_f64());
    if run.series.points.is_empty() {
        return Check { limit: Some(range(slo)), ..check("OldestAge", Unknown, "there has been no fresh reading") };
    }
    bounded("OldestAge", "the longest wait", run.oldest, slo)
}

fn nothing_missed(spec: &CanaryPolicySpec, run: &Run) -> Check {
    let slo = spec.slo.0.as_secs_f64();
    let waited = run.longest_at_zero;
    let (result, why_not) = if run.lost > 0 {
        (Fail, format!("{} left the queue while no pod ran: expired, trimmed or dead-lettered", run.lost))
    } else if waited > slo {
        (Fail, format!("work waited at zero replicas for {}", time(waited)))
    } else if let Some(pods) = run.stops.map(|stops| stops.unproven).filter(|pods| *pods > 0) {
        (Unknown, format!("running jobs cannot be seen, and {pods} of the stopped pods may not have exited cleanly"))
    } else if run.perhaps_lost > 0 {
        (Unknown, format!("{} left the queue at zero replicas, and the pods could not be listed", run.perhaps_lost))
    } else {
        (Pass, String::new())
    };
    check("NothingMissed", result, why_not)
        .found(format!("{} lost, {} at zero", run.lost, time(waited)), format!("0 lost, {} at zero", time(slo)))
}

fn clean_shutdown(run: &Run) -> Check {
    const NAME: &str = "CleanShutdown";
    let Some(stops) = run.stops else {
        return check(NAME, Skipped, "the run was started by a release that did not record how pods stop");
    };
    let (result, why_not) = if stops.killed > 0 {
        (Fail, format!("{} of the stopped pods had to be killed at the end of the grace period", stops.killed))
    } else if stops.interrupted > 0 {
        (Fail, format!("{} of the stopped pods failed in the middle of a job, which is lost", stops.interrupted))
    } else if stops.unproven > 0 {
        (Unknown, format!("{} of the stopped pods may have been in the middle of a job", stops.unproven))
    } else if stops.total() == 0 {
        return check(NAME, Unknown, "no pod was seen to stop").with_samples(0);
    } else {
        (Pass, String::new())
    };
    let cut_short = stops.killed.saturating_add(stops.interrupted);
    let at_least = if stops.unproven > 0 { " or more" } else { "" };
    check(NAME, result, why_not)
        .found(format!("{cut_short}{at_least} cut short"), "0 cut short")
        .with_samples(stops.total())
}

/// The p95 of the baseline's peak ages, as stated or as recorded.
pub fn baseline_p95(spec: &CanaryPolicySpec, recorded: &super::baseline::BaselineTotals) -> Option<Bounds> {
    let stated = spec.baseline.oldest_age_p95.map(|stated| Bounds::exactly(stated.0.as_secs_f64()));
    stated.or_else(|| recorded.peaks.p95_at_least())
}

fn against_baseline(spec: &CanaryPolicySpec, run: &Run) -> Check {
    const NAME: &str = "AgeAgainstBaseline";
    let Some(baseline) = baseline_p95(spec, &run.baseline) else {
        let result = if spec.baseline.required { Unknown } else { Skipped };
        return check(NAME, result, "no busy period was recorded before the run, and baseline.oldestAgeP95 is not set");
    };
    let limit = baseline.plus(Bounds::exactly(spec.baseline.max_age_increase.0.as_secs_f64()));
    let peaks = run.peaks();
    let check = match peaks.p95() {
        Some(p95) => bounded(NAME, "the p95 of busy periods' peak ages", p95, limit),
        None => Check { limit: Some(range(limit)), ..check(NAME, Unknown, "there has been no busy period") },
    };
    Check { baseline: Some(range(baseline)), ..check.with_samples(peaks.count()) }
}

fn dependency(
    name: &str,
    query: Option<&LimitedQuery>,
    seen: &QueryHistory,
    spec: &CanaryPolicySpec,
    run: &Run,
) -> Check {
    let Some(LimitedQuery { max, .. }) = query else { return check(name, Skipped, "no query is set") };
    let limit = number(*max);
    let cause = seen.last_error.as_deref().unwrap_or("queuewake was not querying Prometheus");
    match seen.highest {
        Some(highest) if highest > *max => {
            check(name, Fail, format!("the query reached {}, over the limit of {limit}", number(highest)))
                .found(number(highest), limit)
        }
        Some(highest) => {
            let result = if is_too_blind(seen.unknown_seconds, spec, run) { Unknown } else { Pass };
            check(name, result, format!("the query had no result for {}: {cause}", time(seen.unknown_seconds)))
                .found(number(highest), limit)
        }
        None => Check { limit: Some(limit), ..check(name, Unknown, format!("the query has had no result: {cause}")) },
    }
}

/// Idle time times the pod's cost, less what the wait on wakes cost.
pub fn saved(spec: &CanaryPolicySpec, run: &Run) -> Option<Bounds> {
    let cost = spec.cost?;
    let saved = |idle: f64, wait: f64| idle / 3600.0 * cost.pod_hour - wait / 60.0 * cost.wait_minute;
    Some(Bounds {
        low: saved(run.idle_seconds, run.wake_wait.high),
        high: saved(run.idle_seconds + run.blind_seconds, run.wake_wait.low),
    })
}

fn saving(spec: &CanaryPolicySpec, run: &Run) -> Check {
    let Some(Bounds { low: least, high: most }) = saved(spec, run) else {
        return check("Saving", Skipped, "no cost is set");
    };
    let (result, why_not) = if least > 0.0 {
        (Pass, "")
    } else if run.idle_seconds <= 0.0 {
        (Unknown, "the workload has not slept")
    } else if most > 0.0 {
        (Unknown, "whether sleeping pays depends on time that was not observed")
    } else {
        (Fail, "cold starts cost more than sleeping saved")
    };
    check("Saving", result, why_not).found(number(least), "above 0")
}

fn coverage(spec: &CanaryPolicySpec, run: &Run) -> Check {
    let result = if is_too_blind(run.blind_seconds, spec, run) { Unknown } else { Pass };
    let percent = |share: f64| format!("{}% blind", (share * 100.0).ceil() / 100.0);
    check("Coverage", result, format!("{} of the run had no fresh reading", time(run.blind_seconds)))
        .found(percent(100.0 * run.blind_seconds / run_seconds(spec, run)), percent(spec.max_blind_percent))
}

fn is_too_blind(seconds: f64, spec: &CanaryPolicySpec, run: &Run) -> bool {
    seconds > run_seconds(spec, run) * spec.max_blind_percent / 100.0
}

fn run_seconds(spec: &CanaryPolicySpec, run: &Run) -> f64 {
    run.elapsed().max(run.planned_seconds(spec)).max(1.0)
}
