//! Fetches consumers, counters and head timestamps in the background. No read waits for them or fails with them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::client::{Lane, Reply, Visit};
use super::rows::{Clocks, STATISTICS_QUERY, StatisticsRow};
use super::{MOST_SINGLE_READS, has_own_url};
use crate::queue::{Due, Statistics};
use crate::registry::Queue;

/// The broker renews its statistics this often.
const INTERVAL: Duration = Duration::from_secs(5);

/// A queue has no estimated age until its first statistics come, so those are asked for sooner.
const FIRST_INTERVAL: Duration = Duration::from_millis(500);

/// The wait for a fetch adds to the error of a moving backlog's age.
const BACKLOG_INTERVAL: Duration = Duration::from_secs(1);

/// The wait after a fetch is at least this many times as long as the fetch, which spares a large or busy broker...
const REST_FACTOR: u32 = 20;

/// ...but never longer than this.
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);

/// For each request. One for a whole fetch would leave out the queues that come late in it.
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);

/// A fetch that has got nothing for this long ends, so that the statistics it cannot renew expire.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// A list with statistics costs the broker a quarter of a millisecond for each queue, which holds up the counts.
const MOST_LISTED: usize = 2000;

/// Where there is no list, this many queues can still be asked one by one in some seconds.
const MOST_UNLISTED: usize = 500;

/// Dropping it ends the fetches. A queue is in one fetch at a time, which bounds their number.
#[derive(Default)]
pub(super) struct Refresher(Mutex<JoinSet<()>>);

impl Refresher {
    pub fn refresh<'q>(&self, visit: &Visit, queues: impl ExactSizeIterator<Item = &'q Arc<Queue>>) {
        let now = Instant::now();
        let may_list = visit.vhost_size().is_some_and(|size| size <= MOST_LISTED);
        // Until the vhost's size is known, a list may yet do for all.
        let most = if visit.vhost_size().is_some() { MOST_UNLISTED } else { MOST_SINGLE_READS };
        let only_in_use = !may_list && queues.len() > most;
        let due: Vec<_> = queues.filter(|queue| claim(queue, only_in_use, now)).cloned().collect();
        let mut tasks = self.0.lock();
        while tasks.try_join_next().is_some() {}
        if !due.is_empty() {
            tasks.spawn(refresh(visit.clone(), due, may_list));
        }
    }
}

fn claim(queue: &Queue, only_in_use: bool, now: Instant) -> bool {
    let mut memory = queue.memory.lock();
    if only_in_use && !memory.is_in_use() {
        memory.go_without_statistics();
        return false;
    }
    let due = match memory.statistics_due {
        Due::Now => true,
        Due::Fetching(_) => false,
        Due::At(time) => time <= now,
    };
    if due {
        memory.statistics_due = Due::Fetching(now);
    }
    due
}

async fn refresh(visit: Visit, queues: Vec<Arc<Queue>>, may_list: bool) {
    let began = Instant::now();
    let by_list =
        may_list && (queues.len() > MOST_SINGLE_READS || !queues.iter().all(|queue| has_own_url(&queue.name)));
    if by_list {
        from_list(&visit, &queues).await;
    } else {
        one_by_one(&visit, &queues).await;
    }

    let now = Instant::now();
    let rest = ((now - began) * REST_FACTOR).min(LONGEST_INTERVAL);
    for queue in &queues {
        let mut memory = queue.memory.lock();
        let is_cheap = queues.len() <= MOST_SINGLE_READS && !by_list;
        let wait = if is_cheap && memory.awaits_statistics(now) {
            FIRST_INTERVAL
        } else if is_cheap && memory.awaits_a_consumer() {
            INTERVAL
        } else if is_cheap && memory.has_moving_backlog() {
            BACKLOG_INTERVAL.max(rest)
        } else {
            INTERVAL.max(rest)
        };
        memory.end_fetch(now, now + wait);
    }
}

async fn from_list(visit: &Visit, queues: &[Arc<Queue>]) {
    let Some((rows, clocks)) = get::<Vec<StatisticsRow>>(visit, &["queues", visit.vhost()]).await else { return };
    let rows: HashMap<_, _> = rows.iter().map(|row| (row.name.as_str(), row)).collect();
    for queue in queues {
        note(queue, rows.get(queue.name.as_str()).and_then(|row| row.statistics(clocks)));
    }
}

async fn one_by_one(visit: &Visit, queues: &[Arc<Queue>]) {
    let mut answered = Instant::now();
    for queue in queues.iter().filter(|queue| has_own_url(&queue.name)) {
        if let Some((row, clocks)) = get::<StatisticsRow>(visit, &["queues", visit.vhost(), &queue.name]).await {
            answered = Instant::now();
            note(queue, row.statistics(clocks).filter(|_| row.name == queue.name));
        } else if answered.elapsed() >= LONGEST_SILENCE {
            return;
        }
    }
}

fn note(queue: &Queue, statistics: Option<Statistics>) {
    if let Some(statistics) = statistics {
        queue.memory.lock().note_statistics(statistics);
    }
}

async fn get<T: DeserializeOwned>(visit: &Visit, segments: &[&str]) -> Option<(T, Clocks)> {
    let (asked, ours) = (Instant::now(), Timestamp::now());
    let reply = timeout(REQUEST_DEADLINE, visit.get(Lane::Statistics, segments, STATISTICS_QUERY)).await;
    let Ok(Ok(Reply::Found { body, date })) = reply else { return None };
    // The header tells the time of the answer.
    let brokers = date.and_then(|date| date.checked_sub(asked.elapsed()).ok());
    Some((body, Clocks { asked, ours, brokers }))
}
