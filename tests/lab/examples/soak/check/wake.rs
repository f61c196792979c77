//! Work that a replica can see does not wait at zero.

use super::spans::{Spans, length};
use super::{Rule, Verdict, WHOLE_DECK, broker_lag, counts, times_with, times_with_work};
use crate::history::{History, Time};
use crate::plan::{Action, Fault, Target};
use crate::queues::{POLL_SECONDS, Queue};

/// A poll, a read's 3 s, a follower's wait of a poll and 250 ms, and 2 s for the write and our watch.
const WAKE: Time = 2.0 * POLL_SECONDS as Time + 5.25;

/// The longest that the manual lets a replica take to notice that this fault is over.
fn grace(fault: Fault) -> Time {
    // A read that began too early, and the wait before the next connection.
    let reconnect = 3.0 + 5.0;
    match (fault.target, fault.action) {
        // The wait before the Secret is fetched again.
        (_, Action::Rotate) => 11.0 + reconnect,
        (Target::Broker(_), _) => reconnect,
        // A work queue's backoff.
        (Target::ApiServer, _) | (Target::Replica(_), Action::CutOff { .. }) => 30.0,
        // A watch's backoff.
        (Target::Replica(_), Action::Freeze) => 10.0,
        // It is over only once the new process is ready.
        (Target::Replica(_), _) => 0.0,
    }
}

pub fn check(history: &History, verdict: &mut Verdict) {
    let (mut waits, mut judged, mut longest, mut longest_judged) = (0, 0, 0.0, 0.0);
    for queue in Queue::ALL {
        let work = times_with_work(history, queue);
        let hindered = [0, 1].map(|replica| hindered(history, queue, replica));
        for wait in times_with(history, queue, |replicas| replicas == 0).and(&work).iter() {
            let whole = Spans::from_iter([wait.clone()]);
            let free = hindered.each_ref().map(|hindered| whole.without(hindered));
            let free = free.iter().flat_map(Spans::iter).map(|span| length(&span)).fold(0.0, Time::max);
            (waits, judged) = (waits + 1, judged + usize::from(free > 0.0));
            (longest, longest_judged) = (length(&wait).max(longest), free.max(longest_judged));
            if free > WAKE + broker_lag(queue) {
                let what = format!("{} had work at zero from {:.1}s to {:.1}s", queue.name(), wait.start, wait.end);
                verdict.violations.push((Rule::SlowWake, format!("{what}, for {free:.1}s with no fault in the way")));
            }
        }
    }
    verdict.figures.push(format!(
        "{waits} waits at zero, of up to {longest:.1}s; {judged} with no fault in the way, of up to {longest_judged:.1}s"
    ));
    let was_woken = |queue| counts(history, queue).iter().rev().skip(1).any(|count| count.replicas == 0);
    for (direct, mode) in [(false, "HPA"), (true, "Direct")] {
        if !Queue::ALL.into_iter().any(|queue| queue.sleeps_directly() == direct && was_woken(queue)) {
            verdict.violations.push((Rule::NoEvidence, format!("no workload with sleep: {mode} slept and was woken")));
        }
    }
    if judged == 0 && history.end >= WHOLE_DECK {
        verdict.violations.push((Rule::NoEvidence, "a fault was in the way of every wake".into()));
    }
}

/// When this replica may have been unable to see the work, or to act on it.
fn hindered(history: &History, queue: Queue, replica: usize) -> Spans {
    let path = [Target::Broker(queue.broker()), Target::Replica(replica), Target::ApiServer];
    let outages = history.outages.iter().filter(|outage| path.contains(&outage.fault.target));
    let outages = outages.filter(|outage| outage.fault.action != Action::LargePayloads);
    outages.map(|outage| outage.began..outage.over + grace(outage.fault)).collect()
}
