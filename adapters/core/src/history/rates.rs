//! Arrival and processing rates over a sliding window.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::Rates;

const WINDOW: Duration = Duration::from_secs(60);
const SLICE: Duration = Duration::from_secs(5);

/// No rate is given until items have been counted for this long.
const MIN_COUNTED: Duration = Duration::from_secs(10);

/// What came and went between two samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Movement {
    pub arrived: i128,
    /// Below 0 where a late count is corrected.
    pub finished: i128,
}

#[derive(Clone, Debug, Default)]
pub struct RateWindow {
    /// Every step since then was counted.
    counted_since: Option<Instant>,
    /// A step before that was not.
    had_gap: bool,
    /// Oldest first. Slices in which nothing moved are left out.
    slices: VecDeque<Slice>,
}

#[derive(Clone, Copy, Debug)]
struct Slice {
    start: Instant,
    end: Instant,
    moved: Movement,
}

impl RateWindow {
    /// Takes in the step from `since` to `now`, which is `None` if it could not be counted.
    pub fn step(&mut self, movement: Option<Movement>, since: Instant, now: Instant) -> Option<Rates> {
        let Some(movement) = movement else {
            *self = Self { had_gap: true, ..Self::default() };
            return None;
        };
        let counted_for = now.duration_since(*self.counted_since.get_or_insert(since));
        self.slices.retain(|slice| now < slice.end + WINDOW);
        if movement != Movement::default() {
            self.record(movement, since, now);
        }
        if self.slices.is_empty() {
            self.slices.shrink_to_fit();
        }
        // If items passed uncounted within the window, seeing none since does not make the rate 0.
        let is_unproven_zero =
            self.had_gap && counted_for < WINDOW && self.slices.iter().all(|slice| slice.moved.arrived == 0);
        if counted_for < MIN_COUNTED || is_unproven_zero {
            return None;
        }
        // The oldest slice may begin before the window does.
        let covered = self.slices.front().map_or(Duration::ZERO, |oldest| now.duration_since(oldest.start));
        let seconds = counted_for.min(WINDOW).max(covered).as_secs_f64();
        let rate = |part: fn(&Movement) -> i128| {
            let items: i128 = self.slices.iter().map(|slice| part(&slice.moved)).sum();
            (items as f64 * 1000.0 / seconds).ceil() as u64
        };
        Some(Rates { arrival_milli: rate(|slice| slice.arrived), processing_milli: rate(|slice| slice.finished) })
    }

    fn record(&mut self, movement: Movement, since: Instant, now: Instant) {
        match self.slices.back_mut() {
            Some(slice) if now < slice.start + SLICE => {
                slice.end = now;
                slice.moved.arrived += movement.arrived;
                slice.moved.finished += movement.finished;
            }
            _ => self.slices.push_back(Slice { start: since, end: now, moved: movement }),
        }
    }
}
