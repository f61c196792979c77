//! What a canary has stored outlasts every restart and change of leader.

use super::{Rule, Verdict};
use crate::history::History;

pub fn check(history: &History, verdict: &mut Verdict) {
    for (policy, states) in &history.canaries {
        for [before, after] in states.array_windows() {
            let has_begun_again = before.started_at.is_some() && after.started_at != before.started_at;
            let has_another_verdict = before.verdict.is_some() && after.verdict != before.verdict;
            if has_begun_again || has_another_verdict || after.wakes < before.wakes {
                verdict.violations.push((Rule::EvidenceLost, format!("{policy} went from {before:?} to {after:?}")));
            }
        }
        if states.last().is_none_or(|last| last.started_at.is_none()) {
            verdict.violations.push((Rule::NoEvidence, format!("the canary {policy} never began its run")));
        }
    }
    let last = || history.canaries.values().filter_map(|states| states.last());
    let (wakes, verdicts) = (last().map(|it| it.wakes).sum::<u64>(), last().filter(|it| it.verdict.is_some()).count());
    verdict.figures.push(format!("{} canaries, with {wakes} wakes and {verdicts} verdicts", last().count()));
}
