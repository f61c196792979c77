//! The evaluator on simulated days.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::evidence::{Evidence, Unreadable};
use super::observation::{Observation, Sight};
use super::spread::{Bounds, UNBOUNDED};
use super::stops::Stops;
use super::verdict;
use crate::api::CheckResult::{self, Fail, Pass, Skipped, Unknown};
use crate::api::{CanaryPolicySpec, CanaryPolicyStatus, Conditions, Now, Phase, WakeRecord};

const TICK: u64 = 5;
const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

/// A worker that gets one job in each period, and sleeps after five quiet minutes if it may.
#[derive(Clone, Copy)]
struct Worker {
    period: u64,
    job: u64,
    start: u64,
    may_sleep: bool,
}

const HEALTHY: Worker = Worker { period: 600, job: 30, start: 5, may_sleep: true };
const WARM: Worker = Worker { may_sleep: false, ..HEALTHY };
const IDLE: Worker = Worker { period: u64::MAX, ..HEALTHY };

fn time(second: u64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_secs(second as i64)
}

impl Worker {
    /// The first job comes one period after second 0.
    fn at(self, second: u64) -> Observation {
        let (since_job, has_job) = (second % self.period, second >= self.period);
        let start = if self.may_sleep { self.start } else { 0 };
        let (waiting, busy) = (has_job && since_job < start, has_job && since_job < start + self.job);
        let replicas = u32::from(!self.may_sleep || (has_job && since_job < start + self.job + 300));
        let age = if waiting { since_job as f64 } else { 0.0 };
        let wake = json!({
            "hpa": "orders", "trigger": "Direct", "summary": "", "raisedAt": time(second - since_job),
            "outcome": if waiting { "InProgress" } else { "Completed" },
            "wakeLatencySeconds": 0.02, "sleptSeconds": self.period.saturating_sub(start + self.job + 300),
            "coldStartSeconds": if waiting { None } else { Some(start) },
        });
        let sight = Sight {
            replicas,
            scaled_to_zero: replicas == 0,
            depth: busy.into(),
            waiting,
            busy,
            finished: Some((has_job && since_job == start + self.job).into()),
            is_unseen: false,
            age: Bounds { low: age, high: age + TICK as f64 },
            sleeps_after: 300.0,
        };
        let wakes = (has_job && self.may_sleep).then(|| serde_json::from_value::<WakeRecord>(wake).unwrap());
        let has_just_slept = has_job && self.may_sleep && since_job == start + self.job + 300;
        let min_replicas = Some(u32::from(!self.may_sleep));
        Observation {
            at: time(second),
            min_replicas,
            replicas: Some(replicas),
            stops: Stops { harmless: has_just_slept.into(), ..Stops::default() },
            sight: Some(sight),
            wake_is_up: waiting.then_some(false),
            wakes: wakes.into_iter().collect(),
            ..Default::default()
        }
    }
}

struct Trial {
    spec: CanaryPolicySpec,
    generation: i64,
    evidence: Evidence,
    second: u64,
}

impl Trial {
    fn new(more: Value) -> Self {
        let mut spec = json!({"hpa": "orders", "slo": "2m"});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Self {
            spec: serde_json::from_value(spec).unwrap(),
            generation: 1,
            evidence: Evidence::new("orders"),
            second: 0,
        }
    }

    fn live(self, worker: Worker, seconds: u64) -> Self {
        self.live_with(worker, seconds, |_| {})
    }

    fn live_with(mut self, worker: Worker, seconds: u64, mut change: impl FnMut(&mut Observation)) -> Self {
        for _ in 0..seconds / TICK {
            let mut observation = worker.at(self.second);
            change(&mut observation);
            self.evidence.observe(&self.spec, self.generation, observation);
            self.second += TICK;
        }
        self
    }

    /// Only what was stored is left when the next process starts, this much later.
    fn killed_for(mut self, seconds: u64) -> Self {
        self.evidence = Evidence::open(&self.status().evidence.unwrap()).unwrap();
        self.second += seconds;
        self
    }

    fn status(&self) -> CanaryPolicyStatus {
        let make = Conditions { before: &[], generation: self.generation, now: Now::at(Default::default()) };
        verdict::status(&self.spec, &self.evidence, None, &make)
    }

    fn result(&self, name: &str) -> CheckResult {
        self.status().checks.iter().find(|check| check.name == name).unwrap().result
    }

    /// The phase, and the checks that neither passed nor were skipped.
    fn outcome(&self) -> (Phase, Vec<(String, CheckResult)>) {
        let status = self.status();
        let others = status.checks.into_iter().filter(|check| !matches!(check.result, Pass | Skipped));
        (status.phase.unwrap(), others.map(|check| (check.name, check.result)).collect())
    }
}

fn only(phase: Phase, checks: &[(&str, CheckResult)]) -> (Phase, Vec<(String, CheckResult)>) {
    (phase, checks.iter().map(|(name, result)| ((*name).to_owned(), *result)).collect())
}

const COST: fn() -> Value = || json!({"podHour": 0.12, "waitMinute": 0.01});

#[test]
fn one_short_job_every_ten_minutes_passes_with_its_figures() {
    let baseline = Trial::new(json!({"cost": COST()})).live(WARM, DAY);
    let estimate = baseline.status().baseline.unwrap();
    assert_eq!(baseline.outcome(), only(Phase::Baseline, &[]));
    assert_eq!((estimate.replica_hours_per_day, estimate.busy_periods), (Some(24.0), 143));
    assert!((10.4..10.8).contains(&estimate.idle_hours_per_day.unwrap()), "{estimate:?}");

    let running = baseline.live(HEALTHY, DAY - HOUR);
    assert_eq!(running.outcome(), only(Phase::Running, &[]));
    let trial = running.live(HEALTHY, 2 * HOUR);
    assert_eq!(trial.outcome(), only(Phase::Passed, &[]));
    let (status, measures) = (trial.status(), trial.status().measures.unwrap());
    assert!(status.message.unwrap().ends_with("(skipped: DependencyErrorRate, DependencySaturation)"));
    assert_eq!((measures.wakes, measures.short_sleeps, measures.slo_left_seconds), (145, 0, Some(115.0)));
    assert_eq!((measures.idle_seconds, measures.replica_hours), (144.0 * 265.0, 13.4));
    assert_eq!(measures.saving, Some(1.151));
    assert_eq!(measures.drained_per_second, Some(0.02857));
}

#[test]
fn a_start_longer_than_the_slo_fails_at_once() {
    let trial = Trial::new(json!({"slo": "30s"})).live(Worker { start: 45, ..HEALTHY }, 700);
    assert_eq!((trial.outcome().0, trial.result("OldestAge"), trial.result("ColdStart")), (Phase::Failed, Fail, Fail));
    assert_eq!(trial.status().measures.unwrap().elapsed_seconds, 635.0);
}

#[test]
fn a_slow_start_inside_the_slo_fails_only_at_the_end() {
    let trial = Trial::new(json!({"duration": "2h"})).live(Worker { start: 45, ..HEALTHY }, HOUR + 100);
    assert_eq!(trial.outcome(), only(Phase::Running, &[("ColdStart", Fail)]));
    assert_eq!(
        trial.live(Worker { start: 45, ..HEALTHY }, HOUR).outcome(),
        only(Phase::Failed, &[("ColdStart", Fail)])
    );
}

#[test]
fn cheaper_but_older_fails() {
    let trial = Trial::new(json!({"slo": "10m", "cost": {"podHour": 0.12}})).live(WARM, DAY);
    let trial = trial.live(Worker { start: 60, ..HEALTHY }, DAY + HOUR);
    assert_eq!((trial.outcome(), trial.result("Saving")), (only(Phase::Failed, &[("AgeAgainstBaseline", Fail)]), Pass));
}

#[test]
fn sleep_that_costs_more_than_it_saves_fails() {
    let trial =
        Trial::new(json!({"duration": "2h", "cost": {"podHour": 0.01, "waitMinute": 5}})).live(HEALTHY, 3 * HOUR);
    assert_eq!(trial.outcome(), only(Phase::Failed, &[("Saving", Fail)]));
}

#[test]
fn an_idle_day_and_a_blind_day_are_inconclusive() {
    let idle = Trial::new(json!({"cost": COST()})).live(IDLE, DAY + HOUR);
    let unknown = [("Wakes", Unknown), ("ColdStart", Unknown), ("CleanShutdown", Unknown)];
    assert_eq!(idle.outcome(), only(Phase::Inconclusive, &unknown));

    let half_day = || Trial::new(json!({"cost": COST()})).live(HEALTHY, DAY / 2);
    let stale = half_day().live_with(HEALTHY, 2 * HOUR, |it| it.sight = None).live(HEALTHY, DAY / 2);
    let down = half_day().killed_for(2 * HOUR).live(HEALTHY, DAY / 2);
    for blind in [stale, down] {
        assert_eq!(blind.outcome(), only(Phase::Inconclusive, &[("Coverage", Unknown)]));
    }
    assert_eq!(half_day().killed_for(HOUR).live(HEALTHY, DAY / 2).outcome(), only(Phase::Passed, &[]));
}

#[test]
fn an_estimated_age_passes_on_its_upper_bound_and_fails_on_its_lower() {
    for (low, high, phase) in
        [(10.0, 119.0, Phase::Passed), (10.0, 121.0, Phase::Inconclusive), (121.0, 500.0, Phase::Failed)]
    {
        let estimate = |it: &mut Observation| {
            it.sight.iter_mut().for_each(|sight| (sight.age, sight.waiting) = (Bounds { low, high }, true))
        };
        let trial = Trial::new(json!({"duration": "2h"})).live(HEALTHY, HOUR).live_with(HEALTHY, 150, estimate);
        assert_eq!(trial.live(HEALTHY, 2 * HOUR).outcome().0, phase);
    }
}

#[test]
fn an_age_that_a_new_process_cannot_bound_is_bounded_by_the_evidence() {
    let age = Bounds { low: 3600.0, high: UNBOUNDED };
    let trial = Trial::new(json!({})).live(HEALTHY, 595).killed_for(5);
    let trial = trial.live_with(HEALTHY, TICK, |it| it.sight.iter_mut().for_each(|sight| sight.age = age));
    assert_eq!(trial.evidence.run.as_ref().unwrap().oldest, Bounds::exactly(20.0));
}

#[test]
fn lost_or_long_ignored_work_fails_at_once() {
    let lost = Trial::new(json!({})).live(HEALTHY, 100).live_with(HEALTHY, TICK, |it| it.lost = 1);
    let ignored = |it: &mut Observation| it.sight.iter_mut().for_each(|sight| sight.waiting = true);
    for trial in [lost, Trial::new(json!({})).live_with(IDLE, 140, ignored)] {
        assert_eq!((trial.outcome().0, trial.result("NothingMissed")), (Phase::Failed, Fail));
    }
}

#[test]
fn a_pod_that_is_cut_short_fails_at_once_and_one_that_may_have_been_leaves_the_run_open() {
    let with = |stops| {
        Trial::new(json!({"duration": "2h"})).live(HEALTHY, HOUR).live_with(HEALTHY, TICK, move |it| it.stops = stops)
    };
    for stops in [Stops { killed: 1, ..Stops::default() }, Stops { interrupted: 1, ..Stops::default() }] {
        assert_eq!(with(stops).outcome(), only(Phase::Failed, &[("CleanShutdown", Fail)]));
    }
    let unproven = with(Stops { unproven: 1, ..Stops::default() }).live(HEALTHY, 2 * HOUR);
    assert_eq!(
        unproven.outcome(),
        only(Phase::Inconclusive, &[("NothingMissed", Unknown), ("CleanShutdown", Unknown)])
    );
    assert!(unproven.status().message.unwrap().starts_with("NothingMissed: running jobs cannot be seen"));
}

#[test]
fn a_pass_says_when_it_rests_on_clean_exits_alone() {
    let unseen = |it: &mut Observation| it.sight.iter_mut().for_each(|sight| sight.is_unseen = true);
    let status = Trial::new(json!({"duration": "2h", "minWakes": 1})).live_with(HEALTHY, 3 * HOUR, unseen).status();
    assert_eq!(status.phase, Some(Phase::Passed));
    assert!(status.message.unwrap().contains("running jobs cannot be seen"));
}

#[test]
fn a_pod_that_stops_during_a_gap_proves_nothing_of_unseen_jobs() {
    let result = |is_unseen| {
        let see = move |it: &mut Observation| it.sight.iter_mut().for_each(|sight| sight.is_unseen = is_unseen);
        Trial::new(json!({}))
            .live_with(HEALTHY, 900, see)
            .killed_for(100)
            .live_with(HEALTHY, 100, see)
            .result("NothingMissed")
    };
    assert_eq!([false, true].map(result), [Pass, Unknown]);
}

#[test]
fn a_kill_cannot_hide_a_slow_wake() {
    let before = || Trial::new(json!({"duration": "2h", "minWakes": 1})).live(HEALTHY, 605);
    assert_eq!(before().status().evidence.unwrap()["run"]["wakes"][0]["outcome"], "InProgress");
    // The next process knows nothing of that wake, and its pod is Ready by then.
    let trial = before().killed_for(100).live_with(HEALTHY, 400, |it| it.wakes.clear()).live(HEALTHY, 2 * HOUR);
    assert_eq!(trial.outcome(), only(Phase::Inconclusive, &[("ColdStart", Unknown)]));
}

#[test]
fn a_kill_neither_makes_a_fast_wake_slow_nor_hides_the_last_one() {
    let before =
        |duration| Trial::new(json!({"duration": duration, "minWakes": 1, "maxBlindPercent": 90})).live(HEALTHY, 1205);
    let open = HEALTHY.at(1200).wakes;
    let resumed = |up| {
        let open = open.clone();
        move |it: &mut Observation| (it.wakes, it.wake_is_up) = (open.clone(), up)
    };
    let taken_up =
        before("2h").killed_for(100).live_with(HEALTHY, 10, resumed(None)).live_with(HEALTHY, 10, resumed(Some(true)));
    let too_late = before("1210s").killed_for(600).live_with(HEALTHY, TICK, |it| (it.sight, it.wakes) = (None, vec![]));
    for trial in [taken_up.live(HEALTHY, 2 * HOUR), too_late] {
        assert_eq!(trial.outcome(), only(Phase::Inconclusive, &[("ColdStart", Unknown)]));
    }
}

#[test]
fn a_wake_that_sticks_at_the_end_is_waited_for_until_it_fails_the_run() {
    let trial =
        Trial::new(json!({"duration": "18005s"})).live(HEALTHY, 18_000).live(Worker { start: 290, ..HEALTHY }, 200);
    assert_eq!(trial.outcome(), only(Phase::Failed, &[("OldestAge", Fail)]));
}

#[test]
fn another_target_or_signal_starts_the_run_again() {
    let trial = Trial::new(json!({})).live(HEALTHY, HOUR).live_with(HEALTHY, 105, |it| it.subject = "other".into());
    assert_eq!(trial.status().measures.unwrap().elapsed_seconds, 100.0);
}

#[test]
fn only_wakes_that_work_caused_are_judged_and_one_that_failed_is_slow() {
    let day = |change: fn(&mut WakeRecord)| {
        Trial::new(json!({"duration": "2h"}))
            .live_with(HEALTHY, 3 * HOUR, |it| it.wakes.iter_mut().for_each(change))
            .outcome()
    };
    let none = only(Phase::Inconclusive, &[("Wakes", Unknown), ("ColdStart", Unknown)]);
    assert_eq!(day(|wake| wake.wake_latency_seconds = None), none);
    assert_eq!(day(|wake| wake.trigger = crate::api::Trigger::Other), none);
    let abandoned = day(|wake| (wake.outcome, wake.cold_start_seconds) = (crate::api::WakeOutcome::Abandoned, None));
    assert_eq!(abandoned, only(Phase::Failed, &[("ColdStart", Fail)]));
}

#[test]
fn a_wake_that_failed_passes_no_limit_however_long() {
    let fail = |wake: &mut WakeRecord| {
        (wake.outcome, wake.cold_start_seconds) = (crate::api::WakeOutcome::Abandoned, None);
    };
    let trial = |slo| {
        Trial::new(json!({"duration": "2h", "slo": slo}))
            .live_with(HEALTHY, 3 * HOUR, |it| it.wakes.iter_mut().for_each(fail))
    };
    let slo_left = |slo| trial(slo).status().measures.unwrap().slo_left_seconds;
    assert_eq!(trial("2h").result("ColdStart"), Unknown);
    assert_eq!((slo_left("2h"), slo_left("10m")), (None, Some(-300.0)));
}

#[test]
fn a_dependency_fails_at_once_and_is_unknown_without_results() {
    let dependency = json!({"prometheusUrl": "http://p", "errorRate": {"query": "q", "max": 0.01}});
    let with = |result: Result<f64, &str>, seconds| {
        let trial = Trial::new(json!({"duration": "2h", "dependency": dependency}));
        let trial = trial.live_with(HEALTHY, HOUR, |it| it.dependency[0] = Some(Ok(0.0)));
        trial.live_with(HEALTHY, seconds, |it| it.dependency[0] = Some(result.map_err(Into::into))).outcome()
    };
    assert_eq!(with(Ok(0.01), 2 * HOUR), only(Phase::Passed, &[]));
    assert_eq!(with(Ok(0.011), TICK), only(Phase::Failed, &[("DependencyErrorRate", Fail)]));
    assert_eq!(with(Err("no data"), 2 * HOUR), only(Phase::Inconclusive, &[("DependencyErrorRate", Unknown)]));
}

#[test]
fn a_baseline_is_skipped_required_or_stated() {
    let result = |baseline| Trial::new(json!({"baseline": baseline})).live(HEALTHY, HOUR).result("AgeAgainstBaseline");
    let rows = [json!({}), json!({"required": true}), json!({"required": true, "oldestAgeP95": "1s"})];
    assert_eq!(rows.map(result), [Skipped, Unknown, Pass]);
}

#[test]
fn a_new_spec_starts_a_new_run_on_the_same_baseline_and_a_rollback_keeps_only_a_verdict() {
    let mut trial = Trial::new(json!({"slo": "30s"})).live(WARM, HOUR).live(Worker { start: 45, ..HEALTHY }, HOUR);
    let baseline = trial.status().baseline;
    trial.generation += 1;
    let trial = trial.live(HEALTHY, 100);
    assert_eq!((trial.outcome().0, trial.status().baseline), (Phase::Running, baseline));
    let void = trial.live(WARM, 500);
    assert_eq!(void.outcome().0, Phase::Baseline);
    assert_eq!(void.live(Worker { start: 45, ..HEALTHY }, HOUR).live(WARM, 100).outcome().0, Phase::Failed);
}

#[test]
fn the_baseline_rolls_and_the_evidence_stays_small() {
    let mut random = fastrand::Rng::with_seed(queuewake_fuzz::seed());
    let mut vary = |it: &mut Observation| {
        let age = Bounds::exactly(1.001f64.powi(random.i32(0..11_000)));
        it.sight.iter_mut().for_each(|sight| (sight.age, sight.waiting) = (age, true));
    };
    let trial = Trial::new(json!({"slo": "24h", "duration": "8760h", "baseline": {"window": "14h"}}));
    let trial = trial.live_with(Worker { period: 20, job: 5, ..WARM }, 30 * HOUR, &mut vary);
    assert!((13 * HOUR..=14 * HOUR).contains(&(trial.status().baseline.unwrap().observed_seconds as u64)));
    let status = trial.live_with(Worker { period: 350, ..HEALTHY }, DAY, &mut vary).status();
    assert!(status.measures.as_ref().unwrap().wakes > 200);
    let bytes = serde_json::to_string(&status).unwrap().len();
    assert!(bytes < 200_000, "{bytes}");
}

/// The fixture is what a release has stored. It is never rewritten: a new version gets a new file.
#[test]
fn stored_evidence_opens_whole_and_a_newer_form_is_left_alone() {
    let mut stored: Value = serde_json::from_str(include_str!("evidence-v1.json")).unwrap();
    let evidence = Evidence::open(&stored).unwrap();
    assert_eq!(serde_json::to_value(&evidence).unwrap(), stored);
    let trial = Trial { evidence, second: 2 * HOUR + 5, ..Trial::new(json!({"duration": "2h"})) };
    assert_eq!(trial.live(HEALTHY, 2 * HOUR).outcome(), only(Phase::Passed, &[]));

    stored["version"] = json!(2);
    assert_eq!(Evidence::open(&stored), Err(Unreadable::Newer(2)));
    assert_eq!(Evidence::open(&json!({"version": 1})), Err(Unreadable::Damaged));
}
