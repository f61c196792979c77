//! How long workers are kept after their last sign of work.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use queuewake_core::Count;

use crate::api::Milli;

/// Bridges the moments in which a job is on its way from one count to another.
pub const SHORT_LINGER: Duration = Duration::from_secs(30);

/// Stands in for the longest job. It is RabbitMQ's own default limit for one delivery.
pub const LONG_LINGER: Duration = Duration::from_mins(30);

/// The recent depths are kept in this many steps a linger, so that their number is bounded.
const STEPS: u32 = 16;

/// The recent work of one signal.
#[derive(Clone, Debug, Default)]
pub struct Linger {
    /// `spec.linger`, which is the user's word on their longest job.
    pub set: Option<Duration>,
    /// Running jobs cannot be seen.
    unseen: bool,
    work_at: Option<Instant>,
    traffic_at: Option<Instant>,
    /// The last time at which any number of jobs may have begun with no sign.
    gap_at: Option<Instant>,
    last_depth: Milli,
    /// How many items have been seen taken since a whole linger passed with none, and when the last was.
    taken: Option<(u64, Instant)>,
    /// The highest depth of each step, oldest first.
    peaks: VecDeque<Peak>,
}

#[derive(Clone, Copy, Debug)]
struct Peak {
    depth: Milli,
    began: Instant,
    last_seen: Instant,
}

impl Linger {
    pub fn duration(&self) -> Duration {
        self.set.unwrap_or(if self.unseen { LONG_LINGER } else { SHORT_LINGER })
    }

    /// The stable name of why it is that long.
    pub fn reason(&self) -> &'static str {
        match self.set {
            Some(_) => "Set",
            None if self.unseen => "InFlightUnseen",
            None => "InFlightSeen",
        }
    }

    /// The linger where no job can be running.
    pub fn without_jobs(&self) -> Duration {
        self.set.unwrap_or(SHORT_LINGER)
    }

    pub fn is_unseen(&self) -> bool {
        self.unseen
    }

    pub fn read(&mut self, depth: Milli, in_flight: Count, now: Instant) {
        // A read that stopped early does not say what a whole one would show.
        if !in_flight.is_unread() {
            if in_flight.is_unseen() && !self.unseen {
                self.saw_gap(now);
            }
            self.unseen = in_flight.is_unseen();
        }
        if depth > Milli::ZERO {
            self.work_at = Some(now);
        }
        // What the last read found may have been taken only a moment ago.
        let depth = depth.max(std::mem::replace(&mut self.last_depth, depth));
        // Kept for the longest that the linger can become, since it is often learnt late that jobs are unseen.
        let longest = self.set.unwrap_or(LONG_LINGER);
        self.peaks.retain(|peak| now < peak.last_seen + longest && peak.depth >= depth);
        if depth == Milli::ZERO {
            return;
        }
        match self.peaks.back_mut() {
            Some(peak) if now < peak.began + longest / STEPS => peak.last_seen = now,
            _ => self.peaks.push_back(Peak { depth, began: now, last_seen: now }),
        }
    }

    pub fn saw_traffic(&mut self, at: Instant) {
        self.traffic_at = self.traffic_at.max(Some(at));
    }

    pub fn saw_taken(&mut self, items: u64, now: Instant) {
        if items > 0 {
            self.taken = Some((self.taken_unseen(now).saturating_add(items), now));
        }
    }

    /// How many of the items that were seen taken may still be running unseen.
    pub fn taken_unseen(&self, now: Instant) -> u64 {
        self.taken.filter(|(_, at)| self.unseen && now < *at + self.duration()).map_or(0, |(items, _)| items)
    }

    /// The queue was out of sight until now.
    pub fn saw_gap(&mut self, now: Instant) {
        self.gap_at = Some(now);
    }

    /// When work or traffic was last seen.
    pub fn active_at(&self) -> Option<Instant> {
        self.work_at.max(self.traffic_at)
    }

    /// When it ends, if that is later than now. Only work that was counted lingers at zero replicas.
    pub fn until(&self, is_awake: bool, now: Instant) -> Option<Instant> {
        let until = if is_awake {
            self.active_at().max(self.gap()).map(|at| at + self.duration())
        } else {
            self.work_at.map(|at| at + self.without_jobs())
        };
        until.filter(|until| *until > now)
    }

    /// How many jobs may be running unseen: the highest depth within the linger, or any number after a gap.
    pub fn unseen_jobs(&self, now: Instant) -> Milli {
        let lingers = |at: Instant| now < at + self.duration();
        if !self.unseen {
            Milli::ZERO
        } else if self.gap().is_some_and(lingers) {
            Milli::count(u64::MAX)
        } else {
            self.peaks.iter().find(|peak| lingers(peak.last_seen)).map_or(Milli::ZERO, |peak| peak.depth)
        }
    }

    /// A gap hides nothing where running jobs show.
    fn gap(&self) -> Option<Instant> {
        self.gap_at.filter(|_| self.unseen)
    }
}
