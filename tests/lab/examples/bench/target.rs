use std::fmt;
use std::time::Duration;

use crate::latencies::{NEVER, show};

/// Something that a run must show, and whether it did.
pub struct Target {
    pub claim: String,
    pub met: bool,
}

impl Target {
    pub fn up_to(what: &str, measured: f64, limit: f64) -> Self {
        Self { claim: format!("{what} {measured:.1}, limit {limit:.1}"), met: measured <= limit }
    }

    pub fn at_most(what: &str, measured: Duration, limit: Duration) -> Self {
        let claim = format!("{what}: {}, limit {}", show(measured), show(limit));
        Self { claim, met: measured <= limit && limit != NEVER }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<7} {}", if self.met { "met" } else { "MISSED" }, self.claim)
    }
}
