use queuewake_core::Presence;
use queuewake_lab::RedisRelease;

use crate::fixture::*;

const FIVE: &str = "XGROUP CREATE jobs:s g 0 MKSTREAM; XADD jobs:s 1 k v; XADD jobs:s 2 k v; XADD jobs:s 3 k v; \
    XADD jobs:s 4 k v; XADD jobs:s 5 k v";
const READ_ONE: &str = "XREADGROUP GROUP g c COUNT 1 STREAMS jobs:s >";
const READ_ALL: &str = "XREADGROUP GROUP g c STREAMS jobs:s >";

#[tokio::test]
async fn each_state_of_a_group_reads_its_true_backlog() {
    for release in RedisRelease::ALL {
        each_state_on(release).await;
    }
}

async fn each_state_on(release: RedisRelease) {
    let redis = Fixture::on(release, "redisStream", &[]).await;
    let last = format!("{0}-{0}", u64::MAX);
    let cases: [(String, u64, u64, &[&str]); _] = [
        ("PING".into(), 0, 0, &["StreamMissing"]),
        ("XADD jobs:s * k v".into(), 1, 0, &["GroupMissing"]),
        ("XADD jobs:s * k v; XADD jobs:s * k v; XGROUP CREATE jobs:s other 0".into(), 1, 0, &["GroupMissing"]),
        ("XGROUP CREATE jobs:s other 0 MKSTREAM".into(), 0, 0, &["GroupMissing"]),
        ("XGROUP CREATE jobs:s g 0 MKSTREAM; XADD jobs:s * k v".into(), 1, 0, &[]),
        (format!("{FIVE}; {READ_ONE}; XACK jobs:s g 1; XDEL jobs:s 3"), 3, 0, &[]),
        (format!("{FIVE}; {READ_ALL}"), 0, 5, &[]),
        (format!("{FIVE}; {READ_ALL}; XACK jobs:s g 1 2 3 4 5"), 0, 0, &[]),
        (format!("{FIVE}; XGROUP SETID jobs:s g 2 ENTRIESREAD 5"), 3, 0, &[]),
        (format!("{FIVE}; XGROUP SETID jobs:s g 5 ENTRIESREAD 1"), 0, 0, &[]),
        (format!("{FIVE}; XGROUP SETID jobs:s g {last}"), 0, 0, &[]),
        (format!("{FIVE}; {READ_ONE}; XDEL jobs:s 1"), 4, 1, &["PendingEntriesGone"]),
        (format!("{FIVE}; {READ_ALL}; XTRIM jobs:s MAXLEN 0"), 0, 5, &["PendingEntriesGone"]),
    ];
    for (id, (commands, ready, pending, warnings)) in (0..).zip(cases) {
        redis.run(&format!("DEL jobs:s; {commands}")).await;
        for read in ["first", "second"] {
            let sample = redis.sample(&stream(id, "jobs:s")).await;
            let queue = &sample.queues[0];
            let warned: Vec<_> = reasons(&sample).into_iter().filter(|&reason| reason != "InFlightUnknown").collect();
            let found = (queue.ready, queue.in_flight.least(), queue.lower_bound, &warned[..]);
            assert_eq!(found, (ready, pending, false, warnings), "{release:?}: {read} read after {commands}");
            assert!(ready > 0 || queue.exact_age.is_none(), "only what waits has an age");
            assert_eq!(queue.presence == Presence::NoTrace, warnings == ["StreamMissing"]);
        }
    }
}

#[tokio::test]
async fn only_undelivered_entries_have_an_age_and_a_delivery_moves_taken() {
    let (redis, events) = (Fixture::for_source("redisStream").await, stream(1, "jobs:s"));
    let (old, newer) = ((now() - 900) * 1000, (now() - 500) * 1000);
    redis.run(&format!("XGROUP CREATE jobs:s g 0 MKSTREAM; XADD jobs:s 7 k v; XADD jobs:s {old} k v")).await;
    let numbered = redis.queue(&events).await;
    assert_eq!((numbered.exact_age, numbered.head.is_some()), (None, true));
    redis.run(READ_ONE).await;
    let before = redis.queue(&events).await;
    assert_about(before.exact_age, 900);
    redis.run(&format!("XADD jobs:s {newer} k v")).await;
    assert_eq!(redis.queue(&events).await.taken.unwrap(), before.taken.unwrap());
    redis.run(READ_ALL).await;
    let after = redis.queue(&events).await;
    assert_eq!((after.waiting(), after.exact_age), (0, None));
    assert_ne!(after.taken, before.taken);
}

#[tokio::test]
async fn a_long_backlog_is_exact_unless_the_lag_is_gone_and_both_sides_are_too_long_to_scan() {
    for release in RedisRelease::ALL {
        let (redis, events) = (Fixture::on(release, "redisStream", &[]).await, stream(1, "jobs:s"));
        let adds: String = (6..=4000).map(|id| format!("; XADD jobs:s {id} k v")).collect();
        let read = |count| format!("XREADGROUP GROUP g c COUNT {count} NOACK STREAMS jobs:s >");
        for (commands, expected) in [
            (format!("{FIVE}{adds}; {}", read(1)), (3999, false)),
            ("XDEL jobs:s 3000".into(), (3998, false)),
            (format!("XTRIM jobs:s MINID 101; {}", read(10)), (3889, false)),
            (read(1500), (1000, true)),
        ] {
            redis.run(&commands).await;
            let queue = redis.queue(&events).await;
            assert_eq!((queue.ready, queue.lower_bound), expected, "{release:?} after {commands:.50}");
        }
    }
}

#[tokio::test]
async fn running_jobs_are_unseen_until_an_entry_has_been_pending() {
    let (redis, query) = (Fixture::for_source("redisStream").await, stream(1, "jobs:s"));
    redis.run("XGROUP CREATE jobs:s g 0 MKSTREAM; XADD jobs:s 1-1 k v; XADD jobs:s 1-2 k v").await;
    redis.run("XREADGROUP GROUP g c COUNT 1 NOACK STREAMS jobs:s >").await;
    assert!(redis.queue(&query).await.in_flight.is_unseen());
    redis.run("XREADGROUP GROUP g c COUNT 1 STREAMS jobs:s >").await;
    assert_eq!(redis.queue(&query).await.in_flight.exact(), Some(1));
    redis.run("XACK jobs:s g 1-2").await;
    assert_eq!(redis.queue(&query).await.in_flight.exact(), Some(0));
}

#[tokio::test]
async fn an_overdue_retry_counts_under_symfonys_name_or_the_given_one() {
    let redis = Fixture::for_source("redisStream").await;
    let (overdue, tomorrow) = ((now() - 600) * 1000, (now() + 86_400) * 1000);
    redis.run("XGROUP CREATE jobs:s g 0 MKSTREAM").await;
    redis.run(&format!("ZADD jobs:s__queue {overdue} a {tomorrow} b; ZADD jobs:later {overdue} a {overdue} b")).await;
    let queue = redis.queue(&stream(1, "jobs:s")).await;
    assert_eq!(queue.due, 1);
    assert_about(queue.exact_age, 600);
    let delayed_key = Some("jobs:later".into());
    let named = queuewake_redis::StreamSource { key: "jobs:s".into(), group: "g".into(), delayed_key };
    assert_eq!(redis.queue(&query(2, queuewake_redis::Source::Stream(named))).await.due, 2);

    redis.run("ACL SETUSER queuewake -zcard").await;
    assert!(reasons(&redis.sample(&stream(1, "jobs:s")).await).contains(&"DelayedUnread"));
}
