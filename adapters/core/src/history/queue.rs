//! Follows one queue from sample to sample, and works out the age of its oldest item.

use std::time::{Duration, Instant};

use super::changes::head_stayed;
use super::counter_tracker::CounterTracker;
use super::curve::{ArrivalCurve, CohortPosition};
use crate::{Age, AgeKind, Bounded, Presence, QueueSample, Unknown};

/// An age stays an estimate if arrivals went uncounted for no longer than this, as over a reconnect.
const TOLERATED_GAP: Duration = Duration::from_secs(5);

/// A backlog of unknown age has none until it has been watched for this long.
const UNKNOWN_FOR: Duration = Duration::from_secs(30);

/// With this much time and this many arrivals, the arrival rate gives it an age sooner.
const RATE_AFTER: Duration = Duration::from_secs(10);
const RATE_ARRIVALS: f64 = 10.0;

/// Any scale-down may requeue items once. Two requeues with nothing finished in between mean a message that fails.
const REQUEUES_OF_A_STUCK_ITEM: u32 = 2;

/// The age that an earlier process worked out.
#[derive(Clone, Copy, Debug)]
pub struct StoredAge {
    /// When the oldest item of that time began to wait.
    pub since: Instant,
    /// It was an [`UpperBound`](crate::AgeKind::UpperBound).
    pub is_upper_bound: bool,
}

/// When a read began and ended.
#[derive(Clone, Copy, Debug)]
pub struct ReadSpan {
    pub asked: Instant,
    pub answered: Instant,
}

#[derive(Clone, Debug)]
pub struct QueueHistory {
    pub sample: QueueSample,
    pub seen: bool,
    read: ReadSpan,
    first_read: Instant,
    /// The waiting items, and before them those in flight, which may be put back.
    curve: ArrivalCurve,
    arrivals: CounterTracker,
    deliveries: CounterTracker,
    counted_since: Option<Instant>,
    /// The total time for which arrivals have gone uncounted, and when that last happened.
    uncounted: Duration,
    uncounted_until: Option<Instant>,
    /// The latest moment at which nothing can have been waiting.
    empty_at: Option<Instant>,
    /// Items have been out of order since then, so the curve does not say which is the oldest.
    is_disordered: bool,
    /// The oldest item has been waiting since this moment at least.
    head_since: Instant,
    /// The lag of the count that proves the oldest item to be still there.
    proof_lag: Duration,
    last_head: Option<u64>,
    /// How often items have been put back since one was last finished.
    requeues: u32,
    /// What an earlier process knew of the backlog that was there at the first read.
    stored: Option<StoredAge>,
}

impl QueueHistory {
    pub fn first(sample: QueueSample, read: ReadSpan, stored: Option<StoredAge>) -> Self {
        let mut history = Self {
            sample: QueueSample::default(),
            seen: false,
            read,
            first_read: read.answered,
            curve: ArrivalCurve::default(),
            arrivals: CounterTracker::default(),
            deliveries: CounterTracker::default(),
            counted_since: None,
            uncounted: Duration::ZERO,
            uncounted_until: None,
            empty_at: None,
            is_disordered: false,
            head_since: read.answered,
            proof_lag: Duration::ZERO,
            last_head: None,
            requeues: 0,
            stored,
        };
        history.arrivals.update(sample.flow.arrived, 0, read.answered);
        history.deliveries.update(sample.flow.delivered, 0, read.answered);
        history.curve.add(unfinished(&sample), None, read.answered, Duration::ZERO);
        history.store(sample, read);
        history
    }

    /// Takes in the next sample. Returns how many items have arrived, if the broker's counters say.
    pub fn advance(&mut self, sample: QueueSample, read: ReadSpan) -> Option<u64> {
        let now = read.answered;
        let requeued = self.requeued(&sample);
        let grown = sample.waiting().saturating_sub(self.sample.waiting());
        let hidden = self.hidden_arrivals(&sample, requeued, now);
        let arrived = (grown - requeued).saturating_add(hidden.unwrap_or(0));
        self.track_head(&sample, hidden.is_some(), now);

        let since = self.read.asked.checked_sub(self.sample.count_lag);
        self.curve.add(arrived, since, now, self.uncounted);
        let was_redelivered = match (self.sample.flow.redelivered, sample.flow.redelivered) {
            (Some(before), Some(after)) => after > before,
            _ => requeued > 0,
        };
        if was_redelivered {
            self.requeues = self.requeues.saturating_add(1);
        }
        if !sample.lower_bound && self.curve.keep_newest(unfinished(&sample)) {
            self.requeues = 0;
        }
        if requeued > 0 && lost_a_consumer(&self.sample, &sample) {
            // The requeued items began to wait before the queue was seen empty.
            self.empty_at = None;
        }

        // For as long as it lags, a counter reports items that were there before it was first read.
        self.counted_since = hidden.and(self.counted_since.or(Some(self.read.answered)));
        let lag = sample.flow.arrived.map_or(Duration::ZERO, |counter| counter.lag);
        let has_caught_up = self.counted_since.is_some_and(|since| self.read.answered >= since + lag);
        self.store(sample, read);
        if has_caught_up { Some(arrived) } else { None }
    }

    /// Arrivals that the length does not show, because other items left meanwhile. `None` if no counter tells.
    fn hidden_arrivals(&mut self, sample: &QueueSample, requeued: u64, now: Instant) -> Option<u64> {
        let before = self.sample.waiting();
        let grown = sample.waiting().saturating_sub(before);
        // A partial scan says nothing of what has left.
        let shrunk = if sample.lower_bound { 0 } else { before.saturating_sub(sample.waiting()) };
        // An item that a worker pushes back moves the arrival counter too, though it is not new.
        let was_pushed_back = requeued > 0 && before == 0 && sample.head.is_some() && sample.head == self.last_head;
        let pushed = if was_pushed_back { grown } else { grown - requeued };

        let by_arrivals = self.arrivals.update(sample.flow.arrived, pushed, now);
        let by_deliveries = self.deliveries.update(sample.flow.delivered, shrunk, now);
        let hidden = by_arrivals.max(by_deliveries)?;
        // The counter that is behind will show the same items later.
        self.arrivals.add_pending(hidden - by_arrivals.unwrap_or(hidden));
        self.deliveries.add_pending(hidden - by_deliveries.unwrap_or(hidden));
        Some(hidden)
    }

    /// Notes whether the oldest item stayed, and the time for which neither that nor the arrivals are known.
    fn track_head(&mut self, sample: &QueueSample, are_arrivals_counted: bool, now: Instant) {
        if let Some(lag) = head_stayed(&self.sample, sample) {
            self.proof_lag = lag;
            return;
        }
        self.head_since = now;
        self.proof_lag = Duration::ZERO;
        if self.sample.waiting() == 0 {
            return;
        }
        self.is_disordered |= sample.flow.is_unordered || self.sample.flow.is_unordered;
        if sample.waiting() > 0 && (!are_arrivals_counted || self.is_disordered) {
            self.uncounted += now.duration_since(self.read.answered);
            self.uncounted_until = Some(now);
        }
    }

    /// How many of the items that were in flight may be waiting again.
    fn requeued(&self, sample: &QueueSample) -> u64 {
        let grown = sample.waiting().saturating_sub(self.sample.waiting());
        let held = self.curve.len().saturating_sub(self.sample.waiting());
        // A quorum queue reports its work in flight late, and its consumers at once.
        let still_held = if lost_a_consumer(&self.sample, sample) { 0 } else { sample.in_flight.least() };
        grown.min(held.saturating_sub(still_held))
    }

    fn store(&mut self, sample: QueueSample, read: ReadSpan) {
        if sample.waiting() == 0 && !sample.lower_bound {
            self.empty_at = read.asked.checked_sub(sample.count_lag);
            self.is_disordered = false;
        }
        if self.curve.len() == 0 {
            self.requeues = 0;
            self.stored = None;
            self.last_head = None;
        }
        self.last_head = sample.head.or(self.last_head);
        self.seen |= sample.presence == Presence::Present;
        self.sample = sample;
        self.read = read;
    }

    pub fn age(&self) -> Age {
        let is_stuck = self.requeues >= REQUEUES_OF_A_STUCK_ITEM;
        // No item is older than the time since the queue was empty, except one that a worker held then.
        let since_empty = if is_stuck { None } else { self.empty_at.map(|at| self.read.answered.duration_since(at)) };
        let cap = |age: Duration| since_empty.map_or(age, |bound| age.min(bound));
        if self.sample.waiting() > 0
            && let Some(age) = self.sample.exact_age
        {
            // The cap corrects a producer's wrong clock.
            return Age::exact(cap(age));
        }
        let Some(head) = self.curve.oldest_of(if is_stuck { u64::MAX } else { self.sample.waiting() }) else {
            return Age::default();
        };

        let lag = self.longest_lag();
        let by_head = self.read.asked.duration_since(self.head_since).saturating_sub(self.proof_lag);
        let arrived_by = self.uncounted_until.map_or(head.cohort.by, |until| until.max(head.cohort.by));
        let least = cap(self.read.asked.duration_since(arrived_by).saturating_sub(lag).max(by_head));
        let most = match head.cohort.after {
            Some(after) if !self.is_disordered => Some(cap(self.read.answered.duration_since(after) + lag)),
            _ => since_empty,
        };
        let value =
            if self.is_disordered { since_empty.or_else(|| self.since_first_backlog()) } else { self.estimate(head) };
        Age {
            value: value.map(|value| cap(value).max(least)),
            wait: most.map_or(Bounded::at_least(least, Unknown::Unseen), |most| Bounded::between(least, most)),
            kind: if self.is_upper_bound(head) { AgeKind::UpperBound } else { AgeKind::Estimated },
        }
    }

    /// How much older than the read any count or counter may be.
    fn longest_lag(&self) -> Duration {
        let counters = [self.sample.flow.arrived, self.sample.flow.delivered].into_iter().flatten();
        counters.map(|counter| counter.lag).fold(self.sample.count_lag.max(self.proof_lag), Duration::max)
    }

    /// Whether the item that the curve takes for the oldest may have left unseen.
    fn is_upper_bound(&self, head: CohortPosition) -> bool {
        let has_counter = self.sample.flow.arrived.or(self.sample.flow.delivered).is_some();
        let is_uncounted_now = self.uncounted_until == Some(self.read.answered) && !has_counter;
        let had_long_gap = self.uncounted - head.cohort.uncounted > TOLERATED_GAP;
        let is_stored_bound = head.cohort.after.is_none() && self.stored.is_some_and(|stored| stored.is_upper_bound);
        self.is_disordered || is_uncounted_now || had_long_gap || is_stored_bound
    }

    fn estimate(&self, head: CohortPosition) -> Option<Duration> {
        let cohort = head.cohort;
        let watched = self.read.answered.duration_since(cohort.by);
        if let Some(after) = cohort.after {
            return Some(watched + cohort.by.duration_since(after).mul_f64(head.share_behind));
        }
        // It was there before the first read. Those behind it are taken to have come as fast as later ones did.
        let arrivals = self.curve.arrivals_since(cohort);
        let by_rate = if watched >= RATE_AFTER && arrivals >= RATE_ARRIVALS {
            Duration::try_from_secs_f64(watched.as_secs_f64() * head.behind / arrivals).ok()
        } else {
            None
        };
        let before_first_read = match (by_rate, self.stored) {
            (by_rate, Some(stored)) => {
                let most = cohort.by.duration_since(stored.since);
                by_rate.map_or(most, |by_rate| by_rate.clamp(most.mul_f64(head.share_behind), most))
            }
            (Some(by_rate), None) => by_rate,
            (None, None) if watched >= UNKNOWN_FOR => Duration::ZERO,
            (None, None) => return None,
        };
        Some(watched.saturating_add(before_first_read))
    }

    /// For a queue that has never been seen empty.
    fn since_first_backlog(&self) -> Option<Duration> {
        let watched = self.read.answered.duration_since(self.first_read);
        let stored = self.stored.map(|stored| self.read.answered.duration_since(stored.since));
        if stored.is_none() && watched >= UNKNOWN_FOR { Some(watched) } else { stored }
    }
}

fn unfinished(sample: &QueueSample) -> u64 {
    sample.waiting().saturating_add(sample.in_flight.least())
}

fn lost_a_consumer(before: &QueueSample, now: &QueueSample) -> bool {
    before.consumers.zip(now.consumers).is_some_and(|(before, now)| now < before)
}
