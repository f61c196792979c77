//! One QueueSignal, with its latest reading.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ObjectMeta;
use queuewake_core::{AgeKind, AwakeReason, History, ReadError, Reading, Sample, SourceId, Urgency, Warning};

use super::Stored;
use super::handover::Handover;
use super::sleepers::was_about_to_sleep;
use crate::api::{
    Key, Milli, Now, QueueSignalSpec, QueueSignalStatus, Source, State, WakeMode, WakeRecord, WhenMissing,
};
use crate::scaling::rule::{Policy, Pushes, Rule, SHORT_LINGER, Trace, apply_when_missing};
use crate::scaling::timeline::{Backlog, Work};
use crate::scaling::workload::Labels;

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
    /// How many items have been counted as finished, and how many readings could not count them.
    pub finished: u64,
    pub uncounted: u64,
    /// The last few wakes, oldest first.
    pub wakes: Vec<WakeRecord>,
    /// The workloads that an HPA has put to sleep, such as `deployment/orders`.
    pub sleepers: Vec<String>,
    /// When this process began, a workload was up and served 0, and none has been seen up since.
    pub(super) was_about_to_sleep: bool,
    pub rule: Rule,
    /// The last good reading. Whether it may be used is for `rule` to say.
    pub reading: Option<Reading>,
    pub stored: Stored<QueueSignalStatus>,
    /// The state and its reason, as last logged.
    pub logged: Option<(State, &'static str)>,
    history: History,
    pushes: Pushes,
    /// What has been found of its queues, perhaps by another process.
    pub trace: Trace,
    pub(super) sleep_despite: Vec<AwakeReason>,
    /// The hosts that report a running job of which the broker has no copy.
    pub(super) busy_hosts: Vec<String>,
    /// The age in the status when this process began, until the first reading.
    stored_age: Option<Handover>,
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
        // Such a queue goes with each sleep, so waking a worker to declare it would never end.
        let is_gone_in_sleep = spec.sleep_despite.contains(&AwakeReason::QueueWouldBeDeleted);
        let (look_ahead, when_missing) =
            (spec.look_ahead.0, if is_gone_in_sleep { WhenMissing::Empty } else { spec.when_missing });
        Some(Self { broker: spec.broker.clone(), source: spec.source.only()?, look_ahead, when_missing })
    }

    /// Whether a queue's name stands for the same items in both.
    pub fn names_mean_the_same(&self, other: &Self) -> bool {
        self.broker == other.broker
            && match (&self.source, &other.source) {
                (Source::Redis(ours), Source::Redis(theirs)) => ours.shares_a_queue_with(theirs),
                (Source::RabbitMq(_), Source::RabbitMq(_)) => true,
                _ => false,
            }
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
            finished: 0,
            uncounted: 0,
            wakes: status.wakes.clone(),
            sleepers: status.sleepers.clone(),
            was_about_to_sleep: was_about_to_sleep(status),
            rule,
            reading: None,
            stored: Stored::default(),
            logged: None,
            history: History::default(),
            pushes: Pushes::default(),
            trace: Trace::None,
            sleep_despite: Vec::new(),
            busy_hosts: Vec::new(),
            stored_age: Handover::of(metadata, status, now),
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
        self.fresh_reading(now).is_some_and(Reading::has_work)
    }

    pub fn backlog(&self, now: Instant) -> Backlog {
        match self.fresh_reading(now) {
            Some(reading) if reading.ready.least() > 0 || !reading.age.wait.least().is_zero() => Backlog::Waiting,
            Some(reading) if reading.due.exact() == Some(0) => Backlog::Empty,
            _ => Backlog::Pending,
        }
    }

    pub fn keep_wake(&mut self, record: &WakeRecord) {
        record.keep_in(&mut self.wakes, WAKES_KEPT);
        self.stored.unsettled = true;
    }

    /// `None` until a read has succeeded or the queue is known to have been seen.
    pub fn never_seen(&self) -> Option<Option<Warning>> {
        match self.trace {
            Trace::Found | Trace::Pushed => Some(None),
            trace => self.reading.as_ref().map(|reading| trace.never_seen(reading)),
        }
    }

    /// Why sleeping would strand or lose work, leaving out what the user has accepted.
    pub fn kept_awake(&self) -> Option<Warning> {
        let (subject, reading) = (self.subject.as_ref()?, self.reading.as_ref()?);
        let is_accepted = |reason| match reason {
            _ if self.sleep_despite.contains(&reason) => true,
            // A RabbitMQ queue is declared, so `whenMissing` has decided already.
            AwakeReason::NeverSeen => {
                subject.when_missing == WhenMissing::Empty || matches!(subject.source, Source::RabbitMq(_))
            }
            AwakeReason::TrafficUnseen => self.rule.policy().linger.is_some(),
            _ => false,
        };
        let never_seen = self.never_seen().flatten();
        let mut warnings = reading.warnings.iter().chain(&never_seen);
        warnings.find(|warning| warning.keeps_awake.is_some_and(|reason| !is_accepted(reason))).cloned()
    }

    pub(super) fn update_kept_awake(&mut self) {
        self.rule.keep_awake(self.kept_awake().is_some());
    }

    /// The broker has pushed a change to ready work.
    pub(super) fn saw_push(&mut self, all_asleep: bool, now: Instant) {
        let reading = self.reading.as_ref().filter(|_| self.rule.is_fresh(now));
        // Producers go on adding to a paused queue, but none of that passes through a worker.
        if reading.is_some_and(|it| !it.queues.is_empty() && it.queues.iter().all(|queue| queue.paused)) {
            return;
        }
        if !reading.is_some_and(|reading| reading.shows_traffic) || self.pushes.is_traffic(now) {
            self.rule.saw_traffic(now);
            self.stored.unsettled = true;
        }
        let source = self.subject.as_ref().map(|subject| &subject.source);
        if matches!(source, Some(Source::Redis(source)) if source.leaves_no_trace()) {
            // The read that follows takes it into `KeptAwake`, and may find the item.
            self.trace = self.trace.after_push(all_asleep);
        }
    }

    /// Forgets what was read, which was about another spec. The history is by queue, and may stay true.
    pub fn start_over(&mut self, source_id: SourceId, keeps_history: bool, now: Instant) {
        (self.source_id, self.reading) = (source_id, None);
        if keeps_history {
            self.history.interrupt();
        } else {
            (self.history, self.stored_age) = (History::default(), None);
        }
        self.trace = Trace::None;
        self.work = None;
        self.rule.change_source(now);
        self.stored.unsettled = true;
    }

    pub fn record(&mut self, result: Result<Sample, ReadError>, asked: Instant, now: Instant) {
        let when_missing = self.subject.as_ref().map(|subject| subject.when_missing).unwrap_or_default();
        match result.and_then(|sample| apply_when_missing(sample, when_missing)) {
            Ok(sample) => {
                if sample.missed_pushes {
                    self.rule.missed_pushes(now);
                }
                if let Some(age) = self.stored_age.take().and_then(|stored| stored.age_for(&sample, now)) {
                    self.history.resume(age);
                }
                let reading = self.history.observe(sample, asked, now);
                self.finished = self.finished.saturating_add(reading.finished.unwrap_or(0));
                self.uncounted += u64::from(reading.finished.is_none());
                self.stored.unsettled |= !self.rule.is_fresh(now) || self.reading.as_ref() != Some(&reading);
                if let Some(read_at) = self.rule.read_at().filter(|_| reading.departed > 0) {
                    (self.departed, self.departed_after) = (self.departed.saturating_add(reading.departed), read_at);
                }
                self.rule.read(&reading, asked, now);
                if reading.traffic {
                    self.rule.saw_traffic(now);
                }
                if reading.traffic || reading.has_work() {
                    self.pushes.confirm();
                }
                self.trace = self.trace.after_reading(&reading);
                let stored_age =
                    Some(reading.age).filter(|age| age.kind == AgeKind::Exact && !age.wait.least().is_zero());
                let enqueued = stored_age.and_then(|age| now.checked_sub(age.wait.least()));
                self.work = reading.has_work().then(|| match self.work {
                    // The read that wakes a workload leaves the age to the next one.
                    Some(work) => Work { enqueued: work.enqueued.or(enqueued.filter(|at| *at <= work.seen)), ..work },
                    None => Work { seen: now, enqueued },
                });
                self.reading = Some(reading);
                self.update_kept_awake();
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
        let linger = status.linger.map(|linger| linger.0).or(rule.policy().linger).unwrap_or(SHORT_LINGER);
        if let Some(active_at) = now.instant_of(until.0).checked_sub(linger) {
            rule.saw_traffic(active_at.min(now.mono));
        }
    }
    // Outside a hold, only its peak serves more than both the reading and 1.
    let peak = status.served_depth.filter(|served| *served > status.depth.unwrap_or(0).max(1));
    if let Some((peak, held)) = peak.zip(if_false(status, "Held")) {
        rule.resume_peak(Milli::count(peak.unsigned_abs()), now.instant_of(held.last_transition_time.0), now.mono);
    }
}

/// What the status says has been seen of the present spec's queues, if anything has.
pub(super) fn stored_trace(metadata: &ObjectMeta, status: &QueueSignalStatus) -> Option<Trace> {
    let seen = if_false(status, "NeverSeen").filter(|_| status.observed_generation == metadata.generation)?;
    Some(if seen.reason == "Pushed" { Trace::Pushed } else { Trace::Found })
}

fn if_false<'a>(status: &'a QueueSignalStatus, name: &str) -> Option<&'a Condition> {
    status.conditions.iter().find(|condition| condition.type_ == name && condition.status == "False")
}
