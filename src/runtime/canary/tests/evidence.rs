//! What the evidence keeps across restarts, new specs and releases.

use super::*;
use crate::api::CheckResult::Unknown;
use crate::runtime::canary::{UNBOUNDED, Unreadable};

#[test]
fn an_age_that_a_new_process_cannot_bound_is_bounded_by_the_evidence() {
    let age = Bounds { low: 3600.0, high: UNBOUNDED };
    let trial = Trial::new(json!({})).run_for(HEALTHY, 595).restart_after(5);
    let trial =
        trial.run_with(HEALTHY, TICK, |it| it.measurement.iter_mut().for_each(|measurement| measurement.age = age));
    assert_eq!(trial.evidence.run.as_ref().unwrap().oldest, Bounds::exactly(20.0));
}

#[test]
fn a_pod_that_stops_during_a_gap_proves_nothing_of_unseen_jobs() {
    let result = |is_unseen| {
        let see = move |it: &mut Observation| {
            it.measurement.iter_mut().for_each(|measurement| measurement.is_unseen = is_unseen)
        };
        Trial::new(json!({}))
            .run_with(HEALTHY, 900, see)
            .restart_after(100)
            .run_with(HEALTHY, 100, see)
            .result("NothingMissed")
    };
    assert_eq!([false, true].map(result), [Pass, Unknown]);
}

#[test]
fn a_restart_cannot_hide_a_slow_wake() {
    let before = || Trial::new(json!({"duration": "2h", "minWakes": 1})).run_for(HEALTHY, 605);
    assert_eq!(before().status().evidence.unwrap().unpack()["run"]["wakes"][0]["outcome"], "InProgress");
    // The next process knows nothing of that wake, and its pod is Ready by then.
    let trial = before().restart_after(100).run_with(HEALTHY, 400, |it| it.wakes.clear()).run_for(HEALTHY, 2 * HOUR);
    assert_eq!(trial.outcome(), only(Phase::Inconclusive, &[("ColdStart", Unknown)]));
}

#[test]
fn a_restart_neither_makes_a_fast_wake_slow_nor_hides_the_last_one() {
    let before = |duration| {
        Trial::new(json!({"duration": duration, "minWakes": 1, "maxBlindPercent": 90})).run_for(HEALTHY, 1205)
    };
    let open = HEALTHY.at(1200).wakes;
    let resumed = |up| {
        let open = open.clone();
        move |it: &mut Observation| (it.wakes, it.wake_is_up) = (open.clone(), up)
    };
    let taken_up =
        before("2h").restart_after(100).run_with(HEALTHY, 10, resumed(None)).run_with(HEALTHY, 10, resumed(Some(true)));
    let too_late =
        before("1210s").restart_after(600).run_with(HEALTHY, TICK, |it| (it.measurement, it.wakes) = (None, vec![]));
    for trial in [taken_up.run_for(HEALTHY, 2 * HOUR), too_late] {
        assert_eq!(trial.outcome(), only(Phase::Inconclusive, &[("ColdStart", Unknown)]));
    }
}

#[test]
fn another_target_or_signal_starts_the_run_again() {
    let trial = Trial::new(json!({}))
        .run_for(HEALTHY, HOUR)
        .run_with(HEALTHY, 105, |it| it.target_and_signals = "other".into());
    assert_eq!(trial.status().measures.unwrap().elapsed_seconds, 100.0);
}

#[test]
fn a_new_spec_starts_a_new_run_on_the_same_baseline_and_a_rollback_keeps_only_a_verdict() {
    let mut trial =
        Trial::new(json!({"slo": "30s"})).run_for(WARM, HOUR).run_for(Worker { start: 45, ..HEALTHY }, HOUR);
    let baseline = trial.status().baseline;
    trial.generation += 1;
    let trial = trial.run_for(HEALTHY, 100);
    assert_eq!((trial.outcome().0, trial.status().baseline), (Phase::Running, baseline));
    let void = trial.run_for(WARM, 500);
    assert_eq!(void.outcome().0, Phase::Baseline);
    assert_eq!(void.run_for(Worker { start: 45, ..HEALTHY }, HOUR).run_for(WARM, 100).outcome().0, Phase::Failed);
}

#[test]
fn the_baseline_rolls_and_the_evidence_stays_small() {
    let mut random = fastrand::Rng::with_seed(queuewake_fuzz::seed());
    let mut vary = |it: &mut Observation| {
        let age = Bounds::exactly(1.001f64.powi(random.i32(0..11_000)));
        it.measurement.iter_mut().for_each(|measurement| (measurement.age, measurement.waiting) = (age, true));
    };
    let trial = Trial::new(json!({"slo": "24h", "duration": "8760h", "baseline": {"window": "14h"}}));
    let trial = trial.run_with(Worker { period: 20, job: 5, ..WARM }, 30 * HOUR, &mut vary);
    assert!((13 * HOUR..=14 * HOUR).contains(&(trial.status().baseline.unwrap().observed_seconds as u64)));
    let status = trial.run_with(Worker { period: 350, ..HEALTHY }, DAY, &mut vary).status();
    assert!(status.measures.as_ref().unwrap().wakes > 200);
    let bytes = serde_json::to_string(&status).unwrap().len();
    assert!(bytes < 200_000, "{bytes}");
}

/// The fixture is what a release has stored. It is never rewritten: a new version gets a new file.
#[test]
fn stored_evidence_opens_whole_and_a_newer_form_is_left_alone() {
    let mut stored: Value = serde_json::from_str(include_str!("../evidence-v1.json")).unwrap();
    let evidence = Evidence::open(&stored).unwrap();
    assert_eq!(serde_json::to_value(&evidence).unwrap(), stored);
    let trial = Trial { evidence, second: 2 * HOUR + 5, ..Trial::new(json!({"duration": "2h"})) };
    assert_eq!(trial.run_for(HEALTHY, 2 * HOUR).outcome(), only(Phase::Passed, &[]));

    stored["version"] = json!(2);
    assert_eq!(Evidence::open(&stored), Err(Unreadable::Newer(2)));
    assert_eq!(Evidence::open(&json!({"version": 1})), Err(Unreadable::Damaged));
}
