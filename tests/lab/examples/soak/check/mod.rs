//! The checker: a pure function of the history. Its bounds are from the manual, and none of its code is queuewake's.

mod busy_pods;
mod canaries;
mod direct_sleep;
mod frameworks;
mod growth;
mod scale_down;
mod spans;
#[cfg(test)]
mod tests;
mod wake;

use std::fmt;

use self::spans::Spans;
use crate::history::{Count, History, Message, Time};
use crate::queues::Queue;
use crate::stack::PASSWORD;

/// A run of this length has had every fault. In a shorter one, chance may give a rule no case at all.
const WHOLE_DECK: Time = 720.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Rule {
    BlindScaleDown,
    EarlyScaleDown,
    ScaleDownBelowWork,
    JobCutShort,
    BusyPodStopped,
    EarlySleep,
    MinimumIgnored,
    SlowWake,
    NeverProcessed,
    NeverAsleep,
    EvidenceLost,
    Panic,
    PasswordInLog,
    Growth,
    /// The run gave a rule nothing to judge.
    NoEvidence,
}

#[derive(Default)]
pub struct Verdict {
    /// What was judged, and how near it came to a bound.
    figures: Vec<String>,
    pub violations: Vec<(Rule, String)>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.figures.iter().try_for_each(|figure| writeln!(f, "  {figure}"))?;
        self.violations.iter().try_for_each(|(rule, what)| writeln!(f, "BROKEN {rule:?}: {what}"))?;
        write!(f, "{} violations", self.violations.len())
    }
}

pub fn check(history: &History) -> Verdict {
    let (faults, messages) = (history.outages.len(), history.messages.len());
    let mut verdict = Verdict::default();
    verdict.figures.push(format!("{faults} faults and {messages} messages in {:.0}s", history.end));
    scale_down::check(history, &mut verdict);
    direct_sleep::check(history, &mut verdict);
    busy_pods::check(history, &mut verdict);
    wake::check(history, &mut verdict);
    frameworks::check(history, &mut verdict);
    canaries::check(history, &mut verdict);
    growth::check(history, &mut verdict);
    verdict.violations.extend(leftovers(history));
    for life in &history.lives {
        let mut broken = |rule, what: &str| {
            verdict
                .violations
                .push((rule, format!("replica {}, in its life until {:.1}s: {what}", life.replica, life.end)));
        };
        let panic = life.log.find("panicked at").map(|at| life.log[at..].lines().take(2).collect::<Vec<_>>().join(" "));
        if let Some(what) = panic.as_ref().or(life.crash.as_ref()) {
            broken(Rule::Panic, what);
        }
        if life.log.contains(PASSWORD) {
            broken(Rule::PasswordInLog, "it logged a broker's password");
        }
    }
    verdict
}

/// What must be gone by the end of a run.
pub fn leftovers(history: &History) -> Vec<(Rule, String)> {
    let undone = Queue::ALL.into_iter().filter_map(|queue| {
        let mut undone = history.messages.iter().filter(|message| message.queue == queue && message.done.is_none());
        let Message { body, sent, .. } = undone.next()?;
        Some((Rule::NeverProcessed, format!("{body:?}, sent at {sent:.1}s, and {} later ones", undone.count())))
    });
    let last_counts = Queue::ALL.into_iter().filter_map(|queue| counts(history, queue).pop());
    let awake = last_counts.filter(|count| count.replicas > 0).map(|Count { queue, replicas, by, .. }| {
        (Rule::NeverAsleep, format!("{} has had {replicas} replicas since {by:.1}s", queue.name()))
    });
    undone.chain(awake).chain(frameworks::leftovers(history)).collect()
}

fn counts(history: &History, queue: Queue) -> Vec<Count> {
    history.counts.iter().filter(|count| count.queue == queue).copied().collect()
}

/// When the workload was known to have such a number of replicas.
fn times_with(history: &History, queue: Queue, such: impl Fn(u32) -> bool) -> Spans {
    let counts = counts(history, queue);
    let ends = counts.iter().skip(1).map(|next| next.after).chain([history.end]);
    counts.iter().zip(ends).filter(|(count, _)| such(count.replicas)).map(|(count, end)| count.by..end).collect()
}

/// When the queue had unfinished work.
fn times_with_work(history: &History, queue: Queue) -> Spans {
    let messages = history.messages.iter().filter(|message| message.queue == queue);
    messages.map(|message| message.sent..message.done.unwrap_or(history.end)).collect()
}

/// How late the broker itself may report work in flight: docs/reference/rabbitmq.md.
fn broker_lag(queue: Queue) -> Time {
    if queue == Queue::Quorum { 5.0 } else { 0.0 }
}
