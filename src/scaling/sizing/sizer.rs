//! Takes each reading, and says how many replicas are needed.

use std::time::{Duration, Instant};

use queuewake_core::Reading;

use super::arrivals::Arrivals;
use super::pace::{Learned, Pace};
use super::pods::{ColdStart, Pods, WorkingPods};
use super::step::{Counts, Running, Step};
use super::sum::{Facts, Sum};
use super::trial::Trial;

/// Fast jobs make the depth jump from read to read, so the items are the highest of this time, or twice as long.
const ITEMS_OVER: Duration = Duration::from_secs(8);

/// A flow that passes uncounted is assumed to fall to this share, so that a pod is given up now and then. If the flow
/// has not fallen, a backlog forms and shows it.
const UNCOUNTED_SHARE: f64 = 0.85;

/// With no rate to go by and nothing finished, pods come one a minute beyond this many, which is the HPA's first step.
const PODS_ON_TRUST: u32 = 4;

/// The least time that a wake gets before its pods count as failing to start.
const LONGEST_START: Duration = Duration::from_secs(90);

/// What the spec asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    pub max_wait: Duration,
    /// For how long nothing may be finished before that is a fault, while no job has been timed.
    pub longest_job: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizing {
    pub replicas: u32,
    pub basis: Basis,
    /// What the basis alone asks for.
    pub needed: u32,
    pub not_draining: Option<NotDraining>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    NoWork,
    Sum(Sum),
    /// A pod's rate is not known, and the oldest item's wait nears `maxWait`.
    Step,
    /// A pod's rate is not known, and nothing has waited long.
    BusyPods,
}

/// Why more pods would not help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotDraining {
    PodsCrashing,
    PodsNotStarting,
    NothingFinished,
    NoGain,
}

impl NotDraining {
    pub fn reason(self) -> &'static str {
        match self {
            Self::PodsCrashing => "PodsCrashing",
            Self::PodsNotStarting => "PodsNotStarting",
            Self::NothingFinished => "NothingFinished",
            Self::NoGain => "NoGain",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sizer {
    arrivals: Arrivals,
    pace: Pace,
    working: WorkingPods,
    last: Option<(Instant, Counts)>,
    /// The busy pods over the last minute or so.
    mean_busy_pods: f64,
    /// When the present period began, and the highest depth of it and of the one before.
    recent_items: Option<(Instant, [u64; 2])>,
    /// Since when pods have had work and finished none of it.
    fruitless_since: Option<Instant>,
    /// Since when a backlog has moved with no count of what left it.
    uncounted_since: Option<Instant>,
}

impl Sizer {
    /// Goes on from what another process learned. `slow_at` is the replicas of the trial that it had under way.
    pub fn resume(learned: Learned, arrival_rate: f64, slow_at: Option<u32>, now: Instant) -> Self {
        let mut pace = Pace::resume(learned);
        pace.trial = slow_at.map(|replicas| Trial::new(replicas, now));
        Self { arrivals: Arrivals::resume(arrival_rate), pace, ..Self::default() }
    }

    pub fn learned(&self) -> Option<Learned> {
        self.pace.learned()
    }

    pub fn arrival_rate(&self) -> f64 {
        self.arrivals.rate
    }

    /// The replicas at which the pods were found slow, while it is being tried whether more of them help.
    pub fn slow_at(&self) -> Option<u32> {
        self.pace.trial.as_ref().map(|trial| trial.replicas)
    }

    /// Whether a backlog has moved for a minute with no count of its departures.
    pub fn cannot_count(&self, now: Instant) -> bool {
        self.uncounted_since.is_some_and(|since| now >= since + Duration::from_mins(1))
    }

    pub fn observe(&mut self, reading: &Reading, pods: Pods, goal: Goal, cold_start: ColdStart, now: Instant) -> Sizing {
        let counts = Counts::of(reading).with_running_at_most(self.room_in_pods(pods, goal));
        let step = self.step(reading, counts, pods, cold_start, now);
        self.learn(&step, pods, now);
        let items = self.items(reading, &step, now);
        if items == 0 {
            return Sizing { replicas: 0, basis: Basis::NoWork, needed: 0, not_draining: None };
        }

        let (basis, needed) = self.needed(reading, &step, pods, goal, cold_start);
        let is_behind = counts.waiting > 0 || counts.due > 0;
        let (limit, not_draining) = self.limit(pods, goal, cold_start, now);
        let most = if is_behind { limit } else { limit.min(pods.replicas) };
        let jobs_a_pod = if matches!(counts.running, Running::Exactly(_)) { self.pace.concurrency } else { 1.0 };
        let for_items = whole(items as f64 / jobs_a_pod);
        let replicas = needed.min(for_items).min(most).max(1);
        Sizing { replicas, basis, needed, not_draining: not_draining.filter(|_| reading.has_work()) }
    }

    /// How many items the pods can hold with none of them waiting for long. A large prefetch hides a backlog of more.
    fn room_in_pods(&self, pods: Pods, goal: Goal) -> u64 {
        let Some(Learned { pod_rate, job_seconds, .. }) = self.learned() else { return u64::MAX };
        let seconds = 1.5 * job_seconds + goal.max_wait.as_secs_f64() / 8.0;
        whole(f64::from(pods.ready + pods.stopping) * pod_rate * seconds).into()
    }

    fn step(&mut self, reading: &Reading, counts: Counts, pods: Pods, cold_start: ColdStart, now: Instant) -> Step {
        if self.last.is_none() {
            self.working = WorkingPods::found(pods);
            self.mean_busy_pods = pods.ready.into();
        }
        let (then, before) = self.last.replace((now, counts)).unwrap_or((now, counts));
        let working_before = self.working.count();
        let has_passed = pods.ready > 0 && counts.waiting == 0;
        self.working.update(pods, reading.taken || counts.held() > 0 || has_passed, cold_start, now);
        Step {
            seconds: (now - then).as_secs_f64(),
            counts,
            growth: counts.unfinished() as f64 - before.unfinished() as f64,
            finished: reading.finished.map(|finished| finished as f64),
            pods: self.working.count(),
            added_pods: self.working.count().saturating_sub(working_before),
            pods_with_jobs: self.working.count().max(pods.ready + pods.stopping),
        }
    }

    fn learn(&mut self, step: &Step, pods: Pods, now: Instant) {
        self.pace.add(step, pods.replicas, now);
        let busy_pods = step.busy_pods(self.pace.concurrency);
        self.mean_busy_pods += (busy_pods - self.mean_busy_pods) * (step.seconds / 60.0).min(1.0);

        let finished = step.finished.unwrap_or_else(|| {
            let by_pods = self.learned().map_or(0.0, |learned| learned.pod_rate * busy_pods);
            step.seconds * if step.is_exact() { by_pods } else { by_pods.min(UNCOUNTED_SHARE * self.arrivals.rate) }
        });
        self.arrivals.add(finished + step.growth, step.seconds);

        let is_fruitless = step.pods > 0 && step.counts.unfinished() > 0 && step.finished.is_some_and(|it| it <= 0.0);
        self.fruitless_since = self.fruitless_since.or(Some(now)).filter(|_| is_fruitless);
        if step.finished.is_some() && step.counts.waiting > 0 {
            self.uncounted_since = None;
        } else if step.counts.waiting > 0 && step.pods > 0 && self.learned().is_none() {
            self.uncounted_since.get_or_insert(now);
        }
    }

    /// The most items that pods could be busy with.
    fn items(&mut self, reading: &Reading, step: &Step, now: Instant) -> u64 {
        let has_unseen_traffic = step.counts.running == Running::Unseen && step.finished != Some(0.0);
        let unseen = if has_unseen_traffic { step.pods } else { 0 };
        let depth = reading.depth().least().saturating_add(unseen.into());
        let (began, [latest, earlier]) = self.recent_items.get_or_insert((now, [0, 0]));
        if now >= *began + ITEMS_OVER {
            (*began, *earlier, *latest) = (now, *latest, 0);
        }
        *latest = depth.max(*latest);
        (*latest).max(*earlier)
    }

    fn needed(&self, reading: &Reading, step: &Step, pods: Pods, goal: Goal, cold_start: ColdStart) -> (Basis, u32) {
        let max_wait = goal.max_wait.as_secs_f64();
        let oldest_wait = reading.age.value.unwrap_or(reading.age.wait.least()).as_secs_f64();
        let for_running_jobs = whole(step.counts.held() as f64 / self.pace.concurrency).min(pods.replicas);
        let Some(Learned { pod_rate, job_seconds, .. }) = self.learned() else {
            return if step.counts.waiting > 0 && oldest_wait >= max_wait / 4.0 {
                // From the pods that work, so that a cold start does not compound the steps.
                (Basis::Step, step.pods.saturating_mul(2).max(PODS_ON_TRUST).max(pods.replicas))
            } else if reading.age.value.is_none() || self.fruitless_since.is_some() {
                (Basis::BusyPods, pods.replicas)
            } else {
                // The mean is too high where it is not exact, so only a backlog can show that a pod is needed.
                let pods = if step.is_exact() { whole(1.1 * self.mean_busy_pods) } else { step.pods * 3 / 4 };
                (Basis::BusyPods, pods)
            };
        };
        let sum = Sum::of(Facts {
            max_wait,
            cold_start: cold_start.total.as_secs_f64(),
            oldest_wait,
            arrival_rate: self.arrivals.rate,
            pod_rate,
            backlog: step.counts.waiting.saturating_add(step.counts.due) as f64,
            // Those that are starting will be there for a part of the time.
            pods_meanwhile: f64::midpoint(step.pods.into(), pods.replicas.into()),
        });
        // A rate says nothing of the next minute where one job takes longer.
        let least = if job_seconds >= max_wait / 2.0 { for_running_jobs } else { 0 };
        (Basis::Sum(sum), whole(sum.pods()).max(least))
    }

    /// The most replicas that can be of use.
    fn limit(&self, pods: Pods, goal: Goal, cold_start: ColdStart, now: Instant) -> (u32, Option<NotDraining>) {
        let longest_start = LONGEST_START.max(2 * cold_start.total);
        let fruitless_for = self.fruitless_since.filter(|_| self.learned().is_none()).map(|since| now - since);
        // One pod among many that runs out of memory says nothing of a new one.
        if pods.crashing > 0 && pods.crashing >= pods.replicas.div_ceil(2) {
            (pods.replicas, Some(NotDraining::PodsCrashing))
        } else if self.working.starting_since.is_some_and(|since| now >= since + longest_start) {
            (pods.replicas, Some(NotDraining::PodsNotStarting))
        } else if let Some(trial) = &self.pace.trial {
            let cause = if trial.is_stalled() { NotDraining::NothingFinished } else { NotDraining::NoGain };
            (trial.limit(), trial.has_failed.then_some(cause))
        } else if fruitless_for.is_some_and(|time| time > goal.longest_job) {
            (pods.replicas, Some(NotDraining::NothingFinished))
        } else if let Some(time) = fruitless_for.filter(|_| !self.pace.has_finished_an_item) {
            (pods.replicas.max(PODS_ON_TRUST + whole(time.as_secs_f64() / 60.0)), None)
        } else {
            (u32::MAX, None)
        }
    }
}

/// Rounded up. The cast saturates.
fn whole(pods: f64) -> u32 {
    (pods - 1e-9).ceil() as u32
}
