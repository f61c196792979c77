//! Tells a former primary from a replica that is read on purpose.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use queuewake_core::ReadError;
use redis::Value;

use crate::{errors, reply};

/// What one address has answered to ROLE so far, on any of its connections.
#[derive(Debug)]
pub struct Standing {
    led_to_primary: AtomicBool,
}

impl Standing {
    /// `announced`: others have named the address as a primary's.
    pub fn new(announced: bool) -> Self {
        Self { led_to_primary: AtomicBool::new(announced) }
    }

    /// Whether this reply to ROLE is a replica's. An error if the same address has led to a primary before: the
    /// workers' jobs now go elsewhere, and a replica takes a minute to notice that it no longer gets them.
    pub fn is_replica(&self, role: &Value) -> Result<bool, ReadError> {
        match reply::items(role).and_then(|words| reply::text(words.first()?)) {
            Some("master") => self.led_to_primary.store(true, Relaxed),
            Some("slave" | "replica") if self.led_to_primary.load(Relaxed) => {
                return Err(errors::unavailable(
                    "was the primary and is now a replica; use an address that follows the primary, or Sentinel",
                ));
            }
            Some("slave" | "replica") => return Ok(true),
            _ => {}
        }
        Ok(false)
    }
}
