//! From an address to a stream of bytes.

mod tls;

use std::net::SocketAddr;
use std::pin::pin;

use futures::FutureExt;
use queuewake_core::{ErrorKind, READ_DEADLINE, ReadError};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use url::Host;

use crate::errors;
use crate::settings::{Access, Address};

/// A connection's bytes, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// Connects, and runs the first exchange.
///
/// If only one side speaks TLS, the server hangs up, says nothing or talks nonsense, as it might for other causes.
/// So when that happens, the server is asked in the other way.
pub async fn dial<T, F: Future<Output = Result<T, ReadError>>>(
    address: &Address,
    access: &Access,
    greet: impl FnOnce(Box<dyn Stream>) -> F,
) -> Result<T, ReadError> {
    let (socket, peer) = connect(address, Instant::now() + READ_DEADLINE).await?;
    // Each step waits for an answer of its own.
    let attempt = async {
        let silent = |_| errors::timeout(address);
        let stream: Box<dyn Stream> = match &access.tls {
            Some(tls) => {
                Box::new(timeout(READ_DEADLINE, tls::handshake(socket, address, access, tls)).await.map_err(silent)??)
            }
            None => Box::new(socket),
        };
        timeout(READ_DEADLINE, greet(stream)).await.map_err(silent)?
    };
    let mut mismatch = pin!(tls::mismatch(peer, address, access).fuse());
    let when_stalled = async {
        sleep(READ_DEADLINE / 2).await;
        mismatch.as_mut().await
    };
    let outcome = tokio::select! {
        biased;
        outcome = attempt => outcome,
        Some(error) = when_stalled => return Err(error),
    };
    match outcome {
        Err(error) if matches!(error.kind, ErrorKind::Connection | ErrorKind::BadReply) => {
            Err(timeout(READ_DEADLINE / 2, mismatch).await.ok().flatten().unwrap_or(error))
        }
        outcome => outcome,
    }
}

async fn connect(address: &Address, deadline: Instant) -> Result<(TcpStream, SocketAddr), ReadError> {
    let candidates = resolve(address, deadline).await.ok_or_else(|| errors::dns(address))?;
    let mut error = errors::connection(address);
    for (tried, candidate) in candidates.iter().enumerate() {
        // Each gets a share of the time, so that one silent address does not hide the others.
        let now = Instant::now();
        let share = deadline.saturating_duration_since(now).div_f64((candidates.len() - tried) as f64);
        match timeout_at(now + share, TcpStream::connect(candidate)).await {
            Ok(Ok(stream)) if stream.set_nodelay(true).is_ok() => return Ok((stream, *candidate)),
            Ok(_) => {}
            Err(_) => error = errors::timeout(address),
        }
    }
    Err(error)
}

async fn resolve(address: &Address, deadline: Instant) -> Option<Vec<SocketAddr>> {
    let found: Vec<_> = match &address.host {
        Host::Ipv4(ip) => vec![(*ip, address.port).into()],
        Host::Ipv6(ip) => vec![(*ip, address.port).into()],
        Host::Domain(name) => timeout_at(deadline, lookup_host((&**name, address.port))).await.ok()?.ok()?.collect(),
    };
    (!found.is_empty()).then_some(found)
}
