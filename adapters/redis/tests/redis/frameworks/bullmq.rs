//! BullMQ 5 and 6, and Bull, whose driver and story are the same.

use futures::{FutureExt, StreamExt};
use queuewake_core::{Broker, History, Presence, Query, QueueSample};
use queuewake_lab::{Library, Process, ensure};
use queuewake_redis::Source;
use serde_json::{Value, json};

use super::source;
use crate::fixture::{Fixture, assert_about, list, reasons};

const MINUTE: u64 = 60_000;
const DAY: u64 = 1440 * MINUTE;

struct Bench {
    redis: Fixture,
    driver: Library,
    /// The package's name in the driver's `package.json`.
    library: &'static str,
    field: &'static str,
    query: Query<Source>,
}

impl Bench {
    async fn start(library: &'static str) -> Self {
        let field = if library == "bull" { "bull" } else { "bullmq" };
        let redis = Fixture::documented_in(&format!("frameworks/{field}.md")).await;
        let driver = Library::node("bullmq", &redis.server.url());
        Self { redis, driver, library, field, query: source(1, json!({field: {"queues": ["mail"]}})) }
    }

    fn options(&self, more: Value) -> Value {
        let mut options = json!({"library": self.library, "queue": "mail"});
        options.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        options
    }

    /// Runs a verb, and checks our reading against the counts that the library then gives.
    async fn step(&self, verb: &str, options: Value) -> (QueueSample, Value) {
        let theirs = self.driver.call(verb, self.options(options)).await;
        // The read that finds an idle queue's first work has no age.
        self.read().await;
        let ours = self.read().await;
        let count = |state: &str| theirs[state].as_u64().unwrap_or(0);
        let ready = count("waiting") + count("prioritized") + count("paused");
        assert_eq!(
            (ours.ready, ours.in_flight.reported(), ours.paused),
            (ready, Some(count("active")), theirs["isPaused"] == true),
            "after {verb}: {theirs}"
        );
        assert!(ours.due <= count("delayed"), "{ours:?} after {verb}: {theirs}");
        (ours, theirs)
    }

    async fn add(&self, jobs: Value) -> QueueSample {
        self.step("add", json!({"jobs": jobs})).await.0
    }

    async fn read(&self) -> QueueSample {
        self.redis.queue(&self.query).await
    }

    async fn depth(&self) -> u64 {
        let now = std::time::Instant::now();
        History::default().observe(self.redis.sample(&self.query).await, now, now).depth().least()
    }

    fn worker(&self, options: Value) -> Process {
        self.driver.spawn("work", self.options(options))
    }

    async fn await_size(&self, verb: &str, key: &str, size: u64) {
        let size_now = async || self.redis.server.query::<u64>(&[verb, &format!("bull:{key}")]).await;
        queuewake_lab::eventually_eq(&format!("{key} has its size"), size, size_now).await;
    }

    /// Starts over, and leaves an idle source whose pushes are armed and all taken.
    async fn clear(&self) {
        self.redis.run("FLUSHALL").await;
        assert_eq!(self.depth().await, 0);
        self.take_hints();
    }

    fn take_hints(&self) {
        while self.redis.client.hints().next().now_or_never().is_some() {}
    }
}

macro_rules! for_libraries {
    ($test:ident: $($library:ident),*) => {
        mod $test {
            $(
                #[tokio::test]
                async fn $library() {
                    super::$test(super::Bench::start(stringify!($library)).await).await;
                }
            )*
        }
    };
}

for_libraries!(jobs_count_from_enqueue_through_a_crash_to_the_end: bullmq, bullmq5, bull);
async fn jobs_count_from_enqueue_through_a_crash_to_the_end(bench: Bench) {
    assert_eq!(bench.read().await.presence, Presence::NoTrace);
    bench.add(json!([{"delay": DAY, "times": 10_000}])).await;
    let (queue, theirs) = bench.step("schedule", json!({"every": 36_500 * DAY})).await;
    assert_eq!((bench.depth().await, &theirs["delayed"], queue.presence), (0, &json!(10_001), Presence::Present));
    assert_about(queue.next_due_in, 86_400 - 300);

    let retried = |delay| json!({"does": "fail", "attempts": 2, "backoff": {"type": "fixed", "delay": delay}});
    assert_eq!(bench.add(json!([retried(290_000), retried(60 * MINUTE), {"does": "hold"}])).await.ready, 3);
    let worker = bench.worker(json!({}));
    let holds = async || {
        ensure!(worker.logs().contains("working on hold"));
        Ok(())
    };
    worker.ready(holds).await;
    let (queue, theirs) = bench.step("counts", json!({})).await;
    assert_eq!((queue.ready, queue.in_flight.reported(), queue.due, queue.overdue), (0, Some(1), 1, 0));
    assert_eq!((&theirs["delayed"], queue.exact_age), (&json!(10_003), None), "work in flight has no age");
    assert_about(queue.next_due_in, 3600 - 300);

    worker.kill().await;
    let held: String = bench.redis.server.query(&["LINDEX", "bull:mail:active", "0"]).await;
    bench.await_size("EXISTS", &format!("mail:{held}:lock"), 0).await;
    assert_eq!(bench.depth().await, 2, "a stalled job and a retry");

    let queue = bench.add(json!([{}, {"priority": 2}, {"priority": 1}, {"delay": MINUTE, "ago": 11 * MINUTE}])).await;
    assert_eq!((queue.ready, queue.due, queue.overdue, bench.depth().await), (3, 2, 1, 6));

    assert!(bench.step("pause", json!({})).await.0.paused);
    assert_eq!((bench.add(json!([{}, {"priority": 3}])).await.ready, bench.depth().await), (5, 1));
    assert_eq!((bench.step("resume", json!({})).await.0.ready, bench.depth().await), (5, 8));

    let _worker = bench.worker(json!({"recover": true}));
    bench.await_size("ZCARD", "mail:completed", 7).await;
    let (queue, _) = bench.step("counts", json!({})).await;
    assert_eq!((queue.ready, queue.in_flight.reported(), queue.due), (0, Some(0), 1), "only the retry is left");
    assert_eq!(reasons(&bench.redis.sample(&bench.query).await), [""; 0]);
}

for_libraries!(each_way_to_gain_work_is_pushed: bullmq, bullmq5, bull);
async fn each_way_to_gain_work_is_pushed(bench: Bench) {
    for (verb, options) in [
        ("add", json!({"jobs": [{}]})),
        ("add", json!({"jobs": [{"priority": 1}]})),
        ("add", json!({"jobs": [{"delay": 4 * MINUTE}]})),
        ("schedule", json!({"every": 4 * MINUTE})),
    ] {
        bench.clear().await;
        bench.driver.call(verb, bench.options(options.clone())).await;
        assert_eq!(bench.redis.hint().await.id, bench.query.id);
        bench.redis.commands().await;
        assert_eq!(bench.depth().await, 1, "{options}");
        let commands = bench.redis.commands().await;
        assert!(!commands.contains("range") && !commands.contains("lindex"), "a wake fetches nothing: {commands}");
    }
    bench.step("pause", json!({})).await;
    assert_eq!(bench.depth().await, 0);
    bench.take_hints();
    bench.driver.call("resume", bench.options(json!({}))).await;
    bench.redis.hint().await;
    assert_eq!(bench.depth().await, 1);
}

for_libraries!(an_age_is_exact_only_from_the_time_of_becoming_ready: bullmq, bullmq5, bull);
async fn an_age_is_exact_only_from_the_time_of_becoming_ready(bench: Bench) {
    let assert_estimated = |queue: QueueSample| {
        assert!(queue.ready > 0 && queue.exact_age.is_none() && queue.head.is_some(), "{queue:?}");
    };
    assert_about(bench.add(json!([{"ago": 10 * MINUTE}, {}])).await.exact_age, 600);
    assert_about(bench.add(json!([{"ago": 60 * MINUTE, "delay": 40 * MINUTE}])).await.exact_age, 1200);
    assert_estimated(bench.add(json!([{"lifo": true}])).await);

    bench.clear().await;
    assert_about(bench.add(json!([{"priority": 9, "ago": 10 * MINUTE}])).await.exact_age, 600);
    let queue = bench.add(json!([{"priority": 1}, {"priority": 9}, {}])).await;
    if bench.library == "bull" {
        assert_estimated(queue);
    } else {
        assert_about(queue.exact_age, 600);
        assert_estimated(bench.add((2..6).map(|priority| json!({"priority": priority})).collect()).await);
    }

    bench.clear().await;
    bench.add(json!([{"ago": 60 * MINUTE, "delay": DAY}])).await;
    assert_estimated(bench.step("promote", json!({})).await.0);

    bench.clear().await;
    let first_try = bench.add(json!([{"ago": 60 * MINUTE, "does": "fail"}])).await;
    let worker = bench.worker(json!({}));
    bench.await_size("ZCARD", "mail:failed", 1).await;
    worker.kill().await;
    assert_eq!(bench.depth().await, 0, "a failed job is no work");
    let (second_try, _) = bench.step("retry", json!({})).await;
    assert_ne!(first_try.head, second_try.head);
    assert_estimated(second_try);
}

for_libraries!(a_flows_parent_counts_once_its_children_are_done: bullmq, bullmq5);
async fn a_flows_parent_counts_once_its_children_are_done(bench: Bench) {
    let (_, theirs) = bench.step("flow", json!({"children": "parts", "ago": 60 * MINUTE})).await;
    assert_eq!((&theirs["waiting-children"], bench.depth().await), (&json!(1), 0));
    bench.take_hints();
    let _worker = bench.worker(json!({"queue": "parts"}));
    bench.redis.hint().await;
    bench.await_size("ZCARD", "parts:completed", 1).await;
    let (queue, _) = bench.step("counts", json!({})).await;
    assert_eq!((queue.ready, queue.exact_age, queue.head.is_some()), (1, None, true));
}

#[tokio::test]
async fn jobs_that_version_5_paused_count_only_once_a_worker_can_reach_them() {
    let bench = Bench::start("bullmq5").await;
    bench.add(json!([{}])).await;
    bench.step("pause", json!({})).await;
    bench.driver.call("add", bench.options(json!({"library": "bullmq", "jobs": [{}]}))).await;
    assert_eq!((bench.read().await.ready, bench.depth().await), (2, 0));

    bench.redis.run("HDEL bull:mail:meta paused").await;
    assert_eq!((reasons(&bench.redis.sample(&bench.query).await), bench.depth().await), (vec!["JobsLeftPaused"], 1));
    assert_eq!(bench.step("resume", json!({"library": "bullmq"})).await.0.ready, 2);
}

/// The marker in `wait` is a fixture, after BullMQ's source: no version that writes one runs here.
#[tokio::test]
async fn markers_are_no_work() {
    let bench = Bench::start("bullmq").await;
    bench.clear().await;
    bench.redis.run("LPUSH bull:mail:wait 0:1700000000000").await;
    bench.redis.hint().await;
    assert_eq!(bench.depth().await, 0);
    bench.redis.run("ZADD bull:mail:marker 0 0 1700000000000 1").await;
    assert_eq!(bench.depth().await, 0);
    let queue = bench.add(json!([{"ago": 10 * MINUTE}])).await;
    assert_eq!(queue.ready, 1);
    assert_about(queue.exact_age, 600);
}

for_libraries!(a_malformed_job_is_work: bullmq, bull);
async fn a_malformed_job_is_work(bench: Bench) {
    bench.redis.run("LPUSH bull:mail:wait 7").await;
    for damage in ["PING", "HSET bull:mail:7 timestamp 1700000000000 opts {", "HSET bull:mail:7 timestamp x opts {}"] {
        bench.redis.run(damage).await;
        let queue = bench.read().await;
        assert_eq!((queue.ready, queue.exact_age, queue.head.is_some()), (1, None, true), "{damage}");
    }
}

for_libraries!(a_wrong_source_is_pointed_to_the_right_one: bullmq, bullmq5, bull);
async fn a_wrong_source_is_pointed_to_the_right_one(bench: Bench) {
    let job = if bench.library == "bull" { json!({"delay": 1}) } else { json!({"priority": 1}) };
    bench.add(json!([job])).await;
    let mut wrong = vec![list(2, "mail"), list(3, "bull:mail:wait")];
    if bench.field == "bullmq" {
        wrong.push(source(4, json!({"bull": {"queues": ["mail"]}})));
        assert_eq!(bench.redis.queue(&wrong[2]).await.ready, 1);
    }
    bench.redis.run("ACL SETUSER queuewake %R~mail %R~{app}:*").await;
    for query in wrong {
        let sample = bench.redis.sample(&query).await;
        let warning = sample.warnings.iter().find(|warning| warning.reason == "LooksLikeFramework").unwrap();
        let advice = warning.message.split("use the source ").nth(1).unwrap();
        assert_eq!(advice.split(',').next(), Some(bench.field));
    }

    bench.driver.call("add", bench.options(json!({"prefix": "{app}", "jobs": [{"times": 2}]}))).await;
    let tagged = source(5, json!({bench.field: {"queues": ["other", "mail"], "prefix": "{app}"}}));
    let queues = bench.redis.sample(&tagged).await.queues;
    assert_eq!((queues[0].presence, queues[0].ready, queues[1].ready), (Presence::NoTrace, 0, 2));
}
