use futures::StreamExt;
use lapin::options::QueueDeclareOptions;
use queuewake_core::{ErrorKind, Presence, Sample};
use queuewake_lab::QueueType;

use crate::fixture::{PASSWORD, Site, client, matching, query, read_all, reasons};
use crate::hints::Follower;

fn found(sample: &Sample) -> Vec<(&str, Presence, u64)> {
    sample.queues.iter().map(|queue| (queue.name.as_str(), queue.presence, queue.ready)).collect()
}

#[tokio::test]
async fn a_pattern_follows_queues_as_they_come_and_go_and_hints_at_their_work() {
    let (site, elsewhere) = (Site::new().await, Site::new().await);
    elsewhere.vhost.permit(&site.user, "").await;
    elsewhere.vhost.declare("orders.foreign", QueueType::Classic).await;
    let (mut follower, source) = (Follower::new(site.both()), matching(r"^orders\."));
    source.urgency.set(true);
    let nothing = [(r"/^orders\./", Presence::Missing, 0)];
    assert_eq!(found(&follower.read(&source).await), nothing);

    site.vhost.declare("mail", QueueType::Classic).await;
    site.vhost.declare("orders.us/é", QueueType::Classic).await;
    site.vhost.publish("orders.us/é", "work", 2).await;
    let first = ("orders.us/é", Presence::Present, 2);
    assert_eq!(found(&follower.read(&source).await), [first]);

    // It sorts before the other, whose place it takes.
    site.vhost.declare("orders.eu", QueueType::Quorum).await;
    assert_eq!(found(&follower.read(&source).await), [("orders.eu", Presence::Present, 0), first]);
    site.vhost.publish("orders.eu", "work", 1).await;
    follower.expect(&source, true).await;
    assert_eq!(found(&follower.read(&source).await), [("orders.eu", Presence::Present, 1), first]);

    site.vhost.delete("orders.eu").await;
    let sample = follower.read(&source).await;
    assert_eq!((found(&sample), reasons(&sample)), (vec![first], vec![]));
    site.vhost.delete("orders.us/é").await;
    assert_eq!(found(&follower.read(&source).await), nothing);
}

#[tokio::test]
async fn every_match_counts_beyond_a_page_of_the_management_api() {
    const QUEUES: usize = 520;
    let site = Site::new().await;
    let owner = site.vhost.connect().await;
    let channel = &owner.create_channel().await.unwrap();
    // These go with their connection, and so burden the shared node no longer than this test.
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    let declare = async |index| {
        channel.queue_declare(format!("shard-{index:03}").into(), exclusive, Default::default()).await.unwrap();
    };
    futures::stream::iter(0..QUEUES).for_each(declare).await;
    site.vhost.declare("other", QueueType::Classic).await;
    for (queue, count) in [("shard-000", 1), ("shard-519", 2), ("other", 4)] {
        site.vhost.publish(queue, "work", count).await;
    }
    let _worker = site.take("other").await;

    let queries = [matching("^shard-"), matching("."), matching("519$"), query(&["other"])];
    let answers = read_all(&site.both(), &queries).await.into_iter().map(|answer| {
        let queues = answer.unwrap().queues;
        (queues.len(), queues.iter().map(|queue| queue.depth().least()).sum::<u64>())
    });
    assert_eq!(answers.collect::<Vec<_>>(), [(QUEUES, 3), (QUEUES + 1, 7), (1, 2), (1, 4)]);
    owner.close(200, "done".into()).await.unwrap();
}

#[tokio::test]
async fn a_pattern_that_cannot_be_read_is_an_error_and_not_a_lack_of_matches() {
    let (site, closed) = (Site::new().await, Site::new().await);
    let url = site.node.management_url();
    let in_vhost = |vhost| client(None, Some(&url), Some((&site.user, PASSWORD)), Some(vhost));
    for (broker, pattern, kind, words) in [
        (site.amqp(), "jobs", ErrorKind::Settings, "set managementUrl"),
        (site.both(), "*.jobs", ErrorKind::Settings, "not a glob"),
        (in_vhost("no-such-vhost"), "jobs", ErrorKind::Settings, "has no vhost"),
        (in_vhost(closed.vhost.name()), "jobs", ErrorKind::Permission, "no access"),
    ] {
        let error = read_all(&broker, &[matching(pattern)]).await.remove(0).unwrap_err();
        assert!(error.kind == kind && error.message.contains(words), "{error:?}");
    }
}
