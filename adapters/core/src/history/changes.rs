//! What two samples of a queue prove about the time between them.

use std::time::Duration;

use crate::{Counter, Presence, QueueSample};

/// Whether two samples prove that the oldest item did not leave between them, and how late that proof is.
pub fn head_stayed(before: &QueueSample, now: &QueueSample) -> Option<Duration> {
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

pub fn departed(before: &QueueSample, now: &QueueSample) -> u64 {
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
