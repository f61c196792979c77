//! Compares a broker's counter with the changes in a queue's length, so that no item is counted by both.
//!
//! The length shows an item at once. A counter may show it seconds later, but also shows items that came and went
//! between two reads.

use std::time::Instant;

use crate::Counter;

#[derive(Clone, Copy, Debug, Default)]
pub struct CounterTracker {
    value: Option<u64>,
    /// Items that the length has shown since `period_start`, and the counter has not yet.
    pending: u64,
    /// The same for the period before. The counter will never show older ones, such as dead-lettered messages.
    pending_before: u64,
    /// A period lasts as long as the counter lags.
    period_start: Option<Instant>,
}

impl CounterTracker {
    /// Returns how far the counter has risen beyond what the length has shown, which is `shown` more since the
    /// last call.
    /// `None` if the counter is absent, new or reset.
    pub fn update(&mut self, counter: Option<Counter>, shown: u64, now: Instant) -> Option<u64> {
        let value = counter.map(|counter| counter.value);
        let increase = value.zip(self.value).and_then(|(value, before)| value.checked_sub(before));
        let (Some(counter), Some(mut unexplained)) = (counter, increase) else {
            *self = Self { value, pending: shown, pending_before: 0, period_start: Some(now) };
            return None;
        };
        self.value = value;
        self.add_pending(shown);
        for pending in [&mut self.pending_before, &mut self.pending] {
            let matched = unexplained.min(*pending);
            unexplained -= matched;
            *pending -= matched;
        }
        if counter.lag.is_zero() {
            // A live counter has nothing to catch up on.
            self.start_period(0, now);
        } else if self.period_start.is_none_or(|start| now > start + counter.lag) {
            self.start_period(self.pending, now);
        }
        Some(unexplained)
    }

    /// Notes items that are counted already, and that this counter has yet to show.
    pub fn add_pending(&mut self, items: u64) {
        self.pending = self.pending.saturating_add(items);
    }

    fn start_period(&mut self, carried_over: u64, now: Instant) {
        self.pending_before = carried_over;
        self.pending = 0;
        self.period_start = Some(now);
    }
}
