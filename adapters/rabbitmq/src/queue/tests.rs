use jiff::Timestamp;

use super::*;

const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A queue's state and a clock that counts seconds.
struct Story {
    state: QueueState,
    start: Instant,
}

impl Story {
    fn new() -> Self {
        Self { state: QueueState::default(), start: Instant::now() }
    }

    fn read(&mut self, at: u64, kind: QueueType, (ready, unacked): (u64, u64), live: Option<u64>) -> Observation {
        let live = live.map(|ready| DeclareCounts { ready, consumers: 1 });
        self.state.observe(
            "q",
            QueueTotals { kind, ready, unacked, leader: None, is_temporary: false },
            live,
            self.start + seconds(at),
        )
    }

    fn classic(&mut self, at: u64, totals: (u64, u64)) -> QueueSample {
        self.read(at, QueueType::Classic, totals, None).queue
    }

    fn statistics(&mut self, at: u64, taken: u64, head_age: u64, ready: u64) {
        let (asked, head) = (self.start + seconds(at), Some(Head { age: seconds(head_age), ready }));
        let (published, taken) = (Some(9), Some(taken));
        self.state.note_statistics(Statistics {
            asked,
            consumers: 0,
            published,
            taken,
            head,
            never_expires: true,
            expires: false,
            federated: false,
            redelivered: None,
            prefetch_limit: None,
            has_priorities: false,
            acks: Acks::default(),
        });
    }
}

#[test]
fn a_quorum_queue_keeps_what_left_ready_until_its_totals_can_show_it() {
    // Each step: second, totals, live ready count, and the expected ready and in flight.
    type Step = (u64, (u64, u64), Option<u64>, (u64, u64));
    let stories: [(&str, &[Step]); 7] = [
        (
            "taken and finished",
            &[
                (0, (0, 0), Some(1), (1, 0)),
                (1, (0, 0), Some(0), (0, 1)),
                (7, (0, 0), Some(0), (0, 1)),
                (8, (0, 0), Some(0), (0, 0)),
            ],
        ),
        (
            "not counted twice",
            &[(0, (0, 0), Some(1), (1, 0)), (1, (0, 0), Some(0), (0, 1)), (5, (0, 1), Some(0), (0, 1))],
        ),
        ("taken just before a slow poll", &[(0, (0, 0), Some(1), (1, 0)), (30, (0, 0), Some(0), (0, 1))]),
        (
            "new work on top",
            &[
                (0, (0, 2), Some(5), (5, 2)),
                (1, (0, 2), Some(3), (3, 4)),
                (2, (0, 2), Some(0), (0, 7)),
                (3, (0, 2), Some(3), (3, 7)),
            ],
        ),
        ("a declare that says 0 wrongly", &[(0, (4, 1), Some(0), (0, 5))]),
        (
            "AMQP fails",
            &[
                (0, (0, 0), Some(3), (3, 0)),
                (1, (0, 0), None, (0, 3)),
                (5, (3, 0), None, (3, 3)),
                (8, (3, 0), None, (3, 0)),
            ],
        ),
        ("totals alone agree with themselves", &[(0, (2, 0), None, (2, 0)), (5, (0, 0), None, (0, 0))]),
    ];
    for (title, steps) in stories {
        let mut story = Story::new();
        for &(at, totals, live, expected) in steps {
            let queue = story.read(at, QueueType::Quorum, totals, live).queue;
            assert_eq!((queue.ready, queue.in_flight.reported().unwrap()), expected, "{title}, at {at} s");
            assert_eq!(queue.count_lag.is_zero(), live.is_some(), "{title}, at {at} s");
        }
    }
}

#[test]
fn a_stamp_is_exact_only_if_it_was_taken_while_the_head_stayed() {
    let settled = || {
        let mut story = Story::new();
        story.classic(0, (2, 0));
        story.statistics(5, 0, 100, 2);
        assert_eq!(story.classic(11, (2, 0)).exact_age, None, "it may be about an earlier head");
        story.statistics(12, 0, 107, 2);
        assert_eq!(story.classic(13, (3, 0)).exact_age, Some(seconds(108)));
        story
    };
    type Event = fn(&mut Story);
    let events: [(&str, Event); 8] = [
        ("a message left", |story| _ = story.classic(14, (2, 0))),
        ("a message was out", |story| _ = story.classic(14, (3, 1))),
        ("a read failed", |story| story.state.interrupt()),
        ("the queue was deleted", |story| _ = story.state.missing("q")),
        ("it was of another type meanwhile", |story| _ = story.read(14, QueueType::Quorum, (0, 0), None)),
        ("the delivery counter moved", |story| story.statistics(14, 1, 109, 3)),
        ("the statistics are of another length", |story| story.statistics(14, 0, 109, 1)),
        ("the producer's clock is ahead", |story| story.statistics(14, 0, 3, 3)),
    ];
    for (title, event) in events {
        let mut story = settled();
        event(&mut story);
        assert_eq!(story.classic(15, (3, 0)).exact_age, None, "{title}");
    }
}

#[test]
fn statistics_carry_their_lag_and_yield_to_live_counts() {
    let mut story = Story::new();
    story.statistics(0, 4, 0, 0);
    let queue = story.classic(3, (1, 0));
    assert_eq!((queue.taken, queue.consumers), (Some(Counter { value: 4, lag: seconds(13) }), Some(0)));
    assert_eq!(story.classic(4, (1, 1)).consumers, None);

    story.state.end_fetch(story.start + seconds(61), story.start + seconds(66));
    assert_eq!(story.classic(62, (1, 0)).taken, None);
}

#[test]
fn statistics_that_never_come_are_a_warning() {
    let mut story = Story::new();
    assert_eq!(story.read(0, QueueType::Classic, (1, 0), None).warnings, []);
    assert_eq!(story.read(31, QueueType::Classic, (1, 0), None).warnings[0], no_statistics());
    story.statistics(32, 0, 0, 0);
    assert_eq!(story.read(33, QueueType::Classic, (1, 0), None).warnings, []);
}

#[test]
fn a_stamp_is_read_in_its_unit_and_by_the_brokers_clock() {
    const NOW: u64 = 1_800_000_000;
    let clock = |second: u64| Timestamp::from_second(second.try_into().unwrap()).unwrap();
    for (stamp, broker, age) in [
        (NOW - 60, None, Some(60)),
        ((NOW - 60) * 1_000, None, Some(60)),
        ((NOW - 60) * 1_000_000, None, Some(60)),
        ((NOW - 60) * 1_000_000_000, None, Some(60)),
        (NOW - 60, Some(NOW - 1), Some(60)),
        (NOW - 60, Some(NOW + 100), Some(160)),
        (NOW + 5, None, None),
        (0, None, None),
        (12_345, None, None),
        (u64::MAX, None, None),
    ] {
        assert_eq!(timestamp_age(stamp, clock(NOW), broker.map(clock)), age.map(seconds), "{stamp} by {broker:?}");
    }
}

#[test]
fn work_that_only_the_fast_poll_saw_in_a_quorum_queue_stays_in_flight() {
    let mut story = Story::new();
    story.read(0, QueueType::Quorum, (0, 0), Some(0));
    for ready in [2, 0] {
        story.state.note_fast_poll(Some(DeclareCounts { ready, consumers: 0 }), story.start);
    }
    assert_eq!(story.read(1, QueueType::Quorum, (0, 0), Some(0)).queue.in_flight.reported(), Some(2));
    assert_eq!(story.read(8, QueueType::Quorum, (0, 0), Some(0)).queue.in_flight.reported(), Some(0));
}

#[test]
fn a_classic_queue_may_be_declared_only_on_recent_statistics_showing_that_it_never_expires() {
    let mut story = Story::new();
    let may = |story: &Story, at| story.state.declare_is_harmless(story.start + seconds(at));
    story.classic(0, (0, 0));
    assert!(!may(&story, 0));
    story.statistics(0, 0, 0, 0);
    assert!(may(&story, 60) && !may(&story, 61));
    story.state.note_fast_poll(None, story.start);
    story.classic(1, (0, 0));
    assert!(!may(&story, 1));
}

#[test]
fn a_queue_is_in_use_for_a_minute_after_its_last_message_and_misses_no_statistics_that_are_not_asked_for() {
    let mut story = Story::new();
    let in_use = [(0, (0, 0)), (1, (0, 1)), (61, (0, 0)), (62, (0, 0))].map(|(at, totals)| {
        story.classic(at, totals);
        story.state.is_in_use()
    });
    assert_eq!(in_use, [false, true, true, false]);
    assert_eq!(story.read(63, QueueType::Classic, (0, 0), None).warnings[0], no_statistics());
    story.state.go_without_statistics();
    assert_eq!(story.read(64, QueueType::Classic, (0, 0), None).warnings, [Warning::in_flight_unknown(ACKS_UNKNOWN)]);
}

#[test]
fn a_queue_may_hide_jobs_until_its_first_statistics() {
    let mut story = Story::new();
    assert!(story.classic(0, (0, 0)).may_hide_jobs);
    story.statistics(5, 0, 0, 0);
    assert!(!story.classic(5, (0, 0)).may_hide_jobs);
}

#[test]
fn a_message_that_left_is_an_unseen_job_until_something_shows_how_it_was_taken() {
    let mut story = Story::new();
    story.statistics(0, 0, 0, 0);
    let is_unseen = [(0, 0), (20, 0), (21, 1), (25, 0), (37, 0), (50, 0)]
        .map(|(at, ready)| story.classic(at, (ready, 0)).in_flight.is_unseen());
    assert_eq!(is_unseen, [false, false, false, false, true, true]);
    story.statistics(51, 1, 0, 0);
    assert!(!story.classic(51, (0, 0)).in_flight.is_unseen());

    let mut story = Story::new();
    for (at, totals) in [(0, (1, 0)), (1, (0, 1)), (20, (0, 0))] {
        assert!(!story.classic(at, totals).in_flight.is_unseen(), "it was acknowledged");
    }
}

#[test]
fn a_queue_with_a_consumer_stays_in_use_until_statistics_show_none() {
    let mut story = Story::new();
    story.statistics(0, 4, 0, 0);
    story.state.note_statistics(Statistics { consumers: 1, ..story.state.statistics.unwrap() });
    story.state.end_fetch(story.start + seconds(61), story.start + seconds(66));
    assert_eq!((story.classic(62, (0, 0)).taken, story.state.is_in_use()), (None, true));
    story.statistics(66, 4, 0, 0);
    assert!(!story.state.is_in_use());
}

#[test]
fn statistics_are_kept_while_a_long_fetch_is_under_way_but_a_long_wait_is_a_warning() {
    let mut story = Story::new();
    story.statistics(0, 4, 0, 0);
    story.state.statistics_fetch = NextFetch::Fetching(story.start + seconds(30));
    let seen = [90, 91, 121, 122].map(|at| {
        let seen = story.read(at, QueueType::Classic, (1, 0), None);
        (seen.queue.taken.is_some(), seen.warnings.len())
    });
    assert_eq!(seen, [(true, 0), (true, 0), (true, 0), (true, 1)]);
    story.statistics(123, 4, 0, 0);
    assert_eq!(story.read(300, QueueType::Classic, (1, 0), None).warnings, []);
}

#[test]
fn a_long_fetch_keeps_the_statistics_that_it_brought_and_drops_those_that_it_did_not_renew() {
    for (asked, kept) in [(0, false), (5, true)] {
        let mut story = Story::new();
        story.state.statistics_fetch = NextFetch::Fetching(story.start + seconds(5));
        story.statistics(asked, 4, 0, 0);
        story.classic(66, (1, 0));
        story.state.end_fetch(story.start + seconds(400), story.start + seconds(430));
        let seen = story.read(401, QueueType::Classic, (1, 0), None);
        assert_eq!((seen.queue.taken.is_some(), seen.warnings.is_empty()), (kept, kept), "asked at {asked}");
    }
}
