//! One line for each signal and workload.

use super::cells::{self, Renderer};
use super::signal::{CheckedSignal, StatusProblem};
use super::view::{SignalView, WorkloadView};
use crate::api::{WakeOutcome, WakeRecord};
use crate::cli::output::{self, or_dash};
use crate::runtime::canary::figures;

const COLUMNS: [&str; 12] = [
    "NAMESPACE",
    "SIGNAL",
    "STATE",
    "READY",
    "IN-FLIGHT",
    "DUE",
    "AGE",
    "WORKLOAD",
    "REPLICAS",
    "ASLEEP-SINCE",
    "LAST-WAKE",
    "CANARY",
];

/// More would push the table off the screen.
const MAX_FOOTNOTES: usize = 10;

pub fn list(views: &[SignalView], with_namespace: bool, renderer: Renderer) -> String {
    let mut rows = Vec::new();
    for SignalView { signal, workloads } in views {
        if workloads.is_empty() {
            rows.push((signal, None));
        }
        rows.extend(workloads.iter().map(|workload| (signal, Some(workload))));
    }
    let cells = rows.iter().map(|(signal, workload)| row(signal, *workload, renderer));
    let table = if with_namespace {
        output::table(COLUMNS, cells)
    } else {
        let [_, columns @ ..] = COLUMNS;
        output::table(columns, cells.map(|[_, rest @ ..]| rest))
    };
    // Colour is added after the layout, because escape codes would count towards the column widths.
    // The first match on a line is the state: the names before it have no capital letter.
    let mut lines = table.lines();
    let mut text = renderer.bold(lines.next().unwrap_or_default()) + "\n";
    for (line, (signal, _)) in lines.zip(&rows) {
        let state = cells::state(signal);
        text += &format!("{}\n", line.replacen(&state, &renderer.paint(cells::state_colour(signal), &state), 1));
    }
    text
}

fn row(signal: &CheckedSignal, workload: Option<&WorkloadView>, renderer: Renderer) -> [String; 12] {
    [
        signal.key.namespace.clone(),
        signal.key.name.clone(),
        cells::state(signal),
        cells::counted(signal, signal.status.ready),
        or_dash(signal.status.in_flight),
        cells::counted(signal, signal.status.due),
        cells::age(signal),
        or_dash(workload.map(|it| it.target)),
        or_dash(workload.and_then(|it| it.replicas)),
        or_dash(workload.and_then(|it| it.asleep_since).map(|since| renderer.ago(since))),
        or_dash(workload.and_then(|it| it.last_wake.as_ref()).map(|wake| last_wake(wake, renderer))),
        or_dash(workload.and_then(|it| cells::canaries(signal, it))),
    ]
}

fn last_wake(wake: &WakeRecord, renderer: Renderer) -> String {
    let end = match (wake.outcome, wake.cold_start_seconds) {
        (WakeOutcome::Completed, Some(seconds)) => figures::time(seconds),
        (WakeOutcome::InProgress, _) if wake.stuck.is_some() => "Stuck".into(),
        (outcome, _) => outcome.name().into(),
    };
    format!("{} ({end})", renderer.ago(wake.raised_at.0))
}

/// The faults, reasons and warnings that follow the table, with those of failing signals first.
pub fn footnotes(views: &[SignalView]) -> Vec<String> {
    // A missing leader has one warning for all signals.
    let mut views: Vec<_> = views.iter().filter(|view| view.signal.problem != Some(StatusProblem::NoLeader)).collect();
    views.sort_by_key(|view| view.is_fine());
    let mut notes = Vec::new();
    for view in views {
        let key = view.signal.key;
        let faults = view.faults();
        notes.extend(faults.iter().map(|fault| format!("{key}: {}: {}", fault.name, fault.cause)));
        if let Some(reason) = view.signal.reason()
            && faults.iter().all(|fault| fault.cause != reason)
        {
            notes.push(format!("{key}: {reason}"));
        }
        notes.extend(view.signal.warnings().iter().map(|warning| format!("{key}: {warning}")));
    }
    if notes.len() > MAX_FOOTNOTES {
        let more = notes.split_off(MAX_FOOTNOTES).len();
        notes.push(format!("and {more} more: `queuewake status NAME` and `-o json` have them all"));
    }
    notes
}
