//! What the counts do not show: jobs that were acknowledged at their start, and work that needs a consumer to arrive.

use std::sync::Arc;
use std::time::Duration;

use lapin::options::BasicConsumeOptions;
use queuewake_core::{AwakeReason, Query, Sample};
use queuewake_lab::{Mode, Proxy, QueueType, ensure, eventually, eventually_eq, with_long_timeout};
use queuewake_rabbitmq::{RabbitMq, Source};
use reqwest::Method;
use serde_json::json;

use crate::fixture::{Site, matching, query, read_all, reasons};

async fn sample(broker: &RabbitMq, query: &Query<Source>) -> Sample {
    read_all(broker, std::slice::from_ref(query)).await.remove(0).unwrap()
}

#[tokio::test]
async fn automatic_acknowledgement_makes_running_jobs_unseen() {
    let site = Site::new().await;
    let (broker, connection) = (site.both(), site.vhost.connect().await);
    let channel = connection.create_channel().await.unwrap();
    let mut consumers = Vec::new();
    for (name, kind, no_ack) in [
        ("classic", QueueType::Classic, true),
        ("quorum", QueueType::Quorum, true),
        ("acks", QueueType::Classic, false),
    ] {
        site.vhost.declare(name, kind).await;
        let options = BasicConsumeOptions { no_ack, ..Default::default() };
        consumers.push(channel.basic_consume(name.into(), name.into(), options, Default::default()).await.unwrap());
    }
    let all = query(&["classic", "quorum", "acks"]);
    eventually_eq("each is known for what it is", [(Some(1), true), (Some(1), true), (Some(1), false)], async || {
        let queues = sample(&broker, &all).await.queues;
        queues.iter().map(|queue| (queue.consumers, queue.in_flight.is_unseen())).collect::<Vec<_>>()
    })
    .await;
}

#[tokio::test]
async fn celerys_exchanges_make_running_jobs_unseen_until_the_source_says_acks_late() {
    let site = Site::new().await;
    site.vhost.declare("celery", QueueType::Classic).await;
    let (broker, early) = (site.management(), query(&["celery"]));
    assert_eq!(sample(&broker, &early).await.queues[0].in_flight.exact(), Some(0));
    site.node.api(Method::PUT, &["exchanges", site.vhost.name(), "celery.pidbox"], json!({"type": "fanout"})).await;
    eventually_eq("it is noticed", ["InFlightUnknown"], async || reasons(&sample(&broker, &early).await)).await;
    assert!(sample(&broker, &early).await.queues[0].in_flight.is_unseen());

    let source = Arc::new(Source { acks_late: true, ..Source::clone(&early.source) });
    assert_eq!(sample(&broker, &Query { source, ..query(&[]) }).await.queues[0].in_flight.exact(), Some(0));
}

#[tokio::test]
async fn a_delay_queue_counts_once_where_dramatiqs_three_queues_exist() {
    let site = Site::new().await;
    for name in ["mail", "mail.DQ", "mail.XQ", "other", "other.DQ"] {
        site.vhost.declare(name, QueueType::Classic).await;
        site.vhost.publish(name, "retry", usize::from(name.contains('.'))).await;
    }
    for (broker, query) in [
        (site.management(), query(&["mail", "other"])),
        (site.management(), query(&["mail", "mail.DQ"])),
        (site.management(), matching("^(mail|other)$")),
        (site.amqp(), query(&["mail", "other"])),
    ] {
        let ready = async || sample(&broker, &query).await.queues.iter().map(|queue| queue.ready).sum::<u64>();
        eventually_eq("the retry counts", 1, ready).await;
        assert_eq!(ready().await, 1, "{query:?}");
    }
}

#[tokio::test]
async fn a_queue_that_would_be_deleted_or_is_federated_keeps_its_worker() {
    let site = Site::new().await;
    let vhost = site.vhost.name();
    site.node.api(Method::PUT, &["queues", vhost, "auto"], json!({"durable": true, "auto_delete": true})).await;
    site.vhost.declare_with("leased", json!({"x-expires": 600_000})).await;
    for (name, definition) in
        [("policed", json!({"expires": 600_000})), ("federated", json!({"federation-upstream-set": "all"}))]
    {
        site.vhost.declare(name, QueueType::Classic).await;
        let policy = json!({"pattern": name, "apply-to": "queues", "definition": definition});
        site.node.api(Method::PUT, &["policies", vhost, name], policy).await;
    }
    site.vhost.declare("lasting", QueueType::Classic).await;
    let broker = site.management();
    for (name, expected) in [
        ("auto", Some(AwakeReason::QueueWouldBeDeleted)),
        ("leased", Some(AwakeReason::QueueWouldBeDeleted)),
        ("policed", Some(AwakeReason::QueueWouldBeDeleted)),
        ("federated", Some(AwakeReason::Federated)),
        ("lasting", None),
    ] {
        let query = query(&[name]);
        eventually(name, async || {
            let sample = sample(&broker, &query).await;
            let reason = sample.warnings.iter().find_map(|warning| warning.keeps_awake);
            ensure!(sample.queues[0].consumers.is_some() && reason == expected, "{sample:?}");
            Ok(())
        })
        .await;
    }
}

#[tokio::test]
async fn a_broker_that_is_late_with_each_answer_is_connected_to_and_read() {
    let site = Site::new().await;
    site.vhost.declare("jobs", QueueType::Quorum).await;
    let [amqp, management] =
        [Proxy::start(site.node.amqp_address()).await, Proxy::start(site.node.management_address()).await];
    for proxy in [&amqp, &management] {
        proxy.set(Mode::Slow(Duration::from_secs(2))).await;
    }
    let reads = [Some(management.address()), None].map(async |management| {
        let (broker, query) = (site.via(Some(amqp.address()), management), query(&["jobs"]));
        eventually("an empty queue is read", async || {
            let sample = read_all(&broker, std::slice::from_ref(&query)).await.remove(0)?;
            ensure!(sample.queues[0].consumers == Some(0) && !sample.queues[0].has_work(), "{sample:?}");
            Ok(())
        })
        .await;
    });
    with_long_timeout(futures::future::join_all(reads)).await;
}
