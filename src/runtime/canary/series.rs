//! Replicas and age over a run, for its chart, in a bounded number of points.

use serde::{Deserialize, Serialize};

use super::distribution::Bounds;

/// About one for every few pixels of a chart.
const MOST_POINTS: usize = 240;

/// Point `n` covers the `step_seconds` that begin `n` steps into the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Series {
    pub step_seconds: u32,
    /// `None` where nothing was observed.
    pub points: Vec<Option<Point>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// The fewest and the most.
    pub replicas: (u32, u32),
    /// The greatest.
    pub age: Bounds,
}

impl Default for Series {
    fn default() -> Self {
        Self { step_seconds: 2, points: Vec::new() }
    }
}

impl Series {
    pub fn add(&mut self, elapsed: f64, replicas: u32, age: Bounds) {
        // Halve the resolution until the point fits.
        while self.index_of(elapsed) >= MOST_POINTS
            && let Some(doubled) = self.step_seconds.max(1).checked_mul(2)
        {
            self.step_seconds = doubled;
            self.points =
                self.points.chunks(2).map(|pair| pair.iter().flatten().copied().reduce(Point::merge)).collect();
        }
        let index = self.index_of(elapsed).min(MOST_POINTS - 1);
        self.points.resize(self.points.len().max(index + 1), None);
        let point = Point { replicas: (replicas, replicas), age: age.widened() };
        self.points[index] = Some(self.points[index].map_or(point, |earlier| earlier.merge(point)));
    }

    fn index_of(&self, elapsed: f64) -> usize {
        (elapsed / f64::from(self.step_seconds.max(1))) as usize
    }
}

impl Point {
    fn merge(self, other: Self) -> Self {
        let replicas = (self.replicas.0.min(other.replicas.0), self.replicas.1.max(other.replicas.1));
        Self { replicas, age: self.age.max(other.age) }
    }
}
