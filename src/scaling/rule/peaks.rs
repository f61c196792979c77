//! The highest readings of recent holds.
//!
//! The HPA makes no proposal during a hold, so its scale-down window is empty when the hold ends. Serving the hold's
//! peak for a moment refills that window.

use std::time::{Duration, Instant};

use super::values::Values;

#[derive(Clone, Copy, Debug)]
struct Peak {
    values: Values,
    hold_ends: Instant,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Peaks {
    latest: Option<Peak>,
    /// Of the hold before, which may still be served when the next begins.
    previous: Option<Peak>,
    /// As another process served it.
    inherited: Option<Peak>,
}

impl Peaks {
    /// Takes in a reading that was made during a hold.
    pub fn record(&mut self, values: Values, hold_ends: Instant, previous_read: Instant) {
        // Start a new peak if the previous hold has already ended.
        if self.latest.is_some_and(|peak| peak.hold_ends <= previous_read) {
            self.previous = self.latest.take();
        }
        let values = self.latest.map_or(values, |peak| peak.values.max(values));
        self.latest = Some(Peak { values, hold_ends });
    }

    pub fn inherit(&mut self, values: Values, hold_ended: Instant) {
        self.inherited = Some(Peak { values, hold_ends: hold_ended });
    }

    pub fn of_current_hold(&self, now: Instant) -> Option<Values> {
        self.latest.filter(|peak| now < peak.hold_ends).map(|peak| peak.values)
    }

    /// The highest values of the holds that ended less than `within` ago, or else zeros.
    pub fn of_holds_just_ended(&self, within: Duration, now: Instant) -> Values {
        let peaks = [self.latest, self.previous, self.inherited].into_iter().flatten();
        let recent = peaks.filter(|peak| peak.hold_ends <= now && now < peak.hold_ends + within);
        recent.fold(Values::default(), |highest, peak| highest.max(peak.values))
    }
}
