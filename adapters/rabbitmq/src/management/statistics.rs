//! Fetches consumers, counters and head timestamps in the background. No read waits for them or fails with them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::client::{MAX_SINGLE_READS, Reply, RequestKind, Requester, has_own_url};
use super::rows::{RequestTime, STATISTICS_QUERY, StatisticsRow};
use crate::queue::{NextFetch, Statistics, TrackedQueue};

/// The broker renews its statistics this often.
const INTERVAL: Duration = Duration::from_secs(5);

/// A queue has no estimated age until its first statistics come, so those are asked for sooner.
const FIRST_INTERVAL: Duration = Duration::from_millis(500);

/// The wait for a fetch adds to the error of a moving backlog's age.
const BACKLOG_INTERVAL: Duration = Duration::from_secs(1);

/// The wait after a fetch is at least this many times as long as the fetch, which spares a large or busy broker.
const PAUSE_FACTOR: u32 = 20;

/// The upper limit of that wait.
const MAX_INTERVAL: Duration = Duration::from_secs(30);

/// For each request. One for a whole fetch would leave out the queues that come late in it.
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);

/// A fetch that has got nothing for this long ends, so that the statistics it cannot renew expire.
const MAX_SILENCE: Duration = Duration::from_secs(30);

/// A list with statistics costs the broker a quarter of a millisecond for each queue, which holds up the counts.
const MAX_LISTED: usize = 2000;

/// Where there is no list, this many queues can still be asked one by one in some seconds.
const MAX_UNLISTED: usize = 500;

/// Dropping it ends the fetches. A queue is in one fetch at a time, which bounds their number.
#[derive(Default)]
pub(super) struct StatisticsRefresher(Mutex<JoinSet<()>>);

impl StatisticsRefresher {
    pub fn refresh<'q>(&self, requester: &Requester, queues: impl ExactSizeIterator<Item = &'q Arc<TrackedQueue>>) {
        let now = Instant::now();
        let may_list = requester.vhost_size().is_some_and(|size| size <= MAX_LISTED);
        // Until the vhost's size is known, a list may yet do for all.
        let most = if requester.vhost_size().is_some() { MAX_UNLISTED } else { MAX_SINGLE_READS };
        let only_in_use = !may_list && queues.len() > most;
        let due: Vec<_> = queues.filter(|queue| claim(queue, only_in_use, now)).cloned().collect();
        let mut tasks = self.0.lock();
        while tasks.try_join_next().is_some() {}
        if !due.is_empty() {
            tasks.spawn(refresh(requester.clone(), due, may_list));
        }
    }
}

/// Marks the queue's statistics as being fetched, if they are due.
fn claim(queue: &TrackedQueue, only_in_use: bool, now: Instant) -> bool {
    let mut state = queue.state.lock();
    if only_in_use && !state.is_in_use() {
        state.go_without_statistics();
        return false;
    }
    let due = match state.statistics_fetch {
        NextFetch::Now => true,
        NextFetch::Fetching(_) => false,
        NextFetch::At(time) => time <= now,
    };
    if due {
        state.statistics_fetch = NextFetch::Fetching(now);
    }
    due
}

async fn refresh(requester: Requester, queues: Vec<Arc<TrackedQueue>>, may_list: bool) {
    let began = Instant::now();
    let by_list = may_list && (queues.len() > MAX_SINGLE_READS || !queues.iter().all(|queue| has_own_url(&queue.name)));
    if by_list {
        from_list(&requester, &queues).await;
    } else {
        one_by_one(&requester, &queues).await;
    }

    let now = Instant::now();
    let rest = ((now - began) * PAUSE_FACTOR).min(MAX_INTERVAL);
    for queue in &queues {
        let mut state = queue.state.lock();
        let is_cheap = queues.len() <= MAX_SINGLE_READS && !by_list;
        let wait = if is_cheap && state.awaits_statistics(now) {
            FIRST_INTERVAL
        } else if is_cheap && state.awaits_a_consumer() {
            INTERVAL
        } else if is_cheap && state.has_moving_backlog() {
            BACKLOG_INTERVAL.max(rest)
        } else {
            INTERVAL.max(rest)
        };
        state.end_fetch(now, now + wait);
    }
}

async fn from_list(requester: &Requester, queues: &[Arc<TrackedQueue>]) {
    let Some((rows, clocks)) = get::<Vec<StatisticsRow>>(requester, &["queues", requester.vhost()]).await else {
        return;
    };
    let rows: HashMap<_, _> = rows.iter().map(|row| (row.name.as_str(), row)).collect();
    for queue in queues {
        note(queue, rows.get(queue.name.as_str()).and_then(|row| row.statistics(clocks)));
    }
}

async fn one_by_one(requester: &Requester, queues: &[Arc<TrackedQueue>]) {
    let mut answered = Instant::now();
    for queue in queues.iter().filter(|queue| has_own_url(&queue.name)) {
        if let Some((row, clocks)) = get::<StatisticsRow>(requester, &["queues", requester.vhost(), &queue.name]).await
        {
            answered = Instant::now();
            if row.name == queue.name {
                note(queue, row.statistics(clocks));
            }
        } else if answered.elapsed() >= MAX_SILENCE {
            return;
        }
    }
}

fn note(queue: &TrackedQueue, statistics: Option<Statistics>) {
    if let Some(statistics) = statistics {
        queue.state.lock().note_statistics(statistics);
    }
}

async fn get<T: DeserializeOwned>(requester: &Requester, segments: &[&str]) -> Option<(T, RequestTime)> {
    let asked = Instant::now();
    let ours = Timestamp::now();
    let reply = timeout(REQUEST_DEADLINE, requester.get(RequestKind::Statistics, segments, STATISTICS_QUERY)).await;
    let Ok(Ok(Reply::Found { body, date })) = reply else { return None };
    // The `Date` header is the time of the answer, so go back to that of the request.
    let brokers = date.and_then(|date| date.checked_sub(asked.elapsed()).ok());
    Some((body, RequestTime { asked, ours, brokers }))
}
