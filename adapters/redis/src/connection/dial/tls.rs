//! TLS on a connection, and how to notice that only one side speaks it.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use queuewake_core::{ReadError, SettingsError, Tls, tls_failure, trusting_nobody};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use url::Host;

use crate::errors;
use crate::settings::{Access, Address};

pub async fn handshake(
    socket: TcpStream,
    address: &Address,
    access: &Access,
    tls: &Tls,
) -> Result<TlsStream<ReadsFirst>, ReadError> {
    let unnamed = || SettingsError::new("tls.serverName", "is needed, since no certificate can bear this host's name");
    let name = tls.server_name()?.or_else(|| host_name(address, access)).ok_or_else(unnamed)?;
    let stream = TlsConnector::from(Arc::new(tls.client_config()?)).connect(name, ReadsFirst(socket)).await;
    stream.map_err(|error| tls_failure(&error, address).unwrap_or_else(|| errors::connection(address)))
}

fn host_name(address: &Address, access: &Access) -> Option<ServerName<'static>> {
    match &address.host {
        Host::Domain(name) => access.written_names.get(name).unwrap_or(name).clone().try_into().ok(),
        Host::Ipv4(ip) => Some(IpAddr::from(*ip).into()),
        Host::Ipv6(ip) => Some(IpAddr::from(*ip).into()),
    }
}

/// An error if `peer` answers in the way that `access` does not ask for. It is asked on a connection of its own,
/// which carries no login and no query: the answer only chooses the words for a failure.
pub async fn mismatch(peer: SocketAddr, address: &Address, access: &Access) -> Option<ReadError> {
    let mut socket = TcpStream::connect(peer).await.ok()?;
    if access.tls.is_some() {
        socket.write_all(b"PING\r\n").await.ok()?;
        return b"+-".contains(&socket.read_u8().await.ok()?).then(|| errors::speaks_no_tls(address));
    }
    let connector = TlsConnector::from(Arc::new(trusting_nobody().ok()?));
    let name = host_name(address, access).unwrap_or_else(|| peer.ip().into());
    let error = connector.connect(name, socket).await.err()?;
    let spoke_tls = matches!(
        error.get_ref()?.downcast_ref()?,
        rustls::Error::InvalidCertificate(_) | rustls::Error::AlertReceived(_)
    );
    spoke_tls.then(|| errors::speaks_only_tls(address))
}

/// A socket that leaves it to the next read to report that the peer has gone.
///
/// In TLS 1.3 a server refuses our certificate after we think the handshake done, and hangs up. Our first write races
/// with that, and its failure would hide the alert that waits to be read.
pub struct ReadsFirst(TcpStream);

impl AsyncRead for ReadsFirst {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buf)
    }
}

impl AsyncWrite for ReadsFirst {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, buf).map(|written| match written.as_ref().map_err(io::Error::kind) {
            Err(io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => Ok(buf.len()),
            _ => written,
        })
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
