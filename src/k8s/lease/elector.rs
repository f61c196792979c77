//! Decides when to acquire or renew the Lease. It uses only this process's clock, so skew does no harm.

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

pub struct Elector {
    identity: String,
    duration: Duration,
    other_holder: Option<OtherHolder>,
    role: Role,
}

/// The latest renewal by another replica.
struct OtherHolder {
    renewal: LeaseSpec,
    expires_at: Instant,
}

impl Elector {
    pub fn new(identity: String, duration: Duration) -> Self {
        Self { identity, duration, other_holder: None, role: Role::Candidate }
    }

    /// What to write to acquire or renew the Lease, given what is stored. `None` while another replica may be leading.
    pub fn next_spec(&mut self, found: Option<&LeaseSpec>, now: Now) -> Option<LeaseSpec> {
        let is_ours = found.is_some_and(|found| holder(found) == Some(&self.identity));
        // The holder of a deleted Lease does not know of the deletion yet, so it is waited for as usual.
        if let Some(found) = found {
            if is_ours || holder(found).is_none() {
                self.other_holder = None;
            } else {
                self.observe_other_holder(found, now.mono);
            }
            if !is_ours {
                self.role = Role::Candidate;
            }
        }
        if self.role(now.mono) == Role::Follower {
            return None;
        }
        let before = found.cloned().unwrap_or_default();
        let acquired_at = if is_ours { before.acquire_time } else { None };
        let changes_hands = found.is_some() && !is_ours;
        Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            acquire_time: acquired_at.or(Some(MicroTime(now.wall))),
            renew_time: Some(MicroTime(now.wall)),
            lease_transitions: Some(before.lease_transitions.unwrap_or(0).saturating_add(changes_hands.into())),
            ..LeaseSpec::default()
        })
    }

    fn observe_other_holder(&mut self, found: &LeaseSpec, now: Instant) {
        let extra_wait = match &self.other_holder {
            Some(known) if known.renewal == *found => return,
            Some(_) => Duration::ZERO,
            // A replica that never saw this holder renew has missed wakes, so it lets the others go first.
            None => self.duration / 3,
        };
        let seconds = found.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        let duration = seconds.map_or(self.duration, Duration::from_secs);
        self.other_holder = Some(OtherHolder { renewal: found.clone(), expires_at: now + duration + extra_wait });
    }

    /// The spec made at `at` was stored. The last third of the Lease is left for writes that are under way.
    pub fn acquired(&mut self, at: Instant) {
        let since = self.role.term().unwrap_or(at);
        self.role = Role::Leader { since, writes_until: at + self.duration * 2 / 3 };
        self.other_holder = None;
    }

    pub fn role(&self, now: Instant) -> Role {
        if self.other_holder.as_ref().is_some_and(|holder| now < holder.expires_at) {
            Role::Follower
        } else {
            self.role
        }
    }
}

fn holder(lease: &LeaseSpec) -> Option<&str> {
    lease.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Now {
        Now::at(Duration::from_secs(seconds))
    }

    fn elector(identity: &str) -> Elector {
        Elector::new(identity.into(), Duration::from_secs(15))
    }

    fn acquire(elector: &mut Elector, found: Option<&LeaseSpec>, seconds: u64) -> LeaseSpec {
        let spec = elector.next_spec(found, at(seconds)).unwrap();
        elector.acquired(at(seconds).mono);
        spec
    }

    #[test]
    fn a_lease_expires_from_the_last_renewal_seen_and_its_holder_stops_writing_before_then() {
        let (mut a, mut b) = (elector("a"), elector("b"));
        let first = acquire(&mut a, None, 0);
        assert_eq!(b.next_spec(Some(&first), at(1)), None);
        let mut renewed = acquire(&mut a, Some(&first), 10);
        renewed.renew_time = Some(MicroTime(jiff::Timestamp::UNIX_EPOCH));
        assert_eq!((b.next_spec(Some(&renewed), at(10)), b.next_spec(Some(&renewed), at(24))), (None, None));
        assert_eq!(b.role(at(24).mono), Role::Follower);
        assert_eq!([19, 20].map(|s| a.role(at(s).mono).may_write(at(s).mono)), [true, false]);

        let taken = acquire(&mut b, Some(&renewed), 25);
        assert_eq!((renewed.lease_transitions, taken.lease_transitions), (Some(0), Some(1)));
        assert_eq!((a.next_spec(Some(&taken), at(26)), a.role(at(26).mono)), (None, Role::Follower));
    }

    #[test]
    fn a_replica_that_came_after_the_last_renewal_waits_longer() {
        let (held, mut late) = (acquire(&mut elector("a"), None, 0), elector("b"));
        assert_eq!([1, 20, 21].map(|s| late.next_spec(Some(&held), at(s)).is_some()), [false, false, true]);
    }

    #[test]
    fn a_term_outlasts_a_lapse_but_not_another_holder() {
        let mut a = elector("a");
        let first = acquire(&mut a, None, 0);
        let renewed = acquire(&mut a, Some(&first), 100);
        assert_eq!((a.role(at(100).mono).term(), &renewed.acquire_time), (Some(at(0).mono), &first.acquire_time));
        acquire(&mut a, Some(&LeaseSpec { holder_identity: None, ..renewed }), 200);
        assert_eq!(a.role(at(200).mono).term(), Some(at(200).mono));
    }

    #[test]
    fn a_lease_that_is_free_or_in_our_name_is_taken_at_once_and_a_deleted_one_is_waited_for() {
        let held = acquire(&mut elector("a"), None, 0);
        assert!(elector("a").next_spec(Some(&held), at(1)).is_some());
        let mut b = elector("b");
        assert_eq!((b.next_spec(Some(&held), at(1)), b.next_spec(None, at(2))), (None, None));
        assert!(b.next_spec(Some(&LeaseSpec { holder_identity: Some(String::new()), ..held }), at(3)).is_some());
    }
}
