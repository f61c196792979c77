//! From an address to a stream of bytes.

use std::net::SocketAddr;

use queuewake_core::{Address, READ_DEADLINE, ReadError};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, timeout, timeout_at};
use url::Host;

use super::tls;
use crate::errors;
use crate::settings::Access;

/// A connection's bytes, with or without TLS.
pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for S {}

/// Connects, with TLS if `access` asks for it. Each of the two steps has a deadline of its own.
pub async fn dial(address: &Address, access: &Access) -> Result<Box<dyn ByteStream>, ReadError> {
    let socket = connect(address, Instant::now() + READ_DEADLINE).await?;
    let Some(tls) = &access.tls else { return Ok(Box::new(socket)) };
    let handshake = timeout(READ_DEADLINE, tls::handshake(socket, address, access, tls));
    Ok(Box::new(handshake.await.map_err(|_| errors::timeout(address))??))
}

async fn connect(address: &Address, deadline: Instant) -> Result<TcpStream, ReadError> {
    let candidates = resolve(address, deadline).await.ok_or_else(|| errors::dns(address))?;
    let mut error = errors::connection(address);
    for (tried, candidate) in candidates.iter().enumerate() {
        // Each gets a share of the time, so that one silent address does not hide the others.
        let now = Instant::now();
        let jobs_with_labels = deadline.saturating_duration_since(now).div_f64((candidates.len() - tried) as f64);
        match timeout_at(now + jobs_with_labels, TcpStream::connect(candidate)).await {
            Ok(Ok(stream)) if stream.set_nodelay(true).is_ok() => return Ok(stream),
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
    if found.is_empty() { None } else { Some(found) }
}
