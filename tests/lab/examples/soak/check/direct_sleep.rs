//! What `sleep: Direct` promises beyond the rules for every scale-down.

use super::scale_down::{decided, reading_age, unreadable};
use super::spans::{Span, length};
use super::{Rule, Verdict, broker_lag, counts, times_with_work};
use crate::history::{Count, History, Time};
use crate::plan::Target;
use crate::queues::{POLL_SECONDS, Queue};

/// A count that is known this closely came by the watch, so no other came just before it.
const WATCHED: Time = 0.1;

pub fn check(history: &History, verdict: &mut Verdict) {
    let mut sleeps = 0;
    for queue in Queue::ALL.into_iter().filter(|queue| queue.sleeps_directly()) {
        let minimum = queue.min_replicas();
        for &[before, count] in counts(history, queue).array_windows() {
            let step =
                format!("{} went from {} to {} at {:.1}s", queue.name(), before.replicas, count.replicas, count.by);
            let (low, high) = (before.replicas.min(count.replicas), before.replicas.max(count.replicas));
            let skips = low == 0 && high != minimum && count.by - count.after < WATCHED;
            if skips || (1..minimum).contains(&count.replicas) {
                verdict.violations.push((Rule::MinimumIgnored, format!("{step}, with minReplicas {minimum}")));
            }
            if count.replicas == 0 {
                sleeps += 1;
                verdict.violations.extend(flaw(history, count).map(|(rule, why)| (rule, format!("{step}, {why}"))));
            }
        }
    }
    verdict.figures.push(format!("{sleeps} direct sleeps"));
}

/// The leader reads once more before it sleeps, so a leader that was frozen or cut off has no excuse.
fn flaw(history: &History, count: Count) -> Option<(Rule, String)> {
    let (queue, decided) = (count.queue, decided(history, count));
    if unreadable(history, queue).cover(&decided) {
        return Some((Rule::BlindScaleDown, "when no last read can have succeeded".into()));
    }
    let work = times_with_work(history, queue);
    let last_read = decided.start - last_read_age(history, queue, &decided) - broker_lag(queue);
    if work.cover(&(last_read..decided.end)) {
        return Some((Rule::EarlySleep, format!("though there had been work since before {last_read:.1}s")));
    }
    // At the end of a stretch of work that outlasts a reading, 0 was not being served.
    let sleep_after = queue.scale_down_window_seconds() as Time;
    let mut recent = work.iter().filter(|work| decided.end - sleep_after < work.end && work.end <= decided.start);
    let seen = recent.find(|work| length(work) > served_age(history, queue, work) + broker_lag(queue))?;
    Some((Rule::EarlySleep, format!("under {sleep_after}s after work that lasted until {:.1}s", seen.end)))
}

/// Only a fault of the broker can make the last read take long.
fn last_read_age(history: &History, queue: Queue, decided: &Span) -> Time {
    let longest = reading_age(history, queue, decided);
    let mut outages = history.outages.iter().filter(|outage| outage.fault.target == Target::Broker(queue.broker()));
    if outages.any(|outage| outage.began <= decided.end && decided.start - longest <= outage.over) {
        longest
    } else {
        0.0
    }
}

/// With no fault about, a served reading is a poll old. A second poll allows for a busy machine.
fn served_age(history: &History, queue: Queue, during: &Span) -> Time {
    let longest = reading_age(history, queue, during);
    let is_calm = history.outages.iter().all(|it| it.over < during.start - longest || during.end < it.began);
    if is_calm { 2.0 * Time::from(POLL_SECONDS) } else { longest }
}
