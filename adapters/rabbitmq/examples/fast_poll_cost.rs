//! Measures what polling sleeping queues costs a real broker, and how soon a message is read. Linux only.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a measuring tool")]

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use lapin::BasicProperties;
use queuewake_core::{Broker, Login, Query, SourceId, Urgency};
use queuewake_lab::{self as lab, QueueType, Vhost};
use queuewake_rabbitmq::{RabbitMq, Settings, Source};
use tokio::time::sleep;

/// A multiple of the 5 s at which the broker does its own periodic work.
const WINDOW: Duration = Duration::from_secs(10);
const MESSAGES: usize = 20;

#[tokio::main]
async fn main() {
    let node = lab::RabbitMq::start().await;
    for (kind, size, cases) in [
        (QueueType::Classic, 20, &[("url", 20), ("managementUrl", 20), ("both", 20)][..]),
        (QueueType::Quorum, 20, &[("both", 20)]),
        (QueueType::Classic, 200, &[("url", 200), ("both", 200), ("managementUrl", 4)]),
    ] {
        let vhost = node.new_vhost().await;
        for index in 0..size {
            vhost.declare(&index.to_string(), kind).await;
        }
        // New queues have no statistics yet, and keep the broker busy.
        sleep(WINDOW / 2).await;
        println!("{size} {kind:?} queues, none urgent: {:.1}% of a core", cpu_percent(&node).await);
        for &(urls, urgent) in cases {
            let url = (urls != "managementUrl").then(|| vhost.amqp_url().into());
            let management = (urls != "url").then(|| node.management_url().into());
            let settings = Settings::new(url.as_ref(), management.as_ref(), Login::default(), Some(vhost.name()));
            print!("  {urgent} urgent, {urls}: ");
            measure(&node, &vhost, &RabbitMq::new(settings.unwrap()), urgent).await;
        }
    }
}

async fn measure(node: &lab::RabbitMq, vhost: &Vhost<'_>, broker: &RabbitMq, urgent: usize) {
    let urgency = Urgency::default();
    urgency.set(true);
    let query = |index: usize| Query {
        id: SourceId(index as u64),
        source: Arc::new(Source { queues: vec![index.to_string()], ..Source::default() }),
        look_ahead: Duration::ZERO,
        urgency: urgency.clone(),
    };
    broker.read((0..urgent).map(query).collect()).count().await;
    let (woken, mut wakes) = tokio::sync::mpsc::unbounded_channel();
    let follow_hints = broker.hints().for_each(async |hint| {
        let (_, sample) = broker.read(vec![query(hint.id.0 as usize)]).next().await.unwrap();
        if sample.unwrap().queues[0].ready > 0 {
            woken.send(Instant::now()).unwrap();
        }
    });
    let observe = async {
        sleep(Duration::from_secs(1)).await;
        let cpu = cpu_percent(node).await;
        let connection = vhost.connect().await;
        let channel = connection.create_channel().await.unwrap();
        let mut waits = Vec::new();
        for index in 0..MESSAGES.min(urgent) {
            // Spreads the messages evenly over the phase of a 100 ms poll.
            sleep(Duration::from_millis((index * 100 / MESSAGES) as u64)).await;
            let (sent, queue) = (Instant::now(), index.to_string().into());
            channel.basic_publish("".into(), queue, Default::default(), b"", BasicProperties::default()).await.unwrap();
            waits.push(wakes.recv().await.unwrap() - sent);
        }
        waits.sort();
        let [p50, p95] = [50, 95].map(|rank| waits[(waits.len() * rank).div_ceil(100) - 1].as_millis());
        println!("{cpu:.1}% of a core; message to reading p50 {p50} ms, p95 {p95} ms");
    };
    tokio::select! {
        () = follow_hints => {}
        () = observe => {}
    }
    for index in 0..MESSAGES.min(urgent) {
        vhost.purge(&index.to_string()).await;
    }
}

async fn cpu_percent(node: &lab::RabbitMq) -> f64 {
    let used = || node.process().cpu_time().unwrap();
    let (before, began) = (used(), Instant::now());
    sleep(WINDOW).await;
    100.0 * (used() - before).div_duration_f64(began.elapsed())
}
