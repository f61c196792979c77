//! One AMQP connection and its channels.

use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lapin::options::{BasicQosOptions, QueueDeclareOptions};
use lapin::tcp::RustlsConnector;
use lapin::types::FieldTable;
use lapin::uri::{AMQPAuthority, AMQPQueryString, AMQPScheme, AMQPUri, AMQPUserInfo, SASLMechanism};
use lapin::{AsyncTcpStream, Channel, Connection, ConnectionProperties};
use parking_lot::Mutex;
use queuewake_core::{LONGEST_READ, ReadError, Tls};
use secrecy::ExposeSecret;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::lapin_errors;
use crate::errors::Endpoint;
use crate::queue::{DeclareCounts, TrackedQueue};
use crate::settings::AmqpSettings;

/// The fast poll has channels of its own, so that it never waits behind a large read.
#[derive(Clone, Copy)]
pub(super) enum ChannelGroup {
    Read,
    FastPoll,
}

/// How many channels each [`ChannelGroup`] has, and so how many declares run at once.
/// More than eight read a thousand queues no faster. With the channel for pings they come to 16.
const CHANNELS: [usize; 2] = [8, 7];

/// For the socket. The handshake after it takes many round trips, and goes on past the read that began it.
const CONNECT_DEADLINE: Duration = Duration::from_millis(2700);

/// A declare that takes this long is followed by a ping, which tells a stuck queue from a silent network.
const PING_AFTER: Duration = Duration::from_millis(500);

/// Together with [`PING_AFTER`] this fits in a read's deadline, so the next read finds a dead connection closed.
/// The round trip measured while connecting is added, for a slow broker.
const PING_DEADLINE: Duration = Duration::from_millis(2200);

/// Keeps an idle connection through load balancers and NAT.
const HEARTBEAT_SECONDS: u16 = 30;

pub(super) struct Session {
    endpoint: Endpoint,
    connection: Connection,
    socket: Socket,
    /// Why we closed the connection.
    abort_reason: OnceLock<ReadError>,
    permits: [Arc<Semaphore>; 2],
    idle_channels: Mutex<Vec<Channel>>,
    ping_channel: Channel,
    ping_deadline: Duration,
    last_ping: Mutex<Option<Instant>>,
}

/// A second handle on lapin's socket. On a silent network lapin's thread would wait for a reply to its close.
struct Socket(TcpStream);

impl Socket {
    fn shut(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.shut();
    }
}

impl Session {
    pub async fn open(settings: AmqpSettings) -> Result<Self, ReadError> {
        let endpoint = Endpoint::amqp(&settings.address);
        timeout(LONGEST_READ, Self::handshake(&settings, &endpoint)).await.map_err(|_| endpoint.timed_out())?
    }

    async fn handshake(settings: &AmqpSettings, endpoint: &Endpoint) -> Result<Self, ReadError> {
        let refused = |error: lapin::Error| lapin_errors::of_connection(&error, settings, endpoint);
        let tls = settings.tls.as_ref().map(Tls::client_config).transpose()?;
        let runtime = lapin::runtime::default_runtime().map_err(refused)?;
        let addresses = tokio::net::lookup_host(settings.address.to_string()).await.map_err(|_| endpoint.dns())?;
        let connect = |address| AsyncTcpStream::connect(&runtime, vec![address]);
        let stream = first_to_answer(addresses.collect(), connect, endpoint).await?;
        let AsyncTcpStream::Plain(plain) = &stream else { unreachable!("TLS has not begun") };
        let socket = Socket(plain.get_ref().as_fd().try_clone_to_owned().map_err(|_| endpoint.connection())?.into());
        let _ = socket.0.set_nodelay(true);
        let stream = match tls {
            Some(tls) => {
                let connector = RustlsConnector::from(tls);
                stream
                    .into_rustls(&connector, &server_name(settings))
                    .await
                    .map_err(|error| endpoint.transport(&error))?
            }
            None => stream,
        };

        let stream = Mutex::new(Some(stream));
        let hand_over = async move |_, _| {
            let stream = stream.lock().take();
            stream.ok_or_else(|| std::io::Error::from(std::io::ErrorKind::ConnectionAborted).into())
        };
        let properties = ConnectionProperties::default().with_connection_name("queuewake".into());
        let connection = Connection::connector(uri(settings), runtime, hand_over, properties).await.map_err(refused)?;
        let asked = Instant::now();
        let ping_channel = connection.create_channel().await.map_err(refused)?;
        Ok(Self {
            endpoint: endpoint.clone(),
            ping_channel,
            ping_deadline: PING_DEADLINE + asked.elapsed(),
            connection,
            socket,
            abort_reason: OnceLock::new(),
            permits: CHANNELS.map(|width| Arc::new(Semaphore::new(width))),
            idle_channels: Mutex::default(),
            last_ping: Mutex::default(),
        })
    }

    pub fn is_open(&self) -> bool {
        self.abort_reason.get().is_none() && self.connection.status().connected()
    }

    pub fn answered_ping_since(&self, time: Instant) -> bool {
        self.last_ping.lock().is_some_and(|ping| ping >= time)
    }

    /// A declare cannot be cancelled. So it runs in a task of its own, which holds the queue's lock and the channel
    /// until the broker answers, even if the caller gives up.
    pub async fn declare(
        self: &Arc<Self>,
        queue: &TrackedQueue,
        group: ChannelGroup,
    ) -> Result<Option<DeclareCounts>, ReadError> {
        let queue_lock = Arc::clone(&queue.amqp_locks[group as usize]).lock_owned().await;
        let permit = Arc::clone(&self.permits[group as usize]).acquire_owned().await;
        let session = Arc::clone(self);
        let name = queue.name.clone();
        let task = tokio::spawn(async move {
            let _held = (queue_lock, permit);
            tokio::select! {
                declared = session.declare_on_a_channel(&name) => match declared {
                    Ok(live) => Ok(Some(live)),
                    Err(error) => lapin_errors::of_declare(&error, &name).unwrap_or_else(|| Err(session.failure())),
                },
                () = session.ping_until_lost() => Err(session.failure()),
            }
        });
        task.await.unwrap_or_else(|_| Err(self.failure()))
    }

    async fn declare_on_a_channel(&self, name: &str) -> lapin::Result<DeclareCounts> {
        let idle = self.idle_channels.lock().pop();
        let channel = match idle {
            Some(channel) => channel,
            None => self.connection.create_channel().await?,
        };
        let passive = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
        // The broker closes the channel when it refuses.
        let queue = channel.queue_declare(name.into(), passive, FieldTable::default()).await?;
        self.idle_channels.lock().push(channel);
        Ok(DeclareCounts { ready: queue.message_count().into(), consumers: queue.consumer_count().into() })
    }

    async fn ping_until_lost(&self) {
        loop {
            sleep(PING_AFTER).await;
            // AMQP has no ping.
            // This sets the default prefetch on a channel that consumes nothing, so it changes nothing.
            match timeout(self.ping_deadline, self.ping_channel.basic_qos(0, BasicQosOptions::default())).await {
                Ok(Ok(())) => *self.last_ping.lock() = Some(Instant::now()),
                Ok(Err(_)) => return self.abort(self.endpoint.connection()),
                Err(_) => return self.abort(self.endpoint.timed_out()),
            }
        }
    }

    fn abort(&self, why: ReadError) {
        let _ = self.abort_reason.set(why);
        self.socket.shut();
    }

    fn failure(&self) -> ReadError {
        self.abort_reason.get().cloned().unwrap_or_else(|| self.endpoint.connection())
    }

    /// Closes cleanly, which keeps a warning out of the broker's log.
    pub async fn close(self: Arc<Self>) {
        let _ = timeout(PING_AFTER, self.connection.close(200, "OK".into())).await;
        self.abort(self.endpoint.connection());
    }
}

fn server_name(settings: &AmqpSettings) -> String {
    match settings.tls.as_ref().and_then(|tls| tls.server_name.as_deref()) {
        Some(name) => name.trim().to_owned(),
        None => settings.address.host.to_string().replace(['[', ']'], ""),
    }
}

fn uri(settings: &AmqpSettings) -> AMQPUri {
    let AmqpSettings { address, vhost, credentials, .. } = settings;
    let userinfo = AMQPUserInfo {
        username: credentials.username.expose_secret().to_owned(),
        password: credentials.password.expose_secret().to_owned(),
    };
    AMQPUri {
        scheme: AMQPScheme::AMQP,
        authority: AMQPAuthority { userinfo, host: address.host.to_string(), port: address.port },
        vhost: vhost.clone(),
        query: AMQPQueryString {
            heartbeat: Some(HEARTBEAT_SECONDS),
            auth_mechanism: settings.logs_in_by_certificate().then_some(SASLMechanism::External),
            ..AMQPQueryString::default()
        },
    }
}

/// Each address gets a share of the time, so that a silent one does not hide the others.
async fn first_to_answer<T, E, F: Future<Output = Result<T, E>>>(
    addresses: Vec<SocketAddr>,
    connect: impl Fn(SocketAddr) -> F,
    endpoint: &Endpoint,
) -> Result<T, ReadError> {
    let began = Instant::now();
    let mut error = endpoint.connection();
    for (tried, &address) in addresses.iter().enumerate() {
        let share = CONNECT_DEADLINE.saturating_sub(began.elapsed()).div_f64((addresses.len() - tried) as f64);
        match timeout(share, connect(address)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(_)) => {}
            Err(_) => error = endpoint.timed_out(),
        }
    }
    Err(error)
}

#[cfg(test)]
mod tests {
    use queuewake_core::Address;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_address_does_not_hide_the_next() {
        let endpoint = Endpoint::amqp(&Address::parse("rabbit", 5672).unwrap());
        let connect = async |address: SocketAddr| match address.port() {
            1 => std::future::pending().await,
            2 => Err("refused"),
            port => Ok(port),
        };
        let first_of = async |ports: &[u16]| {
            let addresses = ports.iter().map(|&port| ([127, 0, 0, 1], port).into()).collect();
            first_to_answer(addresses, connect, &endpoint).await
        };
        assert_eq!(timeout(CONNECT_DEADLINE, first_of(&[1, 2, 1, 3, 4])).await, Ok(Ok(3)));
        assert_eq!(first_of(&[1, 2]).await, Err(endpoint.timed_out()));
        assert_eq!(first_of(&[2]).await, Err(endpoint.connection()));
    }
}
