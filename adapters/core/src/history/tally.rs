//! Holds a broker's counter against the changes in a queue's length, which show the same items sooner.

use std::time::Instant;

use crate::Counter;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    value: Option<u64>,
    /// Items that the lengths have shown and the counter has not yet: since `turned_at`, and in the period before.
    /// Older ones it will never show, as with messages that were dead-lettered into the queue.
    recent: u64,
    older: u64,
    turned_at: Option<Instant>,
}

impl Tally {
    /// How many more items the counter shows than the lengths have, `shown` of them just now. `None` if it cannot say.
    pub fn news(&mut self, counter: Option<Counter>, shown: u64, now: Instant) -> Option<u64> {
        let before = std::mem::replace(&mut self.value, counter.map(|counter| counter.value));
        let Some((counter, mut news)) =
            counter.and_then(|counter| Some((counter, counter.value.checked_sub(before?)?)))
        else {
            *self = Self { value: self.value, recent: shown, older: 0, turned_at: Some(now) };
            return None;
        };
        self.recent = self.recent.saturating_add(shown);
        for owed in [&mut self.older, &mut self.recent] {
            let paid = news.min(*owed);
            (news, *owed) = (news - paid, *owed - paid);
        }
        if counter.lag.is_zero() {
            (self.older, self.recent, self.turned_at) = (0, 0, Some(now));
        } else if self.turned_at.is_none_or(|at| now > at + counter.lag) {
            (self.older, self.recent, self.turned_at) = (self.recent, 0, Some(now));
        }
        Some(news)
    }

    /// Notes items that another counter has shown first.
    pub fn expect(&mut self, items: u64) {
        self.recent = self.recent.saturating_add(items);
    }
}
