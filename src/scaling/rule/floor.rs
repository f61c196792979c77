//! The reasons to serve more than was read.

/// Why more is served than was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Floor {
    Pinned,
    /// By `queuewake wake`.
    Requested,
    FailedCanary,
    KeepOne,
    /// A replica added from outside has no entry in the HPA's window, so one reading of 0 would take it away.
    Woken,
    /// Sleeping would strand or lose work.
    KeptAwake,
    /// A part of the queues has been unread for `maxSampleAge`.
    Unread,
    Linger,
    /// The highest reading of a hold that has just ended.
    Peak,
}

impl Floor {
    /// It is a reason to wake a workload, and not only to keep one up.
    pub fn is_lasting(self) -> bool {
        !matches!(self, Self::Woken | Self::Linger | Self::Peak)
    }
}
