//! The poll loop of one broker.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use futures::stream::SelectAll;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use queuewake_core::{Broker, Hint, Query, SourceId};
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep_until};

use super::client::read;
use super::pace::{Cost, Pace};
use super::schedule::Schedule;
use crate::store::ReadOutcome;

/// Answers are stored this many at a time, so that a request never waits long for the lock.
const BATCH: usize = 64;

/// What one loop reads, and how often.
pub struct PollPlan<S> {
    pub interval: Duration,
    /// How far the interval may be stretched under load.
    pub longest_interval: Duration,
    pub queries: Vec<Query<S>>,
}

/// Where a loop reports.
pub trait Sink {
    fn outcomes(&self, outcomes: Vec<ReadOutcome>);
    /// Says whether the source should be read now.
    fn hint(&self, hint: Hint) -> bool;
    /// The sources, of any broker, that should be read in full before their next poll.
    fn requests(&self) -> broadcast::Receiver<SourceId>;
}

/// Polls until the plan's sender is dropped.
pub async fn poll<B: Broker>(broker: B, plan: watch::Receiver<PollPlan<B::Source>>, sink: impl Sink) {
    let own_time = Mutex::new(Duration::ZERO);
    let mut polling = pin!(poll_at_pace(broker, plan, sink, &own_time));
    poll_fn(|context| {
        let began = Instant::now();
        let progress = polling.as_mut().poll(context);
        *own_time.lock() += began.elapsed();
        progress
    })
    .await;
}

/// `own_time` is how long this future has run since that was last taken.
async fn poll_at_pace<B: Broker>(
    broker: B,
    mut plan: watch::Receiver<PollPlan<B::Source>>,
    sink: impl Sink,
    own_time: &Mutex<Duration>,
) {
    let mut schedule = Schedule::default();
    let mut pace = Pace::default();
    // The interval, while it is longer than planned.
    let mut stretched = Duration::ZERO;
    let mut reads = SelectAll::new();
    let mut hints = broker.hints();
    let mut requests = sink.requests();
    // The first read is at once. The next comes at a random phase, so that many brokers do not poll in step.
    let mut next_poll = Instant::now() + plan.borrow().interval.mul_f64(fastrand::f64());
    plan.mark_changed();
    loop {
        let wake_at = schedule.next_extra().map_or(next_poll, |extra| extra.min(next_poll));
        let mut polled = Vec::new();
        tokio::select! {
            changed = plan.changed() => {
                if changed.is_err() {
                    return;
                }
                let plan = plan.borrow_and_update();
                schedule.replace(&plan.queries, Instant::now()).into_iter().for_each(|gone| broker.forget(gone));
                next_poll = next_poll.min(Instant::now() + plan.interval.max(stretched));
            }
            Some(hint) = hints.next() => {
                let more = std::iter::from_fn(|| hints.next().now_or_never().flatten()).take(BATCH - 1);
                let now = Instant::now();
                for hint in std::iter::once(hint).chain(more) {
                    if sink.hint(hint) {
                        schedule.hint(hint.id, now);
                    }
                }
            }
            Ok(id) = requests.recv() => schedule.read_by(id, Instant::now()),
            Some(first) = reads.next() => {
                let ready = std::iter::from_fn(|| reads.next().now_or_never().flatten()).take(BATCH - 1);
                let now = Instant::now();
                let mut outcomes = Vec::new();
                for outcome in std::iter::once::<ReadOutcome>(first).chain(ready) {
                    if !schedule.contains(outcome.id) {
                        broker.forget(outcome.id);
                    }
                    outcomes.extend(schedule.finish(ReadOutcome { interval: stretched, ..outcome }, now));
                }
                sink.outcomes(outcomes);
                // Answers that are ready never wait, so a large poll would keep this thread from every request.
                tokio::task::yield_now().await;
            }
            () = sleep_until(wake_at) => {
                let now = Instant::now();
                if now >= next_poll {
                    let PollPlan { interval, longest_interval, .. } = *plan.borrow();
                    if broker.reads_in_bulk() && schedule.is_overrunning(now) {
                        next_poll = now + interval;
                    } else {
                        let wait = schedule.take_mean_wait().filter(|_| broker.reads_in_bulk()).unwrap_or_default();
                        let cost = Cost { own: std::mem::take(&mut *own_time.lock()), broker: wait };
                        let next = pace.next_interval(cost, interval, longest_interval);
                        stretched = if next > interval { next } else { Duration::ZERO };
                        schedule.slow_hints(next.div_duration_f64(interval));
                        next_poll = (next_poll + next).max(now);
                        polled = schedule.start_all(now);
                    }
                }
            }
        }
        // A wake may be waiting for an extra read, so it does not go in the poll's batch.
        for queries in [schedule.start_extras(Instant::now()), polled] {
            if !queries.is_empty() {
                reads.push(read(&broker, queries));
            }
        }
    }
}

#[cfg(test)]
mod tests;
