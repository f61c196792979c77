//! Bounds the bytes that a connection may take in. The client library would buffer a reply of any size.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The most to read at once. The space for a read is zeroed first, which would be slow for all of a large buffer.
const CHUNK: usize = 64 << 10;

/// Counts received bytes against a limit.
pub struct Meter {
    limit: usize,
    received: AtomicUsize,
}

impl Meter {
    pub fn new(limit: usize) -> Self {
        Self { limit, received: AtomicUsize::new(0) }
    }

    pub fn reset(&self) {
        self.received.store(0, Relaxed);
    }

    pub fn received(&self) -> usize {
        self.received.load(Relaxed)
    }

    pub fn is_exhausted(&self) -> bool {
        self.received() >= self.limit
    }
}

/// A stream that breaks once its meter reaches the limit.
pub struct Metered<S> {
    pub stream: S,
    pub meter: Arc<Meter>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Metered<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let left = self.meter.limit.saturating_sub(self.meter.received());
        if left == 0 {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        let mut allowed = ReadBuf::new(buf.initialize_unfilled_to(buf.remaining().min(left).min(CHUNK)));
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut allowed))?;
        let read = allowed.filled().len();
        buf.advance(read);
        self.meter.received.fetch_add(read, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Metered<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
