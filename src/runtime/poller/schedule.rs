//! Which sources of one broker are being read, and which are to be read before the next poll.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use queuewake_core::{LONGEST_READ, Query, Sample, SourceId};
use tokio::time::Instant;

use crate::store::ReadOutcome;

/// Lets all the failures of one broken connection be retried as one batch.
const RETRY_AFTER: Duration = Duration::from_millis(50);

/// A read re-arms the broker's push, so without this gap a busy key would cost a read for each write.
const HINT_GAP: Duration = Duration::from_millis(50);

/// Under load that gap grows by this factor at most, to a second.
const MOST_HINT_SLOWING: f64 = 20.0;

/// With this many reads under way, a poll is overrunning.
const MANY_READS: usize = 1000;

pub struct Schedule<S> {
    sources: BTreeMap<SourceId, Polled<S>>,
    extras: BTreeSet<(Instant, SourceId)>,
    polled_at: Option<Instant>,
    /// The sum of the times that the answers since the last poll took, and their number.
    waits: (Duration, u32),
    /// Between two reads of one source for hints.
    hint_gap: Duration,
}

struct Polled<S> {
    query: Query<S>,
    /// A source that is still being read sits out the next poll, so a slow one delays no other.
    reading: bool,
    /// Its one extra read. If it falls due during another read, it follows that one.
    extra_at: Option<Instant>,
    /// When its last read for a hint was due, and whether that read has yet to end.
    hinted: Option<(Instant, bool)>,
    health: ReadHealth,
}

#[derive(Clone, Copy, PartialEq)]
enum ReadHealth {
    Good,
    /// The read that began then has failed, and gets one more try before that counts.
    Retrying(std::time::Instant),
    Failing,
}

impl<S> Default for Schedule<S> {
    fn default() -> Self {
        Self {
            sources: BTreeMap::new(),
            extras: BTreeSet::new(),
            polled_at: None,
            waits: Default::default(),
            hint_gap: HINT_GAP,
        }
    }
}

impl<S> Schedule<S> {
    /// Returns the sources that are no longer wanted.
    pub fn replace(&mut self, queries: &[Query<S>], now: Instant) -> Vec<SourceId> {
        let mut before = std::mem::take(&mut self.sources);
        for query in queries {
            let polled = before.remove(&query.id).unwrap_or_else(|| {
                self.extras.insert((now, query.id));
                Polled {
                    query: query.clone(),
                    reading: false,
                    extra_at: Some(now),
                    hinted: None,
                    health: ReadHealth::Good,
                }
            });
            self.sources.insert(query.id, polled);
        }
        before.into_keys().collect()
    }

    pub fn contains(&self, id: SourceId) -> bool {
        self.sources.contains_key(&id)
    }

    pub fn hint(&mut self, id: SourceId, now: Instant) {
        let Some(polled) = self.sources.get_mut(&id) else { return };
        let at = match polled.hinted {
            Some((at, _)) if at > now => at,
            hinted => hinted.map_or(now, |(last, _)| now.max(last + self.hint_gap)),
        };
        polled.hinted = Some((at, true));
        self.read_by(id, at);
    }

    /// Polls are so many times as far apart as planned. Hints may be what costs the time, so they are slowed alike.
    pub fn slow_hints(&mut self, factor: f64) {
        self.hint_gap = HINT_GAP.mul_f64(factor.clamp(1.0, MOST_HINT_SLOWING));
    }

    pub fn next_extra(&self) -> Option<Instant> {
        self.extras.first().map(|(at, _)| *at)
    }

    /// Whether a large poll overruns, so that another now would read only some sources, at the cost of reading all.
    pub fn is_overrunning(&self, now: Instant) -> bool {
        self.polled_at.is_some_and(|at| now < at + LONGEST_READ)
            && self.sources.values().filter(|polled| polled.reading).count() > MANY_READS
    }

    /// How long the answers since the last call took on average, if there were many.
    pub fn take_mean_wait(&mut self) -> Option<Duration> {
        let (sum, count) = std::mem::take(&mut self.waits);
        (count as usize > MANY_READS).then(|| sum / count)
    }

    pub fn start_all(&mut self, now: Instant) -> Vec<Query<S>> {
        self.polled_at = Some(now);
        self.sources.values_mut().filter_map(Polled::start).collect()
    }

    pub fn start_extras(&mut self, now: Instant) -> Vec<Query<S>> {
        let mut queries = Vec::new();
        while self.next_extra().is_some_and(|at| at <= now)
            && let Some((_, id)) = self.extras.pop_first()
        {
            if let Some(polled) = self.sources.get_mut(&id).filter(|polled| !polled.reading) {
                polled.extra_at = None;
                queries.extend(polled.start());
            }
        }
        queries
    }

    /// The outcome, unless it is a first failure.
    pub fn finish(&mut self, mut outcome: ReadOutcome, now: Instant) -> Option<ReadOutcome> {
        let id = outcome.id;
        self.waits = (self.waits.0 + now.into_std().saturating_duration_since(outcome.asked), self.waits.1 + 1);
        let retry_batch = self.next_extra().filter(|at| *at <= now + RETRY_AFTER);
        let polled = self.sources.get_mut(&id)?;
        polled.reading = false;
        self.extras.extend(polled.extra_at.map(|at| (at, id)));
        match (&outcome.result, polled.health) {
            (Ok(sample), _) => {
                polled.health = ReadHealth::Good;
                if let Some(at) = polled.follow_up(sample, self.hint_gap).and_then(|wait| now.checked_add(wait)) {
                    self.read_by(id, at);
                }
            }
            (Err(_), ReadHealth::Good) => {
                polled.health = ReadHealth::Retrying(outcome.asked);
                self.read_by(id, retry_batch.unwrap_or(now + RETRY_AFTER));
                return None;
            }
            (Err(_), ReadHealth::Retrying(first_asked)) => {
                polled.health = ReadHealth::Failing;
                outcome.asked = first_asked;
            }
            (Err(_), ReadHealth::Failing) => {}
        }
        Some(outcome)
    }

    pub fn read_by(&mut self, id: SourceId, at: Instant) {
        let Some(polled) = self.sources.get_mut(&id).filter(|p| p.extra_at.is_none_or(|planned| at < planned)) else {
            return;
        };
        if let Some(planned) = polled.extra_at.replace(at) {
            self.extras.remove(&(planned, id));
        }
        self.extras.insert((at, id));
    }
}

impl<S> Polled<S> {
    fn start(&mut self) -> Option<Query<S>> {
        if self.reading {
            return None;
        }
        self.reading = true;
        Some(self.query.clone())
    }

    /// When to read again without waiting for a poll or a hint.
    fn follow_up(&mut self, sample: &Sample, hint_gap: Duration) -> Option<Duration> {
        // A read for a hint is kept short, and may leave out the age and the next due time.
        let was_hinted = self.hinted.as_mut().is_some_and(|(_, open)| std::mem::take(open));
        // Work that comes due is no write, so nothing pushes it.
        let next_due = sample.queues.iter().filter_map(|queue| queue.next_due_in).min();
        let wait = if was_hinted { Some(hint_gap) } else { next_due.map(|due| due.max(HINT_GAP)) };
        if self.query.urgency.is_on() { wait } else { None }
    }
}
