//! Tells a worker that has become slower, which more pods help, from a fault behind it, which they make worse.
//!
//! The throughput is measured at the present replicas, and then with half as many again. Until it rises with the pods,
//! no more are asked for.

use std::time::{Duration, Instant};

/// The first measurement may have been a bad one, so the trial is repeated this often.
const REPEAT_AFTER: Duration = Duration::from_mins(15);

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
    with_fewer: Option<Throughput>,
    with_more: Throughput,
    /// More pods were tried, and did not help.
    pub has_failed: bool,
}

impl Trial {
    pub fn new(replicas: u32, now: Instant) -> Self {
        let with_more = Throughput::default();
        Self { replicas: replicas.max(1), began: now, has_begun: false, with_fewer: None, with_more, has_failed: false }
    }

    /// The most replicas to ask for.
    pub fn limit(&self) -> u32 {
        match self.with_fewer {
            None => self.replicas,
            // Where nothing is finished, one more pod shows whether a fresh one can do better.
            Some(fewer) if fewer.finished < 1.0 => self.replicas.saturating_add(1),
            Some(_) => self.replicas.saturating_add(self.replicas.div_ceil(2)),
        }
    }

    /// Whether nothing at all was finished at first.
    pub fn is_stalled(&self) -> bool {
        self.with_fewer.is_none_or(|fewer| fewer.finished < 1.0) && self.with_more.finished < 1.0
    }

    /// A pod's rate with the added pods, if they have finished enough to tell.
    pub fn pod_rate(&self) -> Option<f64> {
        let Throughput { finished, pod_seconds, .. } = self.with_more;
        (finished >= 5.0).then(|| finished / pod_seconds)
    }

    /// Takes in one more slow span.
    pub fn do_more_pods_help(&mut self, span: Throughput, now: Instant) -> bool {
        if !std::mem::replace(&mut self.has_begun, true) {
            return false;
        }
        let is_overdue = now >= self.began + REPEAT_AFTER;
        let has_more_pods = span.pods() > f64::from(self.replicas) + 0.5;
        let Some(fewer) = &mut self.with_fewer else {
            // Another metric, or `minReplicas`, can keep the pods from coming back down.
            if !has_more_pods || is_overdue {
                self.replicas = self.replicas.max(span.pods().round() as u32);
                self.with_fewer = Some(span);
                self.began = now;
            }
            return false;
        };
        if has_more_pods {
            self.with_more.add(span);
            let in_proportion = fewer.rate() * self.with_more.pods() / fewer.pods();
            if self.with_more.finished >= 5.0 && self.with_more.rate() >= f64::midpoint(fewer.rate(), in_proportion) {
                return true;
            }
            self.has_failed = true;
        } else {
            fewer.add(span);
            // The HPA is at its maximum, or the new pods find no room.
            self.has_failed |= fewer.finished < 1.0 && fewer.seconds >= 120.0;
        }
        if is_overdue {
            *self = Self { has_begun: true, has_failed: self.has_failed, ..Self::new(self.replicas, now) };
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
