//! No scale-down stops a pod in a long job. Each such job outlasts its grace period, so that holds whether or not an idle
//! pod stays.

use super::scale_down::{decided, reading_age};
use super::{Rule, Verdict, counts};
use crate::history::{Count, History, Time};
use crate::plan::Target;
use crate::queues::{Broker, POLL_SECONDS, Queue};

/// For how long a job must have run to be protected: docs/reference/busy-pods.md.
const LONG_ON_REDIS: Time = 5.0;
const LONG_ON_RABBITMQ: Time = 25.0;

pub fn check(history: &History, verdict: &mut Verdict) {
    let mut judged = 0;
    // A list does not show who holds a job.
    for queue in Queue::ALL.into_iter().filter(|queue| *queue != Queue::List) {
        let counts = counts(history, queue);
        let falls = || counts.array_windows().filter(|[a, b]| b.replicas < a.replicas).map(|[_, fall]| *fall);
        for stop in history.stops.iter().filter(|stop| stop.queue == queue) {
            // The watch can show the fall after the worker has felt it.
            let Some(fall) = falls().rfind(|fall| fall.after <= stop.at + 1.0) else { continue };
            if is_protected(history, fall, stop.started) {
                let what =
                    format!("{:?} was stopped at {:.1}s, after {:.1}s", stop.body, stop.at, stop.at - stop.started);
                verdict.violations.push((Rule::BusyPodStopped, what));
            }
        }
        let was_spared = |fall: &Count| {
            let mut running = history.messages.iter().filter(|it| it.queue == queue && it.done > Some(fall.by));
            running.any(|message| message.started.is_some_and(|started| is_protected(history, *fall, started)))
        };
        judged += falls().filter(was_spared).count();
    }
    verdict.figures.push(format!("{judged} scale-downs during a long job"));
}

/// Whether queuewake had to know, when it allowed this fall, of a job that began then.
fn is_protected(history: &History, fall: Count, started: Time) -> bool {
    let (broker, decided) = (fall.queue.broker(), decided(history, fall));
    let mut faults = history.outages.iter().filter(|outage| outage.began <= decided.end && started <= outage.over);
    let longest = reading_age(history, fall.queue, &decided);
    let is_calm = faults.clone().all(|outage| outage.over < decided.start - longest);
    let reading_age = if is_calm { 2.0 * Time::from(POLL_SECONDS) } else { longest };
    let known_by = decided.start - reading_age;
    match broker {
        Broker::Redis => {
            started + LONG_ON_REDIS < known_by && !faults.any(|it| it.fault.target == Target::Broker(broker))
        }
        // A broker's fault hands the job to another worker, and a replica has to watch a job to know its age.
        Broker::RabbitMq => {
            started + LONG_ON_RABBITMQ < known_by && faults.all(|it| it.fault.target == Target::Broker(Broker::Redis))
        }
    }
}
