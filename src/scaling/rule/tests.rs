//! The rule, case by case.

use std::time::Duration;

use queuewake_core::{Age, Count, ErrorKind, History, Presence, QueueSample, ReadError, Reading, Sample};

use super::refusal::Withheld;
use super::*;
use crate::api::{Metric, Milli, Now, Pin, State, WhenMissing, WhenStale};
use crate::scaling::Target;

pub(super) fn at(seconds: u64) -> Now {
    Now::at(Duration::from_secs(seconds))
}

pub(super) fn refused() -> ReadError {
    ReadError::new(ErrorKind::Connection, "connection refused")
}

const DEFAULTS: Policy = Policy {
    max_sample_age: Duration::from_secs(60),
    recovery: Duration::from_secs(300),
    linger: None,
    when_stale: WhenStale::Hold,
    pin: None,
};

/// A complete reading, with an age of two seconds for each item.
pub fn reading(depth: u64) -> Reading {
    let age = Age::exact(Duration::from_secs(depth * 2));
    Reading { ready: Count::exactly(depth), in_flight: Count::ZERO, due: Count::ZERO, age, ..Reading::default() }
}

pub(super) fn lower_bound(depth: u64) -> Reading {
    Reading { ready: Count::read(depth, false), ..reading(depth) }
}

pub(super) fn unseen(depth: u64) -> Reading {
    Reading { in_flight: Count::UNSEEN, ..reading(depth) }
}

fn take(rule: &mut Rule, reading: &Reading, second: u64) {
    rule.read(reading, at(second).mono, at(second).mono);
}

fn read(rule: &mut Rule, depth: u64, second: u64) {
    take(rule, &reading(depth), second);
}

fn fresh(policy: Policy, depth: u64) -> Rule {
    let mut rule = Rule::new(policy, at(0).mono);
    read(&mut rule, depth, 0);
    rule
}

fn stale(policy: Policy) -> Rule {
    let mut rule = fresh(policy, 0);
    rule.fail(refused(), at(0).mono);
    rule
}

/// Blind for the first 40 s, then reading `depth`.
fn recovering(depth: u64) -> Rule {
    let mut rule = stale(DEFAULTS);
    read(&mut rule, depth, 40);
    rule
}

fn hpa(replicas: u32) -> Reader<'static> {
    Reader {
        hpa: "worker",
        target: Target::AverageValue(Milli::count(10)),
        min_replicas: 0,
        replicas: Some(replicas),
        working_pods: replicas,
        woken: false,
        kept_awake: false,
    }
}

fn served(rules: &[&Rule], metric: Metric, readers: &[Reader], second: u64) -> Result<Vec<u64>, Withheld> {
    let signals: Vec<_> = ["a", "b", "c"].into_iter().zip(rules.iter().copied()).collect();
    Ok(answer(&signals, metric, readers, at(second))?.iter().map(|item| item.value.whole()).collect())
}

fn depth(rule: &Rule, replicas: u32, second: u64) -> Option<u64> {
    served(&[rule], Metric::Depth, &[hpa(replicas)], second).ok().map(|items| items[0])
}

#[test]
fn no_read_a_failed_read_and_an_old_read_are_all_withheld_with_their_cause() {
    let rows = [
        (Rule::new(DEFAULTS, at(0).mono), "it has not been read yet"),
        (stale(DEFAULTS), "connection refused"),
        (fresh(DEFAULTS, 0), "its last good reading is older than maxSampleAge"),
    ];
    for (rule, cause) in rows {
        let withheld = Withheld::Stale { signal: "a".into(), cause: cause.into() };
        assert_eq!(served(&[&rule], Metric::Depth, &[hpa(3)], 61), Err(withheld));
    }
}

#[test]
fn a_hold_withholds_only_what_would_lower_replicas() {
    assert_eq!(depth(&recovering(40), 5, 41), None);
    assert_eq!(depth(&recovering(41), 5, 41), Some(41));
    assert_eq!(depth(&recovering(0), 0, 41), Some(0));
    let at_its_minimum = Reader { min_replicas: 2, ..hpa(2) };
    assert_eq!(served(&[&recovering(0)], Metric::Depth, &[at_its_minimum], 41), Ok(vec![0]));
}

#[test]
fn a_hold_keeps_the_replicas_that_its_peak_may_have_added_unseen_but_never_delays_more() {
    let after_a_peak_of_50 = |now| {
        let mut rule = recovering(50);
        read(&mut rule, now, 75);
        rule
    };
    for (now, replicas, expected) in
        [(10, 1, None), (0, 0, None), (20, 1, Some(20)), (1, 0, Some(1)), (45, 5, Some(45))]
    {
        assert_eq!(depth(&after_a_peak_of_50(now), replicas, 75), expected, "{now} for {replicas}");
    }
}

#[test]
fn the_peak_that_a_hold_keeps_is_the_sum_of_depths_or_the_largest_age() {
    let mut fallen = recovering(8);
    read(&mut fallen, 2, 75);
    assert_eq!(served(&[&fallen], Metric::Depth, &[hpa(1)], 75), Ok(vec![2]));
    assert!(served(&[&fallen, &fallen], Metric::Depth, &[hpa(1)], 75).is_err());
    assert!(served(&[&fallen], Metric::Age, &[hpa(1)], 75).is_err());
    let two_replicas = Reader { min_replicas: 2, ..hpa(2) };
    assert_eq!(served(&[&fallen, &fallen], Metric::Age, &[two_replicas], 75), Ok(vec![4]));
}

#[test]
fn the_peak_of_a_hold_delays_no_wake_of_another_hpa_that_makes_the_same_request() {
    let mut fallen = recovering(50);
    read(&mut fallen, 5, 75);
    assert_eq!(served(&[&fallen], Metric::Depth, &[hpa(0), hpa(1)], 75), Ok(vec![5]));
}

#[test]
fn a_blind_hpa_keeps_the_replicas_that_it_may_have_added_until_it_reports_and_holds_no_other() {
    let mut rule = fresh(DEFAULTS, 50);
    rule.observe_hpas(&[("worker", Contact::Failing { since: at(0).wall })], at(20));
    read(&mut rule, 10, 21);
    read(&mut rule, 10, 22);
    assert_eq!([depth(&rule, 1, 22), depth(&rule, 0, 22)], [None, Some(10)]);
    let other = Reader { hpa: "other", ..hpa(1) };
    assert_eq!(served(&[&rule], Metric::Depth, &[other], 22), Ok(vec![10]));
    rule.observe_hpas(&[("worker", Contact::Fine)], at(23));
    assert_eq!([depth(&rule, 1, 23), depth(&rule, 5, 23)], [Some(10), None]);
}

#[test]
fn a_hold_lasts_as_long_as_the_blind_period_and_at_most_recovery() {
    assert_eq!(recovering(0).recovering_until(at(40).mono), Some(at(80).mono));
    let mut rule = stale(DEFAULTS);
    read(&mut rule, 0, 5000);
    assert_eq!(rule.recovering_until(at(5000).mono), Some(at(5300).mono));
}

#[test]
fn a_new_failure_adds_to_what_is_left_of_a_hold() {
    let mut rule = recovering(0);
    rule.fail(refused(), at(50).mono);
    read(&mut rule, 0, 52);
    assert_eq!(rule.recovering_until(at(52).mono), Some(at(52 + 30 + 2).mono));
}

#[test]
fn the_peak_of_a_hold_is_served_for_linger_after_it() {
    let mut rule = recovering(25);
    read(&mut rule, 0, 79);
    assert_eq!([79, 80, 109, 110].map(|second| depth(&rule, 5, second)), [None, Some(25), Some(25), Some(0)]);
}

#[test]
fn a_peak_is_not_handed_from_hold_to_hold() {
    let mut rule = recovering(1000);
    for second in 41..400 {
        if second % 25 == 0 { rule.fail(refused(), at(second).mono) } else { read(&mut rule, 0, second) }
    }
    assert_eq!(depth(&rule, 5, 399), Some(0));
}

#[test]
fn a_lower_bound_raises_replicas_and_never_lowers_them() {
    let mut rule = fresh(DEFAULTS, 80);
    take(&mut rule, &lower_bound(25), 1);
    assert_eq!(rule.state(at(1).mono), State::Recovering);
    assert_eq!([1, 3, 4].map(|replicas| depth(&rule, replicas, 1)), [Some(25), Some(25), None]);
    assert_eq!(served(&[&rule], Metric::Age, &[hpa(8)], 1), Err(Withheld::Incomplete { signal: "a".into() }));
    read(&mut rule, 25, 2);
    assert_eq!((rule.state(at(2).mono), depth(&rule, 4, 2)), (State::Fresh, Some(25)));
}

#[test]
fn what_is_unread_wakes_a_sleeper_only_after_max_sample_age() {
    let mut rule = fresh(DEFAULTS, 0);
    let at_zero_and_one = [10, 69, 70].map(|second| {
        take(&mut rule, &lower_bound(0), second);
        [depth(&rule, 0, second), depth(&rule, 1, second)]
    });
    assert_eq!(at_zero_and_one, [[Some(0), None], [Some(0), None], [Some(1), Some(1)]]);
}

/// What these replicas are served at each of the given seconds, if 40 jobs that cannot be seen began after an hour.
fn after_unseen_jobs<const N: usize>(policy: Policy, replicas: u32, seconds: [u64; N]) -> [u64; N] {
    seconds.map(|second| {
        let mut rule = Rule::new(policy, at(0).mono);
        (0..=3600 + second).for_each(|now| take(&mut rule, &unseen(if now == 3600 { 40 } else { 0 }), now));
        depth(&rule, replicas, 3600 + second).unwrap()
    })
}

#[test]
fn unseen_jobs_keep_the_replicas_that_they_asked_for_and_no_more_for_thirty_minutes() {
    assert_eq!(after_unseen_jobs(DEFAULTS, 1, [1, 1800, 1801]), [1, 1, 0]);
    assert_eq!(after_unseen_jobs(DEFAULTS, 3, [1, 1800, 1801]), [21, 21, 0]);
    assert_eq!(after_unseen_jobs(DEFAULTS, 9, [1, 1800, 1801]), [40, 40, 0]);
    assert_eq!(after_unseen_jobs(DEFAULTS, 0, [29, 30]), [1, 0], "no job runs at zero");
}

#[test]
fn a_linger_that_is_set_is_obeyed_where_jobs_are_unseen() {
    let policy = Policy { linger: Some(Duration::from_secs(90)), ..DEFAULTS };
    assert_eq!(after_unseen_jobs(policy, 3, [90, 91]), [21, 0]);
}

#[test]
fn an_unseen_job_may_have_begun_before_the_first_read_or_while_blind() {
    let mut rule = Rule::new(Policy { recovery: Duration::ZERO, ..DEFAULTS }, at(0).mono);
    for (second, expected) in (0..4000).map(|second| (second, if second % 2000 < 1800 { 21 } else { 0 })) {
        if second == 2000 {
            rule.fail(refused(), at(second).mono);
        }
        take(&mut rule, &unseen(0), second);
        assert_eq!([depth(&rule, 3, second), depth(&rule, 0, second)], [Some(expected), Some(0)], "at {second} s");
    }
}

#[test]
fn a_reading_of_a_slow_broker_lasts_until_the_next_can_have_come() {
    let mut rule = fresh(DEFAULTS, 5);
    rule.expect_reads_every(Duration::from_secs(1));
    assert_eq!([8, 9].map(|second| rule.is_fresh(at(second).mono)), [true, false]);
    rule.read(&reading(5), at(1).mono, at(7).mono);
    assert_eq!([21, 22].map(|second| rule.is_fresh(at(second).mono)), [true, false]);
    read(&mut rule, 5, 90);
    let after_reads_of_19_s = [100, 120].map(|asked| {
        rule.read(&reading(5), at(asked).mono, at(asked + 19).mono);
        rule.is_fresh(at(asked + 19).mono)
    });
    assert_eq!(after_reads_of_19_s, [false, true], "once may be a frozen process");
}

#[test]
fn pushes_that_no_count_bears_out_stop_being_traffic() {
    let mut pushes = Pushes::default();
    assert_eq!([0, 14, 15, 500].map(|second| pushes.is_traffic(at(second).mono)), [true, true, false, false]);
    pushes.confirm();
    assert!(pushes.is_traffic(at(501).mono));
}

#[test]
fn a_push_stands_for_the_queue_until_one_comes_that_no_worker_explains() {
    let absent = |name: &str| QueueSample { name: name.into(), presence: Presence::NoTrace, ..QueueSample::default() };
    let observe = |queues| History::default().observe(Sample { queues, ..Sample::default() }, at(0).mono, at(0).mono);
    let empty = observe(vec![absent("jobs")]);
    let is_kept_awake = |trace: Trace| trace.after_reading(&empty).never_seen(&empty).is_some();
    let pushed = Trace::None.after_push(false);
    let traces = [Trace::None, pushed, pushed.after_push(true), pushed.after_push(true).after_push(false)];
    assert_eq!(traces.map(is_kept_awake), [true, false, true, true]);

    let beside_a_real_one = observe(vec![QueueSample::default(), absent("Doc*")]);
    let warning = Trace::None.after_reading(&beside_a_real_one).never_seen(&beside_a_real_one).unwrap();
    assert!(warning.message.contains("\"Doc*\"") && warning.message.contains("not patterns"), "{warning:?}");
}

#[test]
fn many_floors_ask_for_one_replica() {
    let awake = fresh(Policy { pin: Some(Pin::Awake), ..DEFAULTS }, 0);
    assert_eq!(served(&[&awake, &awake], Metric::Depth, &[hpa(0)], 1), Ok(vec![1, 0]));
    assert_eq!(served(&[&awake, &fresh(DEFAULTS, 4)], Metric::Depth, &[hpa(0)], 1), Ok(vec![0, 4]));
}

#[test]
fn a_restart_is_no_blind_period_unless_the_hpa_noticed() {
    let mut rule = Rule::new(DEFAULTS, at(100).mono);
    read(&mut rule, 0, 102);
    assert_eq!((rule.state(at(102).mono), depth(&rule, 5, 102)), (State::Fresh, Some(0)));
    rule.observe_hpas(&[("worker", Contact::Failing { since: at(10).wall })], at(102));
    let until = at(110 + 100).wall;
    let answer = served(&[&rule], Metric::Depth, &[hpa(5)], 110);
    assert_eq!(answer, Err(Withheld::Recovering { signal: "a".into(), until }));
}

#[test]
fn an_hpa_that_cannot_reach_us_holds_no_other() {
    let mut rule = fresh(DEFAULTS, 0);
    rule.observe_hpas(&[("broken", Contact::Failing { since: at(0).wall })], at(10));
    assert_eq!(depth(&rule, 5, 20), Some(0));
}

#[test]
fn work_lingers_at_any_count_and_traffic_only_above_zero() {
    let mut rule = fresh(DEFAULTS, 3);
    read(&mut rule, 0, 1);
    assert_eq!([depth(&rule, 0, 29), depth(&rule, 1, 29), depth(&rule, 1, 30)], [Some(1), Some(1), Some(0)]);
    rule.saw_traffic(at(30).mono);
    assert_eq!([depth(&rule, 0, 59), depth(&rule, 1, 59), depth(&rule, 1, 60)], [Some(0), Some(1), Some(0)]);
}

#[test]
fn a_replica_that_we_woke_is_kept_until_the_hpa_wants_it() {
    let woken = Reader { woken: true, ..hpa(1) };
    assert_eq!(served(&[&fresh(DEFAULTS, 0)], Metric::Depth, &[woken], 50), Ok(vec![1]));
    assert!(served(&[&stale(DEFAULTS)], Metric::Depth, &[woken], 50).is_err());
}

#[test]
fn floors_wake_a_blind_workload_but_never_stand_in_above_zero() {
    let keep_one = stale(Policy { when_stale: WhenStale::KeepOne, ..DEFAULTS });
    assert_eq!([depth(&keep_one, 0, 60), depth(&keep_one, 0, 61), depth(&keep_one, 5, 61)], [None, Some(1), None]);
    let awake = stale(Policy { pin: Some(Pin::Awake), ..DEFAULTS });
    assert_eq!([depth(&awake, 0, 1), depth(&awake, 1, 1), depth(&awake, 5, 1)], [Some(1), None, None]);
    assert!(served(&[&awake], Metric::Depth, &[hpa(0), hpa(5)], 1).is_err());
    assert_eq!(depth(&stale(DEFAULTS), 0, 9999), None);
}

#[test]
fn pinned_asleep_beats_work_staleness_and_holds() {
    for mut rule in [fresh(DEFAULTS, 99), stale(DEFAULTS), recovering(99)] {
        rule.set_policy(Policy { pin: Some(Pin::Asleep), ..DEFAULTS }, at(41).mono);
        for metric in [Metric::Depth, Metric::Age] {
            assert_eq!(served(&[&rule], metric, &[hpa(5)], 41), Ok(vec![0]));
        }
    }
}

#[test]
fn several_signals_give_a_depth_each_and_the_largest_age() {
    let rules = [&fresh(DEFAULTS, 3), &fresh(DEFAULTS, 9), &fresh(DEFAULTS, 0)];
    assert_eq!(served(&rules, Metric::Depth, &[], 1), Ok(vec![3, 9, 0]));
    assert_eq!(served(&rules, Metric::Age, &[], 1), Ok(vec![18]));
}

#[test]
fn beside_a_stale_signal_the_fresh_ones_are_served_only_if_positive_and_not_lowering() {
    let with = |fresh_depth, replicas| {
        served(&[&stale(DEFAULTS), &fresh(DEFAULTS, fresh_depth)], Metric::Depth, &[hpa(replicas)], 1).ok()
    };
    assert_eq!([with(3, 0), with(50, 5), with(3, 5), with(0, 0)], [Some(vec![3]), Some(vec![50]), None, None]);
}

#[test]
fn one_request_by_two_hpas_wakes_one_and_holds_the_other() {
    assert_eq!(served(&[&recovering(1)], Metric::Depth, &[hpa(0), hpa(5)], 41), Ok(vec![41]));
    assert!(served(&[&recovering(0)], Metric::Depth, &[hpa(0), hpa(5)], 41).is_err());
}

#[test]
fn a_missing_queue_is_withheld_empty_or_one() {
    let queue = |name: &str, presence, ready| QueueSample { name: name.into(), presence, ready, ..Default::default() };
    let queues = vec![queue("here", Presence::Present, 4), queue("gone", Presence::Missing, 0)];
    let depth = |when_missing| {
        let sample = apply_when_missing(Sample { queues: queues.clone(), ..Sample::default() }, when_missing);
        sample
            .map(|sample| History::default().observe(sample, at(0).mono, at(0).mono).depth().least())
            .map_err(|e| e.kind)
    };
    let depths = [WhenMissing::Hold, WhenMissing::Empty, WhenMissing::Wake].map(depth);
    assert_eq!(depths, [Err(ErrorKind::MissingQueue), Ok(4), Ok(5)]);
}

fn aged(reading: Reading, seconds: Option<u64>) -> Reading {
    Reading { age: Age { value: seconds.map(Duration::from_secs), ..Age::default() }, ..reading }
}

#[test]
fn an_age_asks_for_no_more_pods_than_there_are_items() {
    let age = |readings: &[Reading], reader: Reader| {
        let mut rule = Rule::new(DEFAULTS, at(0).mono);
        readings.iter().for_each(|reading| take(&mut rule, reading, 0));
        served(&[&rule], Metric::Age, &[reader], 0).unwrap()[0]
    };
    assert_eq!([1, 3, 500].map(|depth| age(&[aged(reading(depth), Some(900))], hpa(4))), [10, 30, 900]);
    let by_value = Reader { target: Target::Value(Milli::count(40)), ..hpa(4) };
    assert_eq!(age(&[aged(reading(1), Some(900))], by_value), 10);

    let stuck = aged(unseen(1), Some(900));
    assert_eq!(age(std::slice::from_ref(&stuck), hpa(4)), 10);
    let behind_running_jobs = [Reading { departed: 9, ..unseen(1) }, stuck];
    assert_eq!(age(&behind_running_jobs, hpa(4)), 50);
    assert_eq!(age(&behind_running_jobs, Reader { working_pods: 0, ..hpa(4) }), 10);

    assert_eq!(age(&[aged(reading(500), None)], hpa(4)), 31, "an unknown age keeps the replicas");
}

#[test]
fn rates_are_summed_and_an_unknown_one_is_withheld() {
    let rates = Some(queuewake_core::Rates { arrival_milli: 20_000, processing_milli: 5000 });
    let (mut known, unknown) = (Rule::new(DEFAULTS, at(0).mono), fresh(DEFAULTS, 5));
    take(&mut known, &Reading { rates, ..reading(5) }, 0);
    assert_eq!(served(&[&known, &known], Metric::ArrivalRate, &[], 0), Ok(vec![20, 20]));
    assert_eq!(served(&[&known], Metric::ProcessingRate, &[], 0), Ok(vec![5]));
    assert_eq!(served(&[&known, &unknown], Metric::ArrivalRate, &[], 0), Err(Withheld::NoRate { signal: "b".into() }));
}
