//! What the broker's answers about one queue mean, in the light of the earlier ones. No I/O and no clock.

mod false_zeros;
mod hazards;
mod head;
mod in_flight;
mod replies;
mod tracked;

use std::time::{Duration, Instant};

use queuewake_core::{Count, Counter, Flow, Presence, QueueSample, Warning};

use self::false_zeros::{DeclareZeroGuard, TotalsZeroGuard};
use self::hazards::Hazards;
use self::head::UnchangedHead;
pub(crate) use self::head::timestamp_age;
use self::in_flight::InFlightEstimator;
pub(crate) use self::replies::{Acks, DeclareCounts, Head, QueueTotals, QueueType, Statistics};
use self::replies::{QUORUM_LAG, STATISTICS_LAG};
pub(crate) use self::tracked::TrackedQueue;

/// Statistics outlive failed fetches for this long, since a gap in them makes an estimated age a bound.
const STATISTICS_TTL: Duration = Duration::from_secs(60);

/// A new queue has no statistics for some seconds. After this long, they are not coming.
const STATISTICS_GRACE: Duration = Duration::from_secs(30);

const AMQP_ALONE: &str = "AMQP alone does not show unacknowledged messages, so a running job cannot be seen, and polling \
    keeps classic queues with x-expires alive; set managementUrl, or set linger to the longest job";

const AUTO_ACK: &str = "a consumer takes messages with automatic acknowledgement, so a running job cannot be seen; \
    acknowledge each message when its job is done, or set linger to the longest job";

const ACKS_UNKNOWN: &str = "the broker's statistics do not show whether the queue's consumers \
    acknowledge messages, so a running job may not show; set linger to the longest job, or to 30s if they do";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Observation {
    pub queue: QueueSample,
    pub warnings: Vec<Warning>,
}

/// What is kept of one queue between reads.
#[derive(Debug, Default)]
pub(crate) struct QueueState {
    /// What the management API last said, while the queue exists.
    pub kind: Option<QueueType>,
    in_flight: InFlightEstimator,
    declare_guard: DeclareZeroGuard,
    totals_guard: TotalsZeroGuard,
    unchanged_head: Option<UnchangedHead>,
    statistics: Option<Statistics>,
    without_statistics_since: Option<Instant>,
    /// When a read last showed messages, if that was within [`STATISTICS_TTL`] of the latest read.
    had_messages_at: Option<Instant>,
    /// Messages were ready at the latest read.
    has_backlog: bool,
    /// The last statistics showed a consumer. This is kept when they expire.
    had_consumers: bool,
    pub statistics_fetch: NextFetch,
    /// No statistics are asked for, to spare a large vhost.
    skips_statistics: bool,
    hazards: Hazards,
    /// Whether AMQP found Dramatiq's two other queues beside it. `None` until it has asked.
    pub is_dramatiq: Option<bool>,
}

/// When to fetch a queue's statistics next.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum NextFetch {
    #[default]
    Now,
    /// A fetch that began then is under way.
    Fetching(Instant),
    At(Instant),
}

impl QueueState {
    /// A read over AMQP alone. `None` is a queue that does not exist.
    pub fn observe_declare(&mut self, name: &str, live: Option<DeclareCounts>, now: Instant) -> Observation {
        let mut queue =
            QueueSample { name: name.to_owned(), prefetched: Some(Count::UNSEEN), ..QueueSample::default() };
        let mut warnings = vec![Warning::in_flight_unknown(AMQP_ALONE)];
        let Some(live) = live else {
            self.clear();
            queue.presence = Presence::Missing;
            return Observation { queue, warnings };
        };
        if let Some(kept) = self.declare_guard.check(live, now) {
            queue.ready = kept.ready;
            queue.count_lag = kept.lag;
            warnings.push(empty_unconfirmed());
        } else {
            queue.ready = live.ready;
            queue.consumers = Some(live.consumers);
        }
        Observation { queue, warnings }
    }

    /// A read through the management API, with a passive declare beside it if there was one.
    pub fn observe(
        &mut self,
        name: &str,
        counts: QueueTotals,
        live: Option<DeclareCounts>,
        now: Instant,
    ) -> Observation {
        // It was deleted and declared again between two reads.
        if self.kind.is_some_and(|kind| kind != counts.kind) {
            self.clear();
        }
        self.kind = Some(counts.kind);
        let mut warnings = self.hazards.warnings(name, counts.is_temporary);
        let counts = if counts.kind == QueueType::Quorum { self.totals_guard.check(counts, now) } else { counts };
        let statistics = self.statistics;
        let lag = statistics.map(|statistics| STATISTICS_LAG + now.saturating_duration_since(statistics.asked));
        let counter = |value: Option<u64>| value.zip(lag).map(|(value, lag)| Counter { value, lag });
        let consumers = live.map(|live| live.consumers).or(statistics.map(|statistics| statistics.consumers));
        let mut queue = QueueSample {
            name: name.to_owned(),
            ready: live.map_or(counts.ready, |live| live.ready),
            in_flight: Count::exactly(counts.unacked),
            taken: counter(statistics.and_then(|statistics| statistics.taken)),
            published: counter(statistics.and_then(|statistics| statistics.published)),
            // No consumer beside an unacknowledged message is a late count, or a worker that polls with basic.get.
            consumers: consumers.filter(|&consumers| consumers > 0 || counts.unacked == 0),
            flow: statistics.zip(lag).map(|(statistics, lag)| flow(&statistics, lag)).unwrap_or_default(),
            prefetched: Some(Count::between(0, counts.unacked)),
            prefetch_limit: statistics.and_then(|statistics| statistics.prefetch_limit),
            ..QueueSample::default()
        };
        self.has_backlog = queue.ready > 0;
        match counts.kind {
            QueueType::Classic => {
                self.unchanged_head = UnchangedHead::next(self.unchanged_head, counts, now);
                queue.exact_age =
                    self.unchanged_head.zip(statistics).and_then(|(still, seen)| still.exact_age(&seen, now));
            }
            QueueType::Quorum => {
                queue.in_flight = Count::exactly(self.in_flight.in_flight(counts, live.map(|live| live.ready), now));
                queue.count_lag = if live.is_some() { Duration::ZERO } else { QUORUM_LAG };
            }
        }
        if queue.has_work() {
            self.had_messages_at = Some(now);
        }
        self.had_messages_at.take_if(|at| now.saturating_duration_since(*at) > STATISTICS_TTL);
        let lacks_statistics = self.lacks_statistics(now);
        if lacks_statistics && live.is_none() {
            warnings.push(no_statistics());
        }
        self.hazards.note_counts(queue.ready, counts.unacked, now);
        let why_unseen = match self.hazards.auto_ack {
            Some(true) => Some(AUTO_ACK),
            None if lacks_statistics || self.skips_statistics => Some(ACKS_UNKNOWN),
            _ if self.hazards.has_unexplained_departure(now) => Some(ACKS_UNKNOWN),
            _ => None,
        };
        if let Some(why) = why_unseen {
            queue.in_flight = queue.in_flight + Count::UNSEEN;
            queue.prefetched = Some(Count::UNSEEN);
            warnings.push(Warning::in_flight_unknown(why));
        } else {
            queue.may_hide_jobs = self.hazards.auto_ack.is_none();
        }
        Observation { queue, warnings }
    }

    fn lacks_statistics(&mut self, now: Instant) -> bool {
        let lacking = self.statistics.is_none_or(|statistics| match self.statistics_fetch {
            NextFetch::Fetching(began) => {
                statistics.asked < began && now.saturating_duration_since(began) > STATISTICS_TTL
            }
            NextFetch::Now | NextFetch::At(_) => false,
        });
        if !lacking {
            self.without_statistics_since = None;
            return false;
        }
        now.saturating_duration_since(*self.without_statistics_since.get_or_insert(now)) > STATISTICS_GRACE
    }

    /// The queue does not exist, so nothing known of it holds for the next one of that name.
    fn clear(&mut self) {
        *self = Self { statistics_fetch: self.statistics_fetch, ..Self::default() };
    }

    pub fn missing(&mut self, name: &str) -> Observation {
        self.clear();
        let queue = QueueSample {
            name: name.to_owned(),
            presence: Presence::Missing,
            in_flight: Count::ZERO,
            ..QueueSample::default()
        };
        Observation { queue, warnings: Vec::new() }
    }

    /// Whether the management API has shown that a passive declare does not keep the queue from expiring.
    pub fn declare_is_harmless(&self, now: Instant) -> bool {
        let recent = self.statistics.filter(|it| now.saturating_duration_since(it.asked) <= STATISTICS_TTL);
        self.kind.is_some_and(|kind| kind == QueueType::Quorum || recent.is_some_and(|it| it.never_expires))
    }

    /// Notes a passive declare between reads. `None` is a queue that does not exist.
    pub fn note_fast_poll(&mut self, live: Option<DeclareCounts>, now: Instant) {
        self.hazards.note_counts(live.map_or(0, |live| live.ready), 0, now);
        match live {
            Some(live) if self.kind == Some(QueueType::Quorum) => self.in_flight.note_ready(live.ready),
            Some(live) => self.declare_guard.note(live),
            None => self.clear(),
        }
    }

    /// A read failed, so the head may have left unseen, or the queue may have been restarted.
    pub fn interrupt(&mut self) {
        self.totals_guard.interrupt();
        self.unchanged_head = None;
        self.without_statistics_since = None;
    }

    pub fn note_statistics(&mut self, statistics: Statistics) {
        // A late counter is the only trace of a fast consumer on a queue that keeps growing.
        if self.statistics.is_some_and(|before| before.taken != statistics.taken) || statistics.consumers > 0 {
            self.unchanged_head = None;
        }
        self.had_consumers = statistics.consumers > 0;
        self.hazards.note(&statistics);
        self.statistics = Some(statistics);
    }

    /// Whether statistics would say anything: of the age of its messages, or of traffic that no count shows.
    pub fn is_in_use(&self) -> bool {
        self.had_messages_at.is_some() || self.had_consumers
    }

    /// No consumer has been seen yet. If the first does not acknowledge, that must be learnt before linger ends.
    pub fn awaits_a_consumer(&self) -> bool {
        self.statistics.is_some() && !self.hazards.has_seen_consumer
    }

    /// Messages wait while consumers take them, so its age depends on fresh counters.
    pub fn has_moving_backlog(&self) -> bool {
        self.has_backlog && self.had_consumers
    }

    /// Stops asking for statistics, and so also warning that they are missing.
    pub fn go_without_statistics(&mut self) {
        self.statistics = None;
        self.without_statistics_since = None;
        self.skips_statistics = true;
    }

    /// A fetch has ended, with or without statistics for this queue. However long it took, what it brought is kept.
    pub fn end_fetch(&mut self, now: Instant, next: Instant) {
        let brought =
            |it: &Statistics| matches!(self.statistics_fetch, NextFetch::Fetching(began) if it.asked >= began);
        self.statistics.take_if(|it| !brought(it) && now.saturating_duration_since(it.asked) > STATISTICS_TTL);
        self.statistics_fetch = NextFetch::At(next);
    }

    /// Whether the queue exists, and its first statistics should come at any moment.
    pub fn awaits_statistics(&self, now: Instant) -> bool {
        self.statistics.is_none()
            && self
                .without_statistics_since
                .is_some_and(|since| now.saturating_duration_since(since) <= STATISTICS_GRACE)
    }
}

/// The broker leaves out a counter that has never moved.
fn flow(statistics: &Statistics, lag: Duration) -> Flow {
    let redelivered = statistics.redelivered.unwrap_or(0);
    Flow {
        arrived: Some(Counter { value: statistics.published.unwrap_or(0), lag }),
        delivered: Some(Counter { value: statistics.taken.unwrap_or(0).saturating_sub(redelivered), lag }),
        redelivered: Some(redelivered),
        is_unordered: statistics.has_priorities,
        misses_arrivals: false,
    }
}

fn empty_unconfirmed() -> Warning {
    let message = "a queue that had work now shows no messages and no consumers, and over AMQP a quorum queue with \
                   no leader looks the same, so the last count is kept for 30 s, or for 5 minutes if it had consumers; set \
                   managementUrl, which tells the two apart";
    Warning::new("EmptyUnconfirmed", message)
}

fn no_statistics() -> Warning {
    let message = "the management API gives counts but no statistics in time, so the rates are unknown and the age \
                   is an upper bound; set management_agent.disable_metrics_collector and \
                   management.disable_stats to false, or split a vhost with thousands of busy queues";
    Warning::new("NoStatistics", message)
}

#[cfg(test)]
mod tests;
