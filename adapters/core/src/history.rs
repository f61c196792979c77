//! Compares each sample with the one before, to estimate ages and to notice traffic.

use std::time::{Duration, Instant};

use crate::{Age, AgeKind, Bounded, Count, Counter, Presence, QueueReading, QueueSample, Reading, Sample, Unknown};

/// What the earlier samples of one source showed. Its size does not grow with time.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Sorted by name.
    queues: Vec<QueueHistory>,
}

impl History {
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
        let mut queues = Vec::with_capacity(sample.queues.len());
        for queue in sample.queues {
            let before = self.queues.binary_search_by(|known| known.sample.name.cmp(&queue.name)).ok();
            let before = before.map(|index| &self.queues[index]);
            reading.traffic |= before.is_some_and(|before| !queue.paused && counters_moved(&before.sample, &queue));
            reading.taken |= before.is_some_and(|before| item_left(&before.sample, &queue));
            let departed = before.map_or(0, |before| departed(&before.sample, &queue));
            reading.departed = reading.departed.saturating_add(departed);
            let now = QueueHistory::next(before, queue, asked, answered);
            now.add_to(&mut reading, asked, answered);
            queues.push(now);
        }
        queues.sort_by(|a, b| a.sample.name.cmp(&b.sample.name));
        self.queues = queues;
        reading
    }

    /// Notes a failed read. Consumers may come and go unseen before the next sample.
    pub fn interrupt(&mut self) {
        for queue in &mut self.queues {
            queue.sample.consumers = None;
        }
    }
}

#[derive(Clone, Debug)]
struct QueueHistory {
    sample: QueueSample,
    seen: bool,
    /// The latest moment at which nothing can have been waiting.
    empty_at: Option<Instant>,
    /// The oldest item has been waiting since this moment at least...
    head_since: Instant,
    /// ...and was certainly still there this long before the read.
    proof_lag: Duration,
}

impl QueueHistory {
    fn next(before: Option<&Self>, sample: QueueSample, asked: Instant, answered: Instant) -> Self {
        let proof = before.and_then(|before| Some((before.head_since, head_stayed(&before.sample, &sample)?)));
        let (head_since, proof_lag) = proof.unwrap_or((answered, Duration::ZERO));
        let empty_at = if sample.waiting() == 0 && !sample.lower_bound {
            asked.checked_sub(sample.count_lag)
        } else {
            before.and_then(|before| before.empty_at)
        };
        let seen = sample.presence == Presence::Present || before.is_some_and(|before| before.seen);
        Self { sample, seen, empty_at, head_since, proof_lag }
    }

    fn age(&self, asked: Instant, answered: Instant) -> Age {
        if self.sample.waiting() == 0 {
            return Age::default();
        }
        let upper_bound = self.empty_at.map(|empty_at| answered.saturating_duration_since(empty_at));
        match self.sample.exact_age {
            // The cap corrects a producer's wrong clock.
            Some(stored) => Age::exact(upper_bound.map_or(stored, |bound| stored.min(bound))),
            None => {
                let least = asked.saturating_duration_since(self.head_since).saturating_sub(self.proof_lag);
                let wait = match upper_bound {
                    Some(most) => Bounded::between(least, most),
                    None => Bounded::at_least(least, Unknown::Unseen),
                };
                Age { wait, kind: AgeKind::Estimated }
            }
        }
    }

    fn add_to(&self, reading: &mut Reading, asked: Instant, answered: Instant) {
        let queue = &self.sample;
        if !queue.paused {
            reading.ready = reading.ready + Count::read(queue.ready, !queue.lower_bound);
            reading.due = reading.due + Count::read(queue.due, !queue.lower_bound);
            reading.next_due_in = reading.next_due_in.into_iter().chain(queue.next_due_in).min();
        }
        reading.in_flight = reading.in_flight + queue.in_flight;
        reading.age = reading.age.older(self.age(asked, answered));
        reading.queues.push(QueueReading {
            name: queue.name.clone(),
            ready: queue.ready,
            in_flight: queue.in_flight,
            due: queue.due,
            paused: queue.paused,
            seen: self.seen,
        });
    }
}

/// Whether two samples prove that the oldest item did not leave between them, and how late that proof is.
fn head_stayed(before: &QueueSample, now: &QueueSample) -> Option<Duration> {
    // Equal payloads have equal fingerprints, so a shorter queue outranks an unchanged head.
    if before.waiting() == 0 || now.waiting() < before.waiting() {
        return None;
    }
    if let (Some(a), Some(b)) = (before.head, now.head) {
        return (a == b).then_some(Duration::ZERO);
    }
    if moved(before.taken, now.taken) {
        return None;
    }
    if before.consumers == Some(0) && now.consumers == Some(0) {
        return Some(now.count_lag);
    }
    before.taken.and(now.taken).map(|counter| counter.lag)
}

fn departed(before: &QueueSample, now: &QueueSample) -> u64 {
    let [was, is] = [before, now].map(|sample| sample.ready.saturating_add(sample.due));
    match before.presence {
        // What stands in for a missing queue is no item.
        Presence::Missing => 0,
        // Nor is what a scan has not got to yet.
        _ if now.lower_bound => 0,
        // A capped queue drops its head for each arrival.
        _ if was == is => head_changed(before, now).into(),
        _ => was.saturating_sub(is),
    }
}

fn item_left(before: &QueueSample, now: &QueueSample) -> bool {
    departed(before, now) > 0
        || (!before.in_flight.is_unread() && now.in_flight.least() > before.in_flight.least())
        || head_changed(before, now)
        || moved(before.taken, now.taken)
}

fn head_changed(before: &QueueSample, now: &QueueSample) -> bool {
    before.head.zip(now.head).is_some_and(|(before, now)| now != before)
}

fn counters_moved(before: &QueueSample, now: &QueueSample) -> bool {
    // RabbitMQ leaves a counter out until it first moves.
    let appeared =
        |before: Option<Counter>, now: Option<Counter>| before.is_none() && now.is_some_and(|it| it.value > 0);
    let pairs = [(before.published, now.published), (before.taken, now.taken)];
    pairs.into_iter().any(|(before, now)| moved(before, now) || appeared(before, now))
}

fn moved(before: Option<Counter>, now: Option<Counter>) -> bool {
    before.zip(now).is_some_and(|(a, b)| a.value != b.value)
}

#[cfg(test)]
mod tests;
