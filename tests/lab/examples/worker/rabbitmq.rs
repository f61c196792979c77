use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use futures::StreamExt;
use lapin::{Connection, ConnectionProperties};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::Shift;

/// A real pod's connections come from its own address, and here all would come from 127.0.0.1. So this relays them from
/// `POD_IP`, and returns the URL to use.
pub async fn from_own_address(url: &str) -> Result<String> {
    let Ok(own) = std::env::var("POD_IP") else { return Ok(url.to_owned()) };
    let own: IpAddr = own.parse()?;
    let authority = url.split('/').nth(2).and_then(|part| part.rsplit('@').next()).context("the URL has no host")?;
    let broker: SocketAddr = authority.parse()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = url.replacen(authority, &listener.local_addr()?.to_string(), 1);
    tokio::spawn(async move {
        while let Ok((caller, _)) = listener.accept().await {
            tokio::spawn(relay(caller, own, broker));
        }
    });
    Ok(url)
}

async fn relay(mut caller: TcpStream, own: IpAddr, broker: SocketAddr) -> std::io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((own, 0).into())?;
    let mut broker = socket.connect(broker).await?;
    caller.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    copy_bidirectional(&mut caller, &mut broker).await.map(drop)
}

/// Consumes over one connection. RabbitMQ requeues whatever a lost connection had not acknowledged.
pub async fn session(shift: &Shift, url: &str, queue: &str) -> Result<()> {
    let connection = tokio::select! {
        connection = Connection::connect(url, ConnectionProperties::default()) => connection?,
        () = shift.over() => return Ok(()),
    };
    let consumed = consume(shift, &connection, queue).await;
    let _ = connection.close(200, "done".into()).await;
    consumed
}

async fn consume(shift: &Shift, connection: &Connection, queue: &str) -> Result<()> {
    let channel = connection.create_channel().await?;
    channel.basic_qos(1, Default::default()).await?;
    let mut deliveries =
        channel.basic_consume(queue.into(), "worker".into(), Default::default(), Default::default()).await?;
    loop {
        let delivery = tokio::select! {
            biased;
            () = shift.over() => return Ok(channel.close(200, "done".into()).await?),
            delivery = deliveries.next() => delivery.context("the broker cancelled the consumer")??,
        };
        shift.work(&delivery.data).await;
        delivery.ack(Default::default()).await?;
    }
}
