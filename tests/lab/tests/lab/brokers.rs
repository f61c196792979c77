use std::io::ErrorKind;
use std::time::Duration;

use lapin::options::QueueDeclareOptions;
use queuewake_lab::{Mode, Proxy, QueueType, RabbitMq, Redis, eventually, eventually_eq};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

#[tokio::test]
async fn redis_comes_back_on_its_port_with_what_it_saved() {
    let mut redis = Redis::start().await;
    redis.run(&["RPUSH", "orders", "a", "b"]).await;
    redis.run(&["SAVE"]).await;
    redis.stop().await;
    assert!(TcpStream::connect(redis.address()).await.is_err());
    redis.restart().await;
    assert_eq!(redis.query::<u32>(&["LLEN", "orders"]).await, 2);
}

#[tokio::test]
async fn rabbitmq_keeps_what_is_published() {
    let vhost = RabbitMq::shared().await.new_vhost().await;
    let connection = vhost.connect().await;
    let channel = connection.create_channel().await.unwrap();
    for (queue, kind) in [("a/classic", QueueType::Classic), ("a quorum", QueueType::Quorum)] {
        vhost.declare(queue, kind).await;
        vhost.publish(queue, "hello", 3).await;
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        assert_eq!(channel.queue_declare(queue.into(), passive, Default::default()).await.unwrap().message_count(), 3);
    }
}

#[tokio::test]
async fn a_proxys_mode_reaches_open_connections() {
    let proxy = Proxy::start(Redis::shared().await.address()).await;
    let mut client = TcpStream::connect(proxy.address()).await.unwrap();
    let mut reply = [0; 7];

    proxy.set(Mode::Silent).await;
    client.write_all(b"PING\r\n").await.unwrap();
    assert!(timeout(Duration::from_millis(200), client.read(&mut reply)).await.is_err());
    let impatient = TcpStream::connect(proxy.address()).await.unwrap();
    eventually_eq("both clients count", 2, async || proxy.connections()).await;
    drop(impatient);
    eventually_eq("one client is left", 1, async || proxy.connections()).await;

    proxy.set(Mode::Forward).await;
    client.read_exact(&mut reply).await.unwrap();
    assert_eq!(&reply, b"+PONG\r\n");

    proxy.set(Mode::Refuse).await;
    assert_eq!(client.read(&mut reply).await.unwrap(), 0);
    assert_eq!((proxy.connections(), proxy.accepted()), (0, 2));
    let refusal = eventually("connecting fails", async || match TcpStream::connect(proxy.address()).await {
        Ok(_) => anyhow::bail!("connected"),
        Err(error) => Ok(error.kind()),
    });
    assert_eq!(refusal.await, ErrorKind::ConnectionRefused);

    proxy.set(Mode::Forward).await;
    TcpStream::connect(proxy.address()).await.unwrap();
}
