//! What a sleeping source costs, and that nothing gets past it for that.

use std::time::Duration;

use queuewake_core::{ErrorKind, Query};
use queuewake_lab::{Port, ensure, eventually, with_long_timeout};
use queuewake_redis::{Redis, Score, Source};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::fixture::*;
use crate::frameworks::source;

const AT_REST: &str = "exists=1 role=1";

fn asleep<const N: usize>(queries: [Query<Source>; N]) -> [Query<Source>; N] {
    queries.iter().for_each(|query| query.urgency.set_no_worker(true));
    queries
}

/// Polls until one poll costs these commands.
async fn await_cost(redis: &Fixture, client: &Redis, queries: &[Query<Source>], expected: &str) {
    let poll = async || {
        redis.commands().await;
        ensure!(read_all(client, queries).await.iter().all(Result::is_ok));
        let commands = redis.commands().await;
        ensure!(commands == expected, "{commands}");
        Ok(())
    };
    with_long_timeout(eventually(&format!("a poll costs {expected}"), poll)).await;
}

#[tokio::test]
async fn a_thousand_sleeping_lists_cost_two_commands_and_a_swap_is_seen_at_the_next_poll() {
    let redis = Fixture::for_source("redisList").await;
    redis.run("SELECT 1; LPUSH jobs:700 a b").await;
    let queries: [_; 1000] = asleep(std::array::from_fn(|id| list(id as u64, &format!("jobs:{id}"))));
    await_cost(&redis, &redis.client, &queries, AT_REST).await;
    redis.run("SWAPDB 0 1").await;
    assert_eq!(read_all(&redis.client, &queries).await[700].as_ref().unwrap().queues[0].ready, 2);
}

#[tokio::test]
async fn a_sleeping_sidekiq_queue_rests_until_it_has_a_worker_and_notices_a_failover() {
    let redis = Fixture::documented_in("frameworks/sidekiq.md").await;
    let queries = asleep([source(1, json!({"sidekiq": {"queues": ["mail"]}}))]);
    await_cost(&redis, &redis.client, &queries, AT_REST).await;
    redis.run(r#"SADD processes p; HSET p:work 1 {"queue":"mail"}"#).await;
    queries[0].urgency.set_no_worker(false);
    assert_eq!(redis.queue(&queries[0]).await.in_flight.least(), 1);

    redis.run("DEL processes").await;
    queries[0].urgency.set_no_worker(true);
    await_cost(&redis, &redis.client, &queries, AT_REST).await;
    let nobody = Port::reserve();
    redis.run(&format!("REPLICAOF 127.0.0.1 {nobody}")).await;
    assert_eq!(read(&redis.client, &queries[0]).await.unwrap_err().kind, ErrorKind::Unavailable);
}

#[tokio::test]
async fn a_stream_rests_once_a_push_has_come_and_the_next_ends_that() {
    let redis = Fixture::for_source("redisStream").await;
    let queries = asleep([stream(1, "jobs:s")]);
    redis.sample(&queries[0]).await;
    redis.run("XGROUP CREATE jobs:s g $ MKSTREAM; XADD jobs:s MAXLEN 0 * k v").await;
    await_cost(&redis, &redis.client, &queries, AT_REST).await;
    redis.run("XADD jobs:s * k v").await;
    assert_eq!(redis.queue(&queries[0]).await.ready, 1);
}

#[tokio::test]
async fn a_due_time_ends_a_rest() {
    let redis = Fixture::for_source("redisSortedSet").await;
    let timers = Query { look_ahead: Duration::ZERO, ..sorted_set(1, "jobs:z", Score::UnixSeconds) };
    let queries = asleep([timers]);
    redis.sample(&queries[0]).await;
    let due = now() + 40;
    redis.run(&format!("ZADD jobs:z {due} x")).await;
    let mut has_rested = false;
    loop {
        redis.commands().await;
        let is_due = now() >= due;
        let queue = redis.queue(&queries[0]).await;
        has_rested |= redis.commands().await == AT_REST;
        if is_due {
            assert_eq!(queue.due, 1);
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert!(has_rested);
}

/// Passes all on, but turns `CLIENT TRACKING ON` into another command that is answered with OK.
async fn mute_proxy(listener: TcpListener, redis: std::net::SocketAddr) {
    while let Ok((client, _)) = listener.accept().await {
        let (mut from_client, mut to_client) = client.into_split();
        let (mut from_redis, mut to_redis) = TcpStream::connect(redis).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_redis, &mut to_client).await });
        tokio::spawn(async move {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = from_client.read(&mut bytes).await {
                let commands = String::from_utf8_lossy(&bytes[..length]).replace("TRACKING", "NO-EVICT");
                to_redis.write_all(commands.as_bytes()).await.unwrap();
            }
        });
    }
}

#[tokio::test]
async fn behind_a_proxy_that_drops_pushes_new_work_is_still_seen_at_the_next_poll() {
    let (redis, port) = (Fixture::start().await, Port::reserve());
    tokio::spawn(mute_proxy(TcpListener::bind(port.address()).await.unwrap(), redis.server.address()));
    let client = client(&format!("redis://{}", port.address()));
    redis.run("XGROUP CREATE jobs:s g $ MKSTREAM").await;
    let queries = asleep([list(1, "jobs:a"), stream(2, "jobs:s")]);
    // The list rests. The stream's key exists, so only a push could tell of an entry.
    await_cost(&redis, &client, &queries, "exists=1 role=1 time=1 xinfo|groups=1 xlen=1 zcard=1").await;
    redis.run("LPUSH jobs:a x; XADD jobs:s * k v").await;
    for sample in read_all(&client, &queries).await {
        assert!(sample.as_ref().unwrap().queues[0].has_work(), "{sample:?}");
    }
}

#[tokio::test]
async fn a_large_head_is_fetched_again_only_when_its_list_changes() {
    let redis = Fixture::start().await;
    redis.run(&format!("LPUSH jobs:l a{0} b{0}", "x".repeat(900_000))).await;
    let query = [list(1, "jobs:l")];
    let first = redis.queue(&query[0]).await.head;
    await_cost(&redis, &redis.client, &query, "llen=1 role=1 time=1").await;
    assert_eq!(redis.queue(&query[0]).await.head, first);
    redis.run("RPOP jobs:l; LPUSH jobs:l c").await;
    let second = redis.queue(&query[0]).await.head;
    assert!(first.is_some() && second.is_some() && first != second);
}

#[tokio::test]
async fn a_push_to_sidekiqs_schedule_does_not_read_every_process_again() {
    let redis = Fixture::documented_in("frameworks/sidekiq.md").await;
    let record = |id| format!(r#"SADD processes p{id}; HSET p{id}:work 1 {{"queue":"mail"}}"#);
    redis.run(&(0..1000).map(record).collect::<Vec<_>>().join("; ")).await;
    let query = source(1, json!({"sidekiq": {"queues": ["mail"]}}));
    eventually("a read after a push leaves the records alone", async || {
        redis.run(&format!(r#"ZADD schedule {} {{"queue":"other"}}"#, now() + 9000)).await;
        redis.commands().await;
        let in_flight = redis.queue(&query).await.in_flight;
        let commands = redis.commands().await;
        ensure!(in_flight.exact() == Some(1000) && !commands.contains("hlen"), "{in_flight:?}, {commands}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_moving_celery_backlog_is_not_scanned_again_unless_it_has_been_empty() {
    let redis = Fixture::documented_in("frameworks/celery.md").await;
    let task = |id| format!(r#"{{"body":"{}","headers":{{"id":{id}}}}}"#, "x".repeat(1000));
    redis.run(&format!("LPUSH celery {}", (0..5000).map(task).collect::<Vec<_>>().join(" "))).await;
    let query = source(1, json!({"celery": {"queues": ["celery"]}}));
    let mut sent = 5000;
    // Longer than the pause between the scans of a list that may hold a wake.
    let mut unscanned_since = std::time::Instant::now();
    eventually("the backlog goes unscanned", async || {
        sent += 1;
        redis.run(&format!("LPUSH celery {}", task(sent))).await;
        redis.commands().await;
        assert_eq!(redis.queue(&query).await.ready, sent);
        if redis.commands().await.contains("lrange") {
            unscanned_since = std::time::Instant::now();
        }
        ensure!(unscanned_since.elapsed() > Duration::from_secs(5));
        Ok(())
    })
    .await;
    redis.run("DEL celery").await;
    assert!(!redis.queue(&query).await.has_work());
    redis.run(r#"LPUSH celery {"headers":{"eta":"2099-01-01T00:00:00+00:00"}}"#).await;
    eventually("a parked task does not count", async || {
        let queue = redis.queue(&query).await;
        ensure!(!queue.has_work(), "{queue:?}");
        Ok(())
    })
    .await;
}
