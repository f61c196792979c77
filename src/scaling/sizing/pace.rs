//! What one pod gets done while it has work, measured over spans of 15 s or more.

use std::time::Instant;

use super::step::{Running, Step};
use super::trial::{Throughput, Trial};

const SHORTEST_SPAN: f64 = 15.0;

/// Earlier spans weigh as much as this many items, or as two more such spans.
const ITEMS_REMEMBERED: f64 = 150.0;

/// A first rate takes this many items, and one that is no longer rough, this many.
const ITEMS_FOR_A_RATE: f64 = 3.0;
const ITEMS_FOR_A_VERDICT: f64 = 10.0;

/// Pods are slow below the first share of their usual rate, and then until they reach the second.
const SLOW_BELOW: f64 = 0.55;
const RECOVERED_AT: f64 = 0.8;

/// Pods with longer jobs are slow only when they finish nothing.
const LONG_JOB_SECONDS: f64 = 120.0;

/// Where only a backlog shows a pod's true rate, the rate is assumed to rise by this share a second while nothing
/// waits. A worker that has become faster would otherwise never lose a pod.
const OPTIMISM: f64 = 0.0006;

/// A job's time is the shortest that was measured, since a wait in a prefetch adds to it. It moves to a longer one over
/// this many seconds.
const JOB_TIME_FOLLOWS_OVER: f64 = 1800.0;

/// What is worth keeping over a restart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Learned {
    /// Items a second.
    pub pod_rate: f64,
    /// How long a job takes.
    pub job_seconds: f64,
    /// The items that one pod holds at once, at least.
    pub concurrency: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Pace {
    pub concurrency: f64,
    /// Under way while the pods are much slower than they were.
    pub trial: Option<Trial>,
    has_finished_an_item: bool,
    has_seen_backlog: bool,
    evidence: Evidence,
    job_seconds: Option<f64>,
    /// The best rate since nothing last waited.
    usual_rate: Option<f64>,
    span: Span,
}

#[derive(Clone, Copy, Debug, Default)]
struct Evidence {
    finished: f64,
    busy_pod_seconds: f64,
}

/// The steps since the last verdict.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    evidence: Evidence,
    seconds: f64,
    pod_seconds: f64,
    held_item_seconds: f64,
    backlog_seconds: f64,
    inexact_seconds: f64,
    uncounted_seconds: f64,
    added_pods: f64,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            concurrency: 1.0,
            trial: None,
            has_finished_an_item: false,
            has_seen_backlog: false,
            evidence: Evidence::default(),
            job_seconds: None,
            usual_rate: None,
            span: Span::default(),
        }
    }
}

impl Pace {
    pub fn resume(Learned { pod_rate, job_seconds, concurrency }: Learned) -> Self {
        Self {
            concurrency,
            has_finished_an_item: true,
            evidence: Evidence::of_rate(pod_rate),
            job_seconds: Some(job_seconds),
            usual_rate: Some(pod_rate),
            ..Self::default()
        }
    }

    pub fn learned(&self) -> Option<Learned> {
        let pod_rate = self.evidence.rate()?;
        let job_seconds = self.job_seconds.unwrap_or(0.0).max(1.0 / pod_rate);
        Some(Learned { pod_rate, job_seconds, concurrency: self.concurrency })
    }

    pub fn add(&mut self, step: &Step, replicas: u32, now: Instant) {
        if step.pods == 0 {
            self.span = Span::default();
            self.trial = None;
            return;
        }
        self.follow_concurrency(step);
        self.span.add(step, self.concurrency);
        if !self.has_finished_an_item && self.span.evidence.finished >= 1.0 {
            // The time until then went into jobs that are not finished yet, and would pass for a low rate.
            self.has_finished_an_item = true;
            self.span = Span::default();
        }
        if self.is_span_complete() {
            let span = std::mem::take(&mut self.span);
            self.judge(&span, replicas, now);
        }
    }

    /// The most that a pod has been seen to run, and while items wait, what it holds now.
    fn follow_concurrency(&mut self, step: &Step) {
        if step.counts.running == Running::Unseen || !step.is_exact() {
            return;
        }
        self.has_seen_backlog |= step.counts.waiting > 0;
        let each = (step.counts.held() as f64 / f64::from(step.pods_with_jobs)).max(1.0);
        if each > self.concurrency {
            self.concurrency = each;
        } else if step.counts.waiting > 0 && self.trial.is_none() {
            self.concurrency += (each - self.concurrency) * (step.seconds / 120.0).min(1.0);
        }
    }

    fn is_span_complete(&self) -> bool {
        let Span { seconds, evidence, .. } = self.span;
        match self.learned() {
            None => seconds >= SHORTEST_SPAN && evidence.finished >= ITEMS_FOR_A_RATE,
            Some(learned) => {
                let items = evidence.finished.max(learned.pod_rate * evidence.busy_pod_seconds);
                let is_rough = self.reliable_rate().is_none() && evidence.finished >= ITEMS_FOR_A_RATE;
                let has_items = items >= ITEMS_FOR_A_VERDICT || self.span.is_mostly_uncounted();
                (is_rough && seconds >= SHORTEST_SPAN)
                    || (has_items && seconds >= SHORTEST_SPAN.max(2.0 * learned.job_seconds))
            }
        }
    }

    fn judge(&mut self, span: &Span, replicas: u32, now: Instant) {
        if !span.is_saturated() {
            self.end_backlog();
            self.learn_from_spare_capacity(span);
        } else if self.is_slow(span) {
            let trial = self.trial.get_or_insert_with(|| Trial::new(replicas, now));
            if trial.do_more_pods_help(span.throughput(), self.usual_rate.unwrap_or(0.0), now) {
                self.start_anew(span);
                self.job_seconds = None;
            }
        } else if self.trial.is_some() {
            self.start_anew(span);
        } else {
            self.learn(span.evidence);
        }
        if self.trial.is_none() {
            self.time_jobs(span);
        }
    }

    /// By Little's law.
    fn time_jobs(&mut self, span: &Span) {
        if span.evidence.finished >= ITEMS_FOR_A_RATE {
            let measured = span.held_item_seconds / span.evidence.finished;
            let known = self.job_seconds.unwrap_or(measured).min(measured);
            self.job_seconds = Some(known + (measured - known) * (span.seconds / JOB_TIME_FOLLOWS_OVER).min(0.1));
        }
    }

    fn is_slow(&self, span: &Span) -> bool {
        let Some(learned) = self.learned() else { return false };
        // A new pod finishes nothing for the length of its first job.
        let pod_seconds = span.evidence.busy_pod_seconds - span.added_pods * learned.job_seconds;
        let expected = self.usual_rate.unwrap_or(learned.pod_rate) * pod_seconds.max(0.0);
        let least = match self.trial {
            // A trial with such jobs would hold the replicas for longer than most backlogs last.
            _ if learned.job_seconds > LONG_JOB_SECONDS => expected.min(1.0),
            // A rough rate can tell only that nothing is finished.
            None if self.usual_rate.is_none() => expected.min(1.0),
            None => SLOW_BELOW * expected - 1.5 * expected.sqrt(),
            Some(_) => (RECOVERED_AT * expected).max(1.0),
        };
        span.evidence.finished < least
    }

    fn end_backlog(&mut self) {
        // The slower pods have cleared it, so their rate is the one to go by.
        if let Some(slower) = self.trial.take().and_then(|trial| trial.pod_rate()) {
            self.evidence = Evidence::of_rate(slower);
            self.job_seconds = None;
        }
        self.usual_rate = self.reliable_rate();
    }

    fn learn_from_spare_capacity(&mut self, span: &Span) {
        // Pods that may have been idle show only the least that they can do. So do the few steps of a list that can be
        // counted, which are the slow ones in which it did not turn over.
        let is_exact = span.inexact_seconds == 0.0 && !span.is_mostly_uncounted();
        let mut evidence = span.evidence;
        if span.is_mostly_uncounted() {
            evidence.busy_pod_seconds = span.pod_seconds * (1.0 - span.uncounted_seconds / span.seconds);
        }
        let is_faster = evidence.finished >= ITEMS_FOR_A_RATE && evidence.rate() > self.evidence.rate();
        if is_exact || is_faster {
            self.learn(evidence);
        }
        // By Little's law, a pod cannot finish more than it holds in the time of one job.
        let is_at_most_possible = self.has_seen_backlog
            && self
                .evidence
                .rate()
                .zip(self.job_seconds)
                .is_some_and(|(rate, seconds)| rate * seconds >= self.concurrency);
        let may_be_faster = span.inexact_seconds > 0.0 && !span.is_mostly_uncounted() && !is_at_most_possible;
        if may_be_faster && span.backlog_seconds == 0.0 {
            self.evidence.busy_pod_seconds /= 1.0 + OPTIMISM * span.seconds.min(600.0);
        }
    }

    fn start_anew(&mut self, span: &Span) {
        self.trial = None;
        if span.evidence.rate().is_some() {
            self.evidence = span.evidence;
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
        };
        self.usual_rate = self.reliable_rate().map(|rate| rate.max(self.usual_rate.unwrap_or(rate)));
    }

    fn reliable_rate(&self) -> Option<f64> {
        self.evidence.rate().filter(|_| self.evidence.finished >= ITEMS_FOR_A_VERDICT)
    }
}

impl Evidence {
    fn of_rate(rate: f64) -> Self {
        let finished = 2.0 * ITEMS_FOR_A_VERDICT;
        Self { finished, busy_pod_seconds: finished / rate }
    }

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
        self.held_item_seconds += step.counts.held() as f64 * seconds;
    }

    fn is_mostly_uncounted(&self) -> bool {
        self.uncounted_seconds > self.seconds / 4.0
    }

    /// Every pod had work throughout.
    fn is_saturated(&self) -> bool {
        self.backlog_seconds >= 0.8 * self.seconds && !self.is_mostly_uncounted()
    }

    fn throughput(&self) -> Throughput {
        Throughput { finished: self.evidence.finished.max(0.0), seconds: self.seconds, pod_seconds: self.pod_seconds }
    }
}
