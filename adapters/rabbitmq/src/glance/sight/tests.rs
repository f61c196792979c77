use queuewake_core::{Count, QueueSample};

use super::*;

fn sample(counts: &[(u64, u64)]) -> Sample {
    let queue = |&(ready, unacked)| QueueSample { ready, in_flight: Count::exactly(unacked), ..QueueSample::default() };
    Sample { queues: counts.iter().map(queue).collect(), ..Sample::default() }
}

fn glimpse(asked: Instant, ready: u64) -> Option<Glimpse> {
    Some(Glimpse { asked, ready, attended: false })
}

#[test]
fn only_a_count_that_differs_from_the_last_glance_or_read_is_news() {
    let (mut sight, now) = (Sight::new(1), Instant::now());
    assert!(!sight.has_found(0));
    sight.read(Some(&sample(&[(2, 0)])), now);
    for (ready, news) in [(2, None), (3, Some(true)), (3, None), (1, Some(false))] {
        assert_eq!(sight.glance(0, glimpse(now, ready)), news, "{ready}");
    }
    sight.read(Some(&sample(&[(5, 0)])), now);
    sight.read(None, now);
    assert_eq!(sight.glance(0, glimpse(now, 5)), None);
    assert_eq!(sight.glance(0, None), Some(false));
    assert!(!sight.has_found(0));
}

#[test]
fn glances_stand_in_once_for_a_read_of_an_idle_source_with_no_worker() {
    let then = Instant::now();
    let now = then + Duration::from_secs(1);
    let idle = Some(sample(&[(0, 0), (0, 0)]));
    let attended = Some(Glimpse { asked: now, ready: 0, attended: true });
    for (case, last_read, first, second, expected) in [
        ("first work", &idle, 2, glimpse(now, 0), Some(vec![2, 0])),
        ("no work", &idle, 0, glimpse(now, 0), None),
        ("an old glance", &idle, 2, glimpse(then, 0), None),
        ("a queue gone", &idle, 2, None, None),
        ("a worker", &idle, 2, attended, None),
        ("work in flight", &Some(sample(&[(0, 0), (0, 1)])), 2, glimpse(now, 0), None),
        ("a backlog", &Some(sample(&[(1, 0), (0, 0)])), 2, glimpse(now, 0), None),
        ("a failed read", &None, 2, glimpse(now, 0), None),
    ] {
        let mut sight = Sight::new(2);
        sight.read(idle.as_ref(), then);
        sight.read(last_read.as_ref(), then);
        sight.glance(0, glimpse(now, first));
        sight.glance(1, second);
        let found = sight.first_work(now).map(|it| it.queues.iter().map(|q| q.ready).collect());
        assert_eq!(found, expected, "{case}");
        assert_eq!(sight.first_work(now), None, "{case}");
    }
}

#[test]
fn a_later_read_overrules_a_glance() {
    let (mut sight, now, idle) = (Sight::new(1), Instant::now(), sample(&[(0, 0)]));
    sight.read(Some(&idle), now);
    sight.glance(0, glimpse(now, 1));
    sight.read(Some(&idle), now);
    assert_eq!(sight.first_work(now), None);
}
