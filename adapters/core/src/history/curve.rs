//! When the items of one queue arrived.
//! Queues are first in, first out, so of N waiting items the head is the Nth newest.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Beyond this, neighbours are merged, which blurs an age by up to 2%.
const MAX_COHORTS: usize = 128;

/// The items that arrived between two reads. All items are numbered in the order of their arrival.
#[derive(Clone, Copy, Debug)]
pub struct Cohort {
    /// The numbers of its items, as a half-open range.
    first: u128,
    end: u128,
    /// They arrived between `after` and `by`. `None` for what was there before the first read.
    pub after: Option<Instant>,
    pub by: Instant,
    /// The total time for which the queue's arrivals had gone uncounted when this cohort came.
    pub uncounted: Duration,
}

/// One item's place in its cohort.
#[derive(Clone, Copy, Debug)]
pub struct CohortPosition {
    pub cohort: Cohort,
    /// How many of the cohort came after it.
    pub behind: f64,
    /// `behind` as a share of the cohort.
    pub share_behind: f64,
}

/// The unfinished items, oldest first.
#[derive(Clone, Debug, Default)]
pub struct ArrivalCurve {
    cohorts: VecDeque<Cohort>,
    arrived: u128,
    gone: u128,
}

impl ArrivalCurve {
    pub fn len(&self) -> u64 {
        u64::try_from(self.arrived - self.gone).unwrap_or(u64::MAX)
    }

    pub fn add(&mut self, count: u64, after: Option<Instant>, by: Instant, uncounted: Duration) {
        if count == 0 {
            return;
        }
        let first = self.arrived;
        self.arrived += u128::from(count);
        self.cohorts.push_back(Cohort { first, end: self.arrived, after, by, uncounted });
        if self.cohorts.len() > MAX_COHORTS {
            self.merge_nearest();
        }
    }

    /// Drops the oldest items until at most `count` are left. Says whether it dropped any.
    pub fn keep_newest(&mut self, count: u64) -> bool {
        let dropped = self.len().saturating_sub(count);
        self.gone += u128::from(dropped);
        while self.cohorts.pop_front_if(|oldest| oldest.end <= self.gone).is_some() {}
        if self.cohorts.is_empty() {
            *self = Self::default();
        }
        dropped > 0
    }

    /// The oldest of the `count` newest items.
    pub fn oldest_of(&self, count: u64) -> Option<CohortPosition> {
        let number = self.arrived - u128::from(count.min(self.len()));
        let cohort = *self.cohorts.iter().find(|cohort| number < cohort.end)?;
        let behind = (cohort.end - number - 1) as f64;
        Some(CohortPosition { cohort, behind, share_behind: behind / (cohort.end - cohort.first) as f64 })
    }

    /// How many items have come after this cohort.
    pub fn arrivals_since(&self, cohort: Cohort) -> f64 {
        (self.arrived - cohort.end) as f64
    }

    /// Merges the two neighbouring cohorts that together span the least time.
    fn merge_nearest(&mut self) {
        let span = |index: usize| Some(self.cohorts[index + 1].by.duration_since(self.cohorts[index].after?));
        let spans = (0..self.cohorts.len() - 1).filter_map(|index| Some((span(index)?, index)));
        let Some((_, index)) = spans.min() else { return };
        if let Some(later) = self.cohorts.remove(index + 1) {
            self.cohorts[index].end = later.end;
            self.cohorts[index].by = later.by;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_size_is_bounded_and_an_empty_one_holds_no_memory() {
        let (mut curve, start) = (ArrivalCurve::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        for second in 0..20_000 {
            curve.add(3, Some(at(second)), at(second + 1), Duration::ZERO);
        }
        assert_eq!((curve.len(), curve.cohorts.len()), (60_000, MAX_COHORTS));
        let cohort = curve.oldest_of(30_000).unwrap().cohort;
        assert!(cohort.after >= Some(at(9_600)) && cohort.by <= at(10_400), "{cohort:?}");
        curve.keep_newest(0);
        assert_eq!(curve.cohorts.capacity(), 0);
    }
}
