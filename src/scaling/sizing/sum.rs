//! The pods that take the arrivals and clear the backlog in time.

/// Pods that only just match the arrivals never catch up.
const HEADROOM: f64 = 1.05;

/// A flow always has a short queue. One that it passes in this share of `maxWait` needs no further pod.
const HARMLESS_WAIT: f64 = 0.25;

/// Items that are late already would ask for any number of pods, so they get at least this share of `maxWait`.
const LEAST_TIME: f64 = 0.5;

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
    pub working_pods: f64,
}

/// `(arrival_rate + backlog / seconds) / pod_rate`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sum {
    /// With a little to spare.
    pub arrival_rate: f64,
    /// What will be waiting when a new pod starts, beyond a flow's usual queue.
    pub backlog: f64,
    /// The time that is then left for it.
    pub seconds: f64,
    pub pod_rate: f64,
}

impl Sum {
    pub(super) fn of(facts: Facts) -> Self {
        let Facts { max_wait, cold_start, oldest_wait, arrival_rate, pod_rate, backlog, working_pods } = facts;
        let excess = backlog - arrival_rate * HARMLESS_WAIT * max_wait;
        let growth_meanwhile = (arrival_rate - working_pods * pod_rate) * cold_start;
        Self {
            arrival_rate: HEADROOM * arrival_rate,
            backlog: (excess + growth_meanwhile).max(0.0),
            seconds: (max_wait - oldest_wait - cold_start).max(LEAST_TIME * max_wait),
            pod_rate,
        }
    }

    pub fn pods(self) -> f64 {
        (self.arrival_rate + self.backlog / self.seconds) / self.pod_rate
    }
}
