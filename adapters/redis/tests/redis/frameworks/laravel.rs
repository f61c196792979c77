use queuewake_core::{Presence, Query};
use queuewake_lab::{Library, eventually_eq};
use queuewake_redis::Source;
use serde_json::json;

use super::source;
use crate::fixture::{Fixture, assert_about, list, now, reasons};

const PAGE: &str = "frameworks/laravel.md";
const MAIL: &str = "shop_database_queues:mail";

fn queues(names: &[&str]) -> Query<Source> {
    source(1, json!({"laravel": {"queues": names, "prefix": "shop_database_"}}))
}

#[tokio::test]
async fn the_reading_follows_real_laravel() {
    let redis = Fixture::documented_in(PAGE).await;
    let Some(laravel) = Library::laravel(&redis.server.url()) else { return };
    let names = ["{high}", "mail"];
    let query = queues(&names);
    // Ready, in flight and due. Laravel's own size is their sum with the jobs that are due later.
    let expect = async |step, counts: [u64; 3], later: u64| {
        let ours = async || {
            let queues = redis.sample(&query).await.queues.into_iter();
            queues.fold([0; 3], |[a, b, c], queue| {
                [a + queue.ready, b + queue.in_flight.reported().unwrap(), c + queue.due]
            })
        };
        eventually_eq(step, counts, ours).await;
        let size = laravel.call("size", json!({"queues": names})).await;
        assert_eq!(size, counts.iter().sum::<u64>() + later, "{step}");
    };
    assert_eq!(redis.queue(&query).await.presence, Presence::NoTrace);
    laravel.call("enqueue", json!({"queue": "mail", "count": 2})).await;
    assert!(redis.hint().await.traffic);
    laravel.call("enqueue", json!({"queue": "{high}", "act": "fail"})).await;
    laravel.call("enqueue", json!({"queue": "other"})).await;
    expect("plain jobs, in order of priority", [3, 0, 0], 0).await;
    let plain = redis.queue(&query).await;
    assert!(plain.exact_age.is_none() && plain.head.is_some(), "Laravel 8 stores no time: {plain:?}");

    laravel.call("enqueue", json!({"queue": "mail", "delay": 86_400, "count": 10_000})).await;
    laravel.call("enqueue", json!({"queue": "mail", "delay": 900})).await;
    assert_about(redis.sample(&query).await.queues[1].next_due_in, 600);
    laravel.call("enqueue", json!({"queue": "mail", "delay": 290})).await;
    expect("delayed jobs", [3, 0, 1], 10_001).await;

    laravel.call("enqueue", json!({"queue": "mail", "act": "hold"})).await;
    let worker = laravel.spawn("work", json!({"queues": names}));
    expect("one job is held and one is to be retried", [0, 1, 2], 10_001).await;
    worker.kill().await;
    expect("the killed worker's job stays reserved", [0, 1, 2], 10_001).await;

    // As if retry_after had passed.
    let reserved = format!("{MAIL}:reserved");
    let held: Vec<String> = redis.server.query(&["ZRANGE", &reserved, "0", "0"]).await;
    redis.server.run(&["ZADD", &reserved, &(now() - 600).to_string(), &held[0]]).await;
    expect("the reservation has expired", [0, 0, 3], 10_001).await;
    assert_about(redis.sample(&query).await.queues[1].exact_age, 600);
    let _worker = laravel.spawn("work", json!({"queues": names}));
    expect("the next worker takes it", [0, 1, 2], 10_001).await;
}

#[tokio::test]
async fn each_key_counts_as_its_own_part() {
    let (redis, now) = (Fixture::documented_in(PAGE).await, now());
    let query = queues(&["mail", "mail"]);
    let (past, soon, later) = (now - 600, now + 200, now + 900);
    redis.run(&format!("ZADD {MAIL}:delayed {past} a {soon} b {later} c; ZADD {MAIL}:reserved {soon} d")).await;
    redis.run(&format!("RPUSH {MAIL}:notify 1 1")).await;
    let queue = redis.queue(&query).await;
    assert_eq!((queue.ready, queue.in_flight.reported(), queue.due, queue.overdue), (0, Some(1), 2, 1));
    assert_about(queue.exact_age, 600);
    assert_about(queue.next_due_in, 600);

    redis.run(&format!("RPUSH {MAIL} malformed")).await;
    let queue = redis.queue(&query).await;
    assert_eq!((queue.ready, queue.exact_age), (1, None));
}

/// These payloads and keys come from reading the source of Laravel 12 and 13, not from running it.
#[tokio::test]
async fn newer_times_and_braces_as_read_from_source() {
    let (redis, created) = (Fixture::documented_in(PAGE).await, now() - 900);
    let query = queues(&["mail"]);
    for (fields, age) in [
        (json!({"createdAt": created, "attempts": 0, "delay": null}), Some(900)),
        (json!({"createdAt": created, "attempts": 0, "delay": 300}), Some(600)),
        (json!({"createdAt": created, "attempts": 1, "delay": null}), None),
        (json!({"createdAt": created, "attempts": 0, "pushedAt": format!("{created}.25")}), None),
    ] {
        let list = "shop_database_queues:{mail}";
        redis.run(&format!("DEL {list}; RPUSH {list} {fields} newer")).await;
        let queue = redis.queue(&query).await;
        assert_eq!((queue.ready, queue.exact_age.is_some(), queue.head.is_some()), (2, age.is_some(), true));
        age.into_iter().for_each(|age| assert_about(queue.exact_age, age));
    }
    let both = source(2, json!({"laravel": {"queues": ["mail", "{mail}"], "prefix": "shop_database_"}}));
    assert_eq!(redis.sample(&both).await.queues.iter().map(|queue| queue.ready).sum::<u64>(), 2);
}

/// The flags' names come from reading the source of Laravel 12 and 13, not from running it.
#[tokio::test]
async fn pause_flags_as_read_from_source_are_obeyed_only_when_asked() {
    let redis = Fixture::documented_in(PAGE).await;
    let told = json!({"laravel": {"queues": ["mail"], "prefix": "shop_database_", "cachePrefix": "shop_cache_"}});
    let (untold, told) = (queues(&["mail"]), source(2, told));
    redis.run(&format!("RPUSH {MAIL} job")).await;
    redis.run("SET shop_database_shop_cache_illuminate:queue:paused:redis:other b:1;").await;
    for flag in ["queue:paused:redis:mail", "queues:paused"] {
        assert!(redis.sample(&untold).await.warnings.is_empty());
        let flag = format!("shop_database_shop_cache_illuminate:{flag}");
        redis.run(&format!("SET {flag} b:1;")).await;
        let sample = redis.sample(&untold).await;
        assert_eq!((reasons(&sample), sample.queues[0].paused), (vec!["PauseIgnored"], false));
        assert!(redis.queue(&told).await.paused);
        redis.run(&format!("DEL {flag}")).await;
        assert_eq!(redis.hint().await.id, told.id);
        assert!(!redis.queue(&told).await.paused);
    }
}

#[tokio::test]
async fn a_plain_list_is_pointed_at_laravel() {
    let redis = Fixture::documented_in(PAGE).await;
    redis.run("ACL SETUSER queuewake allkeys; RPUSH laravel-database-queues:mail:notify 1").await;
    redis.run(&format!("ZADD {MAIL}:delayed 1 job")).await;
    for query in [list(1, "mail"), list(2, MAIL)] {
        let sample = redis.sample(&query).await;
        assert_eq!(reasons(&sample), ["InFlightUnknown", "LooksLikeFramework"]);
        assert!(sample.warnings[1].message.contains("source laravel"), "{sample:?}");
    }
}
