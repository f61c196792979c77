use queuewake_core::{Presence, Query};
use queuewake_lab::{Library, ensure};
use queuewake_redis::Source;
use serde_json::{Value, json};

use super::source;
use crate::fixture::{Fixture, assert_about, list, now, reasons};

async fn start() -> (Fixture, Library, Query<Source>) {
    let redis = Fixture::documented_in("frameworks/arq.md").await;
    let arq = Library::python("arq", &redis.server.url());
    (redis, arq, source(1, json!({"arq": {"queues": ["arq:queue"]}})))
}

/// Ready, in flight and due.
async fn counts(redis: &Fixture, query: &Query<Source>) -> [u64; 3] {
    let queue = redis.queue(query).await;
    assert!(!queue.lower_bound);
    [queue.ready, queue.in_flight.reported().unwrap(), queue.due]
}

#[tokio::test]
async fn the_reading_follows_arq_from_enqueue_through_a_crash_to_done() {
    let (redis, arq, query) = start().await;
    assert_eq!(redis.queue(&query).await.presence, Presence::NoTrace);
    // arq has no priorities, but an earlier time goes first.
    let jobs = json!([
        {"kind": "failing", "delay": -900}, {"kind": "long", "id": "long", "delay": -600}, {}, {"delay": 900},
    ]);
    assert_eq!(arq.call("enqueue", jobs).await, json!({"queued": 3, "deferred": 1}));
    assert!(redis.hint().await.traffic);
    assert_eq!(counts(&redis, &query).await, [3, 0, 0]);
    let queue = redis.queue(&query).await;
    assert_about(queue.exact_age, 900);
    assert_about(queue.next_due_in, 600);

    let worker = arq.spawn("work", json!({}));
    let holding = json!({"queued": 1, "in_progress": 1, "deferred": 2});
    worker
        .ready(async || {
            ensure!(arq.call("count", Value::Null).await == holding);
            Ok(())
        })
        .await;
    assert_eq!(counts(&redis, &query).await, [1, 1, 0]);
    assert_about(redis.queue(&query).await.exact_age, 0);
    let mut farsighted = source(2, json!({"arq": {"queues": ["arq:queue"]}}));
    farsighted.look_ahead *= 24;
    assert_eq!(counts(&redis, &farsighted).await, [1, 1, 2]);

    worker.kill().await;
    assert_eq!(counts(&redis, &query).await, [1, 1, 0]);
    redis.run("EXPIRE arq:in-progress:long 0").await;
    assert_eq!(arq.call("count", Value::Null).await, json!({"queued": 2, "deferred": 2}));
    assert_eq!(counts(&redis, &query).await, [2, 0, 0]);
    assert!(redis.sample(&query).await.warnings.is_empty());

    redis.run("ZREM arq:queue long").await;
    let worker = arq.spawn("work", json!({}));
    worker
        .ready(async || {
            ensure!(counts(&redis, &query).await == [0, 0, 0]);
            Ok(())
        })
        .await;
    assert_eq!(arq.call("count", Value::Null).await, json!({"deferred": 2}));
}

#[tokio::test]
async fn a_cron_job_gives_a_warning_that_outlasts_it() {
    let (redis, arq, query) = start().await;
    let worker = arq.spawn("work", json!({"cron": true}));
    worker
        .ready(async || {
            ensure!(counts(&redis, &query).await == [0, 1, 0]);
            Ok(())
        })
        .await;
    worker.kill().await;
    redis.run("DEL arq:queue").await;
    let sample = redis.sample(&query).await;
    assert_eq!((reasons(&sample), sample.queues[0].presence), (vec!["SchedulerInWorker"], Presence::Present));
    redis.run("ACL SETUSER queuewake +llen").await;
    assert!(reasons(&redis.sample(&list(2, "arq:queue")).await).contains(&"LooksLikeFramework"));
}

#[tokio::test]
async fn the_depth_is_right_however_many_jobs_run_or_wait() {
    let (redis, _, query) = start().await;
    let add = async |ids: std::ops::Range<u32>, due: u64| {
        let jobs: Vec<_> = ids.map(|id| format!("{due}000 {id}")).collect();
        redis.run(&format!("ZADD arq:queue {}", jobs.join(" "))).await;
    };
    let mark = async |ids: std::ops::Range<u32>| {
        add(ids.clone(), now() - 900).await;
        let marks: Vec<_> = ids.map(|id| format!("arq:in-progress:{id} 1")).collect();
        redis.run(&format!("MSET {}", marks.join(" "))).await;
    };
    add(10_000..20_000, now() + 86_400).await;
    assert_eq!(counts(&redis, &query).await, [0, 0, 0]);
    add(0..5000, now() - 300).await;
    mark(0..100).await;
    assert_eq!(counts(&redis, &query).await, [4900, 100, 0]);
    assert_about(redis.queue(&query).await.exact_age, 300);

    mark(0..2000).await;
    let sample = redis.sample(&query).await;
    let queue = &sample.queues[0];
    assert_eq!((queue.ready, queue.in_flight.reported(), queue.exact_age), (3976, Some(1024), None));
    assert_eq!(reasons(&sample), ["ScanBounded"]);

    redis.run("DEL arq:queue; ZADD arq:queue -inf odd 7 small +inf never").await;
    let queue = redis.queue(&query).await;
    assert_eq!((queue.ready, queue.exact_age, queue.next_due_in), (2, None, None));
}
