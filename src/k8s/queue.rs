//! A queue of objects to look at. It holds each key once, so it is never longer than there are objects.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use queuewake_core::Backoff;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::api::Key;
use crate::instruments::reconcile_time;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// The queues that have been run, by name.
static QUEUES: Mutex<BTreeMap<&str, Weak<Mutex<QueueState>>>> = Mutex::new(BTreeMap::new());

/// The work failed and should be done again later.
#[derive(Debug)]
pub struct Retry;

#[derive(Debug)]
pub struct WorkQueue {
    name: &'static str,
    state: Arc<Mutex<QueueState>>,
    added: Notify,
}

#[derive(Debug, Default)]
struct QueueState {
    order: VecDeque<Key>,
    /// Each with the time since which its work is due.
    dirty: HashMap<Key, Instant>,
    /// Being worked on, or waiting out a backoff. Such a key joins `order` only when that ends.
    processing: HashMap<Key, Option<Instant>>,
    backing_off: usize,
}

/// How far behind a queue is.
#[derive(Debug, PartialEq, Eq)]
pub struct QueueStats {
    pub depth: usize,
    pub retrying: usize,
    /// Of the work that waits, runs or has failed, from when it was first asked for.
    pub oldest: Duration,
}

pub fn queue_stats() -> Vec<(&'static str, QueueStats)> {
    QUEUES.lock().iter().filter_map(|(name, state)| Some((*name, state.upgrade()?.lock().stats()))).collect()
}

impl QueueState {
    fn stats(&self) -> QueueStats {
        let oldest = self.dirty.values().chain(self.processing.values().flatten()).min();
        QueueStats {
            depth: self.order.len(),
            retrying: self.backing_off,
            oldest: oldest.map_or(Duration::ZERO, Instant::elapsed),
        }
    }
}

impl Default for WorkQueue {
    fn default() -> Self {
        Self::named("other")
    }
}

impl WorkQueue {
    /// The name is the `queue` label of its metrics.
    pub fn named(name: &'static str) -> Self {
        Self { name, state: Arc::default(), added: Notify::new() }
    }

    pub fn add(&self, key: &Key) {
        let mut state = self.state.lock();
        if !state.dirty.contains_key(key) {
            state.dirty.insert(key.clone(), Instant::now());
            if !state.processing.contains_key(key) {
                state.order.push_back(key.clone());
                self.added.notify_one();
            }
        }
    }

    /// Keeps a key that is being worked on out of the oldest age: it will be retried, but nothing is overdue.
    pub fn exclude_from_age(&self, key: &Key) {
        if let Some(due_since) = self.state.lock().processing.get_mut(key) {
            *due_since = None;
        }
    }

    /// Works on up to `concurrency` keys at a time, for ever. No key is worked on twice at once.
    pub async fn run<F>(&self, concurrency: usize, work: impl Fn(Key) -> F)
    where
        F: Future<Output = Result<(), Retry>>,
    {
        QUEUES.lock().insert(self.name, Arc::downgrade(&self.state));
        let took = &reconcile_time(self.name);
        let mut running = FuturesUnordered::new();
        let mut backing_off = FuturesUnordered::new();
        let mut backoffs = HashMap::<Key, Backoff>::new();
        loop {
            while running.len() < concurrency
                && let Some(key) = self.take()
            {
                let began = Instant::now();
                let work = work(key.clone());
                running.push(async move {
                    let outcome = work.await;
                    took.observe(began.elapsed().as_secs_f64());
                    (key, outcome)
                });
            }
            self.state.lock().backing_off = backing_off.len();
            tokio::select! {
                () = self.added.notified() => {}
                Some(key) = backing_off.next() => self.release(key, true),
                Some((key, outcome)) = running.next() => match outcome {
                    Ok(()) => {
                        backoffs.remove(&key);
                        self.release(key, false);
                    }
                    Err(Retry) => {
                        let wait = backoffs.entry(key.clone()).or_insert(Backoff::up_to(LONGEST_BACKOFF)).fail();
                        backing_off.push(async move {
                            tokio::time::sleep(wait).await;
                            key
                        });
                    }
                },
            }
        }
    }

    fn take(&self) -> Option<Key> {
        let mut state = self.state.lock();
        let key = state.order.pop_front()?;
        let since = state.dirty.remove(&key);
        state.processing.insert(key.clone(), since);
        Some(key)
    }

    fn release(&self, key: Key, again: bool) {
        let mut state = self.state.lock();
        let since = state.processing.remove(&key).flatten();
        if again {
            state.dirty.insert(key.clone(), since.unwrap_or_else(Instant::now));
        }
        if state.dirty.contains_key(&key) {
            state.order.push_back(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_key_runs_once_for_many_adds_again_if_added_meanwhile_and_a_failing_one_blocks_no_other() {
        let (queue, runs) = (WorkQueue::named("test"), Mutex::new(Vec::new()));
        let [busy, failing, plain] = ["busy", "failing", "plain"].map(|name| Key::new("shop", name));
        [&failing, &busy, &plain, &plain].into_iter().for_each(|key| queue.add(key));
        let count = |name: &str| runs.lock().iter().filter(|run: &&String| *run == name).count();
        let work = async |key: Key| {
            runs.lock().push(key.name.clone());
            if key == busy && count("busy") == 1 {
                queue.add(&busy);
            }
            if key == failing { Err(Retry) } else { Ok(()) }
        };
        let _ = tokio::time::timeout(Duration::from_secs(60), queue.run(1, work)).await;
        assert_eq!((count("plain"), count("busy")), (1, 2));
        assert!((8..=25).contains(&count("failing")), "backs off: {}", count("failing"));
    }

    #[tokio::test(start_paused = true)]
    async fn the_oldest_age_runs_through_retries_until_the_work_is_done_or_excluded() {
        let (queue, stage) = (WorkQueue::named("aging"), Mutex::new("failing"));
        let work = async |key: Key| match *stage.lock() {
            "failing" => Err(Retry),
            "excluded" => {
                queue.exclude_from_age(&key);
                Err(Retry)
            }
            _ => Ok(()),
        };
        let after_a_minute = async |next| {
            *stage.lock() = next;
            tokio::time::sleep(Duration::from_secs(60)).await;
            let (_, stats) = queue_stats().into_iter().find(|(name, _)| *name == "aging").unwrap();
            (stats.depth + stats.retrying, stats.oldest.as_secs())
        };
        let story = async {
            ["a", "b"].into_iter().for_each(|name| queue.add(&Key::new("shop", name)));
            assert_eq!(queue.state.lock().stats(), QueueStats { depth: 2, retrying: 0, oldest: Duration::ZERO });
            assert_eq!(after_a_minute("failing").await, (2, 60));
            assert_eq!(after_a_minute("excluded").await, (2, 0));
            assert_eq!(after_a_minute("done").await, (0, 0));
        };
        tokio::select! {
            biased;
            () = queue.run(1, work) => {}
            () = story => {}
        }
    }
}
