//! Each job of a framework runs once, to its end, by its worker's own record.

use super::{Rule, Verdict, WHOLE_DECK};
use crate::history::History;

pub fn check(history: &History, verdict: &mut Verdict) {
    for job in history.jobs.iter().filter(|job| job.starts > 1) {
        let what = format!("a job of {}, sent at {:.1}s, was started {} times", job.framework, job.sent, job.starts);
        verdict.violations.push((Rule::JobCutShort, what));
    }
    for (name, counts) in &history.framework_replicas {
        let wakes = counts.array_windows().filter(|[before, _]| *before == 0).count();
        let jobs = history.jobs.iter().filter(|job| job.framework == name).count();
        verdict.figures.push(format!("{name}: {jobs} jobs and {wakes} wakes"));
        if wakes == 0 && history.end >= WHOLE_DECK {
            verdict.violations.push((Rule::NoEvidence, format!("{name} never slept and woke")));
        }
    }
}

pub fn leftovers(history: &History) -> impl Iterator<Item = (Rule, String)> {
    let undone = history.jobs.iter().filter(|job| job.ends == 0).map(|job| {
        let rule = if job.starts > 0 { Rule::JobCutShort } else { Rule::NeverProcessed };
        (rule, format!("a job of {}, sent at {:.1}s, never ended", job.framework, job.sent))
    });
    let awake = history.framework_replicas.iter().filter(|(_, counts)| counts.last() != Some(&0));
    undone.chain(awake.map(|(name, _)| (Rule::NeverAsleep, format!("{name} still has a replica"))))
}
