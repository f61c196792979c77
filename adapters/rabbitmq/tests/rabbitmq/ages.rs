use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use lapin::BasicProperties;
use queuewake_core::AgeKind;
use queuewake_lab::{QueueType, ensure, eventually};
use serde_json::json;

use crate::fixture::{Site, Watcher};

const HOUR: Duration = Duration::from_secs(3600);

fn an_hour_ago() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap() - HOUR
}

#[tokio::test]
async fn only_a_plain_classic_queue_with_nothing_unacknowledged_has_an_exact_age() {
    let (site, began) = (Site::new().await, Instant::now());
    let (seconds, millis) = (an_hour_ago().as_secs(), an_hour_ago().as_millis().try_into().unwrap());
    let mut watchers = Vec::new();
    for (name, arguments, stamp) in [
        ("priority", json!({"x-max-priority": 3}), seconds),
        ("quorum", json!({"x-queue-type": "quorum"}), seconds),
        ("busy", json!({}), seconds),
        ("millis", json!({}), millis),
        ("seconds", json!({}), seconds),
    ] {
        site.vhost.declare_with(name, arguments).await;
        site.vhost.publish_with(name, "work", 2, BasicProperties::default().with_timestamp(stamp)).await;
        watchers.push(Watcher::new(site.both(), name));
    }
    let _worker = site.take("busy").await;

    let ages = eventually("the stamps are known to be those of the heads", async || {
        let mut ages = Vec::new();
        for watcher in &mut watchers {
            ages.push(watcher.next().await.1.age);
        }
        assert!(ages[..3].iter().all(|age| age.kind == AgeKind::Estimated && age.wait.least() < HOUR), "{ages:?}");
        ensure!(ages[3..].iter().all(|age| age.kind == AgeKind::Exact), "{ages:?}");
        Ok(ages)
    })
    .await;
    let grain = Duration::from_secs(3);
    assert!(ages[3..].iter().all(|age| (HOUR..HOUR + began.elapsed() + grain).contains(&age.wait.least())), "{ages:?}");
    assert!(ages[..2].iter().all(|age| !age.wait.least().is_zero()), "{ages:?}");

    // The statistics still hold the old stamp, which must not pass to the next message.
    site.vhost.purge("seconds").await;
    site.vhost.publish("seconds", "work", 1).await;
    assert!(watchers[4].next().await.1.age.wait.least() < HOUR);
}

#[tokio::test]
async fn with_no_consumer_the_estimate_runs_from_the_read_that_first_saw_the_message() {
    let site = Site::new().await;
    for (name, kind, broker) in [
        ("classic", QueueType::Classic, site.management()),
        ("quorum", QueueType::Quorum, site.both()),
        ("amqp", QueueType::Classic, site.amqp()),
    ] {
        site.vhost.declare(name, kind).await;
        let mut watcher = Watcher::new(broker, name);
        eventually("it is known that there is no consumer", async || {
            ensure!(watcher.next().await.0.queues[0].consumers == Some(0));
            Ok(())
        })
        .await;
        let published = Instant::now();
        site.vhost.publish(name, "work", 1).await;
        assert_eq!(watcher.next().await.1.depth().least(), 1);
        let seen = Instant::now();
        tokio::time::sleep(Duration::from_millis(200)).await;

        let least = seen.elapsed().saturating_sub(Duration::from_millis(100));
        let age = watcher.next().await.1.age;
        assert!(
            age.kind == AgeKind::Estimated && (least..published.elapsed()).contains(&age.wait.least()),
            "{name}: {age:?}"
        );
    }
}

#[tokio::test]
async fn work_that_passes_between_two_reads_shows_as_traffic() {
    let site = Site::new().await;
    site.vhost.declare("jobs", QueueType::Classic).await;
    let mut watcher = Watcher::new(site.management(), "jobs");
    eventually("a counter moves", async || {
        site.vhost.publish("jobs", "work", 1).await;
        site.vhost.purge("jobs").await;
        let (_, reading) = watcher.next().await;
        ensure!(reading.traffic && reading.depth().least() == 0, "{reading:?}");
        Ok(())
    })
    .await;
}
