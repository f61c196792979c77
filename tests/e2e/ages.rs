//! Ages and rates on a backlog that moves, beside what the workers saw.

use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use queuewake_lab::{
    Adapter, Cluster, Hpa, MetricsApi, Redis, Subtests, Worker, ensure, eventually, eventually_eq, scratch, steady,
    with_long_timeout,
};
use serde_json::json;

use crate::app::{App, python, vhost};
use crate::doctor::finds;
use crate::stage::{BINARY, Kind, Queue, Stage, adapter, resource};

/// Twenty messages come in a second, for two minutes.
const INTERVAL: Duration = Duration::from_millis(50);
const MESSAGES: usize = 2400;

/// The worker does five a second until the oldest has waited over a minute, and then catches up.
fn work_time(number: usize) -> Duration {
    Duration::from_millis(if number < 440 { 200 } else { 12 })
}

fn message(work_time: Duration) -> String {
    format!("{} work={}ms", Timestamp::now(), work_time.as_millis())
}

async fn served(stage: &Stage<'_>, api: MetricsApi, signal: &str, metric: &str) -> Option<f64> {
    let quantity = stage.served(api, signal, metric).await.ok()?;
    Some(match quantity.strip_suffix('m') {
        Some(milli) => milli.parse::<f64>().unwrap() / 1000.0,
        None => quantity.parse().unwrap(),
    })
}

async fn age(stage: &Stage<'_>, signal: &str) -> Option<f64> {
    served(stage, MetricsApi::External, signal, "oldest_message_age_seconds").await
}

/// When each message was sent and started, by the worker's journal.
struct Waits(Vec<(Timestamp, Timestamp)>);

impl Waits {
    fn read(journal: &Path) -> Self {
        let text = std::fs::read_to_string(journal).unwrap_or_default();
        let times = text.lines().filter_map(|line| {
            let mut times = line.split(' ').map(str::parse);
            let started = times.next()?.ok()?;
            Some((times.next()?.ok()?, started))
        });
        Self(times.collect())
    }

    fn oldest_at(&self, at: Timestamp) -> f64 {
        let waiting = self.0.iter().filter(|(_, started)| *started > at);
        waiting.map(|(sent, _)| at.duration_since(*sent).as_secs_f64()).fold(0.0, f64::max)
    }

    /// The arrival rate and the processing rate over the minute before.
    fn rates_at(&self, at: Timestamp) -> [f64; 2] {
        let minute = at - SignedDuration::from_mins(1)..at;
        let arrived = self.0.iter().filter(|(sent, _)| minute.contains(sent)).count();
        let started = self.0.iter().filter(|(_, started)| minute.contains(started)).count();
        [arrived, started].map(|count| count as f64 / 60.0)
    }
}

/// Notes what is served for `orders` while `feed` runs and the backlog drains, and holds it against the journal.
async fn follows_the_true_wait(stage: &Stage<'_>, journal: &Path, most_error: f64, feed: impl Future<Output = ()>) {
    let (mut ages, mut rates) = (Vec::new(), Vec::new());
    let drained = async {
        feed.await;
        with_long_timeout(eventually_eq("every message is started", MESSAGES, async || Waits::read(journal).0.len()))
            .await;
    };
    steady("an age is served", drained, async || {
        ages.extend(age(stage, "orders").await.map(|age| (Timestamp::now(), age)));
        let arrival = served(stage, MetricsApi::External, "orders", "arrival_rate").await;
        let processing = served(stage, MetricsApi::Custom, "orders", "processing_rate").await;
        rates.extend(arrival.zip(processing).map(|(arrival, processing)| (Timestamp::now(), [arrival, processing])));
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(())
    })
    .await;
    with_long_timeout(eventually_eq("nothing waits", Some(0.0), async || age(stage, "orders").await)).await;

    let (name, waits) = (stage.name(), Waits::read(journal));
    // The true wait drops to 0 at once when the last message is taken, which no poll can follow.
    let end = waits.0[MESSAGES - 1].1 - SignedDuration::from_secs(1);
    let pairs: Vec<_> = ages.iter().filter(|(at, _)| *at < end).map(|(at, age)| (*age, waits.oldest_at(*at))).collect();
    let mut errors: Vec<_> = pairs.iter().map(|(age, wait)| (age - wait).abs()).collect();
    errors.sort_by(f64::total_cmp);
    let (p90, worst) = (errors[errors.len() * 9 / 10], errors[errors.len() - 1]);
    println!("{name}: the age was off by {p90:.1} s at p90, and by at most {worst:.1} s");
    let was_long = pairs.iter().any(|(_, wait)| *wait > 60.0);
    assert!(was_long && p90 <= 7.0 && worst <= most_error, "{name}, served and true: {pairs:.0?}");

    let settled = waits.0[0].0 + SignedDuration::from_secs(70);
    let (at, rates) = rates.into_iter().find(|(at, _)| *at > settled).expect("rates are served");
    let true_rates = waits.rates_at(at);
    let is_near = rates.iter().zip(true_rates).all(|(rate, truth)| (rate / truth - 1.0).abs() < 0.25);
    assert!(is_near, "{name}: {rates:?}, not {true_rates:?}");
}

#[tokio::test]
async fn the_age_follows_a_backlog_that_grows_past_a_minute_and_drains() {
    let kinds = [("age-list", Kind::RedisList), ("age-classic", Kind::Classic), ("age-quorum", Kind::Quorum)];
    let plain = async |name, kind| {
        let (stage, queue, folder) = (Stage::new(name).await, Queue::new(kind).await, scratch(name));
        let journal = folder.path().join("journal.started");
        stage.signal("orders", &queue, json!({})).await;
        stage.apply(queue.worker("orders").journal(&journal.with_extension("finished"))).await;
        stage.await_state("orders", "Fresh").await;
        let feed = queue.feed(INTERVAL, (0..MESSAGES).map(work_time).map(message));
        // RabbitMQ's counters are up to 10 s late, which shows just after a rate has changed.
        let most_error = if let Kind::RedisList = kind { 7.0 } else { 12.0 };
        follows_the_true_wait(&stage, &journal, most_error, feed).await;
    };
    let celery = async {
        let (stage, redis, folder) = (Stage::new("age-celery").await, Redis::start().await, scratch("age-celery"));
        let (library, journal) = (python("celery", "celery_app.py", &redis.url()), folder.path().join("journal"));
        let _worker = library.spawn("work", json!({"flags": ["--concurrency=1"]}));
        stage.broker("redis", json!({"redis": {"url": redis.url()}})).await;
        let spec = json!({"broker": "redis", "source": {"celery": {"queues": ["celery"]}}});
        stage.apply(resource("QueueSignal", "orders", spec)).await;
        stage.await_condition("orders", "NeverSeen", "Seen").await;
        let seconds: Vec<_> = (0..MESSAGES).map(|number| work_time(number).as_secs_f64()).collect();
        let options = json!({"journal": journal, "interval": INTERVAL.as_secs_f64(), "seconds": seconds});
        follows_the_true_wait(&stage, &journal, 7.0, async { drop(library.call("feed", options).await) }).await;
    };
    let subtests = Subtests::default();
    let plain = kinds.map(|(name, kind)| subtests.run(name, plain(name, kind)));
    tokio::join!(join_all(plain), subtests.run("age-celery", celery));
}

#[tokio::test]
async fn an_hpa_scales_up_on_age_alone_and_neither_an_edit_nor_a_restart_makes_it_young() {
    let cluster = Cluster::start().await;
    let mut adapter = Adapter::start(&cluster, BINARY).await;
    let (stage, queue) = (Stage::on(&cluster, "age-alone").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({"recovery": "0s"})).await;
    stage.apply(queue.worker("slow")).await;
    let hpa = Hpa::new("orders").metric(MetricsApi::External, "orders", "oldest_message_age_seconds", 8);
    let mut hpa = hpa.max_replicas(4).manifest();
    hpa["spec"]["minReplicas"] = json!(1);
    stage.apply(Worker::idle("orders")).await;
    stage.apply(hpa).await;
    stage.await_state("orders", "Fresh").await;

    let scenario = async {
        stage.await_replicas("orders", 4).await;
        let kind = [("namespace", stage.name()), ("kind", "Estimated")];
        assert_eq!(adapter.metric("queuewake_oldest_message_age_kind", &kind).await, Some(1.0));
        let edits = async {
            stage.patch("queuebroker/orders", json!({"spec": {"pollInterval": "1s"}})).await;
            stage.patch("queuesignal/orders", json!({"spec": {"lookAhead": "7s"}})).await;
            stage.await_state("orders", "Fresh").await;
            stage.hpa_syncs("orders", 3).await;
            adapter.restart().await;
            stage.await_status("orders", "rates are shown", |status| status["arrivalRate"].as_f64() > Some(10.0)).await;
            eventually("an age is served again", async || age(&stage, "orders").await.ok_or(anyhow::anyhow!("none")))
                .await;
            stage.hpa_syncs("orders", 15).await;
        };
        steady("the backlog is old", edits, async || {
            let (age, replicas) = (age(&stage, "orders").await, stage.replicas("orders").await);
            ensure!(age.is_none_or(|age| age > 22.0) && replicas == 4, "age {age:?}, {replicas} replicas");
            Ok(())
        })
        .await;
    };
    let bodies = std::iter::repeat_with(|| message(work_time(0)));
    tokio::select! { () = with_long_timeout(scenario) => {}, () = queue.feed(INTERVAL, bodies) => unreachable!() }
}

#[tokio::test]
async fn one_message_that_crashes_its_worker_gets_one_pod_and_goes_on_ageing() {
    let (url, broker) = vhost().await;
    let (library, flags) = (python("dramatiq", "plain.py", &url), format!("{broker} --queue default"));
    let app = App::deploy("poison", library, &flags, json!({"acknowledges": true})).await;
    let lower_target = r#"[{"op": "add", "path": "/spec/metrics/1/external/target/averageValue", "value": "5"}]"#;
    app.stage.kubectl(&["patch", "hpa/worker", "--type=json", "-p", lower_target]).await.ok();
    app.library.call("send", json!("not a job")).await;

    let labels = [("namespace", app.stage.name())];
    let true_age = async || adapter().await.metric("queuewake_oldest_message_age_seconds", &labels).await;
    let grows_old = with_long_timeout(eventually_eq("it is old", true, async || true_age().await > Some(45.0)));
    steady("it has one pod", grows_old, async || {
        ensure!(app.stage.replicas("worker").await == 1);
        Ok(())
    })
    .await;
    assert!(app.stage.await_condition("worker", "PodsCrashing", "Crashing").await.contains("exited with code 1"));
    assert_eq!(adapter().await.metric("queuewake_pods_crashing", &labels).await, Some(1.0));

    app.stage.patch("hpa/worker", json!({"spec": {"maxReplicas": 1}})).await;
    app.stage.hpa_syncs("worker", 2).await;
    let report = finds(&app.stage, &[("PodsCrashing", "exited with code 1")]).await;
    assert!(!report.to_string().contains("maxReplicas"), "{report}");
}
