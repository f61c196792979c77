//! What the documented permissions allow, and a broker that wants more for a passive declare.

use std::net::SocketAddr;

use queuewake_core::ErrorKind;
use queuewake_lab::{QueueType, ensure, eventually};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::fixture::{Site, counts, read, reasons};

/// Stands in for a broker that checks `configure` on a passive declare: without the passive flag, this one does too.
async fn demanding_configure(broker: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (from_client, mut to_client) = client.into_split();
            let (mut from_broker, to_broker) = TcpStream::connect(broker).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from_broker, &mut to_client).await });
            tokio::spawn(clear_passive_flags(from_client, to_broker));
        }
    });
    address
}

async fn clear_passive_flags(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    const DURABLE: u8 = 0b10;
    to.write_u64(from.read_u64().await?).await?;
    loop {
        let mut header = [0; 7];
        from.read_exact(&mut header).await?;
        let mut rest = vec![0; u32::from_be_bytes(header[3..].try_into().unwrap()) as usize + 1];
        from.read_exact(&mut rest).await?;
        // queue.declare: class, method, two reserved bytes, the name after its length, then the flags.
        if let [0, 50, 0, 10, _, _, length, ..] = rest[..] {
            rest[7 + usize::from(length)] = DURABLE;
        }
        to.write_all(&[&header[..], &rest].concat()).await?;
    }
}

#[tokio::test]
async fn a_refused_passive_declare_goes_on_through_the_management_api() {
    let site = Site::new().await;
    for (name, kind) in [("classic", QueueType::Classic), ("quorum", QueueType::Quorum)] {
        site.vhost.declare(name, kind).await;
        site.vhost.publish(name, "work", 2).await;
    }
    let strict = demanding_configure(site.node.amqp_address()).await;
    let error = read(&site.via(Some(strict), None), &["classic"]).await.unwrap_err();
    assert!(error.kind == ErrorKind::Permission && error.message.contains("grant it write"), "{error:?}");

    let both = site.via(Some(strict), Some(site.node.management_address()));
    assert_eq!(counts(&both, "classic").await, (2, Some(0)));
    site.vhost.declare("idle", QueueType::Quorum).await;
    assert_eq!(counts(&both, "idle").await, (0, Some(0)));
    eventually("the totals show the work", async || {
        let sample = read(&both, &["quorum"]).await.unwrap();
        assert!(reasons(&sample).contains(&"DeclareRefused") && !sample.queues[0].count_lag.is_zero(), "{sample:?}");
        ensure!(sample.queues[0].ready == 2);
        assert!(sample.warnings.iter().any(|warning| warning.message.contains("grant it write")), "{sample:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_least_permissions_count_messages_but_cannot_take_purge_or_delete_them() {
    let site = Site::new().await;
    site.vhost.declare("jobs", QueueType::Classic).await;
    site.vhost.publish("jobs", "work", 1).await;
    let mut uri: lapin::uri::AMQPUri = site.vhost.amqp_url().parse().unwrap();
    uri.authority.userinfo.username.clone_from(&site.user);
    uri.authority.userinfo.password = crate::fixture::PASSWORD.to_owned();
    let connection = lapin::Connection::connect_uri(uri, Default::default()).await.unwrap();
    let channel = async || connection.create_channel().await.unwrap();
    for error in [
        channel().await.basic_get("jobs".into(), Default::default()).await.unwrap_err(),
        channel().await.queue_purge("jobs".into(), Default::default()).await.unwrap_err(),
        channel().await.queue_delete("jobs".into(), Default::default()).await.unwrap_err(),
    ] {
        assert!(error.to_string().contains("ACCESS_REFUSED"), "{error}");
    }
    assert_eq!(counts(&site.amqp(), "jobs").await, (1, None));
    assert_eq!(counts(&site.management(), "jobs").await, (1, Some(0)));
}
