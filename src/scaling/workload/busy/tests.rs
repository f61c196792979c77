use queuewake_core::{Holder, Holders};

use super::*;
use crate::api::Now;
use crate::scaling::workload::{Blindness, RunningJobs};

const GRACE: Duration = Duration::from_secs(30);
const PODS: [&str; 4] = ["a", "b", "c", "d"];

fn at(second: u64) -> std::time::Instant {
    Now::at(Duration::from_secs(10_000 + second)).mono
}

fn jobs() -> RunningJobs {
    let mut jobs = RunningJobs::default();
    jobs.protected_for = Duration::from_hours(1);
    jobs
}

/// Each holder is a name, and the second in which its job began.
fn read(jobs: &mut RunningJobs, holders: &[(&str, u64)], second: u64) {
    let holder = |&(name, began): &(&str, u64)| Holder {
        name: name.into(),
        job: began,
        busy_for: Duration::from_secs(second - began),
        lag: Duration::ZERO,
    };
    let pod_of = |name: &str| PODS.into_iter().find(|pod| *pod == name);
    jobs.read(&Holders::Found(holders.iter().map(holder).collect()), pod_of, at(second));
}

fn stake_of_a(jobs: &mut RunningJobs, began: u64, second: u64) -> Option<Stake> {
    read(jobs, &[("a", began)], second);
    jobs.stake("a", GRACE, at(second))
}

/// Pods `b` and `c` are at risk.
fn plan(orders: [StopOrder; 4], unready: &str) -> BusyPods {
    let mut members = Members::default();
    for (name, order) in PODS.into_iter().zip(orders) {
        members.insert(name, Some(Member { order, grace_period: GRACE, is_ready: name != unready }), [].iter());
    }
    BusyPods::of(&members, |pod, _| ["b", "c"].contains(&pod).then_some(Stake::AtRisk))
}

#[test]
fn every_replica_is_kept_until_the_busy_pods_are_marked_and_then_only_those() {
    let unmarked = plan([Some(BUSY_COST), None, None, None].map(StopOrder::Cost), "");
    assert_eq!((unmarked.replicas_kept, unmarked.replicas_kept_once_marked), (4, 2));
    assert_eq!(
        unmarked.marks,
        [("a".into(), None), ("b".into(), Some(AT_RISK_COST)), ("c".into(), Some(AT_RISK_COST))]
    );

    let marked = [None, Some(AT_RISK_COST), Some(AT_RISK_COST), None].map(StopOrder::Cost);
    assert_eq!(plan(marked, ""), BusyPods { replicas_kept: 2, replicas_kept_once_marked: 2, marks: Vec::new() });
    assert_eq!(plan(marked, "b").replicas_kept, 4, "a pod that is not Ready goes first, whatever its cost");
}

#[test]
fn a_cost_that_someone_else_set_is_left_and_allowed_for() {
    let above_ours = plan([Some(i32::MAX), None, None, Some(7)].map(StopOrder::Cost), "");
    assert_eq!((above_ours.replicas_kept_once_marked, above_ours.marks.len()), (3, 2));
    let on_a_busy_pod = plan([None, Some(-5), None, None].map(StopOrder::Cost), "");
    assert_eq!((on_a_busy_pod.replicas_kept_once_marked, on_a_busy_pod.marks.len()), (4, 1));
}

#[test]
fn a_stateful_set_is_kept_up_to_its_highest_busy_ordinal_and_an_unknown_kind_whole() {
    let ordinals = plan([0, 1, 2, 3].map(StopOrder::Ordinal), "");
    assert_eq!((ordinals.replicas_kept, ordinals.marks.len()), (3, 0));
    assert_eq!(plan([StopOrder::Unknown; 4], "").replicas_kept, u32::MAX);
}

#[test]
fn the_chart_lets_queuewake_set_these_costs() {
    let policy = include_str!("../../../../deploy/helm/queuewake/templates/admission-policy.yaml");
    assert!(policy.contains(&format!("['', '{BUSY_COST}', '{AT_RISK_COST}']")));
}

#[test]
fn a_first_job_is_at_risk_from_five_seconds_until_it_is_taken_to_hang() {
    let mut jobs = jobs();
    let stakes = [4, 5, 3599, 3600].map(|second| stake_of_a(&mut jobs, 0, second));
    assert_eq!(stakes, [None, Some(Stake::AtRisk), Some(Stake::AtRisk), None]);
    jobs.protected_for = Duration::ZERO;
    assert_eq!(stake_of_a(&mut jobs, 3600, 3700), None);
}

#[test]
fn a_job_is_taken_to_be_like_those_before_it() {
    let mut jobs = jobs();
    stake_of_a(&mut jobs, 0, 15);
    let after_a_job_within_the_grace_period = [17, 26, 36].map(|second| stake_of_a(&mut jobs, 16, second));
    assert_eq!(after_a_job_within_the_grace_period, [None, Some(Stake::Busy), Some(Stake::AtRisk)]);
    stake_of_a(&mut jobs, 16, 100);
    assert_eq!(stake_of_a(&mut jobs, 101, 101), Some(Stake::AtRisk), "after a long job");
    assert_eq!(stake_of_a(&mut jobs, 102, 102), None, "after a short one");
    assert_eq!(stake_of_a(&mut jobs, 102, 107), Some(Stake::AtRisk), "within an hour of a long one");
}

#[test]
fn a_holder_that_is_no_pod_is_named_and_protects_none() {
    let mut jobs = jobs();
    read(&mut jobs, &[("10.9.9.9", 0)], 10);
    assert_eq!(jobs.blindness, None);
    read(&mut jobs, &[("10.9.9.9", 0)], 30);
    read(&mut jobs, &[], 31);
    assert_eq!((&jobs.blindness, jobs.is_empty()), (&Some(Blindness::NotJoined("10.9.9.9".into())), true));
    read(&mut jobs, &[("a", 32)], 32);
    assert_eq!(jobs.blindness, None);
}

#[test]
fn a_job_that_a_deleted_pod_left_behind_is_no_stranger() {
    let mut jobs = jobs();
    read(&mut jobs, &[("a", 0)], 10);
    [11, 100].into_iter().for_each(|second| read(&mut jobs, &[("gone", 0)], second));
    assert_eq!((&jobs.blindness, jobs.is_empty()), (&None, true));
}

#[test]
fn a_watched_age_survives_a_restart_and_a_late_report_proves_less() {
    let holders = Holders::Found(vec![Holder { name: "a".into(), job: 1, busy_for: Duration::ZERO, lag: GRACE }]);
    let mut resumed = RunningJobs::resume([("a".to_owned(), at(0))].into_iter());
    resumed.protected_for = Duration::from_hours(1);
    for (jobs, stake) in [(&mut resumed, Some(Stake::AtRisk)), (&mut jobs(), None)] {
        [100, 120].into_iter().for_each(|second| jobs.read(&holders, |_| Some("a"), at(second)));
        assert_eq!(jobs.stake("a", GRACE, at(120)), stake);
    }
}
