//! What one pod gets done while it has work, measured over spans of 15 s or more.

use std::time::Instant;

use super::step::{Running, Step};
use super::trial::{Throughput, Trial};

const SHORTEST_SPAN: f64 = 15.0;

/// Earlier spans weigh as much as this many items, or as two more such spans.
const ITEMS_REMEMBERED: f64 = 150.0;

/// A rate from fewer items is too rough for the pods to be called slow by it.
const ITEMS_FOR_A_VERDICT: f64 = 10.0;

/// Pods are slow below the first share of their usual rate, and then until they reach the second.
const SLOW_BELOW: f64 = 0.55;
const RECOVERED_AT: f64 = 0.8;

/// Where only a backlog shows a pod's true rate, the rate is assumed to rise by this share a second while nothing
/// waits. A worker that has become faster would otherwise never lose a pod.
const OPTIMISM: f64 = 0.0003;

/// What is worth keeping over a restart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Learned {
    /// Items a second.
    pub pod_rate: f64,
    /// For how long a worker holds an item.
    pub job_seconds: f64,
    /// The jobs that one pod runs at once, at least.
    pub concurrency: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Pace {
    pub concurrency: f64,
    /// Under way while the pods are much slower than they were.
    pub trial: Option<Trial>,
    evidence: Evidence,
    /// The best rate since nothing last waited.
    usual_rate: Option<f64>,
    span: Span,
}

#[derive(Clone, Copy, Debug, Default)]
struct Evidence {
    finished: f64,
    busy_pod_seconds: f64,
    held_item_seconds: f64,
}

/// The steps since the last verdict.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    evidence: Evidence,
    /// Only while there was work.
    seconds: f64,
    pod_seconds: f64,
    backlog_seconds: f64,
    inexact_seconds: f64,
    uncounted_seconds: f64,
    added_pods: f64,
    growth: f64,
}

impl Default for Pace {
    fn default() -> Self {
        Self { concurrency: 1.0, trial: None, evidence: Evidence::default(), usual_rate: None, span: Span::default() }
    }
}

impl Pace {
    pub fn resume(Learned { pod_rate, job_seconds, concurrency }: Learned) -> Self {
        let finished = 2.0 * ITEMS_FOR_A_VERDICT;
        let evidence =
            Evidence { finished, busy_pod_seconds: finished / pod_rate, held_item_seconds: finished * job_seconds };
        Self { concurrency, evidence, usual_rate: Some(pod_rate), ..Self::default() }
    }

    pub fn learned(&self) -> Option<Learned> {
        let pod_rate = self.evidence.rate()?;
        let job_seconds = (self.evidence.held_item_seconds / self.evidence.finished).max(1.0 / pod_rate);
        Some(Learned { pod_rate, job_seconds, concurrency: self.concurrency })
    }

    /// Whether work piles up in the workers' prefetch, where it shows only as more items in flight.
    pub fn is_prefetch_filling(&self) -> bool {
        self.span.is_falling_behind()
    }

    pub fn add(&mut self, step: &Step, replicas: u32, now: Instant) {
        if step.pods == 0 {
            self.span = Span::default();
            self.trial = None;
            return;
        }
        self.follow_concurrency(step);
        self.span.add(step, self.concurrency);
        if self.is_span_complete() {
            let span = std::mem::take(&mut self.span);
            self.judge(&span, replicas, now);
        }
    }

    /// The most that a pod has run, and while items wait, what it runs now.
    fn follow_concurrency(&mut self, step: &Step) {
        let Running::Exactly(jobs) = step.counts.running else { return };
        let each = (jobs as f64 / f64::from(step.pods_with_jobs)).max(1.0);
        if each > self.concurrency {
            self.concurrency = each;
        } else if step.counts.waiting > 0 && self.trial.is_none() {
            self.concurrency += (each - self.concurrency) * (step.seconds / 120.0).min(1.0);
        }
    }

    fn is_span_complete(&self) -> bool {
        let Span { seconds, evidence, .. } = self.span;
        match self.learned() {
            None => seconds >= SHORTEST_SPAN && evidence.finished >= 1.0,
            Some(learned) => {
                let items = evidence.finished.max(learned.pod_rate * evidence.busy_pod_seconds);
                let is_rough = self.evidence.finished < ITEMS_FOR_A_VERDICT && evidence.finished >= 1.0;
                let has_items = items >= ITEMS_FOR_A_VERDICT || is_rough || self.span.is_mostly_uncounted();
                seconds >= SHORTEST_SPAN.max(2.0 * learned.job_seconds) && has_items
            }
        }
    }

    fn judge(&mut self, span: &Span, replicas: u32, now: Instant) {
        if span.is_mostly_uncounted() {
            // The counted steps are then the slow ones, in which a list did not turn over.
            self.end_backlog();
        } else if !span.is_saturated() {
            self.end_backlog();
            self.learn_from_spare_capacity(span);
        } else if self.is_slow(span) {
            let trial = self.trial.get_or_insert_with(|| Trial::new(replicas, now));
            if trial.do_more_pods_help(span.throughput(), now) {
                self.start_anew(span.evidence);
            }
        } else if self.trial.is_some() {
            self.start_anew(span.evidence);
        } else {
            self.learn(span.evidence);
        }
    }

    fn is_slow(&self, span: &Span) -> bool {
        let Some((usual_rate, learned)) = self.usual_rate.zip(self.learned()) else { return false };
        // A new pod finishes nothing for the length of its first job.
        let pod_seconds = span.evidence.busy_pod_seconds - span.added_pods * learned.job_seconds;
        let expected = usual_rate * pod_seconds.max(0.0);
        let least = match self.trial {
            None => SLOW_BELOW * expected - 1.5 * expected.sqrt(),
            Some(_) => (RECOVERED_AT * expected).max(1.0),
        };
        span.evidence.finished < least
    }

    fn end_backlog(&mut self) {
        // The slower pods have cleared it, so their rate is the one to go by.
        if let Some(slower) = self.trial.take().and_then(|trial| trial.pod_rate())
            && let Some(learned) = self.learned()
        {
            let job_seconds = learned.job_seconds * learned.pod_rate / slower;
            *self = Self::resume(Learned { pod_rate: slower, job_seconds, ..learned });
        }
        self.usual_rate = self.reliable_rate();
    }

    fn learn_from_spare_capacity(&mut self, span: &Span) {
        let is_exact = span.inexact_seconds == 0.0;
        match self.evidence.rate() {
            // Pods that may have been idle show only the least that they can do.
            None if !is_exact => {}
            Some(rate) if !is_exact && span.evidence.rate() <= Some(rate) => {
                if span.backlog_seconds == 0.0 {
                    self.evidence.busy_pod_seconds /= 1.0 + OPTIMISM * span.seconds.min(60.0);
                }
            }
            _ => self.learn(span.evidence),
        }
    }

    fn start_anew(&mut self, evidence: Evidence) {
        self.trial = None;
        if evidence.rate().is_some() {
            self.evidence = evidence;
        }
        self.usual_rate = self.evidence.rate();
    }

    fn learn(&mut self, new: Evidence) {
        let old = self.evidence;
        let by_items = ITEMS_REMEMBERED.max(2.0 * new.finished) / old.finished.max(1.0);
        // Pods that have become much faster finish that many items in far less time.
        let by_time = 2.0 * new.busy_pod_seconds / old.busy_pod_seconds.max(1.0);
        let is_much_faster = new.finished >= ITEMS_FOR_A_VERDICT && new.rate() > old.rate().map(|rate| 2.0 * rate);
        let weight = if is_much_faster { by_items.min(by_time / 4.0) } else { by_items }.min(1.0);
        self.evidence = Evidence {
            finished: weight * old.finished + new.finished.max(0.0),
            busy_pod_seconds: weight * old.busy_pod_seconds + new.busy_pod_seconds,
            held_item_seconds: weight * old.held_item_seconds + new.held_item_seconds,
        };
        self.usual_rate = self.reliable_rate().map(|rate| rate.max(self.usual_rate.unwrap_or(rate)));
    }

    fn reliable_rate(&self) -> Option<f64> {
        self.evidence.rate().filter(|_| self.evidence.finished >= ITEMS_FOR_A_VERDICT)
    }
}

impl Evidence {
    fn rate(self) -> Option<f64> {
        (self.finished >= 1.0 && self.busy_pod_seconds > 0.0).then(|| self.finished / self.busy_pod_seconds)
    }
}

impl Span {
    fn add(&mut self, step: &Step, concurrency: f64) {
        let busy_pods = step.busy_pods(concurrency);
        let seconds = step.seconds;
        if busy_pods == 0.0 && step.finished == Some(0.0) && self.seconds == 0.0 {
            return;
        }
        self.seconds += seconds;
        self.pod_seconds += f64::from(step.pods) * seconds;
        self.added_pods += f64::from(step.added_pods);
        self.growth += step.growth;
        self.backlog_seconds += if step.counts.waiting > 0 { seconds } else { 0.0 };
        self.inexact_seconds += if step.is_exact() { 0.0 } else { seconds };
        let Some(finished) = step.finished else {
            self.uncounted_seconds += seconds;
            return;
        };
        // Where running jobs are unseen, an item counts as finished when it is taken, and a new pod takes one at once.
        let first_jobs = if step.counts.running == Running::Unseen { step.added_pods } else { 0 };
        self.evidence.finished += finished - f64::from(first_jobs);
        self.evidence.busy_pod_seconds += busy_pods * seconds;
        self.evidence.held_item_seconds += step.counts.held() as f64 * seconds;
    }

    fn is_mostly_uncounted(&self) -> bool {
        self.uncounted_seconds > self.seconds / 4.0
    }

    /// Every pod had work throughout.
    fn is_saturated(&self) -> bool {
        self.backlog_seconds >= 0.8 * self.seconds || self.is_falling_behind()
    }

    fn is_falling_behind(&self) -> bool {
        let finished = self.evidence.finished.max(0.0);
        self.inexact_seconds > 0.0 && self.growth > 0.1 * finished + 2.0 * finished.sqrt() + 5.0
    }

    fn throughput(&self) -> Throughput {
        Throughput { finished: self.evidence.finished.max(0.0), seconds: self.seconds, pod_seconds: self.pod_seconds }
    }
}
