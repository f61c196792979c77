//! The same walk on each release, with statistics on and off.

use futures::future::join_all;
use lapin::options::BasicAckOptions;
use queuewake_core::{ErrorKind, Presence};
use queuewake_lab::{self as lab, QueueType, ensure, eventually, eventually_eq, unique};
use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{PASSWORD, SiteOn, client, counts, matching, query, read, read_all, reasons};
use crate::hints::Follower;

const NO_STATISTICS: &str = "management_agent.disable_metrics_collector = true";

#[tokio::test]
async fn rabbitmq_4_with_statistics() {
    walk(lab::RabbitMq::shared().await, "4.", true).await;
}

#[tokio::test]
async fn rabbitmq_4_without_statistics() {
    walk(&lab::RabbitMq::start_with(NO_STATISTICS).await, "4.", false).await;
}

#[tokio::test]
async fn rabbitmq_3_13_with_statistics() {
    walk(&lab::RabbitMq::start_release("rabbitmq-3.13", "").await, "3.13.", true).await;
}

#[tokio::test]
async fn rabbitmq_3_13_without_statistics() {
    walk(&lab::RabbitMq::start_release("rabbitmq-3.13", NO_STATISTICS).await, "3.13.", false).await;
}

async fn walk(node: &lab::RabbitMq, version: &str, statistics: bool) {
    let overview = node.api(Method::GET, &["overview"], Value::Null).await;
    assert!(overview["rabbitmq_version"].as_str().unwrap().starts_with(version), "{overview}");
    let site = SiteOn::on(node, &unique("vhost")).await;
    let kinds = [
        ("classic", json!({})),
        ("priority", json!({"x-max-priority": 5})),
        ("quorum", json!({"x-queue-type": "quorum"})),
    ];
    tokio::join!(
        join_all(kinds.map(|(queue, arguments)| work_counts_on_every_path(&site, queue, arguments))),
        join_all(["classic", "quorum"].map(|kind| a_lease_runs_out(&site, kind))),
        statistics_are_used_or_missed(&site, statistics),
    );
    patterns_and_refusals(&site).await;
}

async fn work_counts_on_every_path(site: &SiteOn<'_>, queue: &str, arguments: Value) {
    site.vhost.declare_with(queue, arguments).await;
    let mut follower = Follower::new(site.both());
    let source = follower.urgent(queue).await;
    site.vhost.publish_with(queue, "work", 1, lapin::BasicProperties::default().with_priority(3)).await;
    follower.expect(&source, true).await;
    site.vhost.publish(queue, "work", 2).await;

    let (amqp, management, both) = (site.amqp(), site.management(), site.both());
    assert_eq!(counts(&both, queue).await, (3, Some(0)), "{queue}");
    let (_connection, _channel, message) = site.take(queue).await;
    assert_eq!(counts(&amqp, queue).await, (2, None), "{queue}");
    assert_eq!(counts(&both, queue).await, (2, Some(1)), "{queue}");
    eventually_eq("the totals show the delivery", (2, Some(1)), async || counts(&management, queue).await).await;
    message.ack(BasicAckOptions::default()).await.unwrap();
    eventually_eq("the ack shows", (2, Some(0)), async || counts(&both, queue).await).await;
}

/// The lease is long enough for statistics to come, on which the fast poll chooses its method.
async fn a_lease_runs_out(site: &SiteOn<'_>, kind: &str) {
    let queue = format!("lease-{kind}");
    site.vhost.declare_with(&queue, json!({"x-queue-type": kind, "x-expires": 15_000})).await;
    let warnings = read(&site.amqp(), &[&queue]).await.unwrap().warnings;
    assert!(warnings.iter().any(|warning| warning.message.contains("x-expires")), "{warnings:?}");

    let (follower, sources) = (Follower::new(site.both()), [query(&[&queue]), matching(&queue)]);
    sources.iter().for_each(|source| source.urgency.set(true));
    eventually("the queue expires", async || {
        for answer in read_all(&follower.broker, &sources).await {
            ensure!(answer?.queues[0].presence == Presence::Missing, "{queue} is still there");
        }
        Ok(())
    })
    .await;
}

async fn statistics_are_used_or_missed(site: &SiteOn<'_>, statistics: bool) {
    site.vhost.declare("counted", QueueType::Classic).await;
    site.vhost.publish("counted", "work", 1).await;
    let (follower, source) = (Follower::new(site.management()), query(&["counted"]));
    queuewake_lab::with_long_timeout(eventually("the statistics come, or their lack is reported", async || {
        let sample = follower.read(&source).await;
        assert_eq!(sample.queues[0].ready, 1);
        let seen = (sample.queues[0].consumers, reasons(&sample));
        ensure!(
            seen == if statistics { (Some(0), vec![]) } else { (None, vec!["NoStatistics", "InFlightUnknown"]) },
            "{seen:?}"
        );
        Ok(())
    }))
    .await;
}

async fn patterns_and_refusals(site: &SiteOn<'_>) {
    site.vhost.declare("log", QueueType::Stream).await;
    site.vhost.publish("log", "kept", 1).await;
    let sources = [matching("^(classic|priority|quorum|log)$"), matching("^log$"), query(&["log"])];
    // Sixty more names make the read use the list.
    let absent: Vec<_> = (0..60).map(|index| format!("absent-{index}")).collect();
    let listed: Vec<_> = absent.iter().map(String::as_str).chain(["classic", "priority", "quorum"]).collect();
    for broker in [site.both(), site.management()] {
        let mut answers = read_all(&broker, &sources).await;
        let sample = answers.remove(0).unwrap();
        assert_eq!(reasons(&sample), ["StreamsIgnored"]);
        let found: Vec<_> = sample.queues.iter().map(|queue| (queue.name.as_str(), queue.ready)).collect();
        assert_eq!(found, [("classic", 2), ("priority", 2), ("quorum", 2)]);
        assert!(answers.iter().all(|it| it.as_ref().is_err_and(|it| it.kind == ErrorKind::WrongType)), "{answers:?}");
        let queues = read(&broker, &listed).await.unwrap().queues;
        let present = queues.iter().filter(|queue| queue.presence == Presence::Present);
        assert_eq!(present.map(|queue| queue.ready).collect::<Vec<_>>(), [2, 2, 2]);
    }

    let (url, closed) = (site.node.management_url(), site.node.new_vhost().await);
    for (password, vhost, kind) in [
        ("wrong", site.vhost.name(), ErrorKind::Login),
        (PASSWORD, closed.name(), ErrorKind::Permission),
        (PASSWORD, "no-such-vhost", ErrorKind::Settings),
    ] {
        for source in [query(&["classic"]), matching("classic")] {
            let broker = client(None, Some(&url), Some((&site.user, password)), Some(vhost));
            let error = read_all(&broker, &[source]).await.remove(0).unwrap_err();
            assert_eq!(error.kind, kind, "{error}");
        }
    }
}
