//! Remembers each `Retry-After`, so that it still applies when the caller requeues the work.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::call::Call;

/// A pause applies only to calls like the refused one: a kind whose cache is still filling must not hold up the others.
#[derive(Default)]
pub struct Pauses(Mutex<HashMap<Call, Instant>>);

impl Pauses {
    pub fn until(&self, call: &Call) -> Option<Instant> {
        self.0.lock().get(call).copied().filter(|until| *until > Instant::now())
    }

    pub fn extend(&self, call: &Call, until: Instant) {
        let mut pauses = self.0.lock();
        let now = Instant::now();
        // Clearing out only before the map would grow keeps it small at little cost.
        if pauses.len() == pauses.capacity() {
            pauses.retain(|_, until| *until > now);
        }
        let known = pauses.entry(call.clone()).or_insert(until);
        *known = until.max(*known);
    }
}
