//! When to bid for the Lease, and what role follows. It goes by this process's own clock, so skew does no harm.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use crate::api::Now;

/// What this replica is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// No replica is known to lead.
    #[default]
    Candidate,
    Follower,
    /// A term lasts until another holder is seen, so that an outage of the API server loses no evidence.
    Leader {
        since: Instant,
        writes_until: Instant,
    },
}

impl Role {
    /// The start of this replica's term, which tells it from any other.
    pub fn term(self) -> Option<Instant> {
        match self {
            Self::Leader { since, .. } => Some(since),
            _ => None,
        }
    }

    /// No other replica can have taken the Lease by now.
    pub fn may_write(self, now: Instant) -> bool {
        self.writes_until(now).is_some()
    }

    /// When it must stop writing, if it may write now.
    pub fn writes_until(self, now: Instant) -> Option<Instant> {
        match self {
            Self::Leader { writes_until, .. } if now < writes_until => Some(writes_until),
            _ => None,
        }
    }
}

pub struct Campaign {
    identity: String,
    duration: Duration,
    /// Another holder's latest renewal, and when it will have expired.
    rival: Option<(LeaseSpec, Instant)>,
    role: Role,
}

impl Campaign {
    pub fn new(identity: String, duration: Duration) -> Self {
        Self { identity, duration, rival: None, role: Role::Candidate }
    }

    /// What to write, given what is stored, or `None` while another replica may be leading.
    pub fn bid(&mut self, found: Option<&LeaseSpec>, now: Now) -> Option<LeaseSpec> {
        let holder = found.and_then(|found| found.holder_identity.as_deref()).filter(|holder| !holder.is_empty());
        let ours = holder == Some(&self.identity);
        // The holder of a deleted Lease does not know yet, so it is waited for like any other.
        if let Some(found) = found {
            if holder.is_none() || ours {
                self.rival = None;
            } else if self.rival.as_ref().is_none_or(|(seen, _)| seen != found) {
                let seconds = found.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
                // A replica that never saw this holder alive has missed wakes, so one that did goes first.
                let deference = if self.rival.is_none() { self.duration / 3 } else { Duration::ZERO };
                let lasts = seconds.map_or(self.duration, Duration::from_secs);
                self.rival = Some((found.clone(), now.mono + lasts + deference));
            }
            if !ours {
                self.role = Role::Candidate;
            }
        }
        if self.role(now.mono) == Role::Follower {
            return None;
        }
        let (before, at) = (found.cloned().unwrap_or_default(), Some(MicroTime(now.wall)));
        let changes_hands = i32::from(found.is_some() && !ours);
        Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            acquire_time: before.acquire_time.filter(|_| ours).or(at.clone()),
            renew_time: at,
            lease_transitions: Some(before.lease_transitions.unwrap_or(0).saturating_add(changes_hands)),
            ..LeaseSpec::default()
        })
    }

    /// A bid made at `at` was stored. The last third of the Lease is left for writes that are under way.
    pub fn won(&mut self, at: Instant) {
        let since = self.role.term().unwrap_or(at);
        (self.role, self.rival) = (Role::Leader { since, writes_until: at + self.duration * 2 / 3 }, None);
    }

    pub fn role(&self, now: Instant) -> Role {
        if self.rival.as_ref().is_some_and(|(_, expires)| now < *expires) { Role::Follower } else { self.role }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Now {
        Now::at(Duration::from_secs(seconds))
    }

    fn campaign(identity: &str) -> Campaign {
        Campaign::new(identity.into(), Duration::from_secs(15))
    }

    fn win(campaign: &mut Campaign, found: Option<&LeaseSpec>, seconds: u64) -> LeaseSpec {
        let bid = campaign.bid(found, at(seconds)).unwrap();
        campaign.won(at(seconds).mono);
        bid
    }

    #[test]
    fn a_rival_is_waited_for_from_its_last_renewal_as_we_saw_it_and_stops_writing_before_then() {
        let (mut a, mut b) = (campaign("a"), campaign("b"));
        let first = win(&mut a, None, 0);
        assert_eq!(b.bid(Some(&first), at(1)), None);
        let mut renewed = win(&mut a, Some(&first), 10);
        renewed.renew_time = Some(MicroTime(jiff::Timestamp::UNIX_EPOCH));
        assert_eq!((b.bid(Some(&renewed), at(10)), b.bid(Some(&renewed), at(24))), (None, None));
        assert_eq!(b.role(at(24).mono), Role::Follower);
        assert_eq!([19, 20].map(|s| a.role(at(s).mono).may_write(at(s).mono)), [true, false]);

        let taken = win(&mut b, Some(&renewed), 25);
        assert_eq!((renewed.lease_transitions, taken.lease_transitions), (Some(0), Some(1)));
        assert_eq!((a.bid(Some(&taken), at(26)), a.role(at(26).mono)), (None, Role::Follower));
    }

    #[test]
    fn a_replica_that_came_after_the_last_renewal_waits_longer() {
        let (held, mut late) = (win(&mut campaign("a"), None, 0), campaign("b"));
        assert_eq!([1, 20, 21].map(|s| late.bid(Some(&held), at(s)).is_some()), [false, false, true]);
    }

    #[test]
    fn a_term_outlasts_a_lapse_but_not_another_holder() {
        let mut a = campaign("a");
        let first = win(&mut a, None, 0);
        let renewed = win(&mut a, Some(&first), 100);
        assert_eq!((a.role(at(100).mono).term(), &renewed.acquire_time), (Some(at(0).mono), &first.acquire_time));
        win(&mut a, Some(&LeaseSpec { holder_identity: None, ..renewed }), 200);
        assert_eq!(a.role(at(200).mono).term(), Some(at(200).mono));
    }

    #[test]
    fn a_lease_that_is_free_or_in_our_name_is_taken_at_once_and_a_deleted_one_is_waited_for() {
        let held = win(&mut campaign("a"), None, 0);
        assert!(campaign("a").bid(Some(&held), at(1)).is_some());
        let mut b = campaign("b");
        assert_eq!((b.bid(Some(&held), at(1)), b.bid(None, at(2))), (None, None));
        assert!(b.bid(Some(&LeaseSpec { holder_identity: Some(String::new()), ..held }), at(3)).is_some());
    }
}
