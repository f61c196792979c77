//! The stock HPA with its default behaviour, for one `AverageValue` metric.

use std::collections::VecDeque;

pub const PERIOD: u32 = 15;
pub const SCALE_DOWN_WINDOW: u32 = 300;
const TOLERANCE: f64 = 0.1;

pub struct Hpa {
    max_replicas: u32,
    /// Those of the scale-down window, oldest first.
    proposals: VecDeque<u32>,
}

impl Hpa {
    pub fn new(max_replicas: u32) -> Self {
        Self { max_replicas, proposals: VecDeque::new() }
    }

    /// One sync, at which the metric divided by its target is `pods`. Returns the new replicas.
    pub fn sync(&mut self, pods: f64, replicas: u32) -> u32 {
        let is_close = replicas > 0 && (pods / f64::from(replicas) - 1.0).abs() <= TOLERANCE;
        let proposal = if is_close { replicas } else { pods.ceil() as u32 };
        self.proposals.push_back(proposal);
        self.proposals.drain(..self.proposals.len().saturating_sub((SCALE_DOWN_WINDOW / PERIOD) as usize));
        let highest = self.proposals.iter().copied().max().unwrap_or(proposal);
        let largest_step = (2 * replicas).max(replicas + 4);
        replicas.clamp(proposal, highest).min(largest_step).min(self.max_replicas)
    }
}
