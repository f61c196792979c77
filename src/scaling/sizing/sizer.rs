//! Takes each reading, and says how many replicas are needed.

use std::time::{Duration, Instant};

use queuewake_core::Reading;

use super::arrivals::Arrivals;
use super::pace::{Learned, Pace};
use super::pods::{ColdStart, Pods, WorkingPods};
use super::step::{Counts, Running, Step};
use super::sum::{Facts, Sum};
use super::trial::Trial;

/// Fast jobs make the depth jump from read to read, so the items are the highest of the last one or two such periods.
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
    /// For how long something has been waiting with the present pods.
    backlog_seconds: f64,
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

    pub fn observe(
        &mut self,
        reading: &Reading,
        pods: Pods,
        goal: Goal,
        cold_start: ColdStart,
        now: Instant,
    ) -> Sizing {
        let counts = Counts::of(reading).with_running_at_most(self.room_in_pods(reading, pods, goal));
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
    fn room_in_pods(&self, reading: &Reading, pods: Pods, goal: Goal) -> u64 {
        let pods = pods.ready + pods.stopping;
        let short_wait = goal.max_wait.as_secs_f64() / 8.0;
        let is_slow = self.learned().is_none_or(|learned| learned.pod_rate * short_wait < 1.0);
        match self.learned() {
            // With no limit, a worker holds all that it can get. Long jobs are then taken to run one at a time.
            _ if is_slow && reading.prefetch_limit == Some(u64::MAX) => pods.into(),
            Some(it) => whole(f64::from(pods) * it.pod_rate * (1.5 * it.job_seconds + short_wait)).into(),
            None => u64::MAX,
        }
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
            pods_with_jobs: self.working.count().max(pods.replicas.max(pods.ready) + pods.stopping),
        }
    }

    fn learn(&mut self, step: &Step, pods: Pods, now: Instant) {
        self.pace.add(step, pods.replicas, now);
        self.backlog_seconds =
            if step.counts.waiting > 0 && step.added_pods == 0 { self.backlog_seconds + step.seconds } else { 0.0 };
        let busy_pods = step.busy_pods(self.pace.concurrency);
        // A new pod counts as busy, or the mean would give it up just as it takes its first job.
        self.mean_busy_pods = (self.mean_busy_pods + f64::from(step.added_pods)).min(step.pods.into());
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
            // After a gap, the last period is no longer recent.
            *earlier = if now < *began + ITEMS_OVER + ITEMS_OVER / 2 { *latest } else { 0 };
            (*began, *latest) = (now, 0);
        }
        *latest = depth.max(*latest);
        (*latest).max(*earlier)
    }

    fn needed(&self, reading: &Reading, step: &Step, pods: Pods, goal: Goal, cold_start: ColdStart) -> (Basis, u32) {
        let max_wait = goal.max_wait.as_secs_f64();
        let oldest_wait = reading.age.value.unwrap_or(reading.age.wait.least()).as_secs_f64();
        let Some(Learned { pod_rate, job_seconds, .. }) = self.learned() else {
            // What waits in a prefetch has no age.
            let is_in_prefetch = step.counts.waiting > reading.ready.least();
            let oldest_wait = if is_in_prefetch { self.backlog_seconds } else { oldest_wait };
            return if step.counts.waiting > 0 && oldest_wait >= max_wait / 4.0 {
                // From the pods that work, so that a cold start does not compound the steps.
                (Basis::Step, step.pods.saturating_mul(2).max(PODS_ON_TRUST).max(pods.replicas))
            } else if reading.age.value.is_none() || self.fruitless_since.is_some() {
                (Basis::BusyPods, pods.replicas)
            } else {
                // The mean is too high where it is not exact, so only a backlog can show that a pod is needed.
                let by_mean = if step.is_exact() { whole(1.1 * self.mean_busy_pods) } else { step.pods * 3 / 4 };
                // The mean lags, and leaves out a pod that takes a job before it is Ready.
                let running = if let Running::Exactly(jobs) = step.counts.running { jobs } else { 0 };
                (Basis::BusyPods, by_mean.max(whole(running as f64 / self.pace.concurrency).min(pods.replicas)))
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
        // Behind a job that long, an item would be late, so each needs a place of its own.
        let places = if job_seconds >= max_wait { step.counts.unfinished() } else { 0 };
        let least = whole(places as f64 / self.pace.concurrency);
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
            let cause = if trial.is_stalled { NotDraining::NothingFinished } else { NotDraining::NoGain };
            (trial.limit(), trial.has_failed.then_some(cause))
        } else if fruitless_for.is_some_and(|time| time > goal.longest_job) {
            (pods.replicas, Some(NotDraining::NothingFinished))
        } else if let Some(time) = fruitless_for {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use queuewake_core::Count;

    use super::*;
    use crate::api::Now;
    use crate::scaling::rule::tests::reading;

    const GOAL: Goal = Goal { max_wait: Duration::from_secs(30), longest_job: Duration::from_mins(15) };

    fn observe(sizer: &mut Sizer, reading: &Reading, pods: Pods, second: u64) -> Sizing {
        sizer.observe(reading, pods, GOAL, ColdStart::of(&[]), Now::at(Duration::from_secs(second)).mono)
    }

    fn one_a_second() -> Sizer {
        let learned = Learned { pod_rate: 1.0, job_seconds: 1.0, concurrency: 1.0 };
        Sizer::resume(learned, 0.0, None, Now::at(Duration::ZERO).mono)
    }

    #[test]
    fn crashes_stop_the_rise_only_once_they_are_half_of_the_pods() {
        let [few, half] = [1, 2].map(|crashing| {
            let pods = Pods { replicas: 4, ready: 4 - crashing, stopping: 0, crashing };
            observe(&mut one_a_second(), &reading(900), pods, 0)
        });
        assert!(few.replicas > 4 && few.not_draining.is_none(), "{few:?}");
        assert_eq!((half.replicas, half.not_draining), (4, Some(NotDraining::PodsCrashing)));
    }

    #[test]
    fn pods_that_never_start_stop_the_rise() {
        let (mut sizer, pods) = (one_a_second(), Pods { replicas: 3, ..Pods::default() });
        let [early, late] = [0, 90].map(|second| observe(&mut sizer, &reading(900), pods, second));
        assert!(early.replicas > 3);
        assert_eq!((late.replicas, late.not_draining), (3, Some(NotDraining::PodsNotStarting)));
    }

    #[test]
    fn a_backlog_whose_departures_cannot_be_counted_grows_by_steps_and_says_so() {
        let (mut sizer, pods) = (Sizer::default(), Pods { replicas: 4, ready: 4, ..Pods::default() });
        let sizings: Vec<_> = (0..=60).map(|second| observe(&mut sizer, &reading(900), pods, second)).collect();
        assert!(sizings.iter().all(|sizing| (sizing.replicas, sizing.basis) == (8, Basis::Step)), "{sizings:?}");
        assert!(sizer.cannot_count(Now::at(Duration::from_secs(60)).mono));
    }

    #[test]
    fn new_pods_are_kept_as_they_take_their_first_jobs() {
        let mut sizer = Sizer::default();
        observe(&mut sizer, &reading(0), Pods::default(), 0);
        // A job on its way from the list to its worker is in neither, and passes for one that was finished.
        let steps = [(1, 2, 1, 0), (3, 2, 1, 0), (3, 0, 2, 1), (3, 0, 3, -1)];
        for ((replicas, ready, in_flight, finished), second) in steps.into_iter().zip(1..) {
            let mut reading =
                Reading { in_flight: Count::exactly(in_flight), finished: Some(finished), ..reading(ready) };
            reading.age.value = Some(Duration::ZERO);
            let sizing = observe(&mut sizer, &reading, Pods { replicas, ready: replicas, ..Pods::default() }, second);
            assert!(sizing.replicas >= replicas, "{sizing:?} in second {second}");
        }
    }

    #[test]
    fn pods_that_take_a_job_before_they_are_ready_are_kept() {
        let mut sizer = Sizer::default();
        observe(&mut sizer, &reading(0), Pods::default(), 0);
        let steps = [(1, 1, 2, 1, Some(0)), (3, 1, 2, 1, Some(0)), (3, 1, 0, 3, None), (3, 3, 0, 3, Some(0))];
        for ((replicas, ready_pods, ready, in_flight, finished), second) in steps.into_iter().zip(1..) {
            let mut reading = Reading { in_flight: Count::exactly(in_flight), finished, ..reading(ready) };
            reading.age.value = Some(Duration::ZERO);
            let sizing = observe(&mut sizer, &reading, Pods { replicas, ready: ready_pods, ..Pods::default() }, second);
            assert!(sizing.replicas >= replicas, "{sizing:?} in second {second}");
        }
    }

    proptest! {
        #![proptest_config(queuewake_fuzz::seeded(300))]

        #[test]
        fn any_work_gets_a_pod_and_no_item_gets_two(
            steps in prop::collection::vec(
                (0..40u64, 0..40u64, prop::option::of(-5..2000i64), 0..12u32, 0..12u32, 0..40u64, any::<bool>()),
                1..200,
            ),
        ) {
            let (mut sizer, mut second, mut depths) = (Sizer::default(), 0, Vec::new());
            for (ready, in_flight, finished, replicas, ready_pods, pause, has_prefetch) in steps {
                second += pause;
                let prefetched = has_prefetch.then_some(Count::between(0, in_flight));
                let reading = Reading { in_flight: Count::exactly(in_flight), finished, prefetched, ..reading(ready) };
                let pods = Pods { replicas, ready: ready_pods, ..Pods::default() };
                let asked = u64::from(observe(&mut sizer, &reading, pods, second).replicas);
                depths.push((second, ready + in_flight));
                let items = depths.iter().filter(|(at, _)| second < at + 20).map(|(_, depth)| *depth).max();
                prop_assert!(asked >= (ready + in_flight).min(1) && Some(asked) <= items, "{asked} for {items:?}");
                prop_assert!(sizer.arrival_rate().is_finite());
                prop_assert!(sizer.learned().is_none_or(|it| it.pod_rate.is_normal() && it.job_seconds.is_normal()));
            }
        }
    }
}
