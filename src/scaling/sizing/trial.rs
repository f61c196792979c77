//! Tells a worker that has become slower, which more pods help, from a fault behind it, which they make worse.
//!
//! The throughput is measured at the present replicas, and then with half as many again. Until it rises with the pods,
//! no more are asked for.

use std::time::{Duration, Instant};

/// The first measurement may have been a bad one, so the trial is repeated this often.
const REPEAT_AFTER: Duration = Duration::from_mins(15);

const SECONDS_FOR_A_SECOND_LOOK: f64 = 100.0;

/// Pods below this share of their usual rate count as stalled, since a list's count of finished jobs can be off by a few.
const STALLED_BELOW: f64 = 0.03;

/// Items finished over some time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Throughput {
    pub finished: f64,
    pub seconds: f64,
    pub pod_seconds: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Trial {
    /// The replicas when the pods were found slow.
    pub replicas: u32,
    began: Instant,
    /// The first span is the one that found them slow, and a part of it was before they were.
    has_begun: bool,
    with_fewer: Throughput,
    with_more: Throughput,
    /// More pods were tried, and did not help.
    pub has_failed: bool,
    /// The latest span finished next to nothing. Earlier ones may have had the last jobs from before an outage.
    pub is_stalled: bool,
}

impl Trial {
    pub fn new(replicas: u32, now: Instant) -> Self {
        Self {
            replicas: replicas.max(1),
            began: now,
            has_begun: false,
            with_fewer: Throughput::default(),
            with_more: Throughput::default(),
            has_failed: false,
            is_stalled: false,
        }
    }

    /// The most replicas to ask for.
    pub fn limit(&self) -> u32 {
        let step = match self.with_fewer {
            fewer if !self.is_long_enough(fewer) && self.with_more.seconds == 0.0 => 0,
            // Where nothing is finished, one more pod shows whether a fresh one can do better.
            fewer if fewer.finished < 1.0 => 1,
            _ => self.replicas.div_ceil(2),
        };
        self.replicas.saturating_add(step)
    }

    /// The first trial is in a hurry. Later ones take their time, or one of them would succeed by chance.
    fn is_long_enough(&self, measured: Throughput) -> bool {
        measured.seconds
            > if self.has_failed && self.with_fewer.finished >= 1.0 { SECONDS_FOR_A_SECOND_LOOK } else { 0.0 }
    }

    /// A pod's rate with the added pods, if they have finished enough to tell.
    pub fn pod_rate(&self) -> Option<f64> {
        let Throughput { finished, pod_seconds, .. } = self.with_more;
        (finished >= 5.0).then(|| finished / pod_seconds)
    }

    /// Takes in one more slow span. `usual_rate` is the items a second of one pod, from before they were slow.
    pub fn do_more_pods_help(&mut self, span: Throughput, usual_rate: f64, now: Instant) -> bool {
        self.is_stalled = span.finished < (STALLED_BELOW * usual_rate * span.pod_seconds).max(1.0);
        if !std::mem::replace(&mut self.has_begun, true) {
            return false;
        }
        let is_overdue = now >= self.began + REPEAT_AFTER;
        if span.pods() <= f64::from(self.replicas) + 0.5 {
            self.with_fewer.add(span);
            // The HPA is at its maximum, or the new pod finds no room.
            let finished = self.with_fewer.finished + self.with_more.finished;
            self.has_failed |= finished < 1.0 && self.with_fewer.seconds >= SECONDS_FOR_A_SECOND_LOOK;
        } else if self.with_fewer.seconds > 0.0 {
            self.with_more.add(span);
            let Self { with_fewer: fewer, with_more: more, .. } = *self;
            let in_proportion = fewer.rate() * more.pods() / fewer.pods();
            let has_gained = more.finished >= 5.0 && more.rate() >= f64::midpoint(fewer.rate(), in_proportion);
            if has_gained && self.is_long_enough(more) {
                return true;
            }
            self.has_failed |= !has_gained;
        } else if is_overdue {
            // Another metric, or `minReplicas`, keeps the pods from coming back down.
            self.replicas = span.pods().round() as u32;
        }
        if is_overdue {
            *self = Self { began: now, with_fewer: Throughput::default(), with_more: Throughput::default(), ..*self };
        }
        false
    }
}

impl Throughput {
    fn add(&mut self, other: Self) {
        self.finished += other.finished;
        self.seconds += other.seconds;
        self.pod_seconds += other.pod_seconds;
    }

    fn rate(self) -> f64 {
        self.finished / self.seconds
    }

    fn pods(self) -> f64 {
        self.pod_seconds / self.seconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Now;

    #[test]
    fn an_outage_is_a_stall_although_a_few_jobs_seem_finished() {
        let now = Now::at(Duration::ZERO).mono;
        for (at_first, at_last, is_stalled) in
            [(2.0, 0.0, true), (30.0, 0.0, true), (30.0, 2.0, true), (30.0, 30.0, false)]
        {
            let mut trial = Trial::new(3, now);
            for (finished, pods) in [(90.0, 3.0), (at_first, 3.0), (at_last, 5.0)] {
                let span = Throughput { finished, seconds: 15.0, pod_seconds: 15.0 * pods };
                assert!(!trial.do_more_pods_help(span, 5.0, now));
            }
            assert_eq!((trial.has_failed, trial.is_stalled), (true, is_stalled), "{at_first}, {at_last}");
        }
    }
}
