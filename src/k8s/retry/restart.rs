//! An API server that has only just started forbids everything until it has read its roles. No permission is missing then.

use std::error::Error;
use std::io;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Counted from the last refused connection, which may be a whole backoff before the server listens again.
const WARM_UP: Duration = Duration::from_secs(30);

/// When nothing last listened at the server's address.
#[derive(Default)]
pub struct RestartDetector(Mutex<Option<Instant>>);

impl RestartDetector {
    pub fn record(&self, error: &kube::Error) {
        let causes = std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| error.source());
        let mut causes = causes.filter_map(|cause| cause.downcast_ref::<io::Error>());
        if causes.any(|cause| cause.kind() == io::ErrorKind::ConnectionRefused) {
            *self.0.lock() = Some(Instant::now());
        }
    }

    pub fn is_recent(&self) -> bool {
        self.0.lock().is_some_and(|at| at.elapsed() < WARM_UP)
    }
}
