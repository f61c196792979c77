//! Chooses the cheapest live read for each urgent queue, and an interval that the budget can pay for.

use std::time::Duration;

use queuewake_core::Warning;

use crate::settings::WakePoll;

// The broker's CPU time for each read, as `examples/glance_cost.rs` measures it.
const DECLARE: Duration = Duration::from_micros(200);
const SINGLE: Duration = Duration::from_micros(1200);
const LIST: Duration = Duration::from_micros(1000);
/// For every queue of the vhost, urgent or not.
const LIST_ROW: Duration = Duration::from_micros(70);

/// An interval this many times as long as asked for is worth a warning...
const SEVERAL: u32 = 4;

/// ...and so is one that is stretched past the default `pollInterval`, where glances gain nothing.
pub(super) const USELESS: Duration = Duration::from_secs(1);

/// The reads that would now give one queue's live count and do it no harm.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ways {
    pub declare: bool,
    pub single: bool,
    pub list: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Read {
    Declare,
    Single,
    /// One list serves all the queues that have this.
    List,
}

#[derive(Debug)]
pub(super) struct Plan {
    /// One for each queue. `None` leaves it to the ordinary poll.
    pub reads: Vec<Option<Read>>,
    pub interval: Duration,
}

impl Ways {
    fn cheapest_alone(&self) -> Option<(Read, Duration)> {
        self.declare.then_some((Read::Declare, DECLARE)).or(self.single.then_some((Read::Single, SINGLE)))
    }
}

impl Plan {
    /// `vhost_size` is the length of the list, or `None` while no list can be had. The budget is not 0.
    pub fn new(queues: &[Ways], vhost_size: Option<usize>, settings: WakePoll) -> Self {
        let alone = |listable: bool| -> Duration {
            let queues = queues.iter().filter(|ways| ways.list == listable);
            queues.filter_map(Ways::cheapest_alone).map(|(_, cost)| cost).sum()
        };
        let list = vhost_size.map(|size| LIST + LIST_ROW * u32::try_from(size).unwrap_or(u32::MAX));
        let list = list.filter(|&cost| cost < alone(true));
        let read = |ways: &Ways| match list {
            Some(_) if ways.list => Some(Read::List),
            _ => ways.cheapest_alone().map(|(read, _)| read),
        };
        let round = alone(false) + list.unwrap_or_else(|| alone(true));
        Self {
            reads: queues.iter().map(read).collect(),
            interval: settings.interval.max(round * 100 / settings.budget_percent),
        }
    }

    /// Whether to warn. A warning ends a quarter below where it began, so that it does not come and go with each wake.
    pub fn is_stretched(&self, settings: WakePoll, was: bool) -> bool {
        let limit = (settings.interval * SEVERAL).min(USELESS);
        self.interval > settings.interval.max(if was { limit * 3 / 4 } else { limit })
    }
}

pub(crate) fn stretch_warning() -> Warning {
    let message = "so many queues sleep that they are polled far less often than wakePollInterval, so wakes are slower; \
                   raise wakeBudgetPercent, or wakePollInterval to accept it";
    Warning::new("WakePollStretched", message)
}

#[cfg(test)]
mod tests;
