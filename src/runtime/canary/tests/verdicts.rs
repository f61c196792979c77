//! Which verdict a run gets.

use super::*;
use crate::api::CheckResult::{Fail, Unknown};

fn cost() -> Value {
    json!({"podHour": 0.12, "waitMinute": 0.01})
}

#[test]
fn one_short_job_every_ten_minutes_passes_with_its_figures() {
    let baseline = Trial::new(json!({"cost": cost()})).run_for(WARM, DAY);
    let estimate = baseline.status().baseline.unwrap();
    assert_eq!(baseline.outcome(), only(Phase::Baseline, &[]));
    assert_eq!((estimate.replica_hours_per_day, estimate.busy_periods), (Some(24.0), 143));
    assert!((10.4..10.8).contains(&estimate.idle_hours_per_day.unwrap()), "{estimate:?}");

    let running = baseline.run_for(HEALTHY, DAY - HOUR);
    assert_eq!(running.outcome(), only(Phase::Running, &[]));
    let trial = running.run_for(HEALTHY, 2 * HOUR);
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
    let trial = Trial::new(json!({"slo": "30s"})).run_for(Worker { start: 45, ..HEALTHY }, 700);
    assert_eq!((trial.outcome().0, trial.result("OldestAge"), trial.result("ColdStart")), (Phase::Failed, Fail, Fail));
    assert_eq!(trial.status().measures.unwrap().elapsed_seconds, 635.0);
}

#[test]
fn a_slow_start_inside_the_slo_fails_only_at_the_end() {
    let trial = Trial::new(json!({"duration": "2h"})).run_for(Worker { start: 45, ..HEALTHY }, HOUR + 100);
    assert_eq!(trial.outcome(), only(Phase::Running, &[("ColdStart", Fail)]));
    assert_eq!(
        trial.run_for(Worker { start: 45, ..HEALTHY }, HOUR).outcome(),
        only(Phase::Failed, &[("ColdStart", Fail)])
    );
}

#[test]
fn cheaper_but_older_fails() {
    let trial = Trial::new(json!({"slo": "10m", "cost": {"podHour": 0.12}})).run_for(WARM, DAY);
    let trial = trial.run_for(Worker { start: 60, ..HEALTHY }, DAY + HOUR);
    assert_eq!((trial.outcome(), trial.result("Saving")), (only(Phase::Failed, &[("AgeAgainstBaseline", Fail)]), Pass));
}

#[test]
fn sleep_that_costs_more_than_it_saves_fails() {
    let trial =
        Trial::new(json!({"duration": "2h", "cost": {"podHour": 0.01, "waitMinute": 5}})).run_for(HEALTHY, 3 * HOUR);
    assert_eq!(trial.outcome(), only(Phase::Failed, &[("Saving", Fail)]));
}

#[test]
fn an_idle_day_and_a_blind_day_are_inconclusive() {
    let idle = Trial::new(json!({"cost": cost()})).run_for(IDLE, DAY + HOUR);
    let unknown = [("Wakes", Unknown), ("ColdStart", Unknown), ("CleanShutdown", Unknown)];
    assert_eq!(idle.outcome(), only(Phase::Inconclusive, &unknown));

    let half_day = || Trial::new(json!({"cost": cost()})).run_for(HEALTHY, DAY / 2);
    let stale = half_day().run_with(HEALTHY, 2 * HOUR, |it| it.measurement = None).run_for(HEALTHY, DAY / 2);
    let down = half_day().restart_after(2 * HOUR).run_for(HEALTHY, DAY / 2);
    for blind in [stale, down] {
        assert_eq!(blind.outcome(), only(Phase::Inconclusive, &[("Coverage", Unknown)]));
    }
    assert_eq!(half_day().restart_after(HOUR).run_for(HEALTHY, DAY / 2).outcome(), only(Phase::Passed, &[]));
}

#[test]
fn an_estimated_age_passes_on_its_upper_bound_and_fails_on_its_lower() {
    for (low, high, phase) in
        [(10.0, 119.0, Phase::Passed), (10.0, 121.0, Phase::Inconclusive), (121.0, 500.0, Phase::Failed)]
    {
        let estimate = |it: &mut Observation| {
            it.measurement
                .iter_mut()
                .for_each(|measurement| (measurement.age, measurement.waiting) = (Bounds { low, high }, true))
        };
        let trial = Trial::new(json!({"duration": "2h"})).run_for(HEALTHY, HOUR).run_with(HEALTHY, 150, estimate);
        assert_eq!(trial.run_for(HEALTHY, 2 * HOUR).outcome().0, phase);
    }
}

#[test]
fn lost_or_long_ignored_work_fails_at_once() {
    let lost = Trial::new(json!({})).run_for(HEALTHY, 100).run_with(HEALTHY, TICK, |it| it.lost = 1);
    let ignored = |it: &mut Observation| it.measurement.iter_mut().for_each(|measurement| measurement.waiting = true);
    for trial in [lost, Trial::new(json!({})).run_with(IDLE, 140, ignored)] {
        assert_eq!((trial.outcome().0, trial.result("NothingMissed")), (Phase::Failed, Fail));
    }
}

#[test]
fn a_pod_that_is_cut_short_fails_at_once_and_one_that_may_have_been_leaves_the_run_open() {
    let with = |stops| {
        Trial::new(json!({"duration": "2h"})).run_for(HEALTHY, HOUR).run_with(HEALTHY, TICK, move |it| it.stops = stops)
    };
    for stops in [Stops { killed: 1, ..Stops::default() }, Stops { interrupted: 1, ..Stops::default() }] {
        assert_eq!(with(stops).outcome(), only(Phase::Failed, &[("CleanShutdown", Fail)]));
    }
    let unproven = with(Stops { unproven: 1, ..Stops::default() }).run_for(HEALTHY, 2 * HOUR);
    assert_eq!(
        unproven.outcome(),
        only(Phase::Inconclusive, &[("NothingMissed", Unknown), ("CleanShutdown", Unknown)])
    );
    assert!(unproven.status().message.unwrap().starts_with("NothingMissed: running jobs cannot be seen"));
}

#[test]
fn a_pass_says_when_it_rests_on_clean_exits_alone() {
    let unseen = |it: &mut Observation| it.measurement.iter_mut().for_each(|measurement| measurement.is_unseen = true);
    let status = Trial::new(json!({"duration": "2h", "minWakes": 1})).run_with(HEALTHY, 3 * HOUR, unseen).status();
    assert_eq!(status.phase, Some(Phase::Passed));
    assert!(status.message.unwrap().contains("running jobs cannot be seen"));
}

#[test]
fn a_wake_that_sticks_at_the_end_is_waited_for_until_it_fails_the_run() {
    let trial = Trial::new(json!({"duration": "18005s"}))
        .run_for(HEALTHY, 18_000)
        .run_for(Worker { start: 290, ..HEALTHY }, 200);
    assert_eq!(trial.outcome(), only(Phase::Failed, &[("OldestAge", Fail)]));
}

#[test]
fn only_wakes_that_work_caused_are_judged_and_one_that_failed_is_slow() {
    let day = |change: fn(&mut WakeRecord)| {
        Trial::new(json!({"duration": "2h"}))
            .run_with(HEALTHY, 3 * HOUR, |it| it.wakes.iter_mut().for_each(change))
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
            .run_with(HEALTHY, 3 * HOUR, |it| it.wakes.iter_mut().for_each(fail))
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
        let trial = trial.run_with(HEALTHY, HOUR, |it| it.dependency[0] = Some(Ok(0.0)));
        trial.run_with(HEALTHY, seconds, |it| it.dependency[0] = Some(result.map_err(Into::into))).outcome()
    };
    assert_eq!(with(Ok(0.01), 2 * HOUR), only(Phase::Passed, &[]));
    assert_eq!(with(Ok(0.011), TICK), only(Phase::Failed, &[("DependencyErrorRate", Fail)]));
    assert_eq!(with(Err("no data"), 2 * HOUR), only(Phase::Inconclusive, &[("DependencyErrorRate", Unknown)]));
}

#[test]
fn a_baseline_is_skipped_required_or_stated() {
    let result =
        |baseline| Trial::new(json!({"baseline": baseline})).run_for(HEALTHY, HOUR).result("AgeAgainstBaseline");
    let rows = [json!({}), json!({"required": true}), json!({"required": true, "oldestAgeP95": "1s"})];
    assert_eq!(rows.map(result), [Skipped, Unknown, Pass]);
}

#[test]
fn time_that_is_kept_warm_lengthens_the_run_and_so_costs_it_no_wakes() {
    let keep_warm = |observation: &mut Observation| (observation.min_replicas, observation.is_warm) = (Some(0), true);
    let trial = Trial::new(json!({"duration": "6h"})).run_with(WARM, 10 * HOUR, keep_warm).restart_after(0);
    assert_eq!(trial.status().phase, Some(Phase::Running));
    let trial = trial.run_for(HEALTHY, 5 * HOUR);
    assert_eq!(trial.status().phase, Some(Phase::Running));
    assert_eq!(trial.run_for(HEALTHY, 2 * HOUR).status().phase, Some(Phase::Passed));
}
