//! One QueueSignal, with its latest reading.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ObjectMeta;
use queuewake_core::{AgeKind, History, ReadError, Reading, Sample, SourceId, Urgency, Warning};

use super::Stored;
use crate::clock::Now;
use crate::metric::Milli;
use crate::resources::{Key, QueueSignalSpec, QueueSignalStatus, Source, State, WakeMode, WakeRecord, WhenMissing};
use crate::signal::{Policy, Rule, Values, apply_when_missing, never_seen};
use crate::timeline::{Backlog, Work};
use crate::workloads::Labels;

/// Enough to see a pattern. Each has an Event too, and all are in the histograms.
const WAKES_KEPT: usize = 5;

pub struct Signal {
    pub uid: String,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    /// `None` where this release cannot decode it. It is then stale, and so never drops out of a sum.
    pub subject: Option<Subject>,
    pub source_id: SourceId,
    pub wake: WakeMode,
    /// One of its workloads sleeps or wakes.
    pub attended: bool,
    pub urgency: Urgency,
    /// When its present work turned up.
    pub work: Option<Work>,
    /// When the broker last told of a change.
    pub hinted_at: Option<Instant>,
    /// How many items have been seen to leave its queues...
    pub departed: u64,
    /// ...and a time before the latest of them left.
    pub departed_after: Instant,
    /// The last few wakes, oldest first.
    pub wakes: Vec<WakeRecord>,
    pub rule: Rule,
    /// The last good reading. Whether it may be used is for `rule` to say.
    pub reading: Option<Reading>,
    pub stored: Stored<QueueSignalStatus>,
    /// The state and its reason, as last logged.
    pub logged: Option<(State, &'static str)>,
    history: History,
    /// A trace of one of its queues was found, perhaps by another process.
    pub(super) seen: bool,
}

/// How one read of one source ended.
#[derive(Debug)]
pub struct Outcome {
    pub id: SourceId,
    pub asked: Instant,
    pub result: Result<Sample, ReadError>,
}

/// What a signal reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub broker: String,
    pub source: Source,
    pub look_ahead: Duration,
    pub when_missing: WhenMissing,
}

impl Subject {
    pub fn of(spec: &QueueSignalSpec) -> Option<Self> {
        let (look_ahead, when_missing) = (spec.look_ahead.0, spec.when_missing);
        Some(Self { broker: spec.broker.clone(), source: spec.source.only()?, look_ahead, when_missing })
    }
}

impl Signal {
    /// A signal that goes on from where its stored status left off.
    pub fn resume(
        metadata: &ObjectMeta,
        spec: Option<&QueueSignalSpec>,
        status: &QueueSignalStatus,
        source_id: SourceId,
        now: Now,
    ) -> Self {
        let mut rule = Rule::new(spec.map(Policy::from).unwrap_or_default(), now.mono);
        rule.resume(
            status.recovering_until.as_ref().map(|until| now.instant_of(until.0)),
            if_false(status, "Ready").map(|ready| now.instant_of(ready.last_transition_time.0)),
            now.mono,
        );
        inherit_floors(&mut rule, status, now);
        Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: 0,
            labels: BTreeMap::new(),
            subject: spec.and_then(Subject::of),
            source_id,
            wake: WakeMode::default(),
            attended: false,
            urgency: Urgency::default(),
            work: None,
            hinted_at: None,
            departed: 0,
            departed_after: now.mono,
            wakes: status.wakes.clone(),
            rule,
            reading: None,
            stored: Stored::default(),
            logged: None,
            history: History::default(),
            seen: false,
        }
    }

    pub fn labels<'a>(&'a self, key: &'a Key) -> Labels<'a> {
        Labels { key, labels: &self.labels }
    }

    /// The reading, while it can be trusted.
    pub fn fresh_reading(&self, now: Instant) -> Option<&Reading> {
        self.reading.as_ref().filter(|_| self.rule.is_fresh(now))
    }

    pub fn has_work(&self, now: Instant) -> bool {
        self.fresh_reading(now).is_some_and(|reading| reading.depth() > 0)
    }

    pub fn backlog(&self, now: Instant) -> Backlog {
        match self.fresh_reading(now) {
            Some(reading) if reading.ready > 0 || !reading.age.value.is_zero() => Backlog::Waiting,
            Some(reading) if reading.due == 0 => Backlog::Empty,
            _ => Backlog::Pending,
        }
    }

    pub fn keep_wake(&mut self, record: &WakeRecord) {
        record.keep_in(&mut self.wakes, WAKES_KEPT);
        self.stored.unsettled = true;
    }

    /// `None` until a read has succeeded or the queue is known to have been seen.
    pub fn never_seen(&self) -> Option<Option<Warning>> {
        if self.seen { Some(None) } else { self.reading.as_ref().map(never_seen) }
    }

    /// Forgets what was read, which was about other queues or another server.
    pub fn start_over(&mut self, source_id: SourceId, now: Instant) {
        (self.source_id, self.reading, self.history, self.seen) = (source_id, None, History::default(), false);
        self.work = None;
        self.rule.change_source(now);
        self.stored.unsettled = true;
    }

    pub fn record(&mut self, result: Result<Sample, ReadError>, asked: Instant, now: Instant) {
        let when_missing = self.subject.as_ref().map(|subject| subject.when_missing).unwrap_or_default();
        match result.and_then(|sample| apply_when_missing(sample, when_missing)) {
            Ok(sample) => {
                let reading = self.history.observe(sample, asked, now);
                self.stored.unsettled |= !self.rule.is_fresh(now) || self.reading.as_ref() != Some(&reading);
                if let Some(read_at) = self.rule.read_at().filter(|_| reading.departed > 0) {
                    (self.departed, self.departed_after) = (self.departed.saturating_add(reading.departed), read_at);
                }
                self.rule.read(Values::from(&reading), asked, now);
                if reading.traffic {
                    self.rule.saw_traffic(now);
                }
                self.seen |= reading.queues.iter().any(|queue| queue.seen);
                let stored_age = Some(reading.age).filter(|age| age.kind == AgeKind::Exact && !age.value.is_zero());
                let enqueued = stored_age.and_then(|age| now.checked_sub(age.value));
                self.work = (reading.depth() > 0).then(|| match self.work {
                    // The read that wakes a workload leaves the age to the next one.
                    Some(work) => Work { enqueued: work.enqueued.or(enqueued.filter(|at| *at <= work.seen)), ..work },
                    None => Work { seen: now, enqueued },
                });
                self.reading = Some(reading);
            }
            Err(error) => {
                self.stored.unsettled |= self.rule.failure() != Some(&error);
                self.history.interrupt();
                self.rule.fail(error, asked);
            }
        }
    }
}

/// Serves no less than the process that wrote the status, which may have seen work that this one did not.
pub(super) fn inherit_floors(rule: &mut Rule, status: &QueueSignalStatus, now: Now) {
    if status.depth > Some(0) {
        rule.saw_traffic(now.mono);
    } else if let Some(until) = &status.linger_until {
        rule.resume_linger(now.instant_of(until.0), now.mono);
    }
    // Outside a hold, only its peak serves more than both the reading and 1.
    let peak = status.served_depth.filter(|served| *served > status.depth.unwrap_or(0).max(1));
    if let Some((peak, held)) = peak.zip(if_false(status, "Held")) {
        rule.resume_peak(Milli::count(peak.unsigned_abs()), now.instant_of(held.last_transition_time.0), now.mono);
    }
}

/// The status says that a queue of the present spec has been seen.
pub(super) fn was_seen(metadata: &ObjectMeta, status: &QueueSignalStatus) -> bool {
    status.observed_generation == metadata.generation && if_false(status, "NeverSeen").is_some()
}

fn if_false<'a>(status: &'a QueueSignalStatus, name: &str) -> Option<&'a Condition> {
    status.conditions.iter().find(|condition| condition.type_ == name && condition.status == "False")
}
