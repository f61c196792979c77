use std::net::SocketAddr;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use queuewake_core::{Broker, ErrorKind};
use queuewake_lab::{Mode, Port, Proxy, QueueType, ensure, eventually, eventually_eq};
use queuewake_rabbitmq::RabbitMq;

use crate::fixture::{Site, client, counts, query, read, read_all, reasons, try_read};

/// A client on each path alone, each behind a proxy.
async fn each_path(site: &Site) -> [(RabbitMq, Proxy); 2] {
    let amqp = Proxy::start(site.node.amqp_address()).await;
    let http = Proxy::start(site.node.management_address()).await;
    [(site.via(Some(amqp.address()), None), amqp), (site.via(None, Some(http.address())), http)]
}

async fn recovers(broker: &RabbitMq) {
    eventually("reads succeed again", async || Ok(try_read(broker, &["jobs"]).await?)).await;
}

#[tokio::test]
async fn a_refused_connection_fails_in_the_same_words_and_heals_by_itself() {
    let site = Site::new().await;
    site.vhost.declare("jobs", QueueType::Classic).await;
    for (broker, proxy) in each_path(&site).await {
        recovers(&broker).await;
        proxy.set(Mode::Refuse).await;
        let error = read(&broker, &["jobs"]).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Connection);
        eventually("a read fails at once, since the client backs off", async || {
            assert_eq!(read(&broker, &["jobs"]).await.unwrap_err(), error);
            ensure!(try_read(&broker, &["jobs"]).now_or_never() == Some(Err(error.clone())));
            Ok(())
        })
        .await;
        proxy.set(Mode::Forward).await;
        recovers(&broker).await;
    }
}

#[tokio::test]
async fn a_silent_network_times_out_and_its_connections_are_dropped() {
    let site = Site::new().await;
    site.vhost.declare("jobs", QueueType::Classic).await;
    join_all(each_path(&site).await.map(async |(broker, proxy)| {
        read(&broker, &["jobs", "a", "b", "c"]).await.unwrap();
        proxy.set(Mode::Silent).await;
        let error = try_read(&broker, &["jobs"]).await.unwrap_err();
        assert!(error.kind == ErrorKind::Timeout && error.message.contains("did not answer"), "{error:?}");
        assert_eq!(try_read(&broker, &["jobs"]).await.unwrap_err(), error);
        eventually_eq("no connection is left", 0, async || proxy.connections()).await;
        proxy.set(Mode::Forward).await;
        recovers(&broker).await;
    }))
    .await;
}

#[tokio::test]
async fn silent_amqp_leaves_the_management_api_to_count() {
    let site = Site::new().await;
    site.vhost.declare("jobs", QueueType::Quorum).await;
    site.vhost.publish("jobs", "work", 2).await;
    let proxy = Proxy::start(site.node.amqp_address()).await;
    let broker = site.via(Some(proxy.address()), Some(site.node.management_address()));
    assert_eq!(counts(&broker, "jobs").await.0, 2);

    proxy.set(Mode::Silent).await;
    let sample = eventually("the management API answers", async || Ok(try_read(&broker, &["jobs"]).await?)).await;
    assert_eq!(reasons(&sample), ["AmqpFailed"]);
    assert!(sample.queues[0].ready + sample.queues[0].in_flight.reported().unwrap() >= 2, "{sample:?}");

    proxy.set(Mode::Forward).await;
    eventually_eq("the warning ends", 0, async || read(&broker, &["jobs"]).await.unwrap().warnings.len()).await;
}

#[tokio::test]
async fn connections_and_channels_stay_bounded_through_overlapping_and_dropped_reads() {
    let site = Site::new().await;
    site.vhost.declare("jobs", QueueType::Classic).await;
    // The broker itself enforces the bound on channels: 8 for declares, 1 for pings, and those that are just closing.
    let limit = serde_json::json!({"value": 17});
    site.node.api(reqwest::Method::PUT, &["user-limits", &site.user, "max-channels"], limit).await;
    let queries: Vec<_> = (0..30).map(|index| query(&["jobs", &format!("absent-{index}")])).collect();
    for ((broker, proxy), most) in each_path(&site).await.into_iter().zip([1, 24]) {
        for _ in 0..5 {
            broker.read(queries.clone()).next().await;
            let answers = join_all([read_all(&broker, &queries), read_all(&broker, &queries)]).await;
            assert!(answers.iter().flatten().all(Result::is_ok), "{answers:?}");
            assert!(proxy.connections() <= most, "{} connections", proxy.connections());
        }
        drop(broker);
        eventually_eq("no connection outlives the client", 0, async || proxy.connections()).await;
    }
}

/// Runs again in a process of its own, where threads can be counted and nobody has set up TLS.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_bare_process_can_read_and_leaks_no_thread() {
    const SITE: &str = "QUEUEWAKE_TEST_SITE";
    if let Ok(site) = std::env::var(SITE) {
        let [amqp, http, vhost] = site.split(' ').collect::<Vec<_>>().try_into().unwrap();
        return in_a_bare_process(amqp.parse().unwrap(), http, vhost).await;
    }
    let site = Site::new().await;
    site.vhost.declare("jobs", QueueType::Classic).await;
    let nobody = Port::reserve();
    let output = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "network::a_bare_process_can_read_and_leaks_no_thread"])
        .env_clear()
        .env(SITE, format!("{} {} {}", site.node.amqp_address(), site.node.management_url(), site.vhost.name()))
        .envs([("SSL_CERT_FILE", "/nonexistent"), ("SSL_CERT_DIR", "/nonexistent")])
        .env("http_proxy", format!("http://{}", nobody.address()))
        .output()
        .await
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

#[cfg(target_os = "linux")]
async fn in_a_bare_process(amqp: SocketAddr, http: &str, vhost: &str) {
    let io_threads = async || {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let names = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("comm")));
        names.filter(|name| name.starts_with("lapin")).count()
    };
    assert_eq!(counts(&client(None, Some(http), None, Some(vhost)), "jobs").await, (0, Some(0)));
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());

    let proxy = Proxy::start(amqp).await;
    let broker = client(Some(&format!("amqp://{}", proxy.address())), None, None, Some(vhost));
    recovers(&broker).await;
    eventually_eq("the connection has its thread", 1, io_threads).await;
    proxy.set(Mode::Silent).await;
    for moment in ["a declare", "a handshake"] {
        try_read(&broker, &["jobs"]).await.unwrap_err();
        eventually_eq(&format!("the thread ends after silence in {moment}"), 0, io_threads).await;
    }
    proxy.set(Mode::Forward).await;
    recovers(&broker).await;
    proxy.set(Mode::Silent).await;
    drop(broker);
    eventually_eq("the thread ends with the client", 0, io_threads).await;
}
