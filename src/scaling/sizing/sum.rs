//! The pods that take the arrivals and clear the backlog in time.

/// Pods that only just match the arrivals never catch up.
const HEADROOM: f64 = 1.05;

/// A flow always has a short queue. One that it passes in this share of `maxWait` needs no further pod.
const HARMLESS_WAIT: f64 = 0.25;

/// A backlog that is in no danger of being late is cleared over this many times `maxWait`. The HPA keeps each pod for
/// its scale-down window, so pods that cleared it sooner would then stand idle.
const CLEARED_OVER: f64 = 4.0;

/// Items that are late already would ask for any number of pods, so they get at least this share of `maxWait`.
const LEAST_TIME: f64 = 0.7;

/// A backlog that is long overdue, as after an outage, gets a third of its age, up to the HPA's scale-down window.
const MOST_SECONDS_WHEN_OVERDUE: f64 = 300.0;

/// What the sum goes by. Times are in seconds, and rates in items a second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    pub max_wait: f64,
    pub cold_start: f64,
    pub oldest_wait: f64,
    pub arrival_rate: f64,
    pub pod_rate: f64,
    /// Waiting and due.
    pub backlog: f64,
    /// The pods at work until a new one starts.
    pub pods_meanwhile: f64,
}

/// `(arrival_rate + backlog_rate) / pod_rate`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sum {
    /// With a little to spare.
    pub arrival_rate: f64,
    /// Waiting and due now.
    pub backlog: f64,
    /// What the backlog adds to the rate that is needed.
    pub backlog_rate: f64,
    pub pod_rate: f64,
}

impl Sum {
    pub(super) fn of(facts: Facts) -> Self {
        let Facts { max_wait, cold_start, oldest_wait, arrival_rate, pod_rate, backlog, pods_meanwhile } = facts;
        let after_cold_start = backlog + (arrival_rate - pods_meanwhile * pod_rate) * cold_start;
        let least_time = (LEAST_TIME * max_wait).max((oldest_wait / 3.0).min(MOST_SECONDS_WHEN_OVERDUE));
        let time_left = (max_wait - oldest_wait - cold_start).max(least_time);
        let flow = HEADROOM * arrival_rate;
        // Later arrivals queue behind the backlog, so the pods that are there for them work on it first.
        let to_be_in_time = after_cold_start / time_left - flow;
        let to_catch_up = (after_cold_start - arrival_rate * HARMLESS_WAIT * max_wait) / (CLEARED_OVER * max_wait);
        Self { arrival_rate: flow, backlog, backlog_rate: to_be_in_time.max(to_catch_up).max(0.0), pod_rate }
    }

    pub fn pods(self) -> f64 {
        (self.arrival_rate + self.backlog_rate) / self.pod_rate
    }
}
