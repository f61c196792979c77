//! Keeps one connection to Redis, and makes it again when it breaks.

mod dial;
mod meter;
mod open;
mod tls;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use queuewake_core::{Address, Backoff, ReadError};
use tokio::time::Instant;

pub use self::open::{Connection, ConnectionOptions, Listener, QUEUED_REQUESTS};
use crate::settings::Access;

static CONNECTIONS_MADE: AtomicU64 = AtomicU64::new(0);

/// One connection that is made on first use, and again with backoff after it breaks.
pub struct Link {
    address: Address,
    access: Access,
    serial: AtomicU64,
    options: ConnectionOptions,
    /// Held while connecting, so that overlapping reads share one attempt.
    current: tokio::sync::Mutex<Option<Arc<Connection>>>,
    retry: Mutex<Retry>,
}

struct Retry {
    backoff: Backoff,
    /// The last error, and until when it is returned in place of a new attempt.
    failure: Option<(ReadError, Instant)>,
}

impl Link {
    pub fn new(address: &Address, access: &Access, options: ConnectionOptions) -> Self {
        let retry = Mutex::new(Retry { backoff: Backoff::reconnect(), failure: None });
        Self {
            address: address.clone(),
            access: access.clone(),
            serial: AtomicU64::new(0),
            options,
            current: tokio::sync::Mutex::default(),
            retry,
        }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The number of its latest connection. Numbers rise across all links, so a change means a new connection, which
    /// may lead to another server.
    pub fn serial(&self) -> u64 {
        self.serial.load(Relaxed)
    }

    /// The open connection, or a new one. While backing off, the last error at once.
    pub async fn connection(&self) -> Result<Arc<Connection>, ReadError> {
        let asked = Instant::now();
        let mut current = self.current.lock().await;
        if let Some(open) = current.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(open.clone());
        }
        *current = None;
        if let Some((error, _)) = self.retry.lock().failure.as_ref().filter(|(_, until)| asked < *until) {
            return Err(error.clone());
        }
        let opened = Connection::open(&self.address, &self.access, &self.options).await;
        let opened = opened.inspect_err(|error| self.back_off(error))?;
        self.serial.store(CONNECTIONS_MADE.fetch_add(1, Relaxed) + 1, Relaxed);
        Ok(current.insert(Arc::new(opened)).clone())
    }

    /// Notes a reply. Connecting alone proves little: a proxy accepts for a server that is down.
    pub fn succeeded(&self) {
        let mut retry = self.retry.lock();
        retry.backoff.reset();
        retry.failure = None;
    }

    /// Gives up on a connection. Returns the first cause, since closing it fails all who share it.
    pub fn failed(&self, connection: &Connection, error: ReadError, asked: Instant) -> ReadError {
        let earlier = self.retry.lock().failure.clone();
        if let Some((cause, until)) = earlier
            && asked < until
            && connection.is_closed()
        {
            return cause;
        }
        self.back_off(&error);
        connection.close();
        error
    }

    fn back_off(&self, error: &ReadError) {
        let mut retry = self.retry.lock();
        retry.failure = Some((error.clone(), Instant::now() + retry.backoff.fail()));
    }
}
