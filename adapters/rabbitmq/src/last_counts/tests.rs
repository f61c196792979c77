use queuewake_core::{Count, QueueSample};

use super::*;

fn sample(counts: &[(u64, u64)]) -> Sample {
    let queue = |&(ready, unacked)| QueueSample { ready, in_flight: Count::exactly(unacked), ..QueueSample::default() };
    Sample { queues: counts.iter().map(queue).collect(), ..Sample::default() }
}

fn polled_count(asked: Instant, ready: u64) -> Option<ReadyCount> {
    Some(ReadyCount { asked, ready, has_worker: false })
}

#[test]
fn only_a_count_that_differs_from_the_last_poll_or_read_is_a_change() {
    let (mut last_counts, now) = (LastCounts::new(1), Instant::now());
    assert!(!last_counts.has_found(0));
    last_counts.note_read(Some(&sample(&[(2, 0)])), now);
    for (ready, rose) in [(2, None), (3, Some(true)), (3, None), (1, Some(false))] {
        assert_eq!(last_counts.note_poll(0, polled_count(now, ready)), rose, "{ready}");
    }
    last_counts.note_read(Some(&sample(&[(5, 0)])), now);
    last_counts.note_read(None, now);
    assert_eq!(last_counts.note_poll(0, polled_count(now, 5)), None);
    assert_eq!(last_counts.note_poll(0, None), Some(false));
    assert!(!last_counts.has_found(0));
}

#[test]
fn polled_counts_replace_one_read_of_an_idle_source_with_no_worker() {
    let then = Instant::now();
    let now = then + Duration::from_secs(1);
    let idle = Some(sample(&[(0, 0), (0, 0)]));
    let has_worker = Some(ReadyCount { asked: now, ready: 0, has_worker: true });
    for (case, last_read, first, second, expected) in [
        ("first work", &idle, 2, polled_count(now, 0), Some(vec![2, 0])),
        ("no work", &idle, 0, polled_count(now, 0), None),
        ("an old poll", &idle, 2, polled_count(then, 0), None),
        ("a queue gone", &idle, 2, None, None),
        ("a worker", &idle, 2, has_worker, None),
        ("work in flight", &Some(sample(&[(0, 0), (0, 1)])), 2, polled_count(now, 0), None),
        ("a backlog", &Some(sample(&[(1, 0), (0, 0)])), 2, polled_count(now, 0), None),
        ("a failed read", &None, 2, polled_count(now, 0), None),
    ] {
        let mut last_counts = LastCounts::new(2);
        last_counts.note_read(idle.as_ref(), then);
        last_counts.note_read(last_read.as_ref(), then);
        last_counts.note_poll(0, polled_count(now, first));
        last_counts.note_poll(1, second);
        let found = last_counts.take_first_work(now).map(|it| it.queues.iter().map(|q| q.ready).collect());
        assert_eq!(found, expected, "{case}");
        assert_eq!(last_counts.take_first_work(now), None, "{case}");
    }
}

#[test]
fn a_later_read_overrules_a_polled_count() {
    let (mut last_counts, now, idle) = (LastCounts::new(1), Instant::now(), sample(&[(0, 0)]));
    last_counts.note_read(Some(&idle), now);
    last_counts.note_poll(0, polled_count(now, 1));
    last_counts.note_read(Some(&idle), now);
    assert_eq!(last_counts.take_first_work(now), None);
}
