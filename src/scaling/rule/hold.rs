//! Blind time as a debt: it grows while we or an HPA cannot see, and replicas may fall once it is paid.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::api::Now;

/// How an HPA's requests for this signal fare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contact {
    Fine,
    /// It has had no value since then, for any cause but a recovery hold.
    Failing {
        since: Timestamp,
    },
    /// It waits out a recovery hold.
    Held {
        until: Timestamp,
    },
}

/// A blind period that has not ended.
#[derive(Clone, Copy, Debug)]
struct Blind {
    since: Instant,
    /// What was left of an earlier hold when it began.
    owed: Duration,
}

impl Blind {
    fn paid_at(self, now: Instant, recovery: Duration) -> Instant {
        now + (self.owed + now.saturating_duration_since(self.since)).min(recovery)
    }
}

#[derive(Clone, Debug)]
struct HpaContact {
    hpa: String,
    contact: Contact,
    blind: Option<Blind>,
}

/// The blind periods of one signal, and the hold that makes up for them.
#[derive(Clone, Debug, Default)]
pub struct Hold {
    until: Option<Instant>,
    own: Option<Blind>,
    /// Only HPAs that are not fine. Each is blind on its own, so a broken one holds no other.
    hpas: Vec<HpaContact>,
}

impl Hold {
    /// When the blind periods that have ended are made up for. It may be in the past.
    pub fn until(&self) -> Option<Instant> {
        self.until
    }

    /// When this HPA may lower its replicas, if that is later than now.
    pub fn until_for(&self, hpa: &str, now: Instant, recovery: Duration) -> Option<Instant> {
        let blind = self.hpas.iter().find(|known| known.hpa == hpa).and_then(|known| known.blind);
        self.until.max(blind.map(|blind| blind.paid_at(now, recovery))).filter(|until| *until > now)
    }

    /// An HPA that is failing to get this signal now.
    pub fn blind_hpa(&self) -> Option<&str> {
        self.hpas.iter().find(|known| known.blind.is_some()).map(|known| known.hpa.as_str())
    }

    pub fn lose_sight(&mut self, since: Instant) {
        self.own = self.own.or(Some(self.blind_since(since)));
    }

    pub fn regain_sight(&mut self, now: Instant, recovery: Duration) {
        if let Some(blind) = self.own.take() {
            self.extend(blind.paid_at(now, recovery), now, recovery);
        }
    }

    /// Holds until then at least, but never for more than `recovery` from now.
    pub fn extend(&mut self, until: Instant, now: Instant, recovery: Duration) {
        self.until = self.until.max(Some(until)).map(|until| until.min(now + recovery));
    }

    /// Applies a `recovery` that the user has shortened.
    pub fn cap(&mut self, now: Instant, recovery: Duration) {
        self.until = self.until.map(|until| until.min(now + recovery));
    }

    pub fn observe_hpa(&mut self, hpa: &str, contact: Contact, now: Now, recovery: Duration) {
        let index = self.hpas.iter().position(|known| known.hpa == hpa);
        if index.map_or(Contact::Fine, |index| self.hpas[index].contact) == contact {
            return;
        }
        let before = index.map(|index| self.hpas.remove(index));
        let was_blind = before.as_ref().and_then(|before| before.blind);
        let blind = match contact {
            Contact::Fine => {
                if let Some(blind) = was_blind {
                    self.extend(blind.paid_at(now.mono, recovery), now.mono, recovery);
                }
                return;
            }
            Contact::Held { until } => {
                self.extend(now.instant_of(until), now.mono, recovery);
                None
            }
            Contact::Failing { since } => {
                // The condition's time stays put while it is false, so it includes our own hold.
                let since = match before.map(|before| before.contact) {
                    Some(Contact::Held { until }) => since.max(until),
                    _ => since,
                };
                let blind = self.blind_since(now.instant_of(since).min(now.mono));
                was_blind.filter(|earlier| earlier.since <= blind.since).or(Some(blind))
            }
        };
        self.hpas.push(HpaContact { hpa: hpa.to_owned(), contact, blind });
    }

    /// Forgets the HPAs that no longer read this signal.
    pub fn retain_hpas(&mut self, reads: impl Fn(&str) -> bool) {
        self.hpas.retain(|known| reads(&known.hpa));
    }

    fn blind_since(&self, since: Instant) -> Blind {
        Blind { since, owed: self.until.map_or(Duration::ZERO, |until| until.saturating_duration_since(since)) }
    }
}
