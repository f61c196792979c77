//! One wake, from replicas raised to first work.

use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::handover;
use super::measures::{WAKE_TIMEOUT, rounded, seconds, summary};
use super::pods::{PodEvent, PodProgress, WakePods};
use crate::api::{Lookup, LookupResult, Now, PodStage, Stuck, Timeline, Trigger, WakeOutcome, WakeRecord};

/// A gate or a full node that clears within this time is ordinary scheduling.
const FAULT_AFTER: Duration = Duration::from_secs(2);

/// One step that reports no fault is called stuck after this long.
const DELAY_AFTER: Duration = Duration::from_secs(30);

/// While there is no pod, the cluster is asked why this often.
const ASK_EVERY: Duration = Duration::from_secs(3);

/// When a signal's present work turned up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkArrival {
    pub seen: Instant,
    pub enqueued: Option<Instant>,
}

/// The signal in whose status a wake is kept, and its work, if it had any.
#[derive(Clone, Debug)]
pub struct WakeCause {
    pub signal: String,
    pub work: Option<WorkArrival>,
}

/// What a woken worker has to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backlog {
    Empty,
    /// Delayed work whose time has not come, or a signal that is stale.
    Pending,
    Waiting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum PullLookup {
    NotAsked,
    Asked,
    Answered,
}

#[derive(Clone, Debug)]
pub struct Wake {
    pub signal: String,
    pub record: WakeRecord,
    /// The record as it was last passed on.
    pub reported: Option<WakeRecord>,
    pub pods: WakePods,
    /// It has ended and there is nothing more to say. One that timed out stays open while it is stuck.
    pub closed: bool,
    raised: Instant,
    /// When the work that it answers was first seen.
    work_seen: Option<Instant>,
    /// Since when there has been work that could be taken.
    waiting_since: Option<Instant>,
    /// An item has been taken off the queue.
    taken: bool,
    pull: PullLookup,
    /// We may not list its pods, or `/scale` names no selector.
    pods_hidden: bool,
    no_pod_because: Option<Stuck>,
    /// Any pod that it has would be known by now. After a restart, that takes a list of them.
    pods_known: bool,
    /// Its pod may be deleted, and its fault with it, before we learn that the wake was given up.
    last_stuck: Option<Stuck>,
    ask_at: Instant,
}

impl Wake {
    pub fn begin(hpa: &str, trigger: Trigger, cause: WakeCause, raised: Instant, pods: WakePods, now: Now) -> Self {
        let before = |at: Instant| -seconds(raised.saturating_duration_since(at));
        let timeline = Timeline {
            work_seen: cause.work.map(|work| before(work.seen)),
            work_enqueued: cause.work.and_then(|work| work.enqueued).map(before),
            ..Timeline::default()
        };
        let micros = jiff::Timestamp::from_microsecond(now.wall_of(raised).as_microsecond());
        let record = WakeRecord {
            hpa: hpa.into(),
            job: None,
            trigger,
            outcome: WakeOutcome::InProgress,
            raised_at: MicroTime(micros.unwrap_or(now.wall)),
            summary: String::new(),
            wake_latency_seconds: None,
            cold_start_seconds: None,
            time_to_first_work_seconds: None,
            slept_seconds: None,
            image_pull_seconds: None,
            timeline,
            stuck: None,
        };
        let work_seen = cause.work.map(|work| work.seen);
        Self {
            pods,
            work_seen,
            pods_known: true,
            ask_at: now.mono + FAULT_AFTER,
            ..Self::new(cause.signal, record, raised)
        }
    }

    /// Goes on with a wake that an earlier process left in a status.
    pub fn resume(signal: String, record: WakeRecord, now: Now) -> Self {
        let raised = now.instant_of(record.raised_at.0).min(now.mono);
        Self { reported: Some(record.clone()), ..Self::new(signal, record, raised) }
    }

    /// Goes on from the record that the last leader left of the same wake.
    pub fn take_over(&mut self, signal: &str, theirs: &WakeRecord) {
        let lag = Duration::try_from_secs_f64(handover::lag(&self.record, theirs)).unwrap_or_default();
        self.raised = self.raised.checked_sub(lag).unwrap_or(self.raised);
        self.signal = signal.into();
        self.record = handover::merge(&self.record, theirs);
        self.taken |= theirs.timeline.first_work.is_some();
        self.reported = Some(theirs.clone());
        self.update_totals();
    }

    fn new(signal: String, record: WakeRecord, raised: Instant) -> Self {
        Self {
            signal,
            taken: record.timeline.first_work.is_some(),
            record,
            reported: None,
            work_seen: None,
            waiting_since: None,
            pods: WakePods::default(),
            closed: false,
            raised,
            pull: PullLookup::NotAsked,
            pods_hidden: false,
            no_pod_because: None,
            pods_known: false,
            last_stuck: None,
            ask_at: raised,
        }
    }

    /// Takes in the time at which its work was enqueued, where a later read has found that.
    pub fn learn_enqueue_time(&mut self, work: WorkArrival) {
        let timeline = &mut self.record.timeline;
        if self.work_seen == Some(work.seen) && timeline.work_enqueued.is_none() && timeline.ready.is_none() {
            timeline.work_enqueued = work.enqueued.map(|at| -seconds(self.raised.saturating_duration_since(at)));
        }
    }

    /// An item left the queue. Before a pod is on a node, that was not this workload's doing.
    pub fn saw_item_taken(&mut self, now: Instant) {
        let may_run = self.pods_hidden || self.pods.furthest().is_some_and(|pod| pod.step >= PodStage::Scheduled);
        if !may_run || self.taken {
            return;
        }
        self.taken = true;
        if self.is_in_progress() {
            self.record.timeline.first_work = Some(self.offset(now));
        }
    }

    /// Whether a pod has been Ready yet, if that can be seen.
    pub fn has_been_ready(&self) -> Option<bool> {
        match self.pods.furthest() {
            Some(pod) => Some(pod.step == PodStage::Ready),
            None if self.pods_known && !self.pods_hidden => Some(false),
            None => None,
        }
    }

    /// What to look up in the cluster now, if anything.
    pub fn next_lookup(&mut self, now: Instant) -> Option<Lookup> {
        if let Some(pod) =
            self.pods.furthest().filter(|pod| pod.step >= PodStage::Started && self.pull == PullLookup::NotAsked)
        {
            self.pull = PullLookup::Asked;
            return Some(Lookup::ImagePull { pod: pod.name.clone(), uid: pod.uid.clone() });
        }
        if self.pods.furthest_living().is_some() || self.pods_hidden || now < self.ask_at {
            return None;
        }
        // A wake that has been stuck for long is asked about less often.
        let stuck_for = now.saturating_duration_since(self.raised);
        let longest = if self.pods_known { DELAY_AFTER } else { ASK_EVERY };
        self.ask_at = now + (stuck_for / 10).clamp(ASK_EVERY, longest);
        Some(Lookup::NoPod { since: self.record.raised_at.0 })
    }

    pub fn learn(&mut self, result: LookupResult, now: Instant) {
        match result {
            LookupResult::ImagePull(took) => {
                self.record.image_pull_seconds = took.map(seconds).or(self.record.image_pull_seconds);
                self.pull = PullLookup::Answered;
            }
            LookupResult::Pods(pods) => pods.iter().for_each(|pod| self.pods.observe(pod, PodEvent::Listed, now)),
            LookupResult::NoPod(because) => {
                self.no_pod_because = because;
                self.pods_known = true;
            }
            LookupResult::PodsHidden => self.pods_hidden = true,
        }
    }

    /// Brings the record up to date, and ends the wake if it is over.
    pub fn advance(&mut self, backlog: Backlog, now: Instant) {
        let furthest = self.pods.furthest().cloned();
        if self.is_in_progress()
            && let Some(pod) = &furthest
        {
            self.copy_times(pod);
        }
        let is_up = furthest.as_ref().map_or(self.pods_hidden, |pod| pod.step == PodStage::Ready);
        let worked = self.taken || backlog == Backlog::Empty;
        self.waiting_since = (backlog == Backlog::Waiting).then(|| self.waiting_since.unwrap_or(now));
        self.record.stuck = self.stuck(self.pods.furthest_living(), now);
        if self.record.stuck.is_some() || self.pods.furthest_living().is_some() {
            self.last_stuck = self.record.stuck.clone();
        }
        // A worker that is up ahead of a delayed job is not late.
        let is_early = is_up && self.waiting_since.is_none_or(|since| now < since + DELAY_AFTER);
        if is_up && worked && (furthest.is_none() || self.pull == PullLookup::Answered) {
            let timed = self.record.timeline.ready.is_some();
            self.end(if timed { WakeOutcome::Completed } else { WakeOutcome::Unobserved });
        } else if self.is_in_progress() && now >= self.raised + WAKE_TIMEOUT && !is_early {
            self.record.outcome = WakeOutcome::TimedOut;
        }
        self.update_totals();
    }

    /// The workload is back at zero, or no longer this HPA's.
    pub fn abandon(&mut self) {
        self.record.stuck = self.last_stuck.take();
        let record = &self.record;
        let done = record.timeline.ready.is_some() && (self.taken || record.timeline.work_seen.is_none());
        self.end(if done { WakeOutcome::Completed } else { WakeOutcome::Abandoned });
        self.update_totals();
    }

    /// Its Job has succeeded, perhaps too quickly for a pod ever to be Ready.
    pub fn succeed(&mut self) {
        self.record.stuck = None;
        self.end(WakeOutcome::Completed);
        self.update_totals();
    }

    /// It ended while no process was looking.
    pub fn end_unobserved(&mut self) {
        self.end(if self.record.stuck.is_some() { WakeOutcome::Abandoned } else { WakeOutcome::Unobserved });
        self.update_totals();
    }

    fn is_in_progress(&self) -> bool {
        self.record.outcome == WakeOutcome::InProgress
    }

    fn end(&mut self, outcome: WakeOutcome) {
        if self.is_in_progress() {
            self.record.outcome = outcome;
        }
        self.closed = true;
    }

    fn copy_times(&mut self, pod: &PodProgress) {
        let Timeline { pod_created, gates_removed, scheduled, initialized, started, ready, .. } = self.record.timeline;
        // A resumed wake keeps the times of the steps that this process did not see.
        let is_resumed = pod.at(PodStage::Created).is_none();
        let time = |step, stored: Option<f64>| match pod.at(step) {
            Some(at) => Some(self.offset(at)),
            None if is_resumed => stored,
            None => None,
        };
        self.record.timeline = Timeline {
            pod_created: time(PodStage::Created, pod_created),
            gates_removed: time(PodStage::Ungated, gates_removed),
            scheduled: time(PodStage::Scheduled, scheduled),
            initialized: time(PodStage::Initialized, initialized),
            started: time(PodStage::Started, started),
            ready: time(PodStage::Ready, ready),
            ..self.record.timeline
        };
    }

    fn update_totals(&mut self) {
        let record = &mut self.record;
        record.wake_latency_seconds = record.timeline.work_enqueued.or(record.timeline.work_seen).map(f64::abs);
        record.cold_start_seconds = record.timeline.ready;
        let first_work = record.wake_latency_seconds.zip(record.timeline.first_work);
        record.time_to_first_work_seconds = first_work.map(|(latency, taken)| rounded(latency + taken));
        record.summary = summary(record);
    }

    fn stuck(&self, furthest: Option<&PodProgress>, now: Instant) -> Option<Stuck> {
        let waited = now.saturating_duration_since(furthest.map_or(self.raised, |pod| pod.step_since));
        let (fault, delay) = match furthest {
            None if self.pods_hidden => (None, None),
            None => (self.no_pod_because.clone(), Some(Stuck::new("NoPod", "the workload has created no pod"))),
            Some(pod) if pod.step < PodStage::Ready => (pod.fault.clone(), pod.delay.clone()),
            Some(_) if self.taken => (None, None),
            // A container with no probe is Ready for the moment before each crash.
            Some(pod) => {
                let message =
                    "a pod is Ready, but nothing has been taken off the queue: check its queue name and login";
                let is_late = self.waiting_since.is_some_and(|since| now >= since + DELAY_AFTER);
                let crash = self.record.stuck.clone().filter(|stuck| stuck.reason == "CrashLoop");
                (pod.fault.clone().or(crash), is_late.then(|| Stuck::new("NotConsuming", message)))
            }
        };
        if waited >= DELAY_AFTER {
            fault.or(delay)
        } else if waited >= FAULT_AFTER {
            fault
        } else {
            None
        }
    }

    fn offset(&self, at: Instant) -> f64 {
        seconds(at.saturating_duration_since(self.raised))
    }
}
