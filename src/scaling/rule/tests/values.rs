//! Which value is served: lower bounds, lingers, floors, ages and rates.

use super::*;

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

#[test]
fn replicas_stay_until_the_broker_has_shown_that_it_hides_no_jobs() {
    let mut rule = Rule::new(DEFAULTS, at(0).mono);
    let unconfirmed = Reading { may_hide_jobs: true, in_flight: Count::ZERO, ..unseen(0) };
    take(&mut rule, &unconfirmed, 1);
    assert_eq!([0, 1, 3].map(|replicas| depth(&rule, replicas, 1)), [Some(0), Some(1), Some(21)]);
    read(&mut rule, 0, 2);
    assert_eq!(depth(&rule, 3, 2), Some(0));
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
    let is_kept_awake = |trace: QueueEvidence| trace.after_reading(&empty).never_seen(&empty).is_some();
    let pushed = QueueEvidence::None.after_push(false);
    let traces = [QueueEvidence::None, pushed, pushed.after_push(true), pushed.after_push(true).after_push(false)];
    assert_eq!(traces.map(is_kept_awake), [true, false, true, true]);

    let beside_a_real_one = observe(vec![QueueSample::default(), absent("Doc*")]);
    let warning = QueueEvidence::None.after_reading(&beside_a_real_one).never_seen(&beside_a_real_one).unwrap();
    assert!(warning.message.contains("\"Doc*\"") && warning.message.contains("not patterns"), "{warning:?}");
}

#[test]
fn many_floors_ask_for_one_replica() {
    let awake = fresh(Policy { pin: Some(Pin::Awake), ..DEFAULTS }, 0);
    assert_eq!(served(&[&awake, &awake], Metric::Depth, &[hpa(0)], 1), Ok(vec![1, 0]));
    assert_eq!(served(&[&awake, &fresh(DEFAULTS, 4)], Metric::Depth, &[hpa(0)], 1), Ok(vec![0, 4]));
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
    let woken = Reader { is_just_woken: true, ..hpa(1) };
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

fn warm(mut rule: Rule, replicas: u32) -> Rule {
    rule.warm = Some(crate::api::Warm { replicas, until: Ok(at(600).wall) });
    rule
}

#[test]
fn an_open_window_asks_for_its_replicas_and_is_not_added_to_work_or_to_another() {
    assert_eq!(depth(&warm(fresh(DEFAULTS, 0), 1), 0, 1), Some(1));
    assert_eq!([0, 5, 70].map(|read| depth(&warm(fresh(DEFAULTS, read), 3), 1, 1)), [30, 30, 70].map(Some));
    let both = [&warm(fresh(DEFAULTS, 0), 2), &warm(fresh(DEFAULTS, 0), 3)];
    assert_eq!(served(&both, Metric::Depth, &[hpa(0)], 1).unwrap().iter().sum::<u64>(), 30);
    let pinned = Policy { pin: Some(Pin::Asleep), ..DEFAULTS };
    assert_eq!(depth(&warm(fresh(pinned, 0), 3), 1, 1), Some(0));
}

#[test]
fn a_window_adds_replicas_while_stale_or_held_and_never_removes_one() {
    let stale = warm(stale(DEFAULTS), 3);
    assert_eq!([0, 2, 3, 5].map(|replicas| depth(&stale, replicas, 1)), [Some(30), Some(30), None, None]);
    let held = warm(recovering(0), 3);
    assert_eq!([1, 5].map(|replicas| depth(&held, replicas, 41)), [Some(30), None]);
}

fn sized(policy: Policy, reading: &Reading, replicas: u32) -> Rule {
    let mut rule = Rule::new(policy, at(0).mono);
    rule.read(reading, Some(replicas), at(0).mono, at(0).mono);
    rule
}

fn desired(rule: &Rule, replicas: u32, second: u64) -> Result<u64, Withheld> {
    let reader = Reader { target: Target::AverageValue(Milli::ONE), ..hpa(replicas) };
    served(&[rule], Metric::DesiredReplicas, &[reader], second).map(|items| items[0])
}

#[test]
fn desired_replicas_obeys_the_floors_pins_and_holds_of_depth() {
    assert_eq!(desired(&sized(DEFAULTS, &reading(500), 3), 5, 1), Ok(3));
    assert_eq!(desired(&sized(Policy { pin: Some(Pin::Awake), ..DEFAULTS }, &reading(0), 0), 0, 1), Ok(1));
    assert_eq!(desired(&sized(Policy { pin: Some(Pin::Asleep), ..DEFAULTS }, &reading(500), 3), 5, 1), Ok(0));
    assert_eq!(desired(&warm(sized(DEFAULTS, &reading(0), 0), 4), 1, 1), Ok(4));
    assert!(matches!(desired(&sized(DEFAULTS, &reading(500), 3), 5, 61), Err(Withheld::Stale { .. })));
    let incomplete = sized(DEFAULTS, &lower_bound(500), 3);
    assert_eq!([2, 5].map(|replicas| desired(&incomplete, replicas, 1).ok()), [Some(3), None]);
    assert_eq!(desired(&fresh(DEFAULTS, 500), 5, 1), Err(Withheld::NoMaxWait { signal: "a".into() }));
}

#[test]
fn where_jobs_are_unseen_the_most_desired_replicas_of_the_linger_stay() {
    let mut rule = sized(DEFAULTS, &unseen(0), 0);
    let served: Vec<_> = (1..=4000)
        .map(|second| {
            let (depth, replicas) = if second == 2000 { (500, 3) } else { (0, 0) };
            rule.read(&unseen(depth), Some(replicas), at(second).mono, at(second).mono);
            desired(&rule, 5, second).unwrap()
        })
        .collect();
    assert_eq!([served[1900], served[3700], served[3900]], [0, 3, 0]);
}

#[test]
fn busy_pods_are_kept_but_never_added_and_a_pin_overrides_them() {
    let kept = |policy, busy_replicas, replicas| {
        served(&[&fresh(policy, 2)], Metric::Depth, &[Reader { busy_replicas, ..hpa(replicas) }], 1).unwrap()[0]
    };
    assert_eq!([kept(DEFAULTS, 0, 4), kept(DEFAULTS, 2, 4), kept(DEFAULTS, u32::MAX, 4)], [2, 11, 31]);
    assert_eq!(kept(Policy { pin: Some(Pin::Asleep), ..DEFAULTS }, 2, 4), 0);
}
