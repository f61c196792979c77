//! The reasons to serve a depth of 1 where 0 was read, or nothing was.

use std::time::Instant;

use strum::VariantArray;

use super::reader::Reader;
use super::state::Rule;
use crate::api::{Pin, WhenStale};

/// Where several apply, the status names the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Floor {
    PinnedAwake,
    /// A window of `keepWarm` is open. It is the one floor that can ask for several replicas.
    KeepWarm,
    /// `queuewake wake` has asked for a replica.
    Requested,
    FailedCanary,
    KeepOne,
    /// Sleeping would strand or lose work.
    KeptAwake,
    /// The HPA's scale-down window protects only replicas that it added itself, so one 0 would take a woken one away.
    Woken,
    Linger,
    /// A part of the queues has been unread for `maxSampleAge`, and may hold work.
    Unread,
}

impl Floor {
    pub(super) fn find(rule: &Rule, readers: &[Reader], now: Instant) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|floor| floor.applies(rule, readers, now))
    }

    fn applies(self, rule: &Rule, readers: &[Reader], now: Instant) -> bool {
        match self {
            Self::PinnedAwake => rule.policy().pin == Some(Pin::Awake),
            Self::KeepWarm => rule.warm_replicas() > 0,
            Self::Requested => rule.awake_until.is_some_and(|until| now < until),
            Self::FailedCanary => readers.iter().any(|reader| reader.has_failed_canary),
            Self::KeepOne => rule.policy().when_stale == WhenStale::KeepOne && rule.exceeds_max_sample_age(now),
            Self::KeptAwake => rule.is_kept_awake,
            Self::Woken => readers.iter().any(|reader| reader.is_just_woken),
            Self::Linger => rule.lingers_until(readers, now).is_some(),
            Self::Unread => rule.is_unread_too_long(now),
        }
    }

    /// Whether it is a reason for a direct wake of a sleeper whose HPA reads no metric at zero. Any floor keeps a worker up.
    pub fn wakes_a_sleeper(self) -> bool {
        match self {
            Self::PinnedAwake
            | Self::KeepWarm
            | Self::Requested
            | Self::FailedCanary
            | Self::KeepOne
            | Self::KeptAwake
            | Self::Unread => true,
            Self::Woken | Self::Linger => false,
        }
    }
}
