//! Keeps one connection to Redis, and makes it again when it breaks.

mod dial;
mod meter;
mod open;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use queuewake_core::{Backoff, ReadError};
use redis::PushInfo;
use tokio::time::Instant;

pub use self::open::Connection;
use crate::settings::{Access, Address};

/// How many requests a connection takes without making one wait.
pub const QUEUED_REQUESTS: usize = 512;

static CONNECTIONS_MADE: AtomicU64 = AtomicU64::new(0);

/// Hears what a connection says unasked. It must not block.
pub trait Listener: Send + Sync {
    fn pushed(&self, push: PushInfo);
    /// The connection is gone, and pushes with it.
    fn lost(&self);
}

pub struct Options {
    /// The most bytes that may arrive between two resets of the connection's meter.
    pub byte_limit: usize,
    pub listener: Option<Arc<dyn Listener>>,
}

/// At most one connection.
pub struct Link {
    address: Address,
    access: Access,
    serial: AtomicU64,
    options: Options,
    /// Held while connecting, so that overlapping reads share one attempt.
    current: tokio::sync::Mutex<Option<Arc<Connection>>>,
    retry: Mutex<Retry>,
}

struct Retry {
    backoff: Backoff,
    /// The last error, and until when it stands in for a new attempt.
    failure: Option<(ReadError, Instant)>,
}

impl Link {
    pub fn new(address: &Address, access: &Access, options: Options) -> Self {
        let retry = Mutex::new(Retry { backoff: Backoff::reconnect(), failure: None });
        let (address, access, serial) = (address.clone(), access.clone(), AtomicU64::new(0));
        Self { address, access, serial, options, current: tokio::sync::Mutex::default(), retry }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Tells its latest connection from every other, and so from any that may have led to another server.
    /// A later connection, of any link, has a higher one.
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
        let earlier = self.retry.lock().failure.clone().filter(|(_, until)| asked < *until && connection.is_closed());
        if let Some((cause, _)) = earlier {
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
