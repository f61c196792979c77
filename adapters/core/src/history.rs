//! Compares each sample with the ones before, to work out ages and rates and to notice traffic.

mod changes;
mod counter_tracker;
mod curve;
mod queue;
mod rates;

use std::collections::HashMap;
use std::time::Instant;

use self::changes::{counters_moved, departed, item_left};
pub use self::queue::StoredAge;
use self::queue::{QueueHistory, ReadSpan};
use self::rates::{Movement, RateWindow};
use crate::{Count, QueueReading, QueueSample, Reading, Sample};

/// What the earlier samples of one source showed. Its size is bounded.
#[derive(Clone, Debug, Default)]
pub struct History {
    queues: Vec<QueueHistory>,
    last: Option<SourceTotals>,
    rates: RateWindow,
    stored: Option<StoredAge>,
}

/// A whole source at one sample.
#[derive(Clone, Copy, Debug)]
struct SourceTotals {
    at: Instant,
    /// Items that wait or are in flight. `None` if a part was not read.
    unfinished: Option<i128>,
    started: Option<u64>,
}

impl History {
    /// Gives the backlog that the first sample will find the age that an earlier process stored.
    pub fn resume(&mut self, stored: StoredAge) {
        self.stored = Some(stored);
    }

    /// Takes in a sample whose read began at `asked` and ended at `answered`.
    pub fn observe(&mut self, sample: Sample, asked: Instant, answered: Instant) -> Reading {
        let mut reading = Reading {
            ready: Count::ZERO,
            in_flight: Count::ZERO,
            due: Count::ZERO,
            shows_traffic: sample.shows_traffic,
            warnings: sample.warnings,
            ..Reading::default()
        };
        let read = ReadSpan { asked, answered };
        let stored = self.stored.take();
        let sees_every_arrival = sample.queues.iter().any(|queue| !queue.flow.misses_arrivals);
        let mut arrived = if sees_every_arrival { Some(0) } else { None };
        let mut unfinished = 0;
        let mut known: HashMap<_, _> = self.queues.drain(..).map(|queue| (queue.sample.name.clone(), queue)).collect();
        for queue in sample.queues {
            unfinished += i128::from(queue.ready) + i128::from(queue.overdue) + i128::from(queue.in_flight.least());
            let history = match known.remove(&queue.name) {
                Some(mut history) => {
                    note_changes(&mut reading, &history.sample, &queue);
                    arrived = arrived.zip(history.advance(queue, read)).map(|(all, own)| all + i128::from(own));
                    history
                }
                None => {
                    arrived = None;
                    QueueHistory::first(queue, read, stored)
                }
            };
            add_queue(&mut reading, &history);
            self.queues.push(history);
        }

        let unfinished = if reading.depth().is_unread() { None } else { Some(unfinished) };
        let totals = SourceTotals { at: answered, unfinished, started: sample.started };
        if let Some(before) = self.last.replace(totals) {
            let movement = movement(before, totals, arrived);
            reading.finished = movement.and_then(|movement| movement.finished.try_into().ok());
            reading.rates = self.rates.step(movement, before.at, answered);
        }
        reading
    }

    /// Notes a failed read. Consumers may come and go unseen before the next sample.
    pub fn interrupt(&mut self) {
        for queue in &mut self.queues {
            queue.sample.consumers = None;
        }
    }
}

/// Arrivals minus finished items is the growth of the backlog, so a count of either gives the other.
fn movement(before: SourceTotals, now: SourceTotals, arrived: Option<i128>) -> Option<Movement> {
    let growth = now.unfinished? - before.unfinished?;
    let started = now.started.zip(before.started).and_then(|(now, before)| now.checked_sub(before));
    match (started, arrived) {
        (Some(started), _) => Some(Movement { arrived: i128::from(started) + growth, finished: started.into() }),
        (None, arrived) => arrived.map(|arrived| Movement { arrived, finished: arrived - growth }),
    }
}

fn note_changes(reading: &mut Reading, before: &QueueSample, now: &QueueSample) {
    reading.traffic |= !now.paused && counters_moved(before, now);
    reading.taken |= item_left(before, now);
    reading.departed = reading.departed.saturating_add(departed(before, now));
}

fn add_queue(reading: &mut Reading, history: &QueueHistory) {
    let queue = &history.sample;
    if !queue.paused {
        reading.ready = reading.ready + Count::read(queue.ready, !queue.lower_bound);
        reading.due = reading.due + Count::read(queue.due, !queue.lower_bound);
        reading.next_due_in = reading.next_due_in.into_iter().chain(queue.next_due_in).min();
    }
    reading.in_flight = reading.in_flight + queue.in_flight;
    reading.may_hide_jobs |= queue.may_hide_jobs;
    reading.prefetched = reading.prefetched.into_iter().chain(queue.prefetched).reduce(|a, b| a + b);
    reading.prefetch_limit = reading.prefetch_limit.max(queue.prefetch_limit);
    reading.age = reading.age.older(history.age());
    reading.queues.push(QueueReading {
        name: queue.name.clone(),
        ready: queue.ready,
        in_flight: queue.in_flight,
        due: queue.due,
        paused: queue.paused,
        seen: history.seen,
    });
}

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
