//! Follows one queue from sample to sample, and works out the age of its oldest item.

use std::time::{Duration, Instant};

use super::changes::head_stayed;
use super::curve::{Curve, Place};
use super::tally::Tally;
use super::{Read, StoredAge};
use crate::{Age, AgeKind, Bounded, Presence, QueueSample, Unknown};

/// An age stays an estimate if arrivals went uncounted for no longer than this, as over a reconnect.
const TOLERATED_GAP: Duration = Duration::from_secs(5);

/// A backlog of unknown age has none until it has been watched for this long...
const UNKNOWN_FOR: Duration = Duration::from_secs(30);

/// ...or for this long, with enough arrivals to give a rate.
const RATE_AFTER: Duration = Duration::from_secs(10);
const RATE_ARRIVALS: f64 = 10.0;

/// Every scale-down may put items back once. Twice, with nothing finished in between, is a message that fails.
const RETURNS_OF_A_STUCK_ITEM: u32 = 2;

#[derive(Clone, Debug)]
pub struct QueueHistory {
    pub sample: QueueSample,
    pub seen: bool,
    read: Read,
    first_read: Instant,
    /// The waiting items, and before them those in flight, which may be put back.
    curve: Curve,
    arrivals: Tally,
    deliveries: Tally,
    counted_since: Option<Instant>,
    /// For how long in all arrivals have gone uncounted, and until when.
    uncounted: Duration,
    uncounted_until: Option<Instant>,
    /// The latest moment at which nothing can have been waiting.
    empty_at: Option<Instant>,
    /// Items have been out of order since then, so the curve does not say which is the oldest.
    is_disordered: bool,
    /// The oldest item has been waiting since this moment at least...
    head_since: Instant,
    /// ...and was certainly still there this long before the read.
    proof_lag: Duration,
    last_head: Option<u64>,
    /// How often items have been put back since one was last finished.
    returns: u32,
    /// What an earlier process knew of the backlog that was there at the first read.
    stored: Option<StoredAge>,
}

impl QueueHistory {
    pub fn first(sample: QueueSample, read: Read, stored: Option<StoredAge>) -> Self {
        let mut history = Self {
            sample: QueueSample::default(),
            seen: false,
            read,
            first_read: read.answered,
            curve: Curve::default(),
            arrivals: Tally::default(),
            deliveries: Tally::default(),
            counted_since: None,
            uncounted: Duration::ZERO,
            uncounted_until: None,
            empty_at: None,
            is_disordered: false,
            head_since: read.answered,
            proof_lag: Duration::ZERO,
            last_head: None,
            returns: 0,
            stored,
        };
        history.arrivals.news(sample.flow.arrived, 0, read.answered);
        history.deliveries.news(sample.flow.delivered, 0, read.answered);
        history.curve.add(unfinished(&sample), None, read.answered, Duration::ZERO);
        history.keep(sample, read);
        history
    }

    /// Takes in the next sample. Returns how many items have arrived, if the broker's counters say.
    pub fn advance(&mut self, sample: QueueSample, read: Read) -> Option<u64> {
        let (before, now) = (self.sample.waiting(), read.answered);
        let returned = self.returned(&sample);
        let (grown, shrunk) = (sample.waiting().saturating_sub(before), before.saturating_sub(sample.waiting()));
        // A scan that is not whole says nothing of what has left.
        let shrunk = if sample.lower_bound { 0 } else { shrunk };

        // Items that came while others left do not show in the length.
        let is_back = returned > 0 && before == 0 && sample.head.is_some() && sample.head == self.last_head;
        let by_arrivals = self.arrivals.news(sample.flow.arrived, if is_back { grown } else { grown - returned }, now);
        let by_deliveries = self.deliveries.news(sample.flow.delivered, shrunk, now);
        let counted = by_arrivals.max(by_deliveries);
        let hidden = counted.unwrap_or(0);
        self.arrivals.expect(hidden - by_arrivals.unwrap_or(hidden));
        self.deliveries.expect(hidden - by_deliveries.unwrap_or(hidden));
        let arrived = (grown - returned).saturating_add(hidden);

        let proof = head_stayed(&self.sample, &sample);
        (self.head_since, self.proof_lag) = proof.map_or((now, Duration::ZERO), |lag| (self.head_since, lag));
        self.is_disordered |=
            proof.is_none() && before > 0 && (sample.flow.is_unordered || self.sample.flow.is_unordered);
        let is_known = (counted.is_some() && !self.is_disordered) || proof.is_some();
        if !is_known && before > 0 && sample.waiting() > 0 {
            self.uncounted += now.duration_since(self.read.answered);
            self.uncounted_until = Some(now);
        }

        let since = self.read.asked.checked_sub(self.sample.count_lag);
        self.curve.add(arrived, since, now, self.uncounted);
        let was_redelivered = self.sample.flow.redelivered.zip(sample.flow.redelivered).map(|(was, is)| is > was);
        self.returns = self.returns.saturating_add(was_redelivered.unwrap_or(returned > 0).into());
        if !sample.lower_bound && self.curve.keep_newest(unfinished(&sample)) {
            self.returns = 0;
        }
        if returned > 0 && lost_a_consumer(&self.sample, &sample) {
            // They began to wait before the queue was seen empty.
            self.empty_at = None;
        }
        // A late counter goes on to report items that were there before it was first read.
        self.counted_since = counted.and(self.counted_since.or(Some(self.read.answered)));
        let lag = sample.flow.arrived.map_or(Duration::ZERO, |counter| counter.lag);
        let is_in_step = self.counted_since.is_some_and(|since| self.read.answered >= since + lag);
        self.keep(sample, read);
        is_in_step.then_some(arrived)
    }

    /// How many of the items that were in flight may be waiting again.
    fn returned(&self, sample: &QueueSample) -> u64 {
        let grown = sample.waiting().saturating_sub(self.sample.waiting());
        let held = self.curve.len().saturating_sub(self.sample.waiting());
        // A quorum queue reports its work in flight late, and its consumers at once.
        let still_held = if lost_a_consumer(&self.sample, sample) { 0 } else { sample.in_flight.least() };
        grown.min(held.saturating_sub(still_held))
    }

    fn keep(&mut self, sample: QueueSample, read: Read) {
        if sample.waiting() == 0 && !sample.lower_bound {
            (self.empty_at, self.is_disordered) = (read.asked.checked_sub(sample.count_lag), false);
        }
        if self.curve.len() == 0 {
            (self.returns, self.stored, self.last_head) = (0, None, None);
        }
        self.last_head = sample.head.or(self.last_head);
        self.seen |= sample.presence == Presence::Present;
        (self.sample, self.read) = (sample, read);
    }

    pub fn age(&self) -> Age {
        let is_stuck = self.returns >= RETURNS_OF_A_STUCK_ITEM;
        let since_empty = self.empty_at.filter(|_| !is_stuck).map(|at| self.read.answered.duration_since(at));
        if let Some(stored) = self.sample.exact_age.filter(|_| self.sample.waiting() > 0) {
            // The cap corrects a producer's wrong clock.
            return Age::exact(since_empty.map_or(stored, |bound| stored.min(bound)));
        }
        let Some(head) = self.curve.oldest_of(if is_stuck { u64::MAX } else { self.sample.waiting() }) else {
            return Age::default();
        };
        let lag = [self.sample.flow.arrived, self.sample.flow.delivered].into_iter().flatten().map(|it| it.lag).max();
        let lag = lag.unwrap_or_default().max(self.sample.count_lag).max(self.proof_lag);
        let cap = |age: Duration| since_empty.map_or(age, |bound| age.min(bound));

        let by_head = self.read.asked.duration_since(self.head_since).saturating_sub(self.proof_lag);
        let arrived_by = self.uncounted_until.map_or(head.cohort.by, |until| until.max(head.cohort.by));
        let least = cap(self.read.asked.duration_since(arrived_by).saturating_sub(lag).max(by_head));
        let by_curve = head.cohort.after.filter(|_| !self.is_disordered);
        let most = by_curve.map(|after| cap(self.read.answered.duration_since(after) + lag)).or(since_empty);

        let has_counter = self.sample.flow.arrived.or(self.sample.flow.delivered).is_some();
        let is_doubtful = (self.uncounted_until == Some(self.read.answered) && !has_counter)
            || self.uncounted - head.cohort.uncounted > TOLERATED_GAP
            || (head.cohort.after.is_none() && self.stored.is_some_and(|stored| stored.is_upper_bound));
        let value =
            if self.is_disordered { since_empty.or_else(|| self.since_first_backlog()) } else { self.estimate(head) };
        Age {
            value: value.map(|value| cap(value).max(least)),
            wait: most.map_or(Bounded::at_least(least, Unknown::Unseen), |most| Bounded::between(least, most)),
            kind: if is_doubtful || self.is_disordered { AgeKind::UpperBound } else { AgeKind::Estimated },
        }
    }

    fn estimate(&self, head: Place) -> Option<Duration> {
        let (cohort, watched) = (head.cohort, self.read.answered.duration_since(head.cohort.by));
        if let Some(after) = cohort.after {
            return Some(watched + cohort.by.duration_since(after).mul_f64(head.share_behind));
        }
        // It was there before the first read. Those behind it are taken to have come as fast as later ones did.
        let arrivals = self.curve.arrivals_since(cohort);
        let has_rate = watched >= RATE_AFTER && arrivals >= RATE_ARRIVALS;
        let by_rate = Duration::try_from_secs_f64(watched.as_secs_f64() * head.behind / arrivals).ok();
        let before_first_read = match (by_rate.filter(|_| has_rate), self.stored) {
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
        stored.or((watched >= UNKNOWN_FOR).then_some(watched))
    }
}

fn unfinished(sample: &QueueSample) -> u64 {
    sample.waiting().saturating_add(sample.in_flight.least())
}

fn lost_a_consumer(before: &QueueSample, now: &QueueSample) -> bool {
    before.consumers.zip(now.consumers).is_some_and(|(before, now)| now < before)
}
