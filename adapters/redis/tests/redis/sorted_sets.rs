use std::time::Duration;

use queuewake_core::{ErrorKind, Presence, Query};
use queuewake_redis::Score;

use crate::fixture::*;

#[tokio::test]
async fn members_count_from_the_look_ahead_and_age_from_their_time() {
    let redis = Fixture::for_source("redisSortedSet").await;
    for (id, score, unit) in [(1, Score::UnixSeconds, 1), (2, Score::UnixMillis, 1000)] {
        let (timers, at) = (sorted_set(id, "jobs:z", score), |offset| now().strict_add_signed(offset) * unit);
        redis.run("DEL jobs:z").await;
        assert_eq!(redis.queue(&timers).await.presence, Presence::NoTrace);

        redis.run(&format!("ZADD jobs:z {} later +inf parked", at(1000))).await;
        let queue = redis.queue(&timers).await;
        assert_eq!((queue.presence, queue.due, queue.exact_age), (Presence::Present, 0, None));
        assert_about(queue.next_due_in, 700);

        redis.run(&format!("ZADD jobs:z {} late {} soon", at(-500), at(200))).await;
        let queue = redis.queue(&timers).await;
        assert_eq!((queue.ready, queue.due, queue.overdue, queue.in_flight.reported()), (0, 2, 1, None));
        assert_about(queue.exact_age, 500);
        assert_about(queue.next_due_in, 700);

        let queue = redis.queue(&Query { look_ahead: Duration::from_secs(2000), ..timers }).await;
        assert_eq!((queue.due, queue.next_due_in), (3, None), "a member comes due with no write");
    }
}

#[tokio::test]
async fn scores_in_another_unit_are_an_error_that_names_the_fix() {
    let redis = Fixture::for_source("redisSortedSet").await;
    for (id, score, written, fix) in [
        (1, Score::UnixSeconds, now() * 1000, "score: UnixMillis"),
        (2, Score::UnixSeconds, now() * 1_000_000_000, "too large"),
        (3, Score::UnixMillis, now(), "score: UnixSeconds"),
        (4, Score::UnixMillis, now() * 1_000_000, "too large"),
    ] {
        redis.run(&format!("ZADD jobs:z {written} member")).await;
        let error = read(&redis.client, &sorted_set(id, "jobs:z", score)).await.unwrap_err();
        assert!(error.kind == ErrorKind::WrongType && error.message.contains(fix), "{error}");
    }
}

#[tokio::test]
async fn scores_that_are_no_times_give_no_exact_age() {
    let redis = Fixture::for_source("redisSortedSet").await;
    redis.run("ZADD jobs:z 0 a 5 b +inf c").await;
    let queue = redis.queue(&sorted_set(1, "jobs:z", Score::None)).await;
    assert_eq!((queue.ready, queue.due, queue.exact_age, queue.head.is_some()), (3, 0, None, true));
    let sample = redis.sample(&sorted_set(2, "jobs:z", Score::UnixSeconds)).await;
    assert_eq!((sample.queues[0].overdue, sample.queues[0].exact_age), (2, None));
    assert_eq!(reasons(&sample), ["InFlightUnknown", "TimestampUnreadable"]);
}
