//! When a value is withheld.

use super::*;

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
fn a_failing_hpa_keeps_the_replicas_that_it_may_have_added_until_it_reports_and_holds_no_other() {
    let mut rule = fresh(DEFAULTS, 50);
    rule.observe_hpas(&[("worker", FetchState::Failing { since: at(0).wall })], at(20));
    read(&mut rule, 10, 21);
    read(&mut rule, 10, 22);
    assert_eq!([depth(&rule, 1, 22), depth(&rule, 0, 22)], [None, Some(10)]);
    let other = Reader { hpa: "other", ..hpa(1) };
    assert_eq!(served(&[&rule], Metric::Depth, &[other], 22), Ok(vec![10]));
    rule.observe_hpas(&[("worker", FetchState::Fine)], at(23));
    assert_eq!([depth(&rule, 1, 23), depth(&rule, 5, 23)], [Some(10), None]);
}

#[test]
fn a_hold_lasts_as_long_as_the_outage_and_at_most_recovery() {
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
fn a_restart_is_not_an_outage_unless_the_hpa_noticed() {
    let mut rule = Rule::new(DEFAULTS, at(100).mono);
    read(&mut rule, 0, 102);
    assert_eq!((rule.state(at(102).mono), depth(&rule, 5, 102)), (State::Fresh, Some(0)));
    rule.observe_hpas(&[("worker", FetchState::Failing { since: at(10).wall })], at(102));
    let until = at(110 + 100).wall;
    let answer = served(&[&rule], Metric::Depth, &[hpa(5)], 110);
    assert_eq!(answer, Err(Withheld::Recovering { signal: "a".into(), until }));
}

#[test]
fn an_hpa_that_cannot_reach_us_holds_no_other() {
    let mut rule = fresh(DEFAULTS, 0);
    rule.observe_hpas(&[("broken", FetchState::Failing { since: at(0).wall })], at(10));
    assert_eq!(depth(&rule, 5, 20), Some(0));
}

#[test]
fn a_reading_of_a_slow_broker_lasts_until_the_next_can_have_come() {
    let mut rule = fresh(DEFAULTS, 5);
    rule.expect_reads_every(Duration::from_secs(1));
    assert_eq!([8, 9].map(|second| rule.is_fresh(at(second).mono)), [true, false]);
    rule.read(&reading(5), None, at(1).mono, at(7).mono);
    assert_eq!([21, 22].map(|second| rule.is_fresh(at(second).mono)), [true, false]);
    read(&mut rule, 5, 90);
    let after_reads_of_19_s = [100, 120].map(|asked| {
        rule.read(&reading(5), None, at(asked).mono, at(asked + 19).mono);
        rule.is_fresh(at(asked + 19).mono)
    });
    assert_eq!(after_reads_of_19_s, [false, true], "once may be a frozen process");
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
