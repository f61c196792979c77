use queuewake_core::{Presence, Query};
use queuewake_lab::{Library, ensure, eventually};
use queuewake_redis::Source;
use serde_json::{Value, json};

use super::source;
use crate::fixture::{Fixture, assert_about, list, now, reasons};

async fn start() -> (Fixture, Library, Query<Source>) {
    let redis = Fixture::documented_in("frameworks/rq.md").await;
    let rq = Library::python("rq", &redis.server.url());
    (redis, rq, source(1, json!({"rq": {"queues": ["mail"]}})))
}

/// Ready, in flight and due.
async fn counts(redis: &Fixture, query: &Query<Source>) -> [u64; 3] {
    let queue = redis.queue(query).await;
    assert!(!queue.lower_bound);
    [queue.ready, queue.in_flight.reported().unwrap(), queue.due]
}

fn enqueued_ago(id: &str, seconds: u64) -> String {
    format!("HSET rq:job:{id} enqueued_at {}", jiff::Timestamp::from_second((now() - seconds) as i64).unwrap())
}

#[tokio::test]
async fn the_reading_follows_rq_from_enqueue_through_a_crash_to_done() {
    let (redis, rq, query) = start().await;
    assert_eq!(redis.queue(&query).await.presence, Presence::NoTrace);
    let jobs = json!([
        {"kind": "long", "job_id": "long"}, {"job_id": "plain"}, {"depends_on": "long"}, {"delay": 900},
        {"kind": "failing", "retry_in": 3600, "at_front": true},
    ]);
    assert_eq!(rq.call("enqueue", jobs).await, json!({"queued": 3, "scheduled": 1, "deferred": 1}));
    assert!(redis.hint().await.traffic);
    assert_eq!(counts(&redis, &query).await, [3, 0, 0]);
    assert_about(redis.queue(&query).await.exact_age, 0);
    redis.run(&enqueued_ago("long", 500)).await;
    let queue = redis.queue(&query).await;
    assert_about(queue.exact_age, 500);
    assert_about(queue.next_due_in, 600);

    let worker = rq.spawn("work", json!({}));
    let holding = json!({"queued": 1, "started": 1, "scheduled": 2, "deferred": 1});
    worker
        .ready(async || {
            ensure!(rq.call("count", Value::Null).await == holding);
            Ok(())
        })
        .await;
    assert_eq!(counts(&redis, &query).await, [1, 1, 0]);
    assert_about(redis.queue(&query).await.exact_age, 0);
    let mut farsighted = source(3, json!({"rq": {"queues": ["mail"]}}));
    farsighted.look_ahead *= 24;
    assert_eq!(counts(&redis, &farsighted).await, [1, 1, 2]);

    worker.kill().await;
    let execution: Vec<String> = redis.server.query(&["ZRANGE", "rq:wip:mail", "0", "0"]).await;
    redis.run(&format!("ZADD rq:wip:mail {} {}", now() - 10, execution[0])).await;
    assert_eq!(rq.call("suspend", json!(true)).await, holding);
    assert!(redis.queue(&query).await.paused);
    rq.call("suspend", json!(false)).await;
    assert!(!redis.queue(&query).await.paused);
    assert_eq!(counts(&redis, &query).await, [1, 1, 0], "an abandoned job needs a worker");

    assert_eq!(rq.call("work", json!({"burst": true})).await, json!({"scheduled": 2, "deferred": 1}));
    assert_eq!(counts(&redis, &query).await, [0, 0, 0], "the deferred job waits on one that failed");
    assert!(reasons(&redis.sample(&list(2, "rq:queue:mail")).await).contains(&"LooksLikeFramework"));
}

#[tokio::test]
async fn overdue_jobs_beside_a_worker_without_a_scheduler_give_a_warning() {
    let (redis, rq, query) = start().await;
    assert_eq!(rq.call("enqueue", json!([{"delay": -600}, {"delay": 280}])).await, json!({"scheduled": 2}));
    let sample = redis.sample(&query).await;
    assert_eq!((sample.queues[0].due, sample.queues[0].overdue, sample.warnings.len()), (2, 1, 0));
    assert_about(sample.queues[0].exact_age, 600);

    let worker = rq.spawn("work", json!({}));
    worker
        .ready(async || {
            ensure!(reasons(&redis.sample(&query).await) == ["NoScheduler"]);
            Ok(())
        })
        .await;
    redis.run("SET rq:scheduler-lock:mail someone").await;
    assert!(redis.sample(&query).await.warnings.is_empty());
    redis.run("DEL rq:scheduler-lock:mail").await;
    let _scheduler = rq.spawn("work", json!({"with_scheduler": true}));
    eventually("the overdue job is done", async || {
        ensure!(counts(&redis, &query).await == [0, 0, 1]);
        Ok(())
    })
    .await;
    assert!(redis.server.query::<bool>(&["EXISTS", "rq:scheduler-lock:mail"]).await);
}

#[tokio::test]
async fn jobs_that_only_maintenance_can_move_keep_a_worker_up() {
    let (redis, rq, query) = start().await;
    let jobs = json!([
        {"queue": "other", "limit": "api", "job_id": "holder"}, {"limit": "api"}, {"limit": "api"},
        {"depends_on": "holder", "job_id": "dependent"},
    ]);
    assert_eq!(rq.call("enqueue", jobs).await, json!({"limited": 2, "deferred": 1}));
    assert_eq!(counts(&redis, &query).await, [0, 0, 0], "all wait on another queue's job");

    redis.run("DEL rq:job:holder rq:queue:other").await;
    assert_eq!(counts(&redis, &query).await, [1, 0, 0], "the one slot has leaked");
    assert_eq!(counts(&redis, &source(2, json!({"rq": {"queues": ["other"]}}))).await, [0, 0, 0]);
    assert_eq!(rq.call("release", json!("dependent")).await, json!({"limited": 2, "released": 1}));
    assert_eq!(counts(&redis, &query).await, [2, 0, 0]);
    assert_eq!(rq.call("work", json!({"burst": true})).await, json!({}));
    assert_eq!(counts(&redis, &query).await, [0, 0, 0]);
    assert_eq!(redis.queue(&query).await.presence, Presence::Present);

    let limits: Vec<_> = (0..200).map(|limit| limit.to_string()).collect();
    redis.run(&format!("SADD rq:rl-keys {}", limits.join(" "))).await;
    let sample = redis.sample(&query).await;
    assert_eq!(sample.queues[0].ready, 1);
    assert_eq!(reasons(&sample), ["ScanBounded"]);
}

#[tokio::test]
async fn tomorrows_jobs_add_nothing_and_odd_ones_count() {
    let (redis, _, _) = start().await;
    let query = source(1, json!({"rq": {"queues": ["mail"], "prefix": "rq:shop"}}));
    let jobs: Vec<_> = (0..10_000).map(|id| format!("{} {id}", now() + 86_400)).collect();
    redis.run(&format!("ZADD rq:shop:scheduled:mail {}", jobs.join(" "))).await;
    assert_eq!(counts(&redis, &query).await, [0, 0, 0]);
    redis.run("RPUSH rq:shop:queue:mail gone odd; HSET rq:shop:job:odd enqueued_at soon").await;
    redis.run("RPUSH rq:shop:queue:mail:intermediate popped").await;
    assert_eq!(counts(&redis, &query).await, [2, 1, 0]);
    let queue = redis.queue(&query).await;
    assert!(queue.exact_age.is_none() && queue.head.is_some());
}
