use queuewake_core::{Presence, Query};
use queuewake_lab::{Library, ensure};
use queuewake_redis::Source;
use serde_json::{Value, json};

use super::source;
use crate::fixture::{Fixture, assert_about, list, now, reasons};

/// Ready, in flight and due.
async fn counts(redis: &Fixture, query: &Query<Source>) -> [u64; 3] {
    let queue = redis.queue(query).await;
    assert!(!queue.lower_bound);
    [queue.ready, queue.in_flight.reported().unwrap(), queue.due]
}

#[tokio::test]
async fn the_reading_follows_dramatiq_from_enqueue_through_a_crash_to_done() {
    let redis = Fixture::documented_in("frameworks/dramatiq.md").await;
    let dramatiq = Library::python("dramatiq", &redis.server.url());
    let [query, mut farsighted] = [1, 2].map(|id| source(id, json!({"dramatiq": {"queues": ["mail"]}})));
    farsighted.look_ahead *= 48;
    assert_eq!(redis.queue(&query).await.presence, Presence::NoTrace);

    let jobs = json!([{"kind": "failing"}, {"kind": "urgent"}, {"kind": "long"}, {"delay": 900}]);
    assert_eq!(dramatiq.call("enqueue", jobs).await, 4);
    assert!(redis.hint().await.traffic);
    assert_eq!(counts(&redis, &query).await, [3, 0, 0]);
    assert_eq!(counts(&redis, &farsighted).await, [3, 0, 1]);
    let queue = redis.queue(&query).await;
    assert_about(queue.next_due_in, 600);
    assert!(queue.exact_age.is_none() && queue.head.is_some());

    let worker = dramatiq.spawn("work", json!({"recover": false}));
    worker
        .ready(async || {
            ensure!(worker.logs().contains("holding"));
            ensure!(redis.server.query::<u64>(&["LLEN", "dramatiq:mail.DQ"]).await == 0, "not yet parked");
            Ok(())
        })
        .await;
    assert_eq!(dramatiq.call("count", Value::Null).await, 3);
    assert_eq!(counts(&redis, &query).await, [0, 1, 0]);
    assert_eq!(counts(&redis, &farsighted).await, [0, 1, 2], "the delayed and the retried are in the worker's memory");
    assert!(redis.sample(&query).await.warnings.is_empty());
    assert!(reasons(&redis.sample(&list(3, "dramatiq:mail")).await).contains(&"LooksLikeFramework"));

    worker.kill().await;
    for process in redis.server.query::<Vec<String>>(&["ZRANGE", "dramatiq:__heartbeats__", "0", "-1"]).await {
        redis.run(&format!("ZADD dramatiq:__heartbeats__ {}000 {process}", now() - 120)).await;
    }
    assert_eq!(dramatiq.call("count", Value::Null).await, 3);
    assert_eq!(counts(&redis, &farsighted).await, [0, 1, 2]);
    assert_eq!(reasons(&redis.sample(&query).await), ["OrphanedMessages"]);

    let worker = dramatiq.spawn("work", json!({"recover": true}));
    worker
        .ready(async || {
            ensure!(counts(&redis, &query).await == [0, 0, 0]);
            Ok(())
        })
        .await;
    assert_eq!(dramatiq.call("count", Value::Null).await, 2);
    assert!(redis.sample(&query).await.warnings.is_empty());
}

#[tokio::test]
async fn a_delay_queue_is_read_whole_and_odd_messages_count() {
    let redis = Fixture::documented_in("frameworks/dramatiq.md").await;
    let query = source(1, json!({"dramatiq": {"queues": ["first", "mail"], "prefix": "dramatiq:shop"}}));
    let delay = async |ids: std::ops::Range<u32>, due: u64| {
        let messages: Vec<_> = ids.map(|id| format!(r#"{id} {{"options":{{"eta":{due}000}}}}"#)).collect();
        redis.run(&format!("HSET dramatiq:shop:mail.DQ.msgs {}", messages.join(" "))).await;
    };
    // A scan that is not yet paid for may lag.
    let reads = async |expected: (u64, u64, bool)| {
        queuewake_lab::eventually("the delay queue is read", async || {
            let sample = redis.sample(&query).await;
            let mail = &sample.queues[1];
            ensure!((mail.due, mail.overdue, mail.lower_bound) == expected && sample.queues[0].due == 0, "{sample:?}");
            Ok(sample)
        })
        .await
    };
    delay(0..10_000, now() + 86_400).await;
    assert_about(reads((0, 0, false)).await.queues[1].next_due_in, 86_100);
    delay(0..1, now() - 600).await;
    delay(1..2, now() + 280).await;
    assert_about(reads((2, 1, false)).await.queues[1].exact_age, 600);
    redis.run("HSET dramatiq:shop:mail.DQ.msgs 2 {broken").await;
    reads((3, 2, false)).await;
    delay(0..25_000, now() + 86_400).await;
    assert_eq!(reads((0, 0, false)).await.warnings, []);
}
