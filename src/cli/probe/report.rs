//! What `probe` prints. The JSON form is a public contract.

use std::time::Duration;

use queuewake_core::{AgeKind, Reading};
use serde::Serialize;

use crate::api::{Key, State};
use crate::cli::output::{self, or_dash, printable};
use crate::scaling::rule::QueueEvidence;

#[derive(Serialize)]
pub struct ProbeReport {
    pub signals: Vec<SignalRow>,
}

/// One signal. What is unknown is `None`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SignalRow {
    namespace: String,
    name: String,
    state: State,
    depth: Option<u64>,
    ready: Option<u64>,
    in_flight: Option<u64>,
    due: Option<u64>,
    lower_bound: Option<bool>,
    oldest_age_seconds: Option<f64>,
    age_kind: Option<&'static str>,
    warnings: Vec<String>,
    error: Option<String>,
}

impl SignalRow {
    pub fn new(key: Key, result: Result<Reading, String>) -> Self {
        let reading = result.as_ref().ok();
        Self {
            namespace: key.namespace,
            name: key.name,
            state: if reading.is_some() { State::Fresh } else { State::Stale },
            depth: reading.map(|reading| reading.depth().least()),
            ready: reading.map(|reading| reading.ready.least()),
            in_flight: reading.and_then(|reading| reading.in_flight.reported()),
            due: reading.map(|reading| reading.due.least()),
            lower_bound: reading.map(|reading| reading.depth().is_unread()),
            oldest_age_seconds: reading.and_then(|reading| reading.age.value).map(seconds),
            age_kind: reading.map(|reading| reading.age.kind.name()),
            warnings: reading.map(warnings).unwrap_or_default(),
            error: result.err(),
        }
    }

    fn cells(&self) -> [String; 8] {
        let about = if self.age_kind == Some(AgeKind::Exact.name()) { "" } else { "~" };
        [
            self.namespace.clone(),
            self.name.clone(),
            format!("{:?}", self.state),
            or_dash(self.depth) + if self.lower_bound == Some(true) { "+" } else { "" },
            or_dash(self.ready),
            or_dash(self.in_flight),
            or_dash(self.due),
            or_dash(self.oldest_age_seconds.map(|age| format!("{about}{age:.1}s"))),
        ]
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let notes = self.error.iter().map(|error| ("error", error)).chain(self.warnings.iter().map(|w| ("warning", w)));
        notes.map(|(level, text)| format!("{level}: {}/{}: {}\n", self.namespace, self.name, printable(text)))
    }
}

fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}

fn warnings(reading: &Reading) -> Vec<String> {
    let all = reading.warnings.iter().cloned().chain(QueueEvidence::None.after_reading(reading).never_seen(reading));
    let mut texts: Vec<_> = all.map(|warning| format!("{}: {}", warning.reason, warning.message)).collect();
    if reading.depth().is_unread() {
        texts.push("LowerBound: a part of the queues was not read, so there may be more work than this".into());
    }
    texts
}

impl ProbeReport {
    pub fn all_fresh(&self) -> bool {
        self.signals.iter().all(|row| row.state == State::Fresh)
    }

    /// The numbers, and below them each error and warning in full.
    pub fn table(&self) -> String {
        let header = ["NAMESPACE", "NAME", "STATE", "DEPTH", "READY", "IN-FLIGHT", "DUE", "OLDEST"];
        let table = output::table(header, self.signals.iter().map(SignalRow::cells));
        let notes: String = self.signals.iter().flat_map(SignalRow::notes).collect();
        if notes.is_empty() { table } else { format!("{table}\n{notes}") }
    }
}
