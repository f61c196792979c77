//! BullMQ 5 and 6: ready jobs are in a list, or in a sorted set if they have a priority.

use futures::future::join_all;
use futures::try_join;
use queuewake_core::{MAX_QUEUES, QueueSample, ReadError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kit::bull::{BullCounts, BullJob, BullKeys, default_prefix};
use super::kit::{Framework, QueueReader, WatchedKey};
use crate::reply;

/// A score in `prioritized` is the priority times this, plus a counter.
const PRIORITY_STEP: f64 = 4_294_967_296.0;

/// Finding the oldest job of each priority takes a round trip, so with more than this many the age is estimated.
const MAX_PRIORITIES: usize = 5;

/// Before version 5, a marker was put into an empty `wait`. So there is one at most, near the end that is served.
const MARKER: &[u8] = b"0:";

/// Where a flow's parent keeps the outcomes of its children.
const PARENT_TRACES: [&str; 3] = ["processed", "failed", "unsuccessful"];

/// BullMQ queues, summed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BullMq {
    /// The queues' names, as given to new Queue().
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub queues: Vec<String>,
    /// The queues' prefix option, with its braces if it has any, and without the colon that follows it.
    #[serde(default = "default_prefix")]
    #[schemars(length(max = 1024))]
    pub prefix: String,
}

impl Framework for BullMq {
    fn queues(&self) -> &[String] {
        &self.queues
    }

    fn keys(&self, queue: &str) -> Vec<WatchedKey> {
        BullKeys::new(&self.prefix, queue).watched("meta")
    }

    async fn read(&self, queue: &QueueReader<'_>) -> Result<QueueSample, ReadError> {
        let keys = BullKeys::new(&self.prefix, queue.name);
        let [meta, marker] = ["meta", "marker"].map(|part| keys.of(part));
        let (mut counts, paused, has_meta, announced) = try_join!(
            BullCounts::read(queue, &keys),
            queue.request("HGET", &meta, "paused", |flag| Some(reply::bytes(flag).is_some())),
            queue.count("EXISTS", &meta),
            queue.request("ZCOUNT", &marker, (0, 0), reply::count),
        )?;
        // From version 5 a ready job is announced in the key `marker`.
        // A wake then need not check `wait` for old markers.
        let mut next = None;
        if counts.wait > 0 && !(queue.waking && announced > 0) {
            let last = queue.fetch("its age", "LRANGE", &keys.of("wait"), (-2, -1)).await;
            let ids = last.as_ref().and_then(reply::items).unwrap_or_default().iter().filter_map(reply::bytes);
            let (markers, jobs): (Vec<_>, Vec<_>) = ids.partition(|id| id.starts_with(MARKER));
            counts.wait = counts.wait.saturating_sub(markers.len() as u64).max(jobs.len() as u64);
            next = jobs.last().map(|id| id.to_vec());
        }
        let mut sample = counts.sample(queue, paused, has_meta > 0);
        if sample.waiting() > 0 && !queue.waking {
            let mut oldest = OldestJobs { ids: Vec::new(), is_complete: true };
            if counts.prioritized > 0 {
                oldest = first_of_each_priority(queue, &keys).await;
            }
            oldest.is_complete &= counts.wait == 0 || next.is_some();
            // The list is served first, so a prioritised job waits longer and makes the better head.
            oldest.ids.extend(next);
            if !oldest.is_complete {
                oldest.ids.truncate(1);
            }
            let jobs = join_all(oldest.ids.iter().map(|id| BullJob::read(queue, &keys, id, &PARENT_TRACES))).await;
            sample.head = jobs.first().and_then(|job| Some(job.as_ref()?.fingerprint));
            if oldest.is_complete {
                let ages: Option<Vec<_>> = jobs.iter().map(|job| job.as_ref()?.age(queue)).collect();
                sample.exact_age = ages.and_then(|ages| ages.into_iter().max());
            }
        }
        Ok(counts.delayed.add_to(sample, queue.reader.now()))
    }

    fn telltale_keys(name: &str) -> Vec<String> {
        vec![BullKeys::guess(name).of("events")]
    }
}

/// The oldest job of each priority.
struct OldestJobs {
    /// The most urgent first.
    ids: Vec<Vec<u8>>,
    is_complete: bool,
}

async fn first_of_each_priority(queue: &QueueReader<'_>, keys: &BullKeys) -> OldestJobs {
    let key = keys.of("prioritized");
    let mut ids = Vec::new();
    let mut from = 0.0;
    while ids.len() <= MAX_PRIORITIES {
        let range = (from, "+inf", "WITHSCORES", "LIMIT", 0, 1);
        let Some(found) = queue.fetch("its next prioritised job", "ZRANGEBYSCORE", &key, range).await else { break };
        let Some((id, score)) = reply::first_scored(&found) else { return OldestJobs { ids, is_complete: true } };
        ids.push(id.to_vec());
        from = ((score / PRIORITY_STEP).floor() + 1.0) * PRIORITY_STEP;
    }
    OldestJobs { ids, is_complete: false }
}
