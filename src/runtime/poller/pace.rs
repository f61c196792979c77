//! Polls a broker less often while it, or this process, cannot keep up.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// One broker's loop gets one part in this many of a core.
const OWN_SHARE: u32 = 12;

/// Once more loops than this are slowed, they divide this many such parts among them.
const FULL_SHARES: usize = 4;

/// A broker that answers in bulk gets this many times as long as it takes over an answer.
const BROKER_SHARE: u32 = 2;

/// Each loop that is slowed by its own cost holds a clone, which counts them.
static SLOWED: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// What the time since the last poll began has cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The time in which the loop ran.
    pub own: Duration,
    /// The mean wait for an answer of a large poll in bulk.
    pub broker: Duration,
}

#[derive(Default)]
pub struct Pace {
    before: Cost,
    slowed: Option<Arc<()>>,
}

impl Pace {
    /// The time until the poll after the one that begins now.
    pub fn next_interval(&mut self, cost: Cost, shortest: Duration, longest: Duration) -> Duration {
        // One costly poll may have been the first, or have waited for a frozen process.
        let before = std::mem::replace(&mut self.before, cost);
        let lasting = Cost { own: cost.own.min(before.own), broker: cost.broker.min(before.broker) };
        self.slowed = (lasting.own * OWN_SHARE > shortest).then(|| SLOWED.clone());
        let slowed_loops = if self.slowed.is_some() { Arc::strong_count(&SLOWED) - 1 } else { 0 };
        interval(lasting, slowed_loops).min(longest).max(shortest)
    }
}

fn interval(cost: Cost, slowed_loops: usize) -> Duration {
    let crowding = slowed_loops.max(FULL_SHARES) as f64 / FULL_SHARES as f64;
    (cost.own * OWN_SHARE).mul_f64(crowding).max(cost.broker * BROKER_SHARE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(own: u64, broker: u64) -> Cost {
        Cost { own: Duration::from_millis(own), broker: Duration::from_millis(broker) }
    }

    #[test]
    fn only_a_lasting_cost_slows_the_polls_and_never_past_the_limit() {
        let mut pace = Pace::default();
        let costs =
            [cost(0, 9000), cost(0, 10), cost(0, 2000), cost(0, 2000), cost(0, 60_000), cost(0, 60_000), cost(0, 0)];
        let intervals = costs.map(|cost| pace.next_interval(cost, Duration::from_secs(1), Duration::from_secs(20)));
        assert_eq!(intervals.map(|interval| interval.as_secs()), [1, 1, 1, 4, 4, 20, 1]);
    }

    #[test]
    fn any_number_of_slowed_loops_take_a_third_of_a_core() {
        for (loops, share) in [(1, 1.0 / 12.0), (4, 1.0 / 3.0), (100, 1.0 / 3.0)] {
            let taken = loops as f64 * 0.2 / interval(cost(200, 0), loops).as_secs_f64();
            assert!((taken - share).abs() < 1e-6, "{loops} loops take {taken}");
        }
    }
}
