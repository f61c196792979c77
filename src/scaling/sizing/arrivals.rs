//! The rate at which items keep coming. A batch that came at once is a backlog, and no part of it.

use std::collections::VecDeque;

const SLICE_SECONDS: f64 = 5.0;

/// This many slices in a row that differ from the ones before are a new flow.
const NEW_FLOW_AFTER: usize = 3;

/// Slices are kept for a minute, and for up to ten until they hold enough items for chance to matter little.
const FEWEST_SLICES: usize = 12;
const MOST_SLICES: usize = 120;
const ENOUGH_ITEMS: f64 = 1000.0;

#[derive(Clone, Copy, Debug, Default)]
struct Slice {
    items: f64,
    seconds: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Arrivals {
    /// Items a second.
    pub rate: f64,
    /// Oldest first.
    slices: VecDeque<Slice>,
    open: Slice,
}

impl Arrivals {
    /// Starts from the rate that another process measured.
    pub fn resume(rate: f64) -> Self {
        let slice = Slice { items: rate * SLICE_SECONDS, seconds: SLICE_SECONDS };
        Self { rate, slices: [slice; FEWEST_SLICES].into(), open: Slice::default() }
    }

    pub fn add(&mut self, items: f64, seconds: f64) {
        self.open.items += items;
        self.open.seconds += seconds;
        if self.open.seconds < SLICE_SECONDS {
            return;
        }
        self.slices.push_back(std::mem::take(&mut self.open));
        let kept = if self.flow_has_changed() { NEW_FLOW_AFTER } else { self.slices_worth_keeping() };
        self.slices.drain(..self.slices.len().saturating_sub(kept));
        if self.slices.len() >= NEW_FLOW_AFTER {
            self.rate = rate_without_batches(self.slices.make_contiguous());
        }
    }

    fn flow_has_changed(&mut self) -> bool {
        let slices = self.slices.make_contiguous();
        let (older, recent) = slices.split_at(slices.len().saturating_sub(NEW_FLOW_AFTER));
        if older.is_empty() {
            return false;
        }
        let before = rate_without_batches(older);
        let surplus = |slice: &Slice| slice.items - before * slice.seconds;
        let goes_one_way = recent.iter().all(|it| surplus(it) > 0.0) || recent.iter().all(|it| surplus(it) < 0.0);
        // Random arrivals scatter by the square root of their number.
        let expected = before * recent.iter().map(|slice| slice.seconds).sum::<f64>();
        goes_one_way && recent.iter().map(surplus).sum::<f64>().abs() > 4.0 * expected.sqrt() + 2.0
    }

    fn slices_worth_keeping(&self) -> usize {
        let mut items = 0.0;
        let needed = self.slices.iter().rev().take_while(|slice| {
            items += slice.items;
            items < ENOUGH_ITEMS
        });
        needed.count().clamp(FEWEST_SLICES, MOST_SLICES)
    }
}

/// The mean rate of the slices that are not far above the median.
fn rate_without_batches(slices: &[Slice]) -> f64 {
    let mut rates: Vec<_> = slices.iter().map(|slice| slice.items / slice.seconds).collect();
    rates.sort_by(f64::total_cmp);
    let median = rates.get(rates.len() / 2).copied().unwrap_or_default().max(0.0);
    let usual = slices.iter().filter(|slice| slice.items <= 3.0 * median * slice.seconds + 8.0);
    let (items, seconds) = usual.fold((0.0, 0.0), |(items, seconds), it| (items + it.items, seconds + it.seconds));
    if items > 0.0 { items / seconds } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_leaves_the_rate_alone_and_a_new_flow_replaces_it_within_twenty_seconds() {
        let mut arrivals = Arrivals::default();
        let mut after = |seconds, items| {
            (0..seconds).for_each(|_| arrivals.add(items, 1.0));
            arrivals.rate
        };
        assert_eq!(after(120, 4.0), 4.0);
        after(1, 5000.0);
        assert_eq!(after(9, 4.0), 4.0);
        assert_eq!(after(20, 4.0), 4.0);
        assert_eq!(after(20, 30.0), 30.0);
        assert_eq!(after(20, 0.0), 0.0);
    }
}
