//! Starts and stops poll loops as signals and brokers come and go.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use queuewake_core::{Hint, SourceId};
use tokio::sync::{broadcast, watch};
use tokio::task::{AbortHandle, JoinSet};

use super::client::Client;
use super::poll_loop::{PollPlan, Sink, poll};
use super::secrets::{RetryTurns, keep_settings_current};
use crate::api::{Connection, Now, Source};
use crate::store::{PollTarget, ReadOutcome, SharedStore};

/// Planning looks at every signal, so a burst of changes is planned in a few steps, not one each.
const REPLAN_GAP: Duration = Duration::from_millis(50);

/// Under load, each sync of an HPA still finds a new reading.
const LONGEST_STRETCH: Duration = Duration::from_secs(15);

/// QueueBrokers share a loop, and so its connections, only when all of this is equal.
#[derive(Clone, PartialEq)]
struct LoopKey {
    connection: Connection,
    poll_interval: Duration,
}

struct Pool {
    store: SharedStore,
    client: kube::Client,
    tasks: JoinSet<()>,
    retry_turns: RetryTurns,
    /// A loop ends when its sender is dropped.
    loops: Vec<(LoopKey, watch::Sender<PollPlan<Source>>)>,
    /// By the broker's uid and generation.
    settings_tasks: HashMap<(String, i64), AbortHandle>,
}

/// Keeps every signal read. It never returns.
pub async fn run(store: SharedStore, client: kube::Client) {
    let work = store.lock().work_queues();
    let mut pool = Pool {
        store,
        client,
        tasks: JoinSet::new(),
        retry_turns: RetryTurns::default(),
        loops: Vec::new(),
        settings_tasks: HashMap::new(),
    };
    loop {
        tokio::select! {
            () = work.replan.notified() => {}
            Some(ended) = pool.tasks.join_next() => match ended.map_err(|error| error.try_into_panic()) {
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                _ => continue,
            },
        }
        if pool.store.lock().is_synced() {
            pool.update_settings_tasks();
            pool.update_loops();
            tokio::time::sleep(REPLAN_GAP).await;
        }
    }
}

impl Pool {
    fn update_settings_tasks(&mut self) {
        let mut outdated = std::mem::take(&mut self.settings_tasks);
        for (key, broker) in self.store.lock().brokers() {
            let Some(spec) = &broker.spec else { continue };
            let version = (broker.uid.clone(), broker.generation);
            let task = outdated.remove(&version).unwrap_or_else(|| {
                let (refresh, turns) = (broker.refresh_settings.clone(), self.retry_turns.clone());
                let task = keep_settings_current(
                    self.store.clone(),
                    self.client.clone(),
                    key.clone(),
                    spec.clone(),
                    refresh,
                    turns,
                );
                self.tasks.spawn(task)
            });
            self.settings_tasks.insert(version, task);
        }
        outdated.values().for_each(AbortHandle::abort);
    }

    fn update_loops(&mut self) {
        let targets = self.store.lock().plan_polls(Instant::now());
        let mut outdated = std::mem::take(&mut self.loops);
        for (key, plan) in group(targets) {
            let sender = match outdated.iter().position(|(known, _)| *known == key) {
                Some(index) => {
                    let (_, sender) = outdated.swap_remove(index);
                    sender.send_replace(plan);
                    sender
                }
                None => {
                    let (sender, receiver) = watch::channel(plan);
                    self.tasks.spawn(poll(Client::new(key.connection.clone()), receiver, self.store.clone()));
                    sender
                }
            };
            self.loops.push((key, sender));
        }
    }
}

/// One plan for each distinct broker.
fn group(targets: Vec<PollTarget>) -> Vec<(LoopKey, PollPlan<Source>)> {
    let mut plans: Vec<(LoopKey, PollPlan<Source>)> = Vec::new();
    for PollTarget { connection, poll_interval, max_sample_age, queries } in targets {
        let key = LoopKey { connection, poll_interval };
        // Poll often enough that no signal goes stale between two good reads.
        let interval = poll_interval.min(max_sample_age / 2);
        let longest_interval = LONGEST_STRETCH.min(max_sample_age / 4);
        match plans.iter_mut().find(|(known, _)| *known == key) {
            Some((_, shared)) => {
                shared.interval = shared.interval.min(interval);
                shared.longest_interval = shared.longest_interval.min(longest_interval);
                shared.queries.extend(queries);
            }
            None => plans.push((key, PollPlan { interval, longest_interval, queries })),
        }
    }
    plans
}

impl Sink for SharedStore {
    fn outcomes(&self, outcomes: Vec<ReadOutcome>) {
        let mut store = self.lock();
        let now = Now::read();
        for outcome in outcomes {
            store.record(outcome, now);
        }
    }

    fn hint(&self, hint: Hint) -> bool {
        self.lock().saw_hint(hint, Instant::now())
    }

    fn requests(&self) -> broadcast::Receiver<SourceId> {
        self.lock().work_queues().reads.subscribe()
    }
}
