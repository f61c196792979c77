//! Liveness and readiness.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The status loop runs twice a second and takes the store's lock, so this long without it is a hang.
const HUNG_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Health {
    /// `None` while the start waits for the API server, which a restart would not hasten.
    last_heartbeat: Mutex<Option<Instant>>,
    was_ready: AtomicBool,
    stopping: AtomicBool,
}

impl Health {
    pub fn beat(&self) {
        *self.last_heartbeat.lock() = Some(Instant::now());
    }

    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub fn live(&self) -> Result<(), &'static str> {
        let is_running = self.last_heartbeat.lock().is_none_or(|at| at.elapsed() < HUNG_AFTER);
        if is_running { Ok(()) } else { Err("loop: the status loop has stopped") }
    }

    /// Once `has_started` has passed it is not asked again, so readiness never depends on a broker.
    pub fn ready(&self, has_started: impl FnOnce() -> Result<(), &'static str>) -> Result<(), &'static str> {
        if self.stopping.load(Ordering::Relaxed) {
            return Err("shutdown: stopping");
        }
        if !self.was_ready.load(Ordering::Relaxed) {
            has_started()?;
            self.was_ready.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}
