//! How cells are worded and coloured.

use anstyle::AnsiColor;
use jiff::Timestamp;

use super::signal::CheckedSignal;
use super::view::WorkloadView;
use crate::api::State;
use crate::cli::output::{self, or_dash};
use crate::runtime::canary::figures;

/// What the wording and the colours depend on.
#[derive(Clone, Copy)]
pub struct Renderer {
    pub colour: bool,
    pub now: Timestamp,
}

impl Renderer {
    pub fn paint(self, hue: AnsiColor, text: &str) -> String {
        output::paint(self.colour, hue.on_default(), text)
    }

    pub fn bold(self, text: &str) -> String {
        output::paint(self.colour, anstyle::Style::new().bold(), text)
    }

    /// Such as `5m ago`.
    pub fn ago(self, then: Timestamp) -> String {
        match self.now.duration_since(then).as_secs().max(0) {
            seconds @ ..120 => format!("{seconds}s ago"),
            seconds @ ..7200 => format!("{}m ago", seconds / 60),
            seconds @ ..172_800 => format!("{}h ago", seconds / 3600),
            seconds => format!("{}d ago", seconds / 86_400),
        }
    }
}

/// The state, or the name of the problem that hides it.
pub fn state(signal: &CheckedSignal) -> String {
    match signal.status.state {
        Some(state) => format!("{state:?}{}", question_mark(signal)),
        None => or_dash(signal.problem.map(|problem| format!("{problem:?}"))),
    }
}

pub fn state_colour(signal: &CheckedSignal) -> AnsiColor {
    match signal.status.state {
        None | Some(State::Stale) => AnsiColor::Red,
        Some(State::Fresh) if signal.is_current == Some(true) => AnsiColor::Green,
        Some(State::Fresh | State::Recovering) => AnsiColor::Yellow,
    }
}

/// Marks what comes from a status that is not known to be current.
fn question_mark(signal: &CheckedSignal) -> &'static str {
    if signal.is_current == Some(true) { "" } else { "?" }
}

/// A count of the reading, with `+` where a scan stopped at its bound.
pub fn counted(signal: &CheckedSignal, count: Option<i64>) -> String {
    let more = if signal.status.lower_bound == Some(true) { "+" } else { "" };
    or_dash(count.map(|count| format!("{count}{more}")))
}

/// With `~` for an estimate, and `<` for an upper bound.
pub fn age(signal: &CheckedSignal) -> String {
    let mark = match signal.status.age_kind.as_deref() {
        Some("Estimated") if signal.status.oldest_age_seconds > Some(0.0) => "~",
        Some("UpperBound") => "<",
        _ => "",
    };
    or_dash(signal.status.oldest_age_seconds.map(|age| format!("{mark}{}", figures::time(age))))
}

pub fn canaries(signal: &CheckedSignal, workload: &WorkloadView) -> Option<String> {
    let phases: Vec<_> =
        workload.canaries.iter().map(|canary| format!("{}{}", canary.phase, question_mark(signal))).collect();
    if phases.is_empty() { None } else { Some(phases.join(",")) }
}
