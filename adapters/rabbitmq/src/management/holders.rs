//! Which addresses hold unacknowledged messages, and for how long they have acknowledged none. It is fetched in the
//! background, and only while something is in flight.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use queuewake_core::{Holder, Holders, QueueSample};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::client::{Reply, RequestKind, Requester};
use super::rows::{Field, Named};

/// The broker renews a channel's statistics this often.
const INTERVAL: Duration = Duration::from_secs(5);

/// The wait after a fetch is at least this many times as long as the fetch, which spares a vhost with many channels.
const PAUSE_FACTOR: u32 = 20;
const MAX_INTERVAL: Duration = Duration::from_secs(60);
const DEADLINE: Duration = Duration::from_secs(15);

/// A new consumer is listed some seconds after it has had its first message.
const HIDDEN_AFTER: Duration = Duration::from_secs(15);

const HIDDEN: &str = "RabbitMQ does not show the queue's consumers; give queuewake's user the tag monitoring";

#[derive(Deserialize)]
struct Consumer {
    queue: Named,
    /// An empty list for a consumer with no channel, such as one of AMQP 1.0.
    #[serde(default)]
    channel_details: Field<ChannelDetails>,
}

#[derive(Deserialize)]
struct ChannelDetails {
    name: String,
    peer_host: String,
}

#[derive(Deserialize)]
struct Channel {
    name: String,
    #[serde(default)]
    messages_unacknowledged: u64,
    #[serde(default)]
    message_stats: Field<Acknowledged>,
}

#[derive(Deserialize)]
struct Acknowledged {
    #[serde(default)]
    ack: u64,
}

#[derive(Default)]
pub(super) struct HolderTracker(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    due: Option<Instant>,
    fetched_at: Option<Instant>,
    /// Each queue that has a consumer that is shown, with those that hold a message.
    by_queue: HashMap<String, Vec<Holder>>,
    /// The queues that have consumers, none of which is shown: when that was first and last found.
    hidden: HashMap<String, (Instant, Instant)>,
}

impl HolderTracker {
    /// Who held these queues' messages at the latest fetch. It starts another if one is due.
    pub fn holders(&self, queues: &[QueueSample], requester: impl FnOnce() -> Option<Requester>) -> Holders {
        // Dramatiq keeps the messages of its delay queue unacknowledged until they are due.
        let held: Vec<_> = queues.iter().filter(|it| it.in_flight.least() > 0 && !it.name.ends_with(".DQ")).collect();
        if held.is_empty() {
            return Holders::Found(Vec::new());
        }
        let now = Instant::now();
        let mut state = self.0.lock();
        if state.due.is_none_or(|due| now >= due)
            && let Some(requester) = requester()
        {
            state.due = Some(now + DEADLINE + INTERVAL);
            tokio::spawn(fetch(requester, Arc::clone(&self.0)));
        }
        let Some(age) = state.fetched_at.map(|at| now - at).filter(|age| *age <= MAX_INTERVAL + DEADLINE) else {
            return Holders::Unread;
        };
        if held.iter().any(|queue| state.is_hidden(queue, now)) {
            return Holders::Refused(HIDDEN);
        }
        let holders = held.iter().filter_map(|queue| state.by_queue.get(&queue.name)).flatten();
        Holders::Found(
            holders.map(|it| Holder { busy_for: it.busy_for + age, lag: it.lag + age, ..it.clone() }).collect(),
        )
    }
}

async fn fetch(requester: Requester, state: Arc<Mutex<State>>) {
    let began = Instant::now();
    let both = async {
        let columns = "columns=queue.name,channel_details.name,channel_details.peer_host";
        let consumers = list(&requester, &["consumers", requester.vhost()], columns).await?;
        let columns = "columns=name,messages_unacknowledged,message_stats.ack";
        Some((consumers, list(&requester, &["vhosts", requester.vhost(), "channels"], columns).await?))
    };
    let found = timeout(DEADLINE, both).await;
    let mut state = state.lock();
    state.due = Some(Instant::now() + (began.elapsed() * PAUSE_FACTOR).clamp(INTERVAL, MAX_INTERVAL));
    if let Ok(Some((consumers, channels))) = found {
        state.update(&consumers, &channels, began);
    }
}

async fn list<T: DeserializeOwned>(requester: &Requester, path: &[&str], query: &str) -> Option<Vec<T>> {
    let Ok(Reply::Found { body, .. }) = requester.get(RequestKind::Detection, path, query).await else { return None };
    Some(body)
}

impl State {
    fn update(&mut self, consumers: &[Consumer], channels: &[Channel], now: Instant) {
        let channels: HashMap<_, _> = channels.iter().map(|channel| (channel.name.as_str(), channel)).collect();
        let since_last = self.fetched_at.replace(now).map_or(Duration::ZERO, |at| now - at);
        let before = std::mem::take(&mut self.by_queue);
        let busy_before: HashMap<_, _> = before.values().flatten().map(|it| (it.job, it.busy_for)).collect();
        for (queue, details) in consumers.iter().filter_map(|it| Some((&it.queue.name, it.channel_details.get()?))) {
            let Some(channel) = channels.get(details.name.as_str()) else { continue };
            let holders = self.by_queue.entry(queue.clone()).or_default();
            if channel.messages_unacknowledged > 0 {
                let acknowledged = channel.message_stats.get().map_or(0, |stats| stats.ack);
                let job = BuildHasherDefault::<DefaultHasher>::new().hash_one((&channel.name, acknowledged));
                let busy_for = busy_before.get(&job).map_or(Duration::ZERO, |before| *before + since_last);
                // A broker that listens on IPv6 shows an IPv4 address within one.
                let name = details.peer_host.trim_start_matches("::ffff:").to_owned();
                holders.push(Holder { name, job, busy_for, lag: INTERVAL });
            }
        }
        self.hidden.retain(|queue, (_, last)| !self.by_queue.contains_key(queue) && now < *last + MAX_INTERVAL);
    }

    /// A user with only the tag `management` is shown no consumer but its own, and gets no error.
    fn is_hidden(&mut self, queue: &QueueSample, now: Instant) -> bool {
        if queue.consumers.is_none() || self.by_queue.contains_key(&queue.name) {
            return false;
        }
        let (first, last) = self.hidden.entry(queue.name.clone()).or_insert((now, now));
        *last = now;
        self.fetched_at >= Some(*first + HIDDEN_AFTER)
    }
}
