//! Polls the ready counts of urgent queues many times a second, and yields a hint when one changes.
//!
//! `plan` chooses each queue's poll method and the interval. Every request runs by itself, so a round never waits for
//! the one before. Failures are left for the ordinary read to report.

mod plan;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use queuewake_core::{Backoff, Hint, READ_DEADLINE, ReadError, SourceId};
use tokio::time::{Instant, sleep_until, timeout_at};

pub(crate) use self::plan::stretch_warning;
use self::plan::{AvailableMethods, MAX_USEFUL_INTERVAL, PollMethod, PollPlan};
use crate::amqp::Amqp;
use crate::last_counts::ReadyCount;
use crate::management::Management;
use crate::queue::{DeclareCounts, QueueTotals, QueueType, TrackedQueue};
use crate::registry::Registry;
use crate::settings::WakePoll;

/// A stretched interval is planned anew this often, since fewer queues may be urgent by then.
const REPLAN_INTERVAL: Duration = Duration::from_secs(1);

/// A vhost that was too large to list may have shrunk after this long.
const VHOST_SIZE_TTL: Duration = Duration::from_secs(300);

/// The longest backoff of a poll method that fails. Each refused declare is a line in the broker's log.
const MAX_BACKOFF: Duration = Duration::from_secs(30);

pub(crate) struct FastPoller<'a> {
    settings: WakePoll,
    management: Option<&'a Management>,
    amqp: Option<&'a Amqp>,
    registry: &'a Mutex<Registry>,
    queues: HashMap<String, PolledQueue>,
    list: MethodState,
    /// When the vhost was last listed, and how many queues it had.
    vhost_size: Option<(Instant, usize)>,
    /// When the last round was due. Counting from that keeps rounds evenly spaced when one starts late.
    last_round: Option<Instant>,
    next_plan: Instant,
    running: FuturesUnordered<BoxFuture<'a, (Instant, PollResult)>>,
    hints: VecDeque<Hint>,
}

/// One urgent queue.
struct PolledQueue {
    queue: Arc<TrackedQueue>,
    /// The urgent sources that name it, each with its place among that source's queues.
    sources: Vec<(SourceId, usize)>,
    declare: MethodState,
    single: MethodState,
}

enum PollResult {
    Declared(Arc<TrackedQueue>, Result<Option<DeclareCounts>, ReadError>),
    Single(Arc<TrackedQueue>, Option<QueueTotals>),
    Listed(Option<Vec<(String, Option<QueueTotals>)>>),
}

/// The state of one poll method. It has one request at a time, and backs off after failures.
struct MethodState {
    busy: bool,
    backoff: Backoff,
    retry_at: Option<Instant>,
}

impl MethodState {
    fn new() -> Self {
        Self { busy: false, backoff: Backoff::new(Duration::from_millis(500), MAX_BACKOFF), retry_at: None }
    }

    fn is_available(&self, now: Instant) -> bool {
        self.retry_at.is_none_or(|until| until <= now)
    }

    fn end(&mut self, succeeded: bool) {
        self.busy = false;
        if succeeded {
            self.backoff.reset();
        } else {
            self.retry_at = Some(Instant::now() + self.backoff.fail());
        }
    }
}

impl<'a> FastPoller<'a> {
    pub fn hints(
        settings: WakePoll,
        management: Option<&'a Management>,
        amqp: Option<&'a Amqp>,
        registry: &'a Mutex<Registry>,
    ) -> BoxStream<'a, Hint> {
        if settings.budget_percent == 0 {
            return futures::stream::pending().boxed();
        }
        let poller = Self {
            settings,
            management,
            amqp,
            registry,
            queues: HashMap::new(),
            list: MethodState::new(),
            vhost_size: None,
            last_round: None,
            next_plan: Instant::now(),
            running: FuturesUnordered::new(),
            hints: VecDeque::new(),
        };
        futures::stream::unfold(poller, |mut poller| async { Some((poller.next().await, poller)) }).boxed()
    }

    async fn next(&mut self) -> Hint {
        loop {
            if let Some(hint) = self.hints.pop_front() {
                return hint;
            }
            tokio::select! {
                // Answers come first, so that one that has arrived is not taken for overdue.
                biased;
                Some((asked, result)) = self.running.next() => self.finish(asked, result),
                () = sleep_until(self.next_plan) => self.tick(Instant::now()),
            }
        }
    }

    fn tick(&mut self, now: Instant) {
        self.find_urgent();
        let available: Vec<_> = self.queues.values().map(|polled| self.available(polled, now)).collect();
        let known_size = self.vhost_size.filter(|(learnt, _)| now - *learnt < VHOST_SIZE_TTL);
        // Until the first list shows the size, assume that the vhost has only the urgent queues.
        let vhost_size = known_size.map_or(available.len(), |(_, size)| size);
        // A list that is still under way may be held up by a stuck queue, so plan without it.
        let can_list = !self.list.busy && self.list.is_available(now);
        let plan = PollPlan::new(&available, can_list.then_some(vhost_size), self.settings);
        if !self.list.busy {
            let mut registry = self.registry.lock();
            registry.stretched = plan.is_stretched(self.settings, registry.stretched);
        }

        let mut due = self.last_round.map_or(now, |last| last + plan.interval);
        if due <= now {
            let round = if now - due < plan.interval { due } else { now };
            self.last_round = Some(round);
            due = round + plan.interval;
            self.start_round(&plan, now);
        }
        self.next_plan = due.min(now + REPLAN_INTERVAL);
    }

    fn find_urgent(&mut self) {
        self.queues.values_mut().for_each(|polled| polled.sources.clear());
        for (id, index, queue) in self.registry.lock().urgent() {
            match self.queues.get_mut(&queue.name) {
                Some(polled) if Arc::ptr_eq(&polled.queue, queue) => polled.sources.push((id, index)),
                _ => {
                    let polled = PolledQueue {
                        queue: Arc::clone(queue),
                        sources: vec![(id, index)],
                        declare: MethodState::new(),
                        single: MethodState::new(),
                    };
                    self.queues.insert(queue.name.clone(), polled);
                }
            }
        }
        self.queues.retain(|_, polled| !polled.sources.is_empty());
    }

    fn available(&self, polled: &PolledQueue, now: Instant) -> AvailableMethods {
        let state = polled.queue.state.lock();
        let is_declare_harmless = self.management.is_none() || state.declare_is_harmless(now.into_std());
        let is_classic = state.kind == Some(QueueType::Classic);
        AvailableMethods {
            declare: self.amqp.is_some() && is_declare_harmless && polled.declare.is_available(now),
            single: is_classic && polled.single.is_available(now),
            list: is_classic,
        }
    }

    fn start_round(&mut self, plan: &PollPlan, now: Instant) {
        // In a long round, requests wait for a free channel.
        let deadline = now + READ_DEADLINE.max(plan.interval);
        let start = |result: BoxFuture<'a, PollResult>| self.running.push(result.map(move |it| (now, it)).boxed());
        // At such a long interval, skip the list if ordinary reads make one more often anyway.
        let skips_list =
            plan.interval > MAX_USEFUL_INTERVAL && self.management.is_some_and(|api| api.listed_within(plan.interval));
        for (polled, method) in self.queues.values_mut().zip(&plan.methods) {
            let queue = Arc::clone(&polled.queue);
            match (method, self.amqp, self.management) {
                (Some(PollMethod::Declare), Some(amqp), _) if !polled.declare.busy => {
                    polled.declare.busy = true;
                    start(Box::pin(async move {
                        let live = amqp.fast_poll(&queue, deadline).await;
                        PollResult::Declared(queue, live)
                    }));
                }
                (Some(PollMethod::Single), _, Some(api)) if !polled.single.busy => {
                    polled.single.busy = true;
                    start(Box::pin(async move {
                        let counts = timeout_at(deadline, api.fast_poll(&queue.name)).await.ok().flatten();
                        PollResult::Single(queue, counts)
                    }));
                }
                (Some(PollMethod::List), _, Some(api)) if !skips_list && !self.list.busy => {
                    self.list.busy = true;
                    start(Box::pin(async move {
                        PollResult::Listed(timeout_at(deadline, api.fast_poll_all()).await.ok().flatten())
                    }));
                }
                _ => {}
            }
        }
    }

    fn finish(&mut self, asked: Instant, result: PollResult) {
        let asked = asked.into_std();
        // Only a classic queue's totals are live.
        let of_totals = |counts: Option<QueueTotals>| {
            let counts = counts.filter(|counts| counts.kind == QueueType::Classic)?;
            Some(ReadyCount { asked, ready: counts.ready, has_worker: counts.unacked > 0 })
        };
        match result {
            PollResult::Declared(queue, live) => {
                let Some(polled) = self.queues.get_mut(&queue.name) else { return };
                polled.declare.end(live.is_ok());
                let Ok(live) = live else { return };
                queue.state.lock().note_fast_poll(live, asked);
                let polled_count =
                    live.map(|live| ReadyCount { asked, ready: live.ready, has_worker: live.consumers > 0 });
                self.note(&queue.name, polled_count);
            }
            PollResult::Single(queue, counts) => {
                let Some(polled) = self.queues.get_mut(&queue.name) else { return };
                let polled_count = of_totals(counts);
                polled.single.end(polled_count.is_some());
                if polled_count.is_some() {
                    self.note(&queue.name, polled_count);
                }
            }
            PollResult::Listed(rows) => {
                self.list.end(rows.is_some());
                let Some(rows) = rows else { return };
                self.vhost_size = Some((Instant::now(), rows.len()));
                for (name, counts) in rows {
                    if let Some(polled_count) = of_totals(counts) {
                        self.note(&name, Some(polled_count));
                    }
                }
            }
        }
    }

    /// Queues a hint for each source to which this count is a change. `None` is a queue that has gone.
    fn note(&mut self, name: &str, polled_count: Option<ReadyCount>) {
        let Some(polled) = self.queues.get(name) else { return };
        let mut registry = self.registry.lock();
        for &(id, index) in &polled.sources {
            let Some(traffic) = registry
                .last_counts_at(id, index, name)
                .and_then(|last_counts| last_counts.note_poll(index, polled_count))
            else {
                continue;
            };
            match self.hints.iter_mut().find(|hint| hint.id == id) {
                Some(hint) => hint.traffic |= traffic,
                None => self.hints.push_back(Hint { id, traffic }),
            }
        }
    }
}
