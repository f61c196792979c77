//! TLS on a connection.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use queuewake_core::{Address, ReadError, SettingsError, Tls, tls_failure};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use url::Host;

use crate::errors;
use crate::settings::Access;

pub async fn handshake(
    socket: TcpStream,
    address: &Address,
    access: &Access,
    tls: &Tls,
) -> Result<TlsStream<DeferWriteErrors>, ReadError> {
    let unnamed = || SettingsError::new("tls.serverName", "is needed, since no certificate can bear this host's name");
    let name = tls.server_name()?.or_else(|| host_name(address, access)).ok_or_else(unnamed)?;
    let stream = TlsConnector::from(Arc::new(tls.client_config()?)).connect(name, DeferWriteErrors(socket)).await;
    stream.map_err(|error| tls_failure(&error, address).unwrap_or_else(|| errors::connection(address)))
}

fn host_name(address: &Address, access: &Access) -> Option<ServerName<'static>> {
    match &address.host {
        Host::Domain(name) => access.written_names.get(name).unwrap_or(name).clone().try_into().ok(),
        Host::Ipv4(ip) => Some(IpAddr::from(*ip).into()),
        Host::Ipv6(ip) => Some(IpAddr::from(*ip).into()),
    }
}

/// A socket that leaves it to the next read to report that the peer has gone.
///
/// In TLS 1.3 a server refuses our certificate after we think the handshake done, and hangs up. Our first write races
/// with that, and its failure would hide the alert that waits to be read.
pub struct DeferWriteErrors(TcpStream);

impl AsyncRead for DeferWriteErrors {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buf)
    }
}

impl AsyncWrite for DeferWriteErrors {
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
