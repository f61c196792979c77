//! One QueueSignal, with its latest reading.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kube::api::ObjectMeta;
use queuewake_core::{AgeKind, AwakeReason, History, ReadError, Reading, Sample, SourceId, Urgency, Warning};

use super::restore::{self, InheritedAge};
use super::{MaxWait, ReadSpec, StoredStatus};
use crate::api::{
    Key, Now, QueueSignalSpec, QueueSignalStatus, SleepMode, WakeMode, WakeRecord, Warm, WarmWindow, WhenMissing,
    awake_until,
};
use crate::k8s::Role;
use crate::scaling::rule::{Policy, Pushes, QueueEvidence, Rule, apply_when_missing};
use crate::scaling::sizing::Pods;
use crate::scaling::timeline::{Backlog, WorkArrival};
use crate::scaling::workload::{Labels, RunningJobs};

/// Enough to see a pattern. Each has an Event too, and all are in the histograms.
const WAKES_KEPT: usize = 5;

/// An entry outlives its HPA, which may be made again, so the list needs a bound.
const MOST_SLEEPERS: usize = 32;

pub struct Signal {
    pub uid: String,
    pub generation: i64,
    pub rule: Rule,
    pub stored: StoredStatus<QueueSignalStatus>,
    /// When its present work turned up.
    pub work: Option<WorkArrival>,
    /// When an item was last seen taken while a workload or a subscriber slept or woke.
    pub item_taken_at: Option<Instant>,
    pub totals: Totals,
    /// The last few wakes, oldest first.
    pub wakes: Vec<WakeRecord>,
    /// The workloads that were put to sleep, and not stopped, such as `deployment/orders`.
    pub sleepers: Vec<String>,
    /// The workloads that the leader is taking to zero. Each has the time until which a lost write may yet land.
    pub going_to_sleep: BTreeMap<String, Instant>,
    pub sleep_mode: SleepMode,
    pub sleep_after: Option<Duration>,
    /// What has been seen of its queues, perhaps by another process.
    pub evidence: QueueEvidence,
    pub max_wait: Option<Box<MaxWait>>,
    pub jobs: RunningJobs,

    /// `None` where this release cannot decode the spec. The signal is then stale, and so never drops out of a sum.
    pub(in crate::store) read_spec: Option<ReadSpec>,
    pub(in crate::store) source_id: SourceId,
    pub(in crate::store) wake_mode: WakeMode,
    /// `spec.hpa`.
    pub named_hpa: Option<String>,
    /// One of its workloads or subscribers sleeps or wakes, so each reading of work is acted on.
    pub(in crate::store) has_sleeping_or_waking: bool,
    /// Shared with the broker's adapter, which reads faster while it is on.
    pub(in crate::store) urgency: Urgency,
    /// When the broker last told of a change.
    pub(in crate::store) hinted_at: Option<Instant>,
    /// When this process began, a workload was up and served 0, and none has been seen up since.
    pub(in crate::store) was_about_to_sleep: bool,
    /// The hosts that report a running job of which the broker has no copy.
    pub(in crate::store) busy_hosts: Vec<String>,

    labels: BTreeMap<String, String>,
    sleep_despite: Vec<AwakeReason>,
    keep_warm: Vec<WarmWindow>,
    /// The last good reading. Whether it may be used is for `rule` to say.
    reading: Option<Reading>,
    history: History,
    pushes: Pushes,
    /// The age in the status when this process began, until the first reading.
    inherited_age: Option<InheritedAge>,
}

/// Counts since this process first saw the signal.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    /// The items that have been seen to leave its queues.
    pub departed: u64,
    /// A time before the latest of them left.
    pub departed_after: Instant,
    pub finished: u64,
    /// The readings that could not count finished items.
    pub uncounted: u64,
}

/// Something other than an HPA acts on a signal's readings. Today that is a JobWaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscription {
    /// It sleeps or wakes, so the signal should be read without delay.
    pub is_urgent: bool,
}

impl Signal {
    pub fn labels<'a>(&'a self, key: &'a Key) -> Labels<'a> {
        Labels { key, labels: &self.labels }
    }

    pub fn broker_name(&self) -> Option<&String> {
        self.read_spec.as_ref().map(|spec| &spec.broker)
    }

    pub fn has_been_read(&self) -> bool {
        self.reading.is_some()
    }

    /// The reading, while it can be trusted.
    pub fn fresh_reading(&self, now: Instant) -> Option<&Reading> {
        if self.rule.is_fresh(now) { self.reading.as_ref() } else { None }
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

    /// The warning that its queues were read and no trace of them was found.
    pub fn never_seen(&self) -> Option<Warning> {
        self.evidence.never_seen(self.reading.as_ref()?)
    }

    /// Why sleeping would strand or lose work, leaving out what the user has accepted.
    pub fn kept_awake(&self) -> Option<Warning> {
        let never_seen = self.never_seen();
        let mut warnings = self.reading.as_ref()?.warnings.iter().chain(&never_seen);
        warnings.find(|warning| warning.keeps_awake.is_some_and(|reason| !self.may_sleep_despite(reason))).cloned()
    }

    fn may_sleep_despite(&self, reason: AwakeReason) -> bool {
        let Some(spec) = &self.read_spec else { return true };
        let is_settled_by_another_field = match reason {
            AwakeReason::NeverSeen => spec.when_missing == WhenMissing::Empty || spec.has_declared_queues(),
            AwakeReason::TrafficUnseen => self.rule.policy().linger.is_some(),
            _ => false,
        };
        is_settled_by_another_field || self.sleep_despite.contains(&reason)
    }
}

/// Changes. Each marks the status as dirty where it outdates it.
impl Signal {
    /// A signal that goes on from where its stored status left off.
    pub(in crate::store) fn resume(
        metadata: &ObjectMeta,
        spec: Option<&QueueSignalSpec>,
        status: &QueueSignalStatus,
        source_id: SourceId,
        now: Now,
    ) -> Self {
        Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: 0,
            rule: restore::rule(spec.map(Policy::from).unwrap_or_default(), status, now),
            stored: StoredStatus::default(),
            work: None,
            item_taken_at: None,
            totals: Totals { departed: 0, departed_after: now.mono, finished: 0, uncounted: 0 },
            wakes: status.wakes.clone(),
            sleepers: status.sleepers.clone(),
            going_to_sleep: restore::going_to_sleep(status, now.mono).collect(),
            sleep_mode: SleepMode::default(),
            sleep_after: None,
            named_hpa: None,
            evidence: restore::queue_evidence(metadata, status).unwrap_or_default(),
            max_wait: None,
            jobs: RunningJobs::resume(
                status.busy_pods.iter().map(|pod| (pod.name.clone(), now.instant_of(pod.since.0))),
            ),
            read_spec: spec.and_then(ReadSpec::of),
            source_id,
            wake_mode: WakeMode::default(),
            has_sleeping_or_waking: false,
            urgency: Urgency::default(),
            hinted_at: None,
            was_about_to_sleep: restore::was_about_to_sleep(status),
            busy_hosts: Vec::new(),
            labels: BTreeMap::new(),
            sleep_despite: Vec::new(),
            keep_warm: Vec::new(),
            reading: None,
            history: History::default(),
            pushes: Pushes::default(),
            inherited_age: InheritedAge::of(metadata, status, now),
        }
    }

    /// Takes in a version of the object, except for what it reads: see [`Self::change_read_spec`].
    pub(in crate::store) fn update(
        &mut self,
        metadata: &ObjectMeta,
        spec: Option<&QueueSignalSpec>,
        status: QueueSignalStatus,
        role: Role,
        now: Now,
    ) {
        self.generation = metadata.generation.unwrap_or_default();
        self.labels = metadata.labels.clone().unwrap_or_default();
        self.wake_mode = spec.map(|spec| spec.wake).unwrap_or_default();
        self.sleep_despite = spec.map(|spec| spec.sleep_despite.clone()).unwrap_or_default();
        self.sleep_mode = spec.map(|spec| spec.sleep).unwrap_or_default();
        self.sleep_after = spec.and_then(|spec| Some(spec.sleep_after?.0));
        self.keep_warm = spec.map(|spec| spec.keep_warm.clone()).unwrap_or_default();
        self.update_warm(now);
        self.jobs.protected_for = spec.map(|spec| spec.protect_busy_pods_for.0).unwrap_or_default();
        self.max_wait =
            spec.and_then(|spec| MaxWait::update(self.max_wait.take(), spec, status.sizing.as_ref(), now.mono));
        self.rule.set_policy(spec.map(Policy::from).unwrap_or_default(), now.mono);
        self.rule.awake_until = awake_until(metadata).map(|until| now.instant_of(until));

        // A leader must not believe its own status, which may still be about the server that its broker was before.
        if role == Role::Follower && self.evidence != QueueEvidence::Found {
            self.evidence = restore::queue_evidence(metadata, &status).unwrap_or(self.evidence);
        }
        if role.term().is_none() {
            if status.observed_generation == metadata.generation {
                restore::inherit_floors(&mut self.rule, &status, now);
            }
            status.sleepers.iter().for_each(|sleeper| self.add_sleeper(sleeper));
            // The status may tell of the zero before our own read of `/scale` does.
            self.going_to_sleep.retain(|workload, _| status.sleepers.contains(workload));
            self.going_to_sleep.extend(restore::going_to_sleep(&status, now.mono));
        }
        self.rule.is_kept_awake = self.kept_awake().is_some();
        self.stored.update(metadata, status);
    }

    pub(in crate::store) fn update_warm(&mut self, now: Now) {
        let warm = Warm::at(&self.keep_warm, now.wall);
        self.stored.is_dirty |= self.rule.warm != warm;
        self.rule.warm = warm;
    }

    /// Takes a new [`ReadSpec`], and forgets what was read under the old one as far as it no longer applies.
    pub(in crate::store) fn change_read_spec(&mut self, new: Option<ReadSpec>, source_id: SourceId, now: Instant) {
        let both = self.read_spec.as_ref().zip(new.as_ref());
        let keeps_history = both.is_some_and(|(old, new)| old.can_share_history(new));
        // Another `lookAhead` or `whenMissing` does not make a queue unseen.
        let keeps_evidence = both.is_some_and(|(old, new)| old.has_same_queues(new));
        self.read_spec = new;
        if keeps_history {
            self.history.interrupt();
        } else {
            self.forget_history();
        }
        if !keeps_evidence {
            self.evidence = QueueEvidence::None;
        }
        self.forget_reading(source_id, now);
    }

    /// Its broker is now another server, or gone.
    pub(in crate::store) fn start_over(&mut self, source_id: SourceId, now: Instant) {
        self.evidence = QueueEvidence::None;
        self.forget_history();
        self.forget_reading(source_id, now);
    }

    fn forget_history(&mut self) {
        self.history = History::default();
        self.inherited_age = None;
    }

    fn forget_reading(&mut self, source_id: SourceId, now: Instant) {
        self.source_id = source_id;
        self.reading = None;
        self.work = None;
        self.rule.change_source(now);
        self.stored.is_dirty = true;
    }

    pub(in crate::store) fn record(
        &mut self,
        result: Result<Sample, ReadError>,
        pods: Pods,
        asked: Instant,
        now: Instant,
    ) {
        let when_missing = self.read_spec.as_ref().map(|spec| spec.when_missing).unwrap_or_default();
        match result.and_then(|sample| apply_when_missing(sample, when_missing)) {
            Ok(sample) => self.record_sample(sample, pods, asked, now),
            Err(error) => self.fail(error, asked),
        }
    }

    pub(in crate::store) fn fail(&mut self, error: ReadError, asked: Instant) {
        self.stored.is_dirty |= self.rule.failure() != Some(&error);
        self.history.interrupt();
        self.rule.fail(error, asked);
    }

    fn record_sample(&mut self, sample: Sample, pods: Pods, asked: Instant, now: Instant) {
        if sample.missed_pushes {
            self.rule.missed_pushes(now);
        }
        if let Some(age) = self.inherited_age.take().and_then(|age| age.if_still_true(&sample, now)) {
            self.history.resume(age);
        }
        let reading = self.history.observe(sample, asked, now);
        self.stored.is_dirty |= self.fresh_reading(now) != Some(&reading);
        self.totals.add(&reading, self.rule.read_at());
        let sizing_before = self.max_wait.as_ref().map(|max_wait| max_wait.sizing);
        let replicas = self.max_wait.as_mut().map(|max_wait| max_wait.read(&reading, pods, &self.wakes, now));
        self.stored.is_dirty |= sizing_before != self.max_wait.as_ref().map(|max_wait| max_wait.sizing);
        self.rule.read(&reading, replicas, asked, now);
        if reading.traffic {
            self.rule.saw_traffic(now);
        }
        if reading.traffic || reading.has_work() {
            self.pushes.confirm();
        }
        self.evidence = self.evidence.after_reading(&reading);
        self.work = work_after(self.work, &reading, now);
        self.reading = Some(reading);
        self.rule.is_kept_awake = self.kept_awake().is_some();
    }

    /// The broker has pushed a change to ready work.
    pub(in crate::store) fn saw_push(&mut self, all_asleep: bool, now: Instant) {
        let reading = self.fresh_reading(now);
        // Producers go on adding to a paused queue, but none of that passes through a worker.
        if reading.is_some_and(|it| !it.queues.is_empty() && it.queues.iter().all(|queue| queue.paused)) {
            return;
        }
        let counts_show_traffic = reading.is_some_and(|reading| reading.shows_traffic);
        if !counts_show_traffic || self.pushes.is_traffic(now) {
            self.rule.saw_traffic(now);
            self.stored.is_dirty = true;
        }
        if self.read_spec.as_ref().is_some_and(ReadSpec::leaves_no_trace) {
            // `KeptAwake` is left for the read that follows, which may find the item.
            self.evidence = self.evidence.after_push(all_asleep);
        }
    }

    pub(in crate::store) fn keep_wake(&mut self, record: &WakeRecord) {
        record.keep_in(&mut self.wakes, WAKES_KEPT);
        self.stored.is_dirty = true;
    }

    pub(in crate::store) fn add_sleeper(&mut self, workload: &str) {
        if !self.sleepers.iter().any(|known| known == workload) {
            self.sleepers.push(workload.into());
            self.sleepers.drain(..self.sleepers.len().saturating_sub(MOST_SLEEPERS));
            self.stored.is_dirty = true;
        }
    }
}

impl Totals {
    fn add(&mut self, reading: &Reading, previous_read: Option<Instant>) {
        match reading.finished {
            Some(finished) => self.finished = self.finished.saturating_add(finished.max(0).unsigned_abs()),
            None => self.uncounted += 1,
        }
        if reading.departed > 0
            && let Some(previous_read) = previous_read
        {
            self.departed = self.departed.saturating_add(reading.departed);
            self.departed_after = previous_read;
        }
    }
}

/// When the work in this reading turned up, given the same for the reading before.
fn work_after(before: Option<WorkArrival>, reading: &Reading, now: Instant) -> Option<WorkArrival> {
    if !reading.has_work() {
        return None;
    }
    let wait = reading.age.wait.least();
    let has_exact_age = reading.age.kind == AgeKind::Exact && !wait.is_zero();
    let enqueued = if has_exact_age { now.checked_sub(wait) } else { None };
    let mut work = before.unwrap_or(WorkArrival { seen: now, enqueued: None });
    // The read that wakes a workload may leave out the age, so a later one can still supply it.
    work.enqueued = work.enqueued.or(enqueued.filter(|at| *at <= work.seen));
    Some(work)
}
