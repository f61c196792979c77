//! What the reply to ROLE says about a server's counts.
//! A replica may be read on purpose, but a former primary never is.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use queuewake_core::{ErrorKind, ReadError};
use redis::Value;

use crate::{errors, reply};

/// What one address has answered to ROLE so far, on any of its connections.
#[derive(Debug)]
pub struct RoleHistory {
    led_to_primary: AtomicBool,
}

impl RoleHistory {
    /// `announced`: Sentinels or a cluster have named this address as a primary.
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

/// `true` for a primary or a replica in sync, `false` if ROLE was refused or not understood, and an error for a server
/// whose counts cannot be trusted.
pub fn check_role(role: &Value) -> Result<bool, ReadError> {
    if let Value::ServerError(error) = role {
        return errors::server_state(error.code(), error.details()).map_or(Ok(false), Err);
    }
    let word = |index| reply::text(reply::items(role)?.get(index)?);
    match word(0) {
        Some("master") => Ok(true),
        // The second word is Dragonfly's.
        Some("slave" | "replica") if matches!(word(3), Some("connected" | "online")) => Ok(true),
        Some("slave" | "replica") => Err(errors::unsynced()),
        Some("sentinel") => {
            Err(ReadError::new(ErrorKind::Settings, "the URL names a Sentinel, which has no queues; name the primary"))
        }
        _ => Ok(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_is_in_sync_in_redis_and_in_dragonflys_words() {
        for (link, is_read) in [("connected", true), ("online", true), ("connect", false), ("sync", false)] {
            let role = ["slave", "primary", "6379", link].map(|word| Value::BulkString(word.into()));
            assert_eq!(check_role(&Value::Array(role.into())).is_ok(), is_read, "{link}");
        }
    }
}
