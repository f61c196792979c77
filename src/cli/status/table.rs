//! One line for each signal and workload.

use super::style::{self, Style, or_dash};
use super::view::{Problem, Signal, Workload};
use crate::api::{WakeOutcome, WakeRecord};
use crate::cli::output;
use crate::runtime::canary::words;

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
const MOST_FOOTNOTES: usize = 10;

pub fn list(signals: &[Signal], with_namespace: bool, style: Style) -> String {
    let mut rows = Vec::new();
    for signal in signals {
        rows.extend(signal.workloads.is_empty().then_some((signal, None)));
        rows.extend(signal.workloads.iter().map(|workload| (signal, Some(workload))));
    }
    let cells = rows.iter().map(|(signal, workload)| cells(signal, *workload, style));
    let table = if with_namespace {
        output::table(COLUMNS, cells)
    } else {
        let [_, columns @ ..] = COLUMNS;
        output::table(columns, cells.map(|[_, rest @ ..]| rest))
    };
    // Colour comes after the layout, since it has no width. No name before the state has a capital letter.
    let mut lines = table.lines();
    let mut text = style.paint(style::Ink::Bold, lines.next().unwrap_or_default()) + "\n";
    for (line, (signal, _)) in lines.zip(&rows) {
        let (ink, state) = style::state(signal);
        text += &format!("{}\n", line.replacen(&state, &style.paint(ink, &state), 1));
    }
    text
}

fn cells(signal: &Signal, workload: Option<&Workload>, style: Style) -> [String; 12] {
    [
        signal.key.namespace.clone(),
        signal.key.name.clone(),
        style::state(signal).1,
        style::counted(signal, signal.status.ready),
        or_dash(signal.status.in_flight),
        style::counted(signal, signal.status.due),
        style::age(signal),
        or_dash(workload.map(|it| it.target)),
        or_dash(workload.and_then(|it| it.replicas)),
        or_dash(workload.and_then(|it| it.asleep_since).map(|since| style.ago(since))),
        or_dash(workload.and_then(|it| it.last_wake.as_ref()).map(|wake| last_wake(wake, style))),
        or_dash(workload.and_then(|it| style::canaries(signal, it))),
    ]
}

fn last_wake(wake: &WakeRecord, style: Style) -> String {
    let end = match (wake.outcome, wake.cold_start_seconds) {
        (WakeOutcome::Completed, Some(seconds)) => words::time(seconds),
        (WakeOutcome::InProgress, _) if wake.stuck.is_some() => "Stuck".into(),
        (outcome, _) => outcome.name().into(),
    };
    format!("{} ({end})", style.ago(wake.raised_at.0))
}

/// What the cells cannot say. A missing leader has one warning for all signals.
pub fn footnotes(signals: &[Signal]) -> Vec<String> {
    let of_signal = |signal: &Signal| {
        let faults = signal.faults();
        let reason = signal.reason().filter(|reason| faults.iter().all(|(_, cause)| cause != reason));
        let faults = faults.iter().map(|(name, cause)| format!("{name}: {cause}"));
        let all = faults.chain(reason.map(String::from)).chain(signal.warnings());
        all.map(|note| format!("{}: {note}", signal.key)).collect::<Vec<_>>()
    };
    let mut noted: Vec<_> = signals.iter().filter(|signal| signal.problem != Some(Problem::NoLeader)).collect();
    noted.sort_by_key(|signal| signal.is_fine());
    let mut notes: Vec<_> = noted.into_iter().flat_map(of_signal).collect();
    if notes.len() > MOST_FOOTNOTES {
        let more = notes.split_off(MOST_FOOTNOTES).len();
        notes.push(format!("and {more} more: `queuewake status NAME` and `-o json` have them all"));
    }
    notes
}
