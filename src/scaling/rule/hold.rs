//! The hold that follows an outage: replicas may not fall until as much time has passed as the outage lasted.
//!
//! An outage is any time in which we could not read the broker, or an HPA could not get our metric.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::api::Now;

/// How an HPA's requests for this signal fare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetchState {
    Fine,
    /// It has had no value since then, for any cause but a hold.
    Failing {
        since: Timestamp,
    },
    /// It waits out a hold.
    Held {
        until: Timestamp,
    },
}

/// An outage that has not ended.
#[derive(Clone, Copy, Debug)]
struct Outage {
    since: Instant,
    /// What was left of an earlier hold when it began.
    carried_over: Duration,
}

impl Outage {
    /// When its hold would end, if the outage ended now.
    fn hold_ends(self, now: Instant, recovery: Duration) -> Instant {
        let length = now.saturating_duration_since(self.since);
        now + (self.carried_over + length).min(recovery)
    }
}

#[derive(Clone, Debug)]
struct WaitingHpa {
    name: String,
    state: FetchState,
    outage: Option<Outage>,
}

/// The outages of one signal, and the hold that makes up for them.
#[derive(Clone, Debug, Default)]
pub struct Hold {
    until: Option<Instant>,
    broker_outage: Option<Outage>,
    /// The HPAs that are not fine. Each has its own outage, so that a broken one holds no other.
    hpas: Vec<WaitingHpa>,
}

impl Hold {
    /// The end of the hold for the outages that are over. It may be in the past.
    pub fn until(&self) -> Option<Instant> {
        self.until
    }

    /// When this HPA may lower its replicas, if that is later than now.
    pub fn until_for(&self, hpa: &str, now: Instant, recovery: Duration) -> Option<Instant> {
        let own_outage = self.hpas.iter().find(|known| known.name == hpa).and_then(|known| known.outage);
        let own_hold = own_outage.map(|outage| outage.hold_ends(now, recovery));
        self.until.max(own_hold).filter(|until| *until > now)
    }

    pub fn failing_hpa(&self) -> Option<&str> {
        self.hpas.iter().find(|known| known.outage.is_some()).map(|known| known.name.as_str())
    }

    pub fn begin_outage(&mut self, since: Instant) {
        if self.broker_outage.is_none() {
            self.broker_outage = Some(self.outage_since(since));
        }
    }

    pub fn end_outage(&mut self, now: Instant, recovery: Duration) {
        if let Some(outage) = self.broker_outage.take() {
            self.extend(outage.hold_ends(now, recovery), now, recovery);
        }
    }

    /// Holds until then at least, but never for more than `recovery` from now.
    pub fn extend(&mut self, until: Instant, now: Instant, recovery: Duration) {
        self.until = self.until.max(Some(until));
        self.cap(now, recovery);
    }

    /// Ends the hold no later than `recovery` from now.
    pub fn cap(&mut self, now: Instant, recovery: Duration) {
        self.until = self.until.map(|until| until.min(now + recovery));
    }

    pub fn observe_hpa(&mut self, hpa: &str, state: FetchState, now: Now, recovery: Duration) {
        let known = self.hpas.iter().find(|known| known.name == hpa);
        let state_before = known.map_or(FetchState::Fine, |known| known.state);
        let mut outage = known.and_then(|known| known.outage);
        if state == state_before {
            return;
        }
        self.hpas.retain(|known| known.name != hpa);
        match state {
            FetchState::Fine => {
                if let Some(outage) = outage {
                    self.extend(outage.hold_ends(now.mono, recovery), now.mono, recovery);
                }
                return;
            }
            FetchState::Held { until } => {
                self.extend(now.instant_of(until), now.mono, recovery);
                outage = None;
            }
            FetchState::Failing { mut since } => {
                // The HPA's condition was false during our own hold too, and that time is no outage.
                if let FetchState::Held { until } = state_before {
                    since = since.max(until);
                }
                let since = now.instant_of(since).min(now.mono);
                if outage.is_none_or(|known| since < known.since) {
                    outage = Some(self.outage_since(since));
                }
            }
        }
        self.hpas.push(WaitingHpa { name: hpa.to_owned(), state, outage });
    }

    /// Forgets the HPAs that no longer read this signal.
    pub fn retain_hpas(&mut self, reads: impl Fn(&str) -> bool) {
        self.hpas.retain(|known| reads(&known.name));
    }

    fn outage_since(&self, since: Instant) -> Outage {
        let carried_over = self.until.map_or(Duration::ZERO, |until| until.saturating_duration_since(since));
        Outage { since, carried_over }
    }
}
