//! Dramatiq: a list of ids beside a hash of every unacknowledged message, and the same pair for the delayed.
//!
//! Workers empty the lists into their memory, so only the hashes show all work, including that of a crashed worker.

use futures::future::join_all;
use futures::try_join;
use queuewake_core::{Count, MAX_QUEUES, QueueSample, ReadError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kit::{Delayed, Framework, QueueReader, WatchedKey};
use crate::json::{self, Object};
use crate::scan::{KeyShape, ScanFormat, ScannedJob, WAKE_RATE};
use crate::{ListEnd, reply};

static DELAY_QUEUE: ScanFormat =
    ScanFormat { name: "dramatiq", shape: KeyShape::Hash, parse, bytes_per_second: WAKE_RATE };

/// A delay queue is one queue's alone, so all its messages bear one label.
const OWN: &str = "";

/// Dramatiq's default, in seconds. A process that is silent for longer is dead.
const HEARTBEAT_TIMEOUT: f64 = 60.0;

/// How many of the processes that fell silent last are checked for messages.
const MAX_SILENT: usize = 16;

/// Dramatiq queues on the Redis broker, summed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dramatiq {
    /// The queues' names, such as default. Each includes its delay queue.
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub queues: Vec<String>,
    /// The broker's namespace option.
    #[serde(default = "default_prefix")]
    #[schemars(length(min = 1, max = 1024))]
    pub prefix: String,
}

fn default_prefix() -> String {
    "dramatiq".into()
}

impl Framework for Dramatiq {
    fn queues(&self) -> &[String] {
        &self.queues
    }

    fn keys(&self, queue: &str) -> Vec<WatchedKey> {
        let [list, messages, delayed, _] = self.keys_of(queue);
        vec![WatchedKey::new(&list, true), WatchedKey::new(&messages, false), WatchedKey::new(&delayed, false)]
    }

    async fn read(&self, queue: &QueueReader<'_>) -> Result<QueueSample, ReadError> {
        let [list, messages, delay_queue, dead_letters] = self.keys_of(queue.name);
        let (delayed_count, ready, messages, dead_letters) = try_join!(
            queue.count("HLEN", &delay_queue),
            queue.count("LLEN", &list),
            queue.count("HLEN", &messages),
            queue.count("EXISTS", &dead_letters),
        )?;
        let mut sample = queue.sample([delayed_count, ready, messages, dead_letters] != [0; 4]);
        sample.ready = ready;
        sample.in_flight = Count::exactly(messages.saturating_sub(ready));
        queue.shows_traffic();
        let delayed = match delayed_count {
            0 => Delayed::default(),
            _ => queue.jobs_with_labels(&queue.scan(&DELAY_QUEUE, &delay_queue, delayed_count).await?, [OWN]),
        };
        // There is no exact age: a message that was delayed keeps its creation time, and nothing shows the delay.
        if ready > 0 && !queue.waking {
            sample.head = queue.head(&list, ready, ListEnd::Left, |_| ()).await.map(|head| head.fingerprint);
        }
        queue.count_arrivals(&list, ready, ListEnd::Right, &mut sample).await;
        sample.prefetched = Some(Count::between(0, sample.in_flight.least()));
        if (messages > ready || delayed.overdue > 0) && !queue.waking && self.has_orphans(queue).await {
            let message = format!(
                "a dead worker holds messages of {:?}, which keep workers up until Dramatiq's maintenance happens to \
                 return them; raise the broker's maintenance_chance, and let workers finish when they are stopped",
                queue.name
            );
            queue.warn("OrphanedMessages", message);
        }
        Ok(delayed.add_to(sample, queue.reader.now()))
    }

    fn telltale_keys(name: &str) -> Vec<String> {
        let list = if name.starts_with("dramatiq:") { name.to_owned() } else { format!("dramatiq:{name}") };
        vec![format!("{list}.msgs"), format!("{list}.DQ.msgs")]
    }
}

impl Dramatiq {
    fn keys_of(&self, queue: &str) -> [String; 4] {
        ["", ".msgs", ".DQ.msgs", ".XQ"].map(|part| format!("{}:{queue}{part}", self.prefix))
    }

    async fn has_orphans(&self, queue: &QueueReader<'_>) -> bool {
        const WHAT: &str = "whether a dead worker holds messages";
        let heartbeats = format!("{}:__heartbeats__", self.prefix);
        let range = ((queue.reader.now() - HEARTBEAT_TIMEOUT) * 1e3, 0, "BYSCORE", "REV", "LIMIT", 0, MAX_SILENT);
        let silent = queue.fetch(WHAT, "ZRANGE", &heartbeats, range).await;
        let silent = silent.as_ref().and_then(reply::texts).unwrap_or_default();
        let held_by =
            |worker| ["", ".DQ"].map(|part| format!("{}:__acks__.{worker}.{}{part}", self.prefix, queue.name));
        let keys: Vec<_> = silent.into_iter().flat_map(held_by).collect();
        let found = join_all(keys.iter().map(|key| queue.fetch(WHAT, "EXISTS", key, None::<u8>))).await;
        found.iter().flatten().any(|exists| reply::count(exists) == Some(1))
    }
}

fn parse(message: &[u8]) -> ScannedJob {
    #[derive(Deserialize)]
    struct Message {
        options: Object<Options>,
    }
    #[derive(Deserialize)]
    struct Options {
        eta: f64,
    }
    let due = json::object::<Message>(message).map(|message| message.options.0.eta / 1e3);
    ScannedJob { label: Some(OWN.into()), due }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frameworks::fuzz::{check_jobs, tree};

    #[test]
    fn a_message_whose_time_is_not_understood_is_due() {
        assert_eq!(parse(br#"{"args": [{"eta": 1}], "options": {"eta": 1700000000500}}"#).due, Some(1_700_000_000.5));
        for message in ["", "[]", "{}", r#"{"options": {"eta": null}}"#, r#"{"options": {"eta": "soon"}}"#] {
            assert_eq!(parse(message.as_bytes()), ScannedJob { label: Some(OWN.into()), due: None }, "{message}");
        }
    }

    #[test]
    fn fuzz_dramatiq() {
        let examples = [r#"{"args": [{"eta": 1}], "options": {"eta": 1700000000500}}"#, r#"{"options": [4e12]}"#];
        check_jobs(&examples, |message| {
            let (ScannedJob { label, due }, Some(tree)) = (parse(message), tree(message)) else { return false };
            assert_eq!(label.as_deref(), Some(OWN));
            // Only its own ETA keeps a message from counting.
            assert!(due.is_none() || due == tree["options"]["eta"].as_f64().map(|millis| millis / 1e3), "{due:?}");
            due.is_some()
        });
    }
}
