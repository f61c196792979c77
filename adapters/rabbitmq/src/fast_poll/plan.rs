//! Chooses the cheapest poll method for each urgent queue, and an interval that the budget can pay for.

use std::time::Duration;

use queuewake_core::Warning;

use crate::settings::WakePoll;

// The broker's CPU time for each method, as `examples/fast_poll_cost.rs` measures it.
const DECLARE_COST: Duration = Duration::from_micros(200);
const SINGLE_COST: Duration = Duration::from_micros(1200);
const LIST_COST: Duration = Duration::from_micros(1000);
/// For every queue of the vhost, urgent or not.
const LIST_ROW_COST: Duration = Duration::from_micros(70);

/// An interval this many times as long as asked for is worth a warning.
const WARN_FACTOR: u32 = 4;

/// So is one that is longer than the default `pollInterval`, since the fast poll then gains nothing.
pub(super) const MAX_USEFUL_INTERVAL: Duration = Duration::from_secs(1);

/// The methods that can give one queue's live count now, without keeping it from expiring.
#[derive(Clone, Copy, Debug)]
pub(super) struct AvailableMethods {
    pub declare: bool,
    pub single: bool,
    pub list: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PollMethod {
    /// A passive declare over AMQP.
    Declare,
    /// The management API's page of this queue.
    Single,
    /// The management API's list of the vhost. One request serves all queues with this method.
    List,
}

#[derive(Debug)]
pub(super) struct PollPlan {
    /// One for each queue. `None` leaves it to the ordinary poll.
    pub methods: Vec<Option<PollMethod>>,
    pub interval: Duration,
}

impl AvailableMethods {
    /// The cheapest method other than the list, and its cost.
    fn cheapest_alone(&self) -> Option<(PollMethod, Duration)> {
        if self.declare {
            Some((PollMethod::Declare, DECLARE_COST))
        } else if self.single {
            Some((PollMethod::Single, SINGLE_COST))
        } else {
            None
        }
    }
}

impl PollPlan {
    /// `vhost_size` is the length of the list, or `None` while no list can be had. The budget is not 0.
    pub fn new(queues: &[AvailableMethods], vhost_size: Option<usize>, settings: WakePoll) -> Self {
        let mut listable_cost = Duration::ZERO;
        let mut other_cost = Duration::ZERO;
        for available in queues {
            let cost = available.cheapest_alone().map_or(Duration::ZERO, |(_, cost)| cost);
            if available.list {
                listable_cost += cost;
            } else {
                other_cost += cost;
            }
        }
        let list_cost = vhost_size
            .map_or(Duration::MAX, |size| LIST_COST + LIST_ROW_COST * u32::try_from(size).unwrap_or(u32::MAX));
        let choose = |available: &AvailableMethods| {
            if available.list && list_cost < listable_cost {
                Some(PollMethod::List)
            } else {
                available.cheapest_alone().map(|(method, _)| method)
            }
        };
        let round_cost = other_cost + listable_cost.min(list_cost);
        Self {
            methods: queues.iter().map(choose).collect(),
            interval: settings.interval.max(round_cost * 100 / settings.budget_percent),
        }
    }

    /// Whether to warn. A warning ends a quarter below where it began, so that it does not come and go with each wake.
    pub fn is_stretched(&self, settings: WakePoll, was_stretched: bool) -> bool {
        let limit = (settings.interval * WARN_FACTOR).min(MAX_USEFUL_INTERVAL);
        self.interval > settings.interval.max(if was_stretched { limit * 3 / 4 } else { limit })
    }
}

pub(crate) fn stretch_warning() -> Warning {
    let message = "so many queues sleep that they are polled far less often than wakePollInterval, so wakes are slower; \
                   raise wakeBudgetPercent, or wakePollInterval to accept it";
    Warning::new("WakePollStretched", message)
}

#[cfg(test)]
mod tests;
