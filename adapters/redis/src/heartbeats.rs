//! The heartbeats that Celery's workers publish, which are the only sign of a task that was acknowledged at its start.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use queuewake_core::Heartbeat;
use redis::Value;
use serde::Deserialize;

use crate::{json, reply};

/// Beyond these limits a worker is ignored, which makes its work unknown.
const MAX_WORKERS: usize = 10_000;
const MAX_NAME: usize = 512;

/// Celery's default `--heartbeat-interval`, and the longest that is believed, in seconds.
const DEFAULT_INTERVAL: f64 = 2.0;
const MAX_INTERVAL: f64 = 10.0;

/// By the worker's name.
type Workers = BTreeMap<String, LastHeartbeat>;

struct LastHeartbeat {
    heartbeat: Heartbeat,
    at: Instant,
    valid_for: Duration,
}

/// Each worker's latest heartbeat, by channel.
#[derive(Default)]
pub struct HeartbeatStore(Mutex<HashMap<Vec<u8>, Workers>>);

impl HeartbeatStore {
    /// Takes in a published message: its channel and its payload.
    pub fn receive(&self, message: &[Value]) {
        let [channel, payload] = message else { return };
        let (Some(channel), Some(event)) = (reply::bytes(channel), reply::bytes(payload).and_then(decode)) else {
            return;
        };
        let mut store = self.0.lock();
        let workers = store.entry(channel.to_vec()).or_default();
        if workers.len() < MAX_WORKERS || workers.contains_key(&event.hostname) {
            let heartbeat = event.heartbeat(workers.get(&event.hostname));
            let last = LastHeartbeat { heartbeat, at: Instant::now(), valid_for: event.lifetime() };
            workers.insert(event.hostname, last);
        }
    }

    /// The workers with a recent heartbeat on a channel, in the order of their short host names.
    pub fn workers(&self, channel: &str) -> Arc<[Heartbeat]> {
        let mut store = self.0.lock();
        let Some(workers) = store.get_mut(channel.as_bytes()) else { return Arc::default() };
        workers.retain(|_, last| last.at.elapsed() < last.valid_for);
        let mut heartbeats: Vec<_> = workers.values().map(|last| last.heartbeat.clone()).collect();
        heartbeats.sort_by(|a, b| a.short_host().cmp(b.short_host()));
        heartbeats.into()
    }
}

#[derive(Deserialize)]
struct Event {
    /// The worker's name, which by default is `celery@HOST`.
    hostname: String,
    active: u64,
    processed: u64,
    freq: Option<f64>,
}

impl Event {
    fn heartbeat(&self, before: Option<&LastHeartbeat>) -> Heartbeat {
        let host = self.hostname.rsplit('@').next().unwrap_or_default();
        let finished = self.processed.saturating_sub(self.active);
        let has_same_job = |LastHeartbeat { heartbeat, .. }: &&LastHeartbeat| {
            heartbeat.running > 0 && self.active > 0 && heartbeat.started.saturating_sub(heartbeat.running) == finished
        };
        let busy_for = before.filter(has_same_job).map(|before| before.heartbeat.busy_for + before.at.elapsed());
        Heartbeat {
            host: host.to_owned(),
            running: self.active,
            started: self.processed,
            busy_for: busy_for.unwrap_or_default(),
        }
    }

    /// Three intervals, so that one late heartbeat changes nothing.
    fn lifetime(&self) -> Duration {
        Duration::from_secs_f64(3.0 * self.freq.unwrap_or(DEFAULT_INTERVAL).clamp(DEFAULT_INTERVAL, MAX_INTERVAL))
    }
}

fn decode(message: &[u8]) -> Option<Event> {
    #[derive(Deserialize)]
    struct Envelope {
        body: String,
    }
    let body = BASE64_STANDARD.decode(json::object::<Envelope>(message)?.body).ok()?;
    json::object::<Event>(&body).filter(|event| event.hostname.len() <= MAX_NAME)
}

#[cfg(test)]
mod tests {
    use super::*;

    const INPUTS: queuewake_fuzz::Inputs = queuewake_fuzz::Inputs {
        examples: &[
            r#"{"hostname": "celery@mail-7d9", "freq": 2.0, "active": 1, "processed": 7}"#,
            r#"{"hostname": "mail", "freq": -1e308, "active": 0, "processed": 0}"#,
        ],
        words: r#""hostname" "active" "freq" null @ - 1e999 { } [ ]"#,
    };

    #[test]
    fn fuzz_heartbeat() {
        INPUTS.check_text(|body| {
            let store = HeartbeatStore::default();
            let message = format!(r#"{{"body": "{}"}}"#, BASE64_STANDARD.encode(body));
            store.receive(&["channel", &message].map(|text| Value::BulkString(text.into())));
            assert!(store.workers("another").is_empty());
            let workers = store.workers("channel");
            let (Some(worker), Ok(tree)) = (workers.first(), serde_json::from_str::<serde_json::Value>(body)) else {
                return false;
            };
            // Only its own heartbeat makes a worker idle.
            assert_eq!(tree["active"], worker.running);
            assert!(tree["hostname"].as_str().unwrap().ends_with(&worker.host) && !worker.host.contains('@'));
            true
        });
    }
}
