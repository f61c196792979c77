//! What was found, and what could not be checked.

use std::collections::BTreeSet;

use anstyle::AnsiColor;
use serde::Serialize;

use crate::cli::output::{self, count_of, printable};

/// The stable name of a finding. They are reported in this order, in which a cause comes before its effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum FindingName {
    NotInstalled,
    ScaleToZeroOff,
    ApiMissing,
    ApiOfAnotherAdapter,
    ApiUnavailable,
    MissingRight,
    NotObserved,
    BrokerMissing,
    SecretUnreadable,
    BrokerUnreadable,
    PatternNeedsManagement,
    SignalHeld,
    QueueNeverSeen,
    KeptAwake,
    Pinned,
    QueuePaused,
    NoHpa,
    SelectorMatchesNothing,
    MetricFailing,
    TargetMissing,
    TargetShared,
    CannotScale,
    CannotLeaveZero,
    CannotSleep,
    ZeroThroughPrometheus,
    NeverWakes,
    Stranded,
    WakeStuck,
    JobsNotResumed,
    ReplicasPending,
    PodsCrashing,
    NotDraining,
    AtMaxReplicas,
    NoDepthMetric,
    DesiredReplicas,
    BusyPodsUnprotected,
    InFlightUnseen,
    InFlightExceedsReplicas,
    PrefetchStarvesPods,
    ValueTarget,
    ScaleUpWindow,
    ShortScaleDownWindow,
    ResourceMetric,
    ReplicasManaged,
    ServiceToSleeper,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    name: FindingName,
    object: String,
    cause: String,
    fix: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unchecked {
    pub what: String,
    pub why: String,
}

#[derive(Debug, Default, Serialize)]
pub struct DoctorReport {
    pub signals: usize,
    pub hpas: usize,
    pub findings: BTreeSet<Finding>,
    pub ignored: usize,
    pub unchecked: BTreeSet<Unchecked>,
}

impl DoctorReport {
    pub fn add(&mut self, name: FindingName, object: &str, cause: impl Into<String>, fix: impl Into<String>) {
        self.findings.insert(Finding { name, object: object.into(), cause: cause.into(), fix: fix.into() });
    }

    pub fn has(&self, names: &[FindingName], object: &str) -> bool {
        self.findings.iter().any(|finding| names.contains(&finding.name) && finding.object == object)
    }

    pub fn skip(&mut self, what: impl Into<String>, why: &str) {
        self.unchecked.insert(Unchecked { what: what.into(), why: why.into() });
    }

    /// The value, if it could be read. Otherwise `what` is listed as not checked.
    pub fn known<'a, T>(&mut self, what: &str, value: &'a Result<T, String>) -> Option<&'a T> {
        value.as_ref().map_err(|why| self.skip(what, why)).ok()
    }

    pub fn ignore(&mut self, names: &[FindingName]) {
        let before = self.findings.len();
        self.findings.retain(|finding| !names.contains(&finding.name));
        self.ignored += before - self.findings.len();
    }

    pub fn text(&self, colour: bool) -> String {
        let paint = |hue: AnsiColor, text: &str| output::paint(colour, hue.on_default().bold(), text);
        let mut text = String::new();
        for Finding { name, object, cause, fix } in &self.findings {
            let [object, cause, fix] = [object, cause, fix].map(|text| printable(text));
            text += &format!(
                "{}  {object}\n  cause: {cause}\n  fix:   {fix}\n\n",
                paint(AnsiColor::Red, &format!("{name:?}"))
            );
        }
        for Unchecked { what, why } in &self.unchecked {
            text += &format!("{}  {}: {}\n", paint(AnsiColor::Yellow, "Not checked"), printable(what), printable(why));
        }
        if !self.unchecked.is_empty() {
            text.push('\n');
        }
        let signals = count_of(self.signals, "QueueSignal");
        let hpas = count_of(self.hpas, "HPA");
        text += &format!("{} in {signals} and {hpas}", count_of(self.findings.len(), "finding"));
        for (count, what) in [(self.ignored, "ignored"), (self.unchecked.len(), "not checked")] {
            if count > 0 {
                text += &format!(", {count} {what}");
            }
        }
        text + "\n"
    }
}
