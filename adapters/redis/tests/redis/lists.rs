use queuewake_core::Presence;
use queuewake_redis::{ListEnd, ListSource, Source};

use crate::fixture::*;

#[tokio::test]
async fn work_counts_once_from_push_to_removal() {
    let redis = Fixture::for_source("redisList").await;
    let orders = query(1, Source::List(lists(&["jobs:a", "jobs:b", "jobs:a"], &["jobs:busy", "jobs:busy", "jobs:b"])));
    let counts = async || {
        let sample = redis.sample(&orders).await;
        assert_eq!(sample.warnings, []);
        sample
            .queues
            .iter()
            .map(|queue| (queue.ready, queue.in_flight.reported().unwrap(), queue.presence))
            .collect::<Vec<_>>()
    };
    assert_eq!(counts().await, [(0, 0, Presence::NoTrace); 2]);
    redis.run("LPUSH jobs:a x; LPUSH jobs:b y z").await;
    assert_eq!(counts().await, [(1, 0, Presence::Present), (2, 0, Presence::Present)]);
    redis.run("LMOVE jobs:a jobs:busy RIGHT LEFT; DEL jobs:b").await;
    assert_eq!(counts().await, [(0, 1, Presence::Present), (0, 0, Presence::Present)]);
}

#[tokio::test]
async fn a_plain_list_shows_its_head_but_no_work_in_flight() {
    let (redis, orders) = (Fixture::for_source("redisList").await, list(1, "jobs:a"));
    redis.run("LPUSH jobs:a first").await;
    let sample = redis.sample(&orders).await;
    assert_eq!((reasons(&sample), sample.queues[0].in_flight.reported()), (vec!["InFlightUnknown"], None));
    assert!(sample.warnings[0].message.contains("processingKeys"));
    let head = sample.queues[0].head.unwrap();
    redis.run("LPUSH jobs:a second").await;
    assert_eq!(redis.queue(&orders).await.head, Some(head));
    redis.run("RPOP jobs:a").await;
    assert_ne!(redis.queue(&orders).await.head.unwrap(), head);
}

#[tokio::test]
async fn the_age_comes_from_the_oldest_end_or_is_left_to_estimate() {
    let redis = Fixture::for_source("redisList").await;
    let stamped = |id, oldest_end| {
        let timestamp_field = Some("/at".into());
        query(id, Source::List(ListSource { oldest_end, timestamp_field, ..lists(&["jobs:a"], &["jobs:busy"]) }))
    };
    redis.run(&format!(r#"RPUSH jobs:a {{"at":{}}} {{"at":"{}"}}"#, now() - 500, (now() - 900) * 1000)).await;
    assert_about(redis.queue(&stamped(1, ListEnd::Left)).await.exact_age, 500);
    assert_about(redis.queue(&stamped(2, ListEnd::Right)).await.exact_age, 900);

    redis.run("RPUSH jobs:a private").await;
    let sample = redis.sample(&stamped(2, ListEnd::Right)).await;
    let queue = &sample.queues[0];
    assert_eq!((queue.ready, queue.exact_age, queue.head.is_some()), (3, None, true));
    assert_eq!(reasons(&sample), ["TimestampUnreadable"]);
    assert!(!sample.warnings[0].message.contains("private"));
}

#[tokio::test]
async fn a_key_of_another_type_is_named_with_the_source_that_reads_it() {
    let redis = Fixture::for_source("redisList").await;
    redis.run("ZADD jobs:z 1 a").await;
    let error = read(&redis.client, &list(1, "jobs:z")).await.unwrap_err();
    assert!(error.message.contains("is a sorted set") && error.message.contains("redisSortedSet"), "{error}");
}

#[tokio::test]
async fn with_any_type_a_key_counts_its_members_and_its_changes_are_pushed() {
    let redis = Fixture::for_source("redisList").await;
    let any = query(1, Source::List(ListSource { any_type: true, ..lists(&["jobs:a"], &[]) }));
    redis.run("SADD jobs:a x").await;
    assert!(read(&redis.client, &list(2, "jobs:a")).await.unwrap_err().message.contains("anyType: true"));
    assert!(read(&redis.client, &any).await.unwrap_err().message.contains("+scard"));
    redis.run("ACL SETUSER queuewake +zcard +scard +hlen +xlen").await;
    for (fill, count) in
        [("SADD jobs:a x y", 2), ("ZADD jobs:a 9e9 x", 1), ("HSET jobs:a x 1", 1), ("LPUSH jobs:a x", 1)]
    {
        redis.run(&format!("DEL jobs:a; {fill}")).await;
        redis.hint().await;
        let sample = redis.sample(&any).await;
        assert_eq!((sample.queues[0].ready, reasons(&sample)), (count, vec!["InFlightUnknown"]), "{fill}");
    }
    redis.run("SET jobs:a x").await;
    assert!(read(&redis.client, &any).await.unwrap_err().message.contains("is a string"));
}

#[tokio::test]
async fn arrivals_are_counted_when_workers_that_kept_up_stop_taking() {
    let redis = Fixture::start().await;
    let query = list(1, "jobs:a");
    let arrived_after = async |commands| {
        redis.run(commands).await;
        redis.queue(&query).await.flow.arrived.map(|counter| counter.value)
    };
    arrived_after("LPUSH jobs:a a").await;
    // The newest item has gone, which could also mean that workers take from that end.
    arrived_after("LPUSH jobs:a b; RPOP jobs:a").await;
    arrived_after("LPUSH jobs:a c d e").await;
    let before = arrived_after("LPUSH jobs:a f").await.unwrap();
    assert_eq!(arrived_after("LPUSH jobs:a g h").await, Some(before + 2));
}
