//! No process keeps more than it had before the first fault, beyond an allowance.

use std::collections::BTreeMap;

use super::{Rule, Verdict};
use crate::history::{History, Measure, Sample, Time};

/// Half a minute, which is longer than any fault. The lowest of so many samples is what was kept, not what passed.
const WINDOW: usize = 15;

fn allowance(measure: Measure) -> u64 {
    match measure {
        Measure::Memory => 6 << 10,
        // Idle connections to the API server stay for 90 s, each with its task.
        Measure::Tasks | Measure::Connections => 10,
        // A label's value has no series until it first occurs: phases, outcomes, reasons and status codes.
        Measure::Series => 110,
        // One passing broker, signal and HPA.
        Measure::ObjectsWithSeries => 3,
    }
}

pub fn check(history: &History, verdict: &mut Verdict) {
    let first_fault = history.outages.iter().map(|outage| outage.began).fold(history.end, Time::min);
    let mut processes = BTreeMap::<u32, Vec<Sample>>::new();
    history.samples.iter().for_each(|sample| processes.entry(sample.process).or_default().push(*sample));
    for (index, measure) in Measure::ALL.into_iter().enumerate() {
        let before = history.samples.iter().filter(|sample| sample.at < first_fault).map(|sample| sample.values[index]);
        let windows = processes.values().flat_map(|samples| samples.windows(WINDOW));
        let floors = windows.filter_map(|window| window.iter().min_by_key(|sample| sample.values[index]));
        let Some((before, highest)) = before.max().zip(floors.max_by_key(|sample| sample.values[index])) else {
            return verdict.violations.push((Rule::NoEvidence, "too few samples to judge growth".into()));
        };
        let (kept, limit) = (highest.values[index], before + allowance(measure));
        let unit = if measure == Measure::Memory { " (KiB)" } else { "" };
        let figure = format!("{measure:?}{unit}: {before} before the faults, at most {kept} kept, {limit} allowed");
        if kept > limit {
            verdict.violations.push((Rule::Growth, format!("{figure}, at {:.1}s", highest.at)));
        }
        verdict.figures.push(figure);
    }
}
