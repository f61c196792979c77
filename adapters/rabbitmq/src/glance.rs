//! Frequent, cheap looks at the ready counts of urgent queues, which yield hints.
//!
//! `plan` chooses the reads and their interval, and `sight` decides what a count means to a source. Every request runs
//! by itself, so a round waits for none of the round before. Failures are left for the ordinary read to report.

mod plan;
mod sight;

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
use self::plan::{Plan, Read, USELESS, Ways};
pub(crate) use self::sight::{Glimpse, Sight};
use crate::amqp::Amqp;
use crate::management::Management;
use crate::queue::{Counts, Kind, Live};
use crate::registry::{Queue, Registry};
use crate::settings::WakePoll;

/// A stretched interval is planned anew this often, since fewer queues may be urgent by then.
const REPLAN: Duration = Duration::from_secs(1);

/// A vhost that was too large to list may have shrunk after this long.
const VHOST_SIZE_LIFE: Duration = Duration::from_secs(300);

/// The longest rest of a way that fails. Each refused declare is a line in the broker's log.
const LONGEST_REST: Duration = Duration::from_secs(30);

pub(crate) struct Glancer<'a> {
    settings: WakePoll,
    management: Option<&'a Management>,
    amqp: Option<&'a Amqp>,
    registry: &'a Mutex<Registry>,
    watches: HashMap<String, Watch>,
    list: Way,
    vhost_size: Option<(Instant, usize)>,
    /// When the last round was due, which keeps the phase however late it began.
    last_round: Option<Instant>,
    next_plan: Instant,
    running: FuturesUnordered<BoxFuture<'a, (Instant, Outcome)>>,
    hints: VecDeque<Hint>,
}

/// One urgent queue.
struct Watch {
    queue: Arc<Queue>,
    /// The urgent sources that name it, each with its place among that source's queues.
    sources: Vec<(SourceId, usize)>,
    declare: Way,
    single: Way,
}

enum Outcome {
    Declared(Arc<Queue>, Result<Option<Live>, ReadError>),
    Single(Arc<Queue>, Option<Counts>),
    Listed(Option<Vec<(String, Option<Counts>)>>),
}

/// One way to ask: it has one request at a time, and rests after failures.
struct Way {
    busy: bool,
    backoff: Backoff,
    rests_until: Option<Instant>,
}

impl Way {
    fn new() -> Self {
        Self { busy: false, backoff: Backoff::new(Duration::from_millis(500), LONGEST_REST), rests_until: None }
    }

    fn is_rested(&self, now: Instant) -> bool {
        self.rests_until.is_none_or(|until| until <= now)
    }

    /// Says whether a request may set out.
    fn begin(&mut self) -> bool {
        !std::mem::replace(&mut self.busy, true)
    }

    fn end(&mut self, succeeded: bool) {
        self.busy = false;
        if succeeded {
            self.backoff.reset();
        } else {
            self.rests_until = Some(Instant::now() + self.backoff.fail());
        }
    }
}

impl<'a> Glancer<'a> {
    pub fn hints(
        settings: WakePoll,
        management: Option<&'a Management>,
        amqp: Option<&'a Amqp>,
        registry: &'a Mutex<Registry>,
    ) -> BoxStream<'a, Hint> {
        if settings.budget_percent == 0 {
            return futures::stream::pending().boxed();
        }
        let glancer = Self {
            settings,
            management,
            amqp,
            registry,
            watches: HashMap::new(),
            list: Way::new(),
            vhost_size: None,
            last_round: None,
            next_plan: Instant::now(),
            running: FuturesUnordered::new(),
            hints: VecDeque::new(),
        };
        futures::stream::unfold(glancer, |mut glancer| async { Some((glancer.next().await, glancer)) }).boxed()
    }

    async fn next(&mut self) -> Hint {
        loop {
            if let Some(hint) = self.hints.pop_front() {
                return hint;
            }
            tokio::select! {
                // Answers come first, so that one that has arrived is not taken for overdue.
                biased;
                Some((asked, outcome)) = self.running.next() => self.finish(asked, outcome),
                () = sleep_until(self.next_plan) => self.tick(Instant::now()),
            }
        }
    }

    fn tick(&mut self, now: Instant) {
        self.find_urgent();
        let ways: Vec<_> = self.watches.values().map(|watch| self.ways(watch, now)).collect();
        let known_size = self.vhost_size.filter(|(learnt, _)| now - *learnt < VHOST_SIZE_LIFE);
        // The first list shows the size. One that is still out may be held up by a stuck queue, so do without it.
        let vhost_size = known_size.map_or(ways.len(), |(_, size)| size);
        let plan = Plan::new(&ways, (!self.list.busy && self.list.is_rested(now)).then_some(vhost_size), self.settings);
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
        self.next_plan = due.min(now + REPLAN);
    }

    fn find_urgent(&mut self) {
        self.watches.values_mut().for_each(|watch| watch.sources.clear());
        for (id, place, queue) in self.registry.lock().urgent() {
            match self.watches.get_mut(&queue.name) {
                Some(watch) if Arc::ptr_eq(&watch.queue, queue) => watch.sources.push((id, place)),
                _ => {
                    let (declare, single) = (Way::new(), Way::new());
                    let watch = Watch { queue: Arc::clone(queue), sources: vec![(id, place)], declare, single };
                    self.watches.insert(queue.name.clone(), watch);
                }
            }
        }
        self.watches.retain(|_, watch| !watch.sources.is_empty());
    }

    fn ways(&self, watch: &Watch, now: Instant) -> Ways {
        let memory = watch.queue.memory.lock();
        let harmless = self.management.is_none() || memory.declare_renews_no_lease(now.into_std());
        let list = memory.kind == Some(Kind::Classic);
        Ways {
            declare: self.amqp.is_some() && harmless && watch.declare.is_rested(now),
            single: list && watch.single.is_rested(now),
            list,
        }
    }

    fn start_round(&mut self, plan: &Plan, now: Instant) {
        // A long round queues for its channels.
        let deadline = now + READ_DEADLINE.max(plan.interval);
        let start = |outcome: BoxFuture<'a, Outcome>| self.running.push(outcome.map(move |it| (now, it)).boxed());
        // A list this costly is not worth making while the polls make one more often.
        let polls_list = plan.interval > USELESS && self.management.is_some_and(|api| api.listed_within(plan.interval));
        for (watch, read) in self.watches.values_mut().zip(&plan.reads) {
            let queue = Arc::clone(&watch.queue);
            match (read, self.amqp, self.management) {
                (Some(Read::Declare), Some(amqp), _) if watch.declare.begin() => start(Box::pin(async move {
                    let live = amqp.glance(&queue, deadline).await;
                    Outcome::Declared(queue, live)
                })),
                (Some(Read::Single), _, Some(api)) if watch.single.begin() => start(Box::pin(async move {
                    let counts = timeout_at(deadline, api.glance(&queue.name)).await.ok().flatten();
                    Outcome::Single(queue, counts)
                })),
                (Some(Read::List), _, Some(api)) if !polls_list && self.list.begin() => start(Box::pin(async move {
                    Outcome::Listed(timeout_at(deadline, api.glance_at_all()).await.ok().flatten())
                })),
                _ => {}
            }
        }
    }

    fn finish(&mut self, asked: Instant, outcome: Outcome) {
        let asked = asked.into_std();
        // Only a classic queue's totals are live.
        let of_totals = |counts: Option<Counts>| {
            let counts = counts.filter(|counts| counts.kind == Kind::Classic)?;
            Some(Glimpse { asked, ready: counts.ready, attended: counts.unacked > 0 })
        };
        match outcome {
            Outcome::Declared(queue, live) => {
                let Some(watch) = self.watches.get_mut(&queue.name) else { return };
                watch.declare.end(live.is_ok());
                let Ok(live) = live else { return };
                queue.memory.lock().note_glance(live);
                let glimpse = live.map(|live| Glimpse { asked, ready: live.ready, attended: live.consumers > 0 });
                self.note(&queue.name, glimpse);
            }
            Outcome::Single(queue, counts) => {
                let Some(watch) = self.watches.get_mut(&queue.name) else { return };
                let glimpse = of_totals(counts);
                watch.single.end(glimpse.is_some());
                if glimpse.is_some() {
                    self.note(&queue.name, glimpse);
                }
            }
            Outcome::Listed(rows) => {
                self.list.end(rows.is_some());
                let Some(rows) = rows else { return };
                self.vhost_size = Some((Instant::now(), rows.len()));
                for (name, counts) in rows {
                    if let glimpse @ Some(_) = of_totals(counts) {
                        self.note(&name, glimpse);
                    }
                }
            }
        }
    }

    /// `None` is a queue that has gone.
    fn note(&mut self, name: &str, glimpse: Option<Glimpse>) {
        let Some(watch) = self.watches.get(name) else { return };
        let mut registry = self.registry.lock();
        for &(id, place) in &watch.sources {
            let Some(traffic) = registry.sight_at(id, place, name).and_then(|sight| sight.glance(place, glimpse))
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
