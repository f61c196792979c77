//! How cells are worded and coloured.

use jiff::Timestamp;

use super::view::{Signal, Workload};
use crate::api::State;
use crate::runtime::canary::words;

#[derive(Clone, Copy)]
pub struct Style {
    pub colour: bool,
    pub now: Timestamp,
}

#[derive(Clone, Copy)]
pub enum Ink {
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Style {
    pub fn paint(self, ink: Ink, text: &str) -> String {
        if self.colour { format!("\x1b[{}m{text}\x1b[0m", ink as u8) } else { text.to_owned() }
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

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn state(signal: &Signal) -> (Ink, String) {
    let Some(state) = signal.status.state else {
        return (Ink::Red, or_dash(signal.problem.map(|problem| format!("{problem:?}"))));
    };
    let ink = match (state, signal.is_current) {
        (State::Stale, _) => Ink::Red,
        (State::Fresh, Some(true)) => Ink::Green,
        _ => Ink::Yellow,
    };
    (ink, format!("{state:?}{}", doubt(signal)))
}

fn doubt(signal: &Signal) -> &'static str {
    if signal.is_current == Some(true) { "" } else { "?" }
}

/// A count of the reading, with `+` where a scan stopped at its bound.
pub fn counted(signal: &Signal, count: Option<i64>) -> String {
    let more = if signal.status.lower_bound == Some(true) { "+" } else { "" };
    or_dash(count.map(|count| format!("{count}{more}")))
}

/// With `~` for an estimate, and `<` for an upper bound.
pub fn age(signal: &Signal) -> String {
    let mark = match signal.status.age_kind.as_deref() {
        Some("Estimated") if signal.age_seconds > Some(0.0) => "~",
        Some("UpperBound") => "<",
        _ => "",
    };
    or_dash(signal.age_seconds.map(|age| format!("{mark}{}", words::time(age))))
}

pub fn canaries(signal: &Signal, workload: &Workload) -> Option<String> {
    let phases: Vec<_> = workload.canaries.iter().map(|(_, phase)| format!("{phase}{}", doubt(signal))).collect();
    (!phases.is_empty()).then(|| phases.join(","))
}
