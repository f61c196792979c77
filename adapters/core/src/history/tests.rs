use std::time::Duration;

use super::*;
use crate::{Age, AgeKind, Bounded, Counter, Flow, Presence, Rates, Unknown};

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn waiting(ready: u64) -> QueueSample {
    QueueSample { name: "jobs".into(), ready, ..QueueSample::default() }
}

/// The last reading of one queue that is sampled every 10 s.
fn last_of(samples: impl IntoIterator<Item = QueueSample>) -> Reading {
    let (mut history, start) = (History::default(), Instant::now());
    let observe = |(queue, step): (QueueSample, u64)| {
        let at = start + secs(step * 10);
        history.observe(Sample { queues: vec![queue], ..Sample::default() }, at, at)
    };
    samples.into_iter().zip(0..).map(observe).collect::<Vec<_>>().pop().unwrap()
}

fn only(queues: Vec<QueueSample>) -> Reading {
    History::default().observe(Sample { queues, ..Sample::default() }, Instant::now(), Instant::now())
}

#[test]
fn an_unchanged_head_ages_between_its_bounds() {
    let head = |ready| QueueSample { head: Some(7), ..waiting(ready) };
    let age = last_of([waiting(0), head(1), head(2), head(2)]).age;
    assert_eq!(
        age,
        Age { value: Some(secs(20)), wait: Bounded::between(secs(20), secs(30)), kind: AgeKind::Estimated }
    );
}

fn counted(ready: u64, arrived: u64) -> QueueSample {
    QueueSample { flow: Flow { arrived: Some(Counter::live(arrived)), ..Flow::default() }, ..waiting(ready) }
}

#[test]
fn a_backlog_that_moves_has_its_true_age_and_rates() {
    let reading = last_of((0..=7).map(|step| counted(150 * step, 200 * step)));
    assert_eq!((reading.age.value.unwrap().as_secs(), reading.age.kind), (52, AgeKind::Estimated));
    assert_eq!(reading.age.wait, Bounded::between(secs(50), secs(60)));
    let rates = last_of((0..=4).map(|step| counted(150 * step, 200 * step))).rates;
    assert_eq!(rates, Some(Rates { arrival_milli: 20_000, processing_milli: 5000 }));
    assert_eq!(last_of((0..=30).map(|step| counted(150 * step, 200 * step))).rates, rates);
}

#[test]
fn departures_that_cannot_be_counted_give_an_upper_bound_and_no_rate() {
    let reading = last_of([0, 5, 5, 5, 5].map(|ready| QueueSample { consumers: Some(1), ..waiting(ready) }));
    assert_eq!((reading.age.value, reading.age.kind, reading.rates), (Some(secs(38)), AgeKind::UpperBound, None));
    assert_eq!(reading.age.wait, Bounded::between(secs(0), secs(40)));
}

#[test]
fn priorities_give_the_time_since_the_queue_was_empty() {
    let by_priority = |step: u64| {
        let sample = counted(5 * step.min(1), 100 * step);
        QueueSample { flow: Flow { is_unordered: true, ..sample.flow }, ..sample }
    };
    let age = last_of((0..=6).map(by_priority)).age;
    assert_eq!((age.value, age.kind), (Some(secs(60)), AgeKind::UpperBound));
}

#[test]
fn a_quiet_spell_between_items_that_pass_uncounted_is_no_rate_of_zero() {
    let passed = QueueSample { flow: Flow { misses_arrivals: true, ..counted(0, 0).flow }, ..waiting(0) };
    let after = |quiet| last_of([vec![counted(0, 0), passed.clone()], vec![counted(0, 0); quiet]].concat()).rates;
    assert_eq!([after(0), after(3), after(6)], [None, None, Some(Rates::default())]);
}

#[test]
fn a_backlog_from_before_the_first_read_is_aged_by_the_arrival_rate_and_is_unknown_until_then() {
    let flowing = |steps: u64| last_of((0..steps).map(|step| counted(6001, 100 * step))).age.value;
    assert_eq!([flowing(1), flowing(2), flowing(4)], [None, Some(secs(600)), Some(secs(600))]);
    let still = |steps| last_of(vec![counted(7, 0); steps]).age.value;
    assert_eq!([still(3), still(4)], [None, Some(secs(30))]);
}

#[test]
fn a_restart_goes_on_from_the_stored_age() {
    let (mut history, since) = (History::default(), Instant::now());
    history.resume(StoredAge { since, is_upper_bound: false });
    for (second, ready) in [(500, 90), (520, 40)] {
        let (sample, at) = (Sample { queues: vec![counted(ready, 0)], ..Sample::default() }, since + secs(second));
        assert_eq!(history.observe(sample, at, at).age.value, Some(secs(second)));
    }
}

#[test]
fn an_item_that_is_put_back_again_and_again_goes_on_ageing_until_it_is_finished() {
    let ready = |arrived| QueueSample { head: Some(1), in_flight: Count::ZERO, ..counted(1, arrived) };
    let held = |arrived| QueueSample { in_flight: Count::exactly(1), ..counted(0, arrived) };
    let story = [counted(0, 0), ready(1), held(1), ready(2), held(2), ready(3), held(3), counted(0, 3)];
    let age = |steps: usize| last_of(story[..steps].to_vec()).age.value.unwrap().as_secs();
    assert_eq!([3, 6, 7, 8].map(age), [0, 40, 50, 0]);

    let other = |head| QueueSample { head: Some(head), ..ready(head) };
    let age = last_of([counted(0, 0), other(1), held(1), other(2), held(2), other(3), held(3)]).age;
    assert_eq!(age, Age::default(), "each of these was finished");
}

#[test]
fn an_item_that_is_redelivered_between_polls_goes_on_ageing() {
    let rejected = |times: u64| {
        let sample = counted(0, times.min(1));
        let flow = Flow { redelivered: Some(times), ..sample.flow };
        QueueSample { flow, in_flight: Count::exactly(times.min(1)), ..sample }
    };
    assert_eq!(last_of((0..=5).map(rejected)).age.value, Some(secs(40)));
}

#[test]
fn what_a_late_counter_first_catches_up_on_is_no_rate() {
    let late = |arrived| QueueSample {
        flow: Flow { arrived: Some(Counter { value: arrived, lag: secs(10) }), ..Flow::default() },
        in_flight: Count::exactly(40),
        ..waiting(0)
    };
    let rates = last_of([0, 40, 41, 42].map(late)).rates;
    assert_eq!(rates, Some(Rates { arrival_milli: 100, processing_milli: 100 }));
}

#[test]
fn a_late_counter_proves_less() {
    let stuck = QueueSample { taken: Some(Counter { value: 4, lag: secs(5) }), consumers: Some(1), ..waiting(3) };
    assert_eq!(last_of(vec![stuck; 3]).age.wait.least(), secs(15));
}

#[test]
fn no_consumer_is_proof_except_across_a_failed_read() {
    let unread = QueueSample { consumers: Some(0), ..waiting(1) };
    let (mut history, start) = (History::default(), Instant::now());
    let age_at = |history: &mut History, seconds| {
        let (sample, at) = (Sample { queues: vec![unread.clone()], ..Sample::default() }, start + secs(seconds));
        history.observe(sample, at, at).age.wait.least()
    };
    age_at(&mut history, 0);
    assert_eq!(age_at(&mut history, 10), secs(10));
    history.interrupt();
    assert_eq!(age_at(&mut history, 60), secs(0));
}

#[test]
fn a_wrong_clock_is_capped_by_the_last_empty_sample() {
    let stamped = QueueSample { exact_age: Some(secs(3600)), ..waiting(1) };
    assert_eq!(last_of([stamped.clone()]).age, Age::exact(secs(3600)));
    assert_eq!(last_of([waiting(0), stamped]).age, Age::exact(secs(10)));
}

#[test]
fn work_in_flight_or_not_yet_overdue_has_depth_but_no_age() {
    let reading =
        last_of(vec![QueueSample { in_flight: Count::exactly(2), due: 1, consumers: Some(0), ..waiting(0) }; 3]);
    assert_eq!((reading.depth().least(), reading.age), (3, Age::default()));
}

#[test]
fn a_paused_queue_counts_only_what_is_in_flight() {
    assert_eq!(
        only(vec![QueueSample { paused: true, in_flight: Count::exactly(2), due: 4, ..waiting(9) }]).depth().least(),
        2
    );
}

#[test]
fn a_scan_that_stopped_early_has_no_upper_bound_and_sums_do_not_overflow() {
    assert_eq!(only(vec![QueueSample { lower_bound: true, ..waiting(0) }]).depth(), Count::read(0, false));
    assert_eq!(only(vec![waiting(u64::MAX), QueueSample { due: 5, ..waiting(1) }]).depth().least(), u64::MAX);
}

#[test]
fn in_flight_is_unseen_unless_every_queue_shows_it() {
    let shown = QueueSample { in_flight: Count::exactly(2), ..waiting(0) };
    assert_eq!(only(vec![waiting(1), shown]).in_flight, Count::at_least(2, Unknown::Unseen));
}

#[test]
fn a_moved_counter_is_traffic_though_the_queue_reads_empty() {
    let published = |n| QueueSample { published: Some(Counter::live(n)), ..waiting(0) };
    assert!(last_of([published(1), published(2)]).traffic);
    assert!(!last_of([published(2), published(2)]).traffic);
    assert!(last_of([waiting(0), published(1)]).traffic, "a queue's first message");
    assert!(!last_of([waiting(0), published(0)]).traffic);
}

#[test]
fn a_queue_seen_once_stays_seen() {
    let no_trace = || QueueSample { presence: Presence::NoTrace, ..waiting(0) };
    assert!(!last_of([no_trace(), no_trace()]).queues[0].seen);
    assert!(last_of([waiting(1), no_trace()]).queues[0].seen);
}

#[test]
fn an_item_was_taken_if_the_queue_shrank_or_shows_it_some_other_way() {
    let before = QueueSample { in_flight: Count::exactly(0), head: Some(1), ..waiting(2) };
    let then = |now| last_of([before.clone(), now]).taken;
    assert!(!then(QueueSample { ready: 5, ..before.clone() }));
    assert!(then(QueueSample { ready: 1, ..before.clone() }));
    assert!(then(QueueSample { ready: 5, in_flight: Count::exactly(1), ..before.clone() }));
    assert!(then(QueueSample { ready: 5, head: Some(2), ..before.clone() }));
}

#[test]
fn only_a_shorter_queue_or_a_new_head_at_the_same_length_proves_a_departure() {
    let list = |ready, head| QueueSample { head: Some(head), ..waiting(ready) };
    let departed = [list(2, 1), list(5, 2), list(5, 1), list(6, 2)].map(|now| last_of([list(5, 1), now]).departed);
    assert_eq!(departed, [3, 1, 0, 0]);
}

#[test]
fn a_sample_has_work_exactly_when_its_depth_is_above_zero() {
    for bits in 0..32_u64 {
        let [ready, due, in_flight, paused, lower_bound] = [0, 1, 2, 3, 4].map(|place| bits >> place & 1);
        let (in_flight, paused, lower_bound) = (Count::exactly(in_flight), paused == 1, lower_bound == 1);
        let sample = QueueSample { due, in_flight, paused, lower_bound, ..waiting(ready) };
        assert_eq!(sample.has_work(), only(vec![sample.clone()]).depth().least() > 0, "{sample:?}");
    }
}
