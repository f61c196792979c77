use queuewake_core::{Presence, Query, QueueSample, Sample};
use queuewake_lab::{Library, ensure, eventually, eventually_eq};
use queuewake_redis::Source;
use serde_json::json;

use super::source;
use crate::fixture::{Fixture, assert_about, list, now, read, read_all, reasons};

const PAGE: &str = "frameworks/sidekiq.md";

fn queues(id: u64, names: &[&str]) -> Query<Source> {
    source(id, json!({"sidekiq": {"queues": names}}))
}

/// Ready, in flight and due.
fn counts(sample: &Sample) -> [u64; 3] {
    let add = |[a, b, c]: [u64; 3], queue: &QueueSample| {
        [a + queue.ready, b + queue.in_flight.reported().unwrap(), c + queue.due]
    };
    sample.queues.iter().fold([0; 3], add)
}

/// Reads until nothing was left out for want of time.
async fn complete(redis: &Fixture, query: &Query<Source>) -> Sample {
    eventually("a complete read", async || {
        let sample = redis.sample(query).await;
        ensure!(sample.queues.iter().all(|queue| !queue.lower_bound), "{sample:?}");
        Ok(sample)
    })
    .await
}

/// Schedules `count` jobs for one moment, each with an argument of `size` bytes.
async fn schedule(redis: &Fixture, set: &str, queue: &str, at: u64, count: usize, size: usize) {
    let argument = "x".repeat(size);
    let job = |id| (at, format!(r#"{{"jid":"{id}-{at}","queue":"{queue}","args":["{argument}"]}}"#));
    let jobs: Vec<_> = (0..count).map(job).collect();
    redis::cmd("ZADD").arg(set).arg(jobs).exec_async(&mut redis.server.connect().await).await.unwrap();
}

#[tokio::test]
async fn the_reading_follows_real_sidekiq() {
    let redis = Fixture::documented_in(PAGE).await;
    let Some(sidekiq) = Library::sidekiq(&redis.server.url()) else { return };
    let names = ["critical", "mail"];
    let query = queues(1, &names);
    let theirs = async || sidekiq.call("counts", json!({"queues": names, "lookAhead": 300})).await;
    let expect = async |step, expected: [u64; 3]| {
        eventually_eq(step, expected, async || counts(&complete(&redis, &query).await)).await;
        let theirs = theirs().await;
        assert_eq!(["ready", "inFlight", "due"].map(|part| theirs[part].as_u64().unwrap()), expected, "{step}");
    };
    assert_eq!(redis.queue(&query).await.presence, Presence::NoTrace);
    sidekiq.call("enqueue", json!({"queue": "mail", "count": 2})).await;
    assert!(redis.hint().await.traffic);
    sidekiq.call("enqueue", json!({"queue": "critical", "act": "fail"})).await;
    sidekiq.call("enqueue", json!({"queue": "critical", "act": "fail", "retries": 0})).await;
    sidekiq.call("enqueue", json!({"queue": "other"})).await;
    expect("plain jobs, in order of priority", [4, 0, 0]).await;
    let age = async || redis.sample(&query).await.queues[1].exact_age.unwrap().as_secs_f64();
    let (before, latency, after) = (age().await, theirs().await["latency"].as_f64().unwrap(), age().await);
    assert!((before - 1.0..after + 1.0).contains(&latency), "{before} s, {latency} s, {after} s");

    sidekiq.call("enqueue", json!({"queue": "mail", "delay": 900})).await;
    assert_about(complete(&redis, &query).await.queues[1].next_due_in, 600);
    sidekiq.call("enqueue", json!({"queue": "mail", "delay": 290})).await;
    sidekiq.call("enqueue", json!({"queue": "other", "delay": 290})).await;
    expect("scheduled jobs", [4, 0, 1]).await;

    sidekiq.call("enqueue", json!({"queue": "mail", "act": "hold"})).await;
    let worker = sidekiq.spawn("work", json!({"queues": names}));
    expect("one job is held, one is to be retried and one is dead", [0, 1, 2]).await;
    assert_eq!(redis.server.query::<u64>(&["ZCARD", "dead"]).await, 1);
    assert_eq!(counts(&complete(&redis, &queues(2, &["other"])).await), [1, 0, 1]);
    worker.terminate().await;
    expect("a worker that is stopped puts its job back", [1, 0, 2]).await;

    let worker = sidekiq.spawn("work", json!({"queues": names}));
    expect("the next worker takes it", [0, 1, 2]).await;
    let process: String = redis.server.query(&["SRANDMEMBER", "processes"]).await;
    worker.kill().await;
    // Hastens the expiry that Sidekiq has set. From 6.4.2 the hash has the other name.
    redis.run(&format!("PEXPIRE {process} 1 XX; PEXPIRE {process}:workers 1 XX; PEXPIRE {process}:work 1 XX")).await;
    expect("a killed worker's job is lost, and its record keeps none up", [0, 0, 2]).await;
    assert_eq!(redis.server.query::<u64>(&["SCARD", "processes"]).await, 1);

    sidekiq.call("enqueue", json!({"queue": "mail", "delay": 86_400, "count": 10_000})).await;
    assert_eq!(counts(&complete(&redis, &query).await), [0, 0, 2]);
}

/// Until the next heartbeat only this push tells of the job, and it is what starts `linger`.
#[tokio::test]
async fn a_job_that_goes_straight_to_a_waiting_worker_is_traffic() {
    let redis = Fixture::documented_in(PAGE).await;
    let Some(sidekiq) = Library::sidekiq(&redis.server.url()) else { return };
    let _worker = sidekiq.spawn("work", json!({"queues": ["mail"]}));
    eventually("the worker waits for a job", async || {
        ensure!(redis.server.query::<String>(&["INFO", "clients"]).await.contains("blocked_clients:1"));
        Ok(())
    })
    .await;
    let query = queues(1, &["mail"]);
    assert_eq!(counts(&complete(&redis, &query).await), [0; 3]);
    sidekiq.call("enqueue", json!({"queue": "mail", "act": "hold"})).await;
    assert!(redis.hint().await.traffic);
    eventually_eq("the heartbeat", [0, 1, 0], async || counts(&complete(&redis, &query).await)).await;
}

/// These keys come from reading the source of Sidekiq 7 and 8 and of the schedulers, not from running them.
#[tokio::test]
async fn newer_layouts_as_read_from_source() {
    let (redis, then) = (Fixture::documented_in(PAGE).await, now() - 600);
    redis.run("ACL SETUSER queuewake resetkeys %R~shop:*").await;
    let query = source(1, json!({"sidekiq": {"queues": ["mail"], "prefix": "shop:"}}));
    for time in [json!(then as f64 + 0.5), json!(then * 1000)] {
        let job = json!({"queue": "mail", "created_at": 1_700_000_000, "enqueued_at": time});
        redis.run(&format!("DEL shop:queue:mail; LPUSH shop:queue:mail {job} newer")).await;
        assert_about(redis.queue(&query).await.exact_age, 600);
    }
    let [mail, other] = ["mail", "other"].map(|queue| json!({"queue": queue, "payload": "{}", "run_at": then}));
    redis.run(&format!("SADD shop:processes a:1 b:1 dead:1; HSET shop:a:1:work t {mail} u {other}")).await;
    redis.run(&format!("HSET shop:b:1:workers t {mail}; SADD shop:paused other")).await;
    let sample = complete(&redis, &query).await;
    assert_eq!((counts(&sample), sample.queues[0].paused, reasons(&sample)), ([2, 2, 0], false, vec![]));
    redis.run("SADD shop:paused mail").await;
    assert!(redis.queue(&query).await.paused);

    for (verb, key) in [("SADD", "cron_jobs"), ("SADD", "cron_jobs:default"), ("HSET", "sidekiq-scheduler:next_times")]
    {
        redis.run(&format!("{verb} shop:{key} a b")).await;
        assert_eq!(reasons(&complete(&redis, &query).await), ["SchedulerInWorker"]);
        redis.run(&format!("DEL shop:{key}")).await;
    }
}

#[tokio::test]
async fn malformed_jobs_count_once_and_unread_processes_are_a_lower_bound() {
    let (redis, query) = (Fixture::documented_in(PAGE).await, queues(1, &["mail", "other"]));
    redis.run("LPUSH queue:mail {; ZADD retry 1 { -inf [] +inf never; SADD processes a; HSET a:work t {").await;
    assert_eq!(counts(&complete(&redis, &query).await), [1, 1, 2]);

    let dead: Vec<_> = (0..2000).map(|id| id.to_string()).collect();
    redis.run(&format!("DEL queue:mail retry a:work; SADD processes {}", dead.join(" "))).await;
    let sample = redis.sample(&query).await;
    assert_eq!((reasons(&sample), sample.queues[0].depth().is_unread()), (vec!["ProcessesUnread"], true));
    redis.run("SADD paused mail other").await;
    let paused = redis.sample(&query).await.queues;
    assert!(paused.iter().all(|queue| queue.paused), "{paused:?}");
    assert!(paused.iter().any(|queue| queue.depth().is_unread()), "{paused:?}");

    redis.run("DEL processes; SET schedule text").await;
    assert!(read(&redis.client, &query).await.unwrap_err().message.contains("schedule"));
}

#[tokio::test]
async fn many_signals_share_one_scan_and_an_unchanged_set_is_not_scanned_again() {
    let (redis, soon) = (Fixture::documented_in(PAGE).await, now() + 100);
    let all: Vec<_> = (0..50).map(|id| queues(id, &[&format!("q{id}")])).collect();
    schedule(&redis, "schedule", "q0", soon + 86_400, 10_000, 0).await;
    schedule(&redis, "schedule", "q1", soon, 2, 0).await;
    redis.run(r#"SADD processes a; HSET a:work t {"queue":"q2"}"#).await;
    // The commands of a poll, if it had time for everything.
    let poll = async |due| {
        redis.commands().await;
        let samples: Vec<_> = read_all(&redis.client, &all).await.into_iter().map(Result::unwrap).collect();
        ensure!(samples.iter().all(|sample| sample.warnings.is_empty()));
        let mut expected = vec![[0; 3]; all.len()];
        (expected[1], expected[2]) = ([0, 0, due], [0, 1, 0]);
        ensure!(samples.iter().map(counts).eq(expected));
        let commands = redis.commands().await;
        let shared = commands.split(' ').filter(|call| call.starts_with(['z', 'h']) || call.starts_with("srand"));
        Ok(shared.collect::<Vec<_>>().join(" "))
    };
    eventually("a first poll", async || poll(2).await).await;
    let unchanged = eventually("another poll", async || poll(2).await).await;
    assert_eq!(unchanged, "hlen=2 hvals=1 srandmember=1 zcard=2");

    let mut due = 2;
    let changed = eventually("a poll after a change", async || {
        due += 1;
        schedule(&redis, "schedule", "q1", soon + due, 1, 0).await;
        poll(due).await
    });
    assert_eq!(changed.await, format!("{unchanged} zrangebyscore=1"));
}

#[tokio::test]
async fn tied_scores_count_once_across_pages_and_a_job_behind_many_others_is_found() {
    let (redis, past) = (Fixture::documented_in(PAGE).await, now() - 600);
    let (mail, last) = (queues(1, &["mail"]), queues(2, &["last"]));
    for (queue, at, count) in [("mail", past, 2500), ("other", past, 700), ("mail", past + 1, 1500)] {
        schedule(&redis, "retry", queue, at, count, 0).await;
    }
    schedule(&redis, "retry", "last", past + 3, 1, 0).await;
    let queue = complete(&redis, &mail).await.queues.remove(0);
    assert_eq!((queue.due, queue.overdue), (4000, 4000));
    assert_about(queue.exact_age, 600);
    assert_eq!(counts(&complete(&redis, &last).await), [0, 0, 1]);

    schedule(&redis, "retry", "other", past + 2, 20_000, 0).await;
    schedule(&redis, "retry", "last", past + 4, 1, 0).await;
    eventually_eq("both jobs count", [0, 0, 2], async || counts(&complete(&redis, &last).await)).await;
}

#[tokio::test]
async fn an_oversized_job_keeps_one_only_once_it_is_due() {
    let (redis, query) = (Fixture::documented_in(PAGE).await, queues(1, &["mail"]));
    schedule(&redis, "schedule", "mail", now() + 86_400, 1, 6 << 20).await;
    let sample = redis.sample(&query).await;
    assert_eq!((counts(&sample), sample.queues[0].lower_bound, reasons(&sample)), ([0; 3], false, vec![]));

    redis.run("ZUNIONSTORE schedule 1 schedule WEIGHTS 0.9; LPUSH queue:mail job").await;
    let sample = redis.sample(&query).await;
    assert_eq!((counts(&sample), sample.queues[0].lower_bound), ([1, 0, 0], true));
    assert_eq!(reasons(&sample), ["ItemsTooLarge"]);
}

#[tokio::test]
async fn a_plain_list_is_pointed_at_sidekiq() {
    let redis = Fixture::documented_in(PAGE).await;
    redis.run("ACL SETUSER queuewake allkeys; LPUSH queue:mail job; ZADD retry 1 job").await;
    for query in [list(1, "mail"), list(2, "queue:other")] {
        let sample = redis.sample(&query).await;
        assert_eq!(reasons(&sample), ["InFlightUnknown", "LooksLikeFramework"]);
        assert!(sample.warnings[1].message.contains("source sidekiq"), "{sample:?}");
    }
}

#[tokio::test]
async fn a_set_that_changed_with_no_push_is_scanned_again() {
    let redis = Fixture::documented_in("frameworks/sidekiq.md").await;
    let query = queues(1, &["mail"]);
    schedule(&redis, "schedule", "mail", now() + 86_400, 1, 0).await;
    assert_eq!(counts(&complete(&redis, &query).await), [0, 0, 0]);

    let job = |id| format!(r#"ZADD schedule {} {{"queue":"mail","jid":{id}}}"#, now() - 60);
    // These writes push, whatever the database. The swap does not.
    redis.run(&format!("SELECT 1; {}; {}", job(1), job(2))).await;
    redis.hint().await;
    assert_eq!(counts(&complete(&redis, &query).await), [0, 0, 0]);
    redis.run("SWAPDB 0 1").await;
    assert_eq!(counts(&complete(&redis, &query).await), [0, 0, 2]);
}
