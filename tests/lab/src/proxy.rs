//! A network between a client and a server that can be made to fail.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, tcp};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::runtime::RUNTIME;
use crate::{Port, eventually};

/// Bytes held back in each direction before the sender is made to wait.
const BACKLOG: usize = 1 << 20;

/// What a [`Proxy`] does, to open connections and new ones alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Passes bytes on, including those held back while silent.
    Forward,
    /// Closes open connections and stops listening, like a server that is down.
    Refuse,
    /// Accepts connections and keeps them open but passes nothing on, like a network that drops packets.
    Silent,
    /// Passes the server's bytes on this much later.
    Slow(Duration),
}

/// The new mode, and where to confirm that it is in force.
type ModeChange = (Mode, oneshot::Sender<()>);

/// A TCP proxy on loopback. It stops when dropped.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    changes: mpsc::Sender<ModeChange>,
    counts: Arc<Counts>,
}

#[derive(Debug, Default)]
struct Counts {
    open: AtomicUsize,
    accepted: AtomicUsize,
}

impl Proxy {
    /// Starts forwarding to `upstream`.
    pub async fn start(upstream: SocketAddr) -> Self {
        let port = Port::reserve();
        let (changes, receiver) = mpsc::channel(1);
        let proxy = Self { address: port.address(), changes, counts: Arc::default() };
        RUNTIME.spawn(serve(port, upstream, receiver, proxy.counts.clone()));
        proxy.set(Mode::Forward).await;
        proxy
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Changes the mode, which is in force on return.
    pub async fn set(&self, mode: Mode) {
        let (done, applied) = oneshot::channel();
        self.changes.send((mode, done)).await.expect("the proxy runs");
        applied.await.expect("the proxy runs");
    }

    /// Client connections that are open now.
    pub fn connections(&self) -> usize {
        self.counts.open.load(Ordering::SeqCst)
    }

    /// Client connections accepted since the start.
    pub fn accepted(&self) -> usize {
        self.counts.accepted.load(Ordering::SeqCst)
    }
}

async fn serve(port: Port, upstream: SocketAddr, mut changes: mpsc::Receiver<ModeChange>, counts: Arc<Counts>) {
    let modes = watch::Sender::new(Mode::Silent);
    let mut listener = None;
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            change = changes.recv() => {
                let Some((mode, done)) = change else { return };
                modes.send_replace(mode);
                if mode == Mode::Refuse {
                    listener = None;
                    connections.shutdown().await;
                    counts.open.store(0, Ordering::SeqCst);
                } else if listener.is_none() {
                    listener = Some(listen(port.address()).await);
                }
                let _ = done.send(());
            }
            Some(client) = accept(listener.as_ref()) => {
                counts.accepted.fetch_add(1, Ordering::SeqCst);
                counts.open.fetch_add(1, Ordering::SeqCst);
                connections.spawn(relay(client, upstream, modes.subscribe()));
            }
            Some(_) = connections.join_next() => {
                counts.open.fetch_sub(1, Ordering::SeqCst);
            }
        }
    }
}

/// A child that is between fork and exec holds a copy of the previous listener, so the port may be busy for a moment.
async fn listen(address: SocketAddr) -> TcpListener {
    eventually("the proxy has its port", async move || Ok(TcpListener::bind(address).await?)).await
}

async fn accept(listener: Option<&TcpListener>) -> Option<TcpStream> {
    Some(listener?.accept().await.expect("the proxy can accept connections").0)
}

async fn relay(mut client: TcpStream, upstream: SocketAddr, modes: watch::Receiver<Mode>) -> io::Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::select! {
        ended = pump(from_client, to_server, modes.clone(), Sender::Client) => ended,
        ended = pump(from_server, to_client, modes, Sender::Server) => ended,
    }
}

#[derive(PartialEq)]
enum Sender {
    Client,
    Server,
}

/// Copies one direction. Silence hides a server's hanging up, but a client's is seen, to keep the count true.
async fn pump(
    mut from: tcp::ReadHalf<'_>,
    mut to: tcp::WriteHalf<'_>,
    mut modes: watch::Receiver<Mode>,
    sender: Sender,
) -> io::Result<()> {
    let mut held: VecDeque<(Instant, Vec<u8>)> = VecDeque::new();
    let mut buffer = vec![0; 64 << 10];
    let mut hung_up = false;
    loop {
        let delay = match *modes.borrow_and_update() {
            Mode::Slow(delay) if sender == Sender::Server => Some(delay),
            Mode::Forward | Mode::Slow(_) => Some(Duration::ZERO),
            Mode::Silent | Mode::Refuse => None,
        };
        while let Some((_, bytes)) = held.pop_front_if(|(came, _)| delay.is_some_and(|delay| came.elapsed() >= delay)) {
            to.write_all(&bytes).await?;
        }
        if hung_up && (sender == Sender::Client || (delay.is_some() && held.is_empty())) {
            return Ok(());
        }
        let next_due = held.front().zip(delay).map(|((came, _), delay)| *came + delay);
        let has_room = held.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() < BACKLOG;
        tokio::select! {
            read = from.read(&mut buffer), if !hung_up && has_room => match read {
                Ok(length @ 1..) => held.push_back((Instant::now(), buffer[..length].to_vec())),
                _ => hung_up = true,
            },
            () = sleep_until(next_due.unwrap_or_else(Instant::now)), if next_due.is_some() => {}
            changed = modes.changed() => changed.map_err(io::Error::other)?,
        }
    }
}
