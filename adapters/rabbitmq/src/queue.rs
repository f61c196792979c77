//! What the broker's answers about one queue mean, in the light of the earlier ones. No I/O and no clock.

mod blind_window;
mod doubt;
mod hazards;
mod head;

use std::time::{Duration, Instant};

use queuewake_core::{Count, Counter, Flow, Presence, QueueSample, Warning};

use self::blind_window::BlindWindow;
use self::doubt::{DeclareDoubt, TotalsDoubt};
pub(crate) use self::hazards::Acks;
use self::hazards::Hazards;
use self::head::Stillness;
pub(crate) use self::head::stamp_age;

/// A quorum queue publishes its totals every 5 s. The rest is room for a busy broker.
const QUORUM_LAG: Duration = Duration::from_secs(7);

/// How old statistics can be when they are fetched, at the broker's default `collect_statistics_interval`.
const STATISTICS_LAG: Duration = Duration::from_secs(10);

/// Statistics outlive failed fetches for this long, since a gap in them makes an estimated age a bound.
const STATISTICS_LIFE: Duration = Duration::from_secs(60);

/// A new queue has no statistics for some seconds. After this long, they are not coming.
const STATISTICS_GRACE: Duration = Duration::from_secs(30);

const AMQP_ALONE: &str = "AMQP alone does not show unacknowledged messages, so a running job cannot be seen, and polling \
    keeps classic queues with x-expires alive; set managementUrl, or set linger to the longest job";

const AUTO_ACK: &str = "a consumer takes messages with automatic acknowledgement, so a running job cannot be seen; \
    acknowledge each message when its job is done, or set linger to the longest job";

const ACKS_UNKNOWN: &str = "the queue has had no statistics, which alone show whether its consumers acknowledge \
    messages, so a running job may not show; set linger to the longest job, or to 30s if they do";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Classic,
    Quorum,
}

/// The management API's totals: live for a classic queue, late for a quorum queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counts {
    pub kind: Kind,
    pub ready: u64,
    pub unacked: u64,
    /// A fingerprint of the node that leads a quorum queue.
    pub leader: Option<u64>,
    /// It was declared auto-delete, exclusive or with `x-expires`.
    pub is_temporary: bool,
}

/// The answer to a passive declare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Live {
    pub ready: u64,
    pub consumers: u64,
}

/// What the broker's statistics said of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Statistics {
    pub asked: Instant,
    pub consumers: u64,
    pub published: Option<u64>,
    pub taken: Option<u64>,
    /// The part of `taken` that had been taken before.
    pub redelivered: Option<u64>,
    pub prefetch_limit: Option<u64>,
    pub has_priorities: bool,
    pub head: Option<Head>,
    /// Neither an argument nor a policy gives it a lease.
    pub never_expires: bool,
    /// One of them is known to.
    pub expires: bool,
    pub federated: bool,
    pub acks: Acks,
}

/// The stamped first message of a queue that keeps its order and had nothing unacknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    /// When the statistics were asked for.
    pub age: Duration,
    /// The length of the queue that it was the head of.
    pub ready: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Observation {
    pub queue: QueueSample,
    pub warnings: Vec<Warning>,
}

/// What is kept of one queue between reads.
#[derive(Debug, Default)]
pub(crate) struct Memory {
    /// What the management API last said, while the queue exists.
    pub kind: Option<Kind>,
    blind_window: BlindWindow,
    declare_doubt: DeclareDoubt,
    totals_doubt: TotalsDoubt,
    stillness: Option<Stillness>,
    statistics: Option<Statistics>,
    without_statistics_since: Option<Instant>,
    /// When a read last showed messages, if that was within [`STATISTICS_LIFE`] of the latest read.
    had_messages_at: Option<Instant>,
    /// Messages were ready at the latest read.
    has_backlog: bool,
    /// What the last statistics said, which outlives them.
    had_consumers: bool,
    pub statistics_due: Due,
    /// No statistics are asked for, to spare a large vhost.
    skips_statistics: bool,
    hazards: Hazards,
    /// Whether AMQP found Dramatiq's two other queues beside it. `None` until it has asked.
    pub is_dramatiq: Option<bool>,
}

/// When to fetch a queue's statistics next.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Due {
    #[default]
    Now,
    /// A fetch that began then is under way.
    Fetching(Instant),
    At(Instant),
}

impl Memory {
    /// A read over AMQP alone. `None` is a queue that does not exist.
    pub fn observe_declare(&mut self, name: &str, live: Option<Live>, now: Instant) -> Observation {
        let mut queue =
            QueueSample { name: name.to_owned(), prefetched: Some(Count::UNSEEN), ..QueueSample::default() };
        let mut warnings = vec![Warning::in_flight_unknown(AMQP_ALONE)];
        match live.map(|live| (live, self.declare_doubt.check(live, now))) {
            Some((live, None)) => (queue.ready, queue.consumers) = (live.ready, Some(live.consumers)),
            Some((_, Some(kept))) => {
                (queue.ready, queue.count_lag) = (kept.ready, kept.lag);
                warnings.push(empty_unconfirmed());
            }
            None => {
                self.clear();
                queue.presence = Presence::Missing;
            }
        }
        Observation { queue, warnings }
    }

    pub fn observe(&mut self, name: &str, counts: Counts, live: Option<Live>, now: Instant) -> Observation {
        // It was deleted and declared again between two reads.
        if self.kind.is_some_and(|kind| kind != counts.kind) {
            self.clear();
        }
        self.kind = Some(counts.kind);
        let mut warnings = self.hazards.warnings(name, counts.is_temporary);
        let counts = if counts.kind == Kind::Quorum { self.totals_doubt.check(counts, now) } else { counts };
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
            // An unacknowledged message shows a worker that a late count, or one that polls with basic.get, hides.
            consumers: consumers.filter(|&consumers| consumers > 0 || counts.unacked == 0),
            flow: statistics.zip(lag).map(|(statistics, lag)| flow(&statistics, lag)).unwrap_or_default(),
            prefetched: Some(Count::between(0, counts.unacked)),
            prefetch_limit: statistics.and_then(|statistics| statistics.prefetch_limit),
            ..QueueSample::default()
        };
        self.has_backlog = queue.ready > 0;
        match counts.kind {
            Kind::Classic => {
                self.stillness = Stillness::next(self.stillness, counts, now);
                queue.exact_age = self.stillness.zip(statistics).and_then(|(still, seen)| still.exact_age(&seen, now));
            }
            Kind::Quorum => {
                queue.in_flight = Count::exactly(self.blind_window.in_flight(counts, live.map(|live| live.ready), now));
                queue.count_lag = if live.is_some() { Duration::ZERO } else { QUORUM_LAG };
            }
        }
        let recent = self.had_messages_at.filter(|&at| now.saturating_duration_since(at) <= STATISTICS_LIFE);
        self.had_messages_at = queue.has_work().then_some(now).or(recent);
        let lacks_statistics = self.lacks_statistics(now);
        if lacks_statistics && live.is_none() {
            warnings.push(no_statistics());
        }
        let why_unseen = match self.hazards.auto_ack {
            Some(true) => Some(AUTO_ACK),
            None if lacks_statistics || self.skips_statistics => Some(ACKS_UNKNOWN),
            _ => None,
        };
        if let Some(why) = why_unseen {
            queue.in_flight = queue.in_flight + Count::UNSEEN;
            queue.prefetched = Some(Count::UNSEEN);
            warnings.push(Warning::in_flight_unknown(why));
        }
        Observation { queue, warnings }
    }

    fn lacks_statistics(&mut self, now: Instant) -> bool {
        let lacking = self.statistics.is_none_or(|statistics| match self.statistics_due {
            Due::Fetching(began) => statistics.asked < began && now.saturating_duration_since(began) > STATISTICS_LIFE,
            Due::Now | Due::At(_) => false,
        });
        self.without_statistics_since = lacking.then(|| self.without_statistics_since.unwrap_or(now));
        self.without_statistics_since.is_some_and(|since| now.saturating_duration_since(since) > STATISTICS_GRACE)
    }

    /// The queue does not exist, so nothing known of it holds for the next one of that name.
    fn clear(&mut self) {
        *self = Self { statistics_due: self.statistics_due, ..Self::default() };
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
    pub fn declare_renews_no_lease(&self, now: Instant) -> bool {
        let recent = self.statistics.filter(|it| now.saturating_duration_since(it.asked) <= STATISTICS_LIFE);
        self.kind.is_some_and(|kind| kind == Kind::Quorum || recent.is_some_and(|it| it.never_expires))
    }

    /// Notes a passive declare between reads. `None` is a queue that does not exist.
    pub fn note_glance(&mut self, live: Option<Live>) {
        match live {
            Some(live) if self.kind == Some(Kind::Quorum) => self.blind_window.note_ready(live.ready),
            Some(live) => self.declare_doubt.note(live),
            None => self.clear(),
        }
    }

    /// A read failed, so the head may have left unseen, or the queue may have been restarted.
    pub fn interrupt(&mut self) {
        self.totals_doubt.interrupt();
        self.stillness = None;
        self.without_statistics_since = None;
    }

    pub fn note_statistics(&mut self, statistics: Statistics) {
        // A late counter is the only trace of a fast consumer on a queue that keeps growing.
        if self.statistics.is_some_and(|before| before.taken != statistics.taken) || statistics.consumers > 0 {
            self.stillness = None;
        }
        self.had_consumers = statistics.consumers > 0;
        self.hazards.note(&statistics);
        self.statistics = Some(statistics);
    }

    /// Whether statistics would say anything: of the age of its messages, or of traffic that no count shows.
    pub fn is_in_use(&self) -> bool {
        self.had_messages_at.is_some() || self.had_consumers
    }

    /// Its first consumer may turn out not to acknowledge, which has to be learnt within the short linger.
    pub fn awaits_a_consumer(&self) -> bool {
        self.statistics.is_some() && !self.hazards.has_seen_consumer
    }

    /// Its age rests on its counters.
    pub fn has_moving_backlog(&self) -> bool {
        self.has_backlog && self.had_consumers
    }

    /// None are asked for, so none are missed.
    pub fn go_without_statistics(&mut self) {
        (self.statistics, self.without_statistics_since) = (None, None);
        self.skips_statistics = true;
    }

    /// A fetch has ended, with or without statistics for this queue. However long it took, what it brought is kept.
    pub fn end_fetch(&mut self, now: Instant, next: Instant) {
        let brought = |it: &Statistics| matches!(self.statistics_due, Due::Fetching(began) if it.asked >= began);
        self.statistics.take_if(|it| !brought(it) && now.saturating_duration_since(it.asked) > STATISTICS_LIFE);
        self.statistics_due = Due::At(next);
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
    let message = "a queue that had work now shows no messages and no consumers, as a quorum queue with no leader also \
                   does over AMQP, so its last count is kept for a while; set managementUrl, which tells the two apart";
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
