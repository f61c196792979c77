//! The words that the terminal, Markdown and HTML share. Nothing here is escaped.

use super::report::{CanaryReport, PolicyState};
use crate::api::{BaselineStatus, Check, CheckResult, Measures, Phase};
use crate::cli::output::or_dash;
use crate::runtime::canary::figures::{number, time};

pub const CHECK_COLUMNS: [&str; 6] = ["Check", "Result", "Observed", "Limit", "Baseline", "Samples"];
pub const LIST_COLUMNS: [&str; 6] = ["Namespace", "Name", "HPA", "Phase", "Wakes", "Message"];

/// Labelled lines under a title.
pub struct Section {
    pub title: &'static str,
    pub rows: Vec<(String, String)>,
}

/// Whether a result is good or bad, which chooses its colour.
#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Bad,
    Doubtful,
    Plain,
}

impl From<PolicyState> for Tone {
    fn from(state: PolicyState) -> Self {
        match state {
            PolicyState::Phase(Phase::Passed) => Self::Good,
            PolicyState::Phase(Phase::Failed) => Self::Bad,
            PolicyState::Phase(Phase::Inconclusive) | PolicyState::NoPhase(_) => Self::Doubtful,
            PolicyState::Phase(Phase::Baseline | Phase::Running) => Self::Plain,
        }
    }
}

impl From<CheckResult> for Tone {
    fn from(result: CheckResult) -> Self {
        match result {
            CheckResult::Pass => Self::Good,
            CheckResult::Fail => Self::Bad,
            CheckResult::Unknown => Self::Doubtful,
            CheckResult::Skipped => Self::Plain,
        }
    }
}

pub fn verdict(report: &CanaryReport) -> String {
    match report.state {
        PolicyState::Phase(phase) if phase.is_verdict() => phase.name().into(),
        PolicyState::Phase(phase) => format!("{}, no verdict yet", phase.name()),
        PolicyState::NoPhase(_) => "No verdict".into(),
    }
}

/// Such as "HPA orders, SLO 2m, ran for 24h from 2027-01-15 08:00:00 UTC".
pub fn subject(report: &CanaryReport) -> String {
    let Some(spec) = &report.spec else { return "HPA unknown".into() };
    let run = report.run.as_ref().map(|run| {
        let elapsed = time(run.elapsed().round());
        let from = run.started_at.strftime("%Y-%m-%d %H:%M:%S UTC");
        match run.verdict {
            Some(_) => format!(", ran for {elapsed} from {from}"),
            None => format!(", {elapsed} into a run of {} from {from}", spec.duration),
        }
    });
    format!("HPA {}, SLO {}{}", spec.hpa, spec.slo, run.unwrap_or_default())
}

/// A line for `--wait`. It changes with each tenth of the run, each wake and each failing check, and no more often.
pub fn progress(report: &CanaryReport) -> String {
    let CanaryReport { key, message, next_step, .. } = report;
    match (report.state, &report.spec, &report.run) {
        (PolicyState::Phase(Phase::Running), Some(spec), Some(run)) => {
            let percent = (run.elapsed() / run.planned_seconds(spec) * 10.0).floor().min(10.0) * 10.0;
            let failing = report.checks().filter(|check| check.result == CheckResult::Fail);
            let failing: String = failing.map(|check| format!(", {} is failing", check.name)).collect();
            format!(
                "{key}: {message}: {percent}% done, {} of {} wakes{failing}",
                run.cold_starts.count(),
                spec.min_wakes
            )
        }
        (PolicyState::Phase(phase), ..) if phase.is_verdict() => format!("{key}: {}", phase.name()),
        // The status's own message holds an estimate, which changes at every read.
        (PolicyState::Phase(Phase::Baseline), ..) => format!("{key}: recording a baseline. {next_step}"),
        _ => format!("{key}: {message}. {next_step}"),
    }
}

pub fn check_cells(check: &Check) -> [String; 6] {
    let [observed, limit, baseline] = [&check.observed, &check.limit, &check.baseline].map(|it| or_dash(it.as_ref()));
    [check.name.clone(), check.result.name().into(), observed, limit, baseline, or_dash(check.samples)]
}

pub fn list_cells(report: &CanaryReport) -> [String; 6] {
    [
        report.key.namespace.clone(),
        report.key.name.clone(),
        or_dash(report.spec.as_ref().map(|spec| &spec.hpa)),
        report.state.name().into(),
        or_dash(report.status.measures.as_ref().map(|measures| measures.wakes)),
        report.message.clone(),
    ]
}

/// All that follows the table of checks.
pub fn sections(report: &CanaryReport) -> Vec<Section> {
    let why = |check: &Check| (check.name.clone(), check.message.clone().unwrap_or_default());
    let baseline = report.status.baseline.as_ref();
    let savings = match baseline {
        Some(baseline) if report.state == PolicyState::Phase(Phase::Baseline) => estimate(baseline),
        _ => Vec::new(),
    };
    let sections = [
        ("Not passed", report.checks().filter(|check| check.result != CheckResult::Pass).map(why).collect()),
        ("Measures", report.status.measures.as_ref().map(|it| measures(it, baseline)).unwrap_or_default()),
        ("What sleeping would save", savings),
        ("Baseline", baseline.map(recorded).unwrap_or_default()),
        ("Skipped", report.skipped().map(why).collect()),
    ];
    sections.into_iter().map(|(title, rows)| Section { title, rows }).filter(|it| !it.rows.is_empty()).collect()
}

/// The rows whose value is known.
fn known<const N: usize>(rows: [(&str, Option<String>); N]) -> Vec<(String, String)> {
    rows.into_iter().filter_map(|(label, value)| Some((label.into(), value?))).collect()
}

fn measures(measures: &Measures, baseline: Option<&BaselineStatus>) -> Vec<(String, String)> {
    let share = |seconds: f64| {
        format!("{}, {:.0}% of the run", time(seconds), 100.0 * seconds / measures.elapsed_seconds.max(1.0))
    };
    let daily = measures.replica_hours_per_day.map(|hours| {
        let before = baseline.and_then(|baseline| baseline.replica_hours_per_day);
        let before = before.map(|before| format!(" against the baseline's {}", number(before)));
        format!(", or {} a day{}", number(hours), before.unwrap_or_default())
    });
    let slo_left = |left: f64| if left < 0.0 { format!("none, {} over", time(-left)) } else { time(left) };
    known([
        ("Idle time", Some(share(measures.idle_seconds))),
        ("Time with no fresh reading", (measures.blind_seconds > 0.0).then(|| share(measures.blind_seconds))),
        ("Replica-hours", Some(format!("{}{}", number(measures.replica_hours), daily.unwrap_or_default()))),
        ("Drain rate", measures.drained_per_second.map(|rate| format!("{} a second", number(rate)))),
        ("SLO left after a cold start", measures.slo_left_seconds.map(slo_left)),
        ("Sleeps shorter than a cold start", Some(format!("{} of {}", measures.short_sleeps, measures.wakes))),
        ("Saving", measures.saving.map(|saving| format!("{} over the run", number(saving)))),
    ])
}

fn estimate(baseline: &BaselineStatus) -> Vec<(String, String)> {
    let Some(idle_hours) = baseline.idle_hours_per_day else { return Vec::new() };
    let saving =
        baseline.saving_per_day.map(|saving| format!("{} a day, before the cost of cold starts", number(saving)));
    known([
        ("Idle time", Some(format!("{} hours a day", number(idle_hours)))),
        ("Wakes", baseline.wakes_per_day.map(|wakes| format!("{} a day", number(wakes)))),
        ("Saving", saving.or(Some("set cost.podHour to see it in money".into()))),
    ])
}

fn recorded(baseline: &BaselineStatus) -> Vec<(String, String)> {
    known([
        ("Recorded", (baseline.observed_seconds > 0.0).then(|| time(baseline.observed_seconds))),
        ("Busy periods", (baseline.observed_seconds > 0.0).then(|| baseline.busy_periods.to_string())),
        ("p95 of peak ages", baseline.oldest_age_p95_seconds.map(|low| format!("at least {}", time(low)))),
        ("Replica-hours", baseline.replica_hours_per_day.map(|hours| format!("{} a day", number(hours)))),
    ])
}
