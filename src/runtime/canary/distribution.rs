//! Figures that are known only between bounds, and percentiles of them in bounded space.

use serde::{Deserialize, Serialize};

/// Stands for "no upper bound", since JSON has no infinity. It is some thirty years.
pub const UNBOUNDED: f64 = 1e9;

/// Neighbouring buckets differ by this factor, between a quarter of a second and a day: 262 buckets at most.
const GROWTH: f64 = 1.05;
const RESOLVED: (f64, f64) = (0.25, 86_400.0);

/// A figure, mostly a time in seconds, that lies between `low` and `high`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
}

impl Bounds {
    pub fn exactly(seconds: f64) -> Self {
        Self { low: seconds, high: seconds }
    }

    pub fn max(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.max(other.high) }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { low: self.low + other.low, high: self.high + other.high }
    }

    /// Widened to tenths of a millisecond, which keeps the stored form short.
    pub fn widened(self) -> Self {
        Self {
            low: (self.low * 1e4 + 1e-6).floor() / 1e4,
            high: (self.high.min(UNBOUNDED) * 1e4 - 1e-6).ceil().abs() / 1e4,
        }
    }
}

/// Any number of [`Bounds`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    low: Histogram,
    high: Histogram,
}

impl Distribution {
    pub fn add(&mut self, value: Bounds) {
        let Bounds { low, high } = value.widened();
        self.low.add(Bucket(1, low, low));
        self.high.add(Bucket(1, high, high));
    }

    pub fn merge(&mut self, other: &Self) {
        other.low.0.iter().for_each(|bucket| self.low.add(*bucket));
        other.high.0.iter().for_each(|bucket| self.high.add(*bucket));
    }

    pub fn count(&self) -> u64 {
        self.low.count()
    }

    /// Never below the true p95 by nearest rank, so with fewer than 20 samples it is the largest.
    pub fn p95(&self) -> Option<Bounds> {
        Some(Bounds { low: self.low.p95()?.2, high: self.high.p95()?.2 })
    }

    /// Never above the true p95. It is for the baseline, where a higher figure would make a run easier to pass.
    pub fn p95_at_least(&self) -> Option<Bounds> {
        Some(Bounds { low: self.low.p95()?.1, high: self.high.p95()?.1 })
    }
}

/// A count, and the least and the greatest value among them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Bucket(u64, f64, f64);

/// The buckets that are not empty, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Histogram(Vec<Bucket>);

impl Histogram {
    fn add(&mut self, new: Bucket) {
        let place = |value: f64| {
            if value >= UNBOUNDED { i32::MAX } else { value.clamp(RESOLVED.0, RESOLVED.1).log(GROWTH).floor() as i32 }
        };
        match self.0.binary_search_by_key(&place(new.1), |bucket| place(bucket.1)) {
            Ok(index) => {
                let Bucket(count, least, greatest) = self.0[index];
                self.0[index] = Bucket(count.saturating_add(new.0), least.min(new.1), greatest.max(new.2));
            }
            Err(index) => self.0.insert(index, new),
        }
    }

    fn count(&self) -> u64 {
        self.0.iter().fold(0, |sum, bucket| bucket.0.saturating_add(sum))
    }

    fn p95(&self) -> Option<Bucket> {
        // Skip the highest 5% of the values.
        let mut to_skip = self.count() / 20;
        for bucket in self.0.iter().rev() {
            if bucket.0 > to_skip {
                return Some(*bucket);
            }
            to_skip -= bucket.0;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(queuewake_fuzz::seeded(256))]

        #[test]
        fn the_p95_is_close_and_errs_the_stated_way(mut millis in prop::collection::vec(250..5_000_000u32, 1..400)) {
            let mut distribution = Distribution::default();
            millis.iter().for_each(|millis| distribution.add(Bounds::exactly(f64::from(*millis) / 1e3)));
            millis.sort_unstable();
            let truth = f64::from(millis[(millis.len() * 95).div_ceil(100) - 1]) / 1e3;
            prop_assert!((truth..=truth * GROWTH).contains(&distribution.p95().unwrap().high));
            prop_assert!((truth / GROWTH..=truth).contains(&distribution.p95_at_least().unwrap().low));
        }
    }
}
