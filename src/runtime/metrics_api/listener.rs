//! Accepts connections and limits their number, their idle time and the size of their requests.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::auth::Peer;
use crate::instruments::FailureLog;
use crate::k8s::Listeners;

/// Each kube-apiserver needs a handful. This leaves half of a common limit of 1024 descriptors to the brokers.
/// A test holds both ends of each connection, so it could not reach that many.
pub const MAX_CONNECTIONS: usize = if cfg!(test) { 16 } else { 512 };
const MAX_STREAMS: u32 = 100;
/// Each group of a user is one header, and a directory can give a user hundreds.
const MAX_HEADERS: usize = 1024;
const MAX_HEADER_BYTES: u32 = 128 * 1024;
/// The least that HTTP/2 starts with. It bounds a body, which nobody reads.
const WINDOW: u32 = 65_535;
/// For the handshake, for the first request, and in HTTP/1.1 for the head of each later one.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 90 s of Go's client, so that it is the one to close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// Enough for a request that waits for both its reviews.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// `accept` fails at once for as long as descriptors are short.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn serve(listener: Listeners, acceptor: TlsAcceptor, router: Router, shutdown: CancellationToken) {
    let service = Arc::new(Service { acceptor, router, shutdown: shutdown.clone() });
    let failure_log = FailureLog::new("accepting connections to the metrics APIs");
    let mut open = Connections::default();
    loop {
        tokio::select! {
            biased;
            () = shutdown.cancelled() => break,
            Some(()) = open.reap() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    if open.by_age.len() < MAX_CONNECTIONS / 2 {
                        failure_log.worked();
                    } else if open.by_age.len() >= MAX_CONNECTIONS {
                        failure_log.failed(format_args!("{MAX_CONNECTIONS} are open, so the oldest are closed"));
                    }
                    open.admit(stream, &service);
                }
                Err(error) => {
                    failure_log.failed(error);
                    sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(listener);
    // Each connection bounds its own drain.
    while open.reap().await.is_some() {}
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    by_age: BTreeMap<u64, OpenConnection>,
    admitted: u64,
}

struct OpenConnection {
    task: AbortHandle,
    /// Set by the handshake.
    peer: Arc<OnceLock<Arc<Peer>>>,
}

impl Connections {
    /// At the limit the oldest connection that is not kube-apiserver's is closed, so idle ones cannot lock the HPA out.
    fn admit(&mut self, stream: TcpStream, service: &Arc<Service>) {
        if self.by_age.len() >= MAX_CONNECTIONS {
            let is_proxy = |connection: &OpenConnection| connection.peer.get().is_some_and(|peer| peer.was_proxy());
            let Some((_, oldest)) = self.by_age.extract_if(.., |_, connection| !is_proxy(connection)).next() else {
                return;
            };
            oldest.task.abort();
        }
        let peer = Arc::new(OnceLock::new());
        let task = self.tasks.spawn(service.clone().serve_connection(stream, peer.clone()));
        self.admitted += 1;
        self.by_age.insert(self.admitted, OpenConnection { task, peer });
    }

    /// Waits for a connection to end. `None` if there is none.
    async fn reap(&mut self) -> Option<()> {
        let ended = self.tasks.join_next_with_id().await?.map_or_else(|error| error.id(), |(id, ())| id);
        self.by_age.retain(|_, connection| connection.task.id() != ended);
        Some(())
    }
}

struct Service {
    acceptor: TlsAcceptor,
    router: Router,
    shutdown: CancellationToken,
}

impl Service {
    async fn serve_connection(self: Arc<Self>, stream: TcpStream, slot: Arc<OnceLock<Arc<Peer>>>) {
        // It only fails on a socket that is closed, which the handshake notices.
        let _ = stream.set_nodelay(true);
        let stream = match self.shutdown.run_until_cancelled(timeout(READ_TIMEOUT, self.acceptor.accept(stream))).await
        {
            Some(Ok(Ok(stream))) => stream,
            Some(Ok(Err(error))) => return tracing::debug!(%error, "a TLS handshake failed"),
            Some(Err(_)) | None => return,
        };
        let session = stream.get_ref().1;
        let peer = slot.get_or_init(|| Arc::new(Peer::new(session.peer_certificates().unwrap_or_default())));
        let protocol = protocol(session.alpn_protocol() == Some(b"h2"));
        let close_at = Mutex::new(Instant::now() + READ_TIMEOUT);
        let handler = service_fn(|mut request: http::Request<hyper::body::Incoming>| {
            *close_at.lock() = Instant::now() + IDLE_TIMEOUT;
            request.extensions_mut().insert(peer.clone());
            self.router.clone().oneshot(request)
        });
        let mut connection = std::pin::pin!(protocol.serve_connection(TokioIo::new(stream), handler));
        tokio::select! {
            _ = connection.as_mut() => return,
            () = sleep_until_deadline(&close_at) => {}
            () = self.shutdown.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = timeout(DRAIN_TIMEOUT, connection).await;
    }
}

/// Waits for a deadline that may be extended meanwhile.
async fn sleep_until_deadline(time: &Mutex<Instant>) {
    loop {
        let planned = *time.lock();
        if planned <= Instant::now() {
            return;
        }
        sleep_until(planned).await;
    }
}

fn protocol(is_http2: bool) -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_headers(MAX_HEADERS)
        .max_buf_size(MAX_HEADER_BYTES as usize);
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEADER_BYTES)
        .initial_stream_window_size(WINDOW)
        .initial_connection_window_size(WINDOW);
    if is_http2 { builder.http2_only() } else { builder.http1_only() }
}
