//! What two samples of a queue prove about the time between them.

use std::time::Duration;

use crate::{Counter, Presence, QueueSample};

/// `Some` if two samples prove that the oldest item did not leave between them, with the lag of the proving count.
pub fn head_stayed(before: &QueueSample, now: &QueueSample) -> Option<Duration> {
    // Equal payloads have equal fingerprints, so a head that looks the same proves nothing in a shorter queue.
    if before.waiting() == 0 || now.waiting() < before.waiting() {
        return None;
    }
    if let (Some(a), Some(b)) = (before.head, now.head) {
        return if a == b { Some(Duration::ZERO) } else { None };
    }
    if moved(before.taken, now.taken) {
        return None;
    }
    if before.consumers == Some(0) && now.consumers == Some(0) {
        return Some(now.count_lag);
    }
    before.taken.and(now.taken).map(|counter| counter.lag)
}

/// How many queued items are certain to have left between two samples.
pub fn departed(before: &QueueSample, now: &QueueSample) -> u64 {
    // The count of a missing queue is a placeholder, and that of a partial scan is too low.
    if before.presence == Presence::Missing || now.lower_bound {
        return 0;
    }
    let queued_before = before.ready.saturating_add(before.due);
    let queued_now = now.ready.saturating_add(now.due);
    if queued_before == queued_now {
        // A capped queue drops its head for each arrival.
        return head_changed(before, now).into();
    }
    queued_before.saturating_sub(queued_now)
}

pub fn item_left(before: &QueueSample, now: &QueueSample) -> bool {
    departed(before, now) > 0
        || (!before.in_flight.is_unread() && now.in_flight.least() > before.in_flight.least())
        || head_changed(before, now)
        || moved(before.taken, now.taken)
}

fn head_changed(before: &QueueSample, now: &QueueSample) -> bool {
    before.head.zip(now.head).is_some_and(|(before, now)| now != before)
}

pub fn counters_moved(before: &QueueSample, now: &QueueSample) -> bool {
    // RabbitMQ leaves a counter out until it first moves.
    let appeared =
        |before: Option<Counter>, now: Option<Counter>| before.is_none() && now.is_some_and(|it| it.value > 0);
    let pairs = [(before.published, now.published), (before.taken, now.taken)];
    pairs.into_iter().any(|(before, now)| moved(before, now) || appeared(before, now))
}

fn moved(before: Option<Counter>, now: Option<Counter>) -> bool {
    before.zip(now).is_some_and(|(a, b)| a.value != b.value)
}
