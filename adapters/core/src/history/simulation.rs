//! The age of a simulated queue beside its true wait, under seeded traffic and faults.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::History;
use crate::{AgeKind, Count, Counter, Flow, QueueSample, Sample};

/// A late counter is refreshed this often, in seconds.
const REFRESH: u64 = 5;

/// What the broker shows.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Counters {
    /// Arrivals are counted at each read, as in a Redis list.
    Live,
    /// Publishes and deliveries are counted late, as in RabbitMQ.
    Late,
    /// Only the length, as with identical items or AMQP alone.
    Absent,
}

/// Time goes in steps of a second. Each item is the second of its arrival.
#[derive(Default)]
struct SimulatedQueue {
    waiting: VecDeque<u64>,
    in_flight: VecDeque<u64>,
    arrived: u64,
    delivered: u64,
    /// Of the waiting items, this many at the front have been delivered before.
    requeued: u64,
    /// How often items have been put back since one was last finished.
    requeues: u32,
}

impl SimulatedQueue {
    fn add(&mut self, count: u64, second: u64) {
        self.waiting.extend((0..count).map(|_| second));
        self.arrived += count;
    }

    /// Workers hold up to three items.
    fn work(&mut self, count: u64) {
        for item in self.waiting.drain(..self.waiting.len().min(count as usize)) {
            self.in_flight.push_back(item);
            self.delivered += u64::from(self.requeued == 0);
            self.requeued = self.requeued.saturating_sub(1);
        }
        if self.in_flight.drain(..self.in_flight.len().saturating_sub(3)).len() > 0 {
            self.requeues = 0;
        }
    }

    fn expire(&mut self, count: usize) {
        self.waiting.drain(..self.waiting.len().min(count));
        self.requeued = self.requeued.saturating_sub(count as u64);
    }

    fn requeue(&mut self) {
        self.requeues += u32::from(!self.in_flight.is_empty());
        self.requeued += self.in_flight.len() as u64;
        self.in_flight.drain(..).rev().for_each(|item| self.waiting.push_front(item));
    }
}

/// Returns how many readings of a wait over half a minute were estimates, and how many were bounds.
fn simulate(broker: Counters, seed: u64) -> [u32; 2] {
    let mut random = Rng::with_seed(seed);
    let start = Instant::now();
    let mut queue = SimulatedQueue::default();
    let mut history = History::default();
    let (mut rate_in, mut rate_out) = (0, 0);
    let mut counters = (0, 0);
    let mut consumers = 1;
    let mut heads = Vec::new();
    let mut kinds = [0; 2];
    let mut read_at = 0;
    let mut next_read = 0;
    // What may blur an estimate: the longest time between two reads, and the last reset of a counter or requeue.
    let mut longest_gap = 1;
    let mut disturbed_at = None;
    for second in 0..600 {
        if second % 40 == 1 {
            (rate_in, rate_out) = ([0, 2, 20][random.usize(..3)], [0, 5, 30][random.usize(..3)]);
        }
        match if second == 0 { 99 } else { random.u8(..200) } {
            0 => queue.add(500, second),
            1 => queue.expire(usize::MAX),
            2 => queue.expire(40),
            3 => (queue.arrived, queue.delivered, disturbed_at) = (0, 0, Some(second)),
            4 => next_read = second + random.u64(2..5),
            5 if broker != Counters::Absent => {
                queue.requeue();
                consumers += 1;
                disturbed_at = Some(second);
            }
            _ => {}
        }
        queue.add(random.u64(..=rate_in * 2), second);
        queue.work(random.u64(..=rate_out * 2));
        heads.push(queue.waiting.front().copied());
        if broker == Counters::Live || second % REFRESH == 0 {
            counters = (queue.arrived, queue.delivered);
        }
        if second < next_read {
            continue;
        }
        longest_gap = longest_gap.max(second - read_at);
        read_at = second;

        let lag = if broker == Counters::Late { REFRESH } else { 0 };
        let counter = |value| Counter { value, lag: Duration::from_secs(lag) };
        let flow = Flow {
            arrived: (broker != Counters::Absent).then(|| counter(counters.0)),
            delivered: (broker == Counters::Late).then(|| counter(counters.1)),
            ..Flow::default()
        };
        let sample = QueueSample {
            ready: queue.waiting.len() as u64,
            in_flight: if broker == Counters::Absent {
                Count::UNSEEN
            } else {
                Count::exactly(queue.in_flight.len() as u64)
            },
            consumers: Some(1000 - consumers),
            flow,
            ..QueueSample::default()
        };
        let at = start + Duration::from_secs(second);
        let age = history.observe(Sample { queues: vec![sample], ..Sample::default() }, at, at).age;
        let value = age.value.expect("the queue was empty at first").as_secs_f64();
        let Some(head) = queue.waiting.front() else {
            // What keeps coming back goes on ageing while a worker holds it.
            assert!(value == 0.0 || queue.requeues >= 2, "{broker:?}, seed {seed}, second {second}: {age:?}");
            continue;
        };
        let wait = (second - head) as f64;
        let case = format!("{broker:?}, seed {seed}, second {second}: {age:?}");
        // A requeued item is waiting again, but for how long it was with a worker is not known to the second.
        if queue.requeued > 0 {
            continue;
        }
        let error = (longest_gap + lag) as f64 + 0.02 * wait;
        assert!(value >= wait - error, "too young for a wait of {wait}: {case}");
        assert!(age.wait.most().unwrap().as_secs_f64() >= wait, "no bound on a wait of {wait}: {case}");

        // With a late counter, it may be the age of what was the head that long ago.
        let lately = heads.iter().rev().take((longest_gap + lag + 1) as usize);
        let oldest_lately = (second - lately.flatten().min().unwrap()) as f64;
        let was_disturbed = disturbed_at.is_some_and(|at| value + (lag + longest_gap) as f64 >= (second - at) as f64);
        if !was_disturbed {
            assert!(age.wait.least().as_secs_f64() <= oldest_lately, "no wait was over {oldest_lately}: {case}");
        }
        if age.kind == AgeKind::Estimated && !was_disturbed {
            assert!(value <= oldest_lately + error, "too old for a wait of {oldest_lately}: {case}");
        }
        kinds[usize::from(age.kind == AgeKind::UpperBound)] += u32::from(wait > 30.0);
    }
    kinds
}

#[test]
fn an_age_is_within_its_stated_error_or_says_that_it_is_a_bound() {
    let first = queuewake_fuzz::seed();
    for broker in [Counters::Live, Counters::Late, Counters::Absent] {
        let runs = (0..100).map(|run| simulate(broker, first.wrapping_add(run)));
        let [estimates, bounds] = runs.fold([0, 0], |all, one| [all[0] + one[0], all[1] + one[1]]);
        match broker {
            Counters::Absent => assert!(estimates == 0 && bounds > 5000, "{estimates} estimates, {bounds} bounds"),
            _ => assert!(estimates > 5000 && bounds < estimates / 10, "{estimates} estimates, {bounds} bounds"),
        }
    }
}
