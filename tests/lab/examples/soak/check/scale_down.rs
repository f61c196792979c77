//! Replicas fall only on a recent reading.

use super::spans::{Span, Spans, length};
use super::{Rule, Verdict, WHOLE_DECK, broker_lag, counts, times_with};
use crate::history::{Count, History, Message, Outage, Time};
use crate::plan::{Action, Fault, Target};
use crate::queues::{MESSAGES_PER_WORKER, POLL_SECONDS, Queue, RECOVERY_SECONDS};

/// A poll, a read's deadline and its retry: docs/reference/serving.md.
const BLIND: Time = POLL_SECONDS as Time + 7.0;

/// Two reads of five late answers each.
const SLOW_READS: Time = 12.0;

/// From queuewake's answer, through the HPA's write, to our watch.
const DELIVERY: Time = 2.0;

pub fn check(history: &History, verdict: &mut Verdict) {
    let (mut falls, mut held) = (0, 0.0);
    for queue in Queue::ALL {
        let [blind, unfit] = [0.0, RECOVERY_SECONDS.into()]
            .map(|recovery| unfit(history, queue, 0, recovery).and(&unfit(history, queue, 1, recovery)));
        held += unfit
            .and(&times_with(history, queue, |replicas| replicas > 0))
            .iter()
            .map(|span| length(&span))
            .sum::<Time>();
        for &[before, count] in counts(history, queue).array_windows().filter(|[a, b]| b.replicas < a.replicas) {
            falls += 1;
            let decided = decided(history, count);
            let fall =
                format!("{} fell from {} to {} at {:.1}s", queue.name(), before.replicas, count.replicas, count.by);
            if blind.cover(&decided) {
                let why = format!("each replica was dead, or had been blind for over {BLIND}s");
                verdict.violations.push((Rule::BlindScaleDown, format!("{fall}, when {why}")));
            } else if unfit.cover(&decided) {
                verdict
                    .violations
                    .push((Rule::EarlyScaleDown, format!("{fall}, before a blind period was made up for")));
            }
            // Whichever replica answered, any reading within the bound had these in it.
            let since = decided.start - reading_age(history, queue, &decided) - broker_lag(queue);
            let messages = history.messages.iter().filter(|message| message.queue == queue && message.sent < since);
            let work = messages.filter(|message| message.done.is_none_or(|done| done > decided.end)).count();
            if work > (count.replicas * MESSAGES_PER_WORKER) as usize {
                let why = format!("{work} messages had been unfinished since {since:.1}s");
                verdict.violations.push((Rule::ScaleDownBelowWork, format!("{fall}, though {why}")));
            }
            if let Some(message) = cut_short(history, count, since, &decided) {
                verdict.violations.push((Rule::JobCutShort, format!("{fall}, while a worker ran {:?}", message.body)));
            }
        }
    }
    verdict.figures.push(format!("{falls} scale-downs; workloads spent {held:.0}s above zero while none was allowed"));
    if falls == 0 {
        verdict.violations.push((Rule::NoEvidence, "no workload was scaled down".into()));
    } else if held == 0.0 && history.end >= WHOLE_DECK {
        verdict.violations.push((Rule::NoEvidence, "no workload was above zero while it had to be held".into()));
    }
}

/// How old the reading behind an answer may be. A slow broker's reads take longer: docs/reference/serving.md.
pub fn reading_age(history: &History, queue: Queue, decided: &Span) -> Time {
    let slow = Fault { target: Target::Broker(queue.broker()), action: Action::Slow };
    let mut outages = history.outages.iter().filter(|outage| outage.fault == slow);
    let was_slow = outages.any(|outage| outage.began <= decided.end && decided.start <= outage.over + SLOW_READS);
    BLIND + if was_slow { SLOW_READS } else { 0.0 }
}

/// A job that the step to zero stopped, by its worker's own record. With no fault about, each read is a poll old.
fn cut_short<'a>(history: &'a History, count: Count, since: Time, decided: &Span) -> Option<&'a Message> {
    let is_calm = history.outages.iter().all(|outage| outage.over < since || decided.end < outage.began);
    let seen_by = if is_calm { decided.start - Time::from(POLL_SECONDS) - broker_lag(count.queue) } else { since };
    let mut messages = history.messages.iter().filter(|message| message.queue == count.queue && count.replicas == 0);
    messages.find(|it| it.started.is_some_and(|at| at < seen_by) && it.done.is_none_or(|at| at > decided.end))
}

/// When queuewake may have given the answer behind this count.
pub fn decided(history: &History, count: Count) -> Span {
    let earliest = count.after - DELIVERY;
    let delays_answers = |outage: &&Outage| {
        matches!(
            (outage.fault.target, outage.fault.action),
            (Target::ApiServer, Action::Freeze | Action::Kill | Action::Restart)
                | (Target::Replica(_), Action::CutOff { silently: true })
        )
    };
    let just_ended = history.outages.iter().filter(|outage| outage.lifted <= count.by && earliest <= outage.over);
    just_ended.filter(delays_answers).map(|outage| outage.began - DELIVERY).fold(earliest, Time::min)..count.by
}

/// When for certain no replica could read the queue.
pub fn unreadable(history: &History, queue: Queue) -> Spans {
    let outages = history.outages.iter().filter(|outage| outage.fault.target == Target::Broker(queue.broker()));
    let outages = outages.filter(|outage| !matches!(outage.fault.action, Action::Slow | Action::LargePayloads));
    outages.map(|outage| outage.in_force..outage.lifted).collect()
}

/// When this replica for certain could not let the workload's replicas fall.
fn unfit(history: &History, queue: Queue, replica: usize, recovery: Time) -> Spans {
    let of = |target| history.outages.iter().filter(move |outage| outage.fault.target == target);
    let own = |actions: &'static [Action]| of(Target::Replica(replica)).filter(|it| actions.contains(&it.fault.action));
    let certain = |outage: &Outage| outage.in_force..outage.lifted;
    let ends = own(&[Action::Kill, Action::Restart]);

    let blind: Spans = unreadable(history, queue).iter().chain(own(&[Action::Freeze]).map(certain)).collect();
    let held = blind.iter().filter(|blind| length(blind) > BLIND).map(|blind| {
        let paid = blind.end + (length(&blind) - BLIND).min(recovery);
        // A new process knows of the debt only if the API server could be told, so it is held to none.
        let forgotten = ends.clone().filter(|end| end.over > blind.start).map(|end| end.lifted.max(blind.end));
        blind.start + BLIND..forgotten.fold(paid, Time::min)
    });
    held.chain(ends.clone().map(certain)).collect()
}
