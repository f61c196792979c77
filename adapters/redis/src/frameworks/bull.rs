//! Bull 4: one list holds all ready jobs, the prioritised among them.

use futures::try_join;
use queuewake_core::{MAX_QUEUES, QueueSample, ReadError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kit::bull::{BullCounts, BullJob, BullKeys, default_prefix};
use super::kit::{Framework, QueueReader, WatchedKey};
use crate::reply;

/// Bull queues, summed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bull {
    /// The queues' names, as given to new Queue().
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub queues: Vec<String>,
    /// The queues' prefix option, with its braces if it has any, and without the colon that follows it.
    #[serde(default = "default_prefix")]
    #[schemars(length(max = 1024))]
    pub prefix: String,
}

impl Framework for Bull {
    fn queues(&self) -> &[String] {
        &self.queues
    }

    fn keys(&self, queue: &str) -> Vec<WatchedKey> {
        BullKeys::new(&self.prefix, queue).watched("meta-paused")
    }

    async fn read(&self, queue: &QueueReader<'_>) -> Result<QueueSample, ReadError> {
        let keys = BullKeys::new(&self.prefix, queue.name);
        let exists = async |part| Ok(queue.count("EXISTS", &keys.of(part)).await? > 0);
        let (counts, paused, has_priorities) =
            try_join!(BullCounts::read(queue, &keys), exists("meta-paused"), exists("priority"))?;
        if counts.prioritized > 0 {
            let message = format!("{:?} has a key that only BullMQ makes; use the source bullmq", queue.name);
            queue.warn("LooksLikeFramework", message);
        }
        let mut sample = counts.sample(queue, paused, false);
        if counts.wait > 0
            && !paused
            && !queue.waking
            && let Some(job) = next_job(queue, &keys).await
        {
            // A prioritised job goes ahead of older ones.
            let is_oldest = sample.ready == 1 || (!has_priorities && counts.prioritized == 0);
            sample.head = Some(job.fingerprint);
            if is_oldest {
                sample.exact_age = job.age(queue);
            }
        }
        Ok(counts.delayed.add_to(sample, queue.reader.now()))
    }

    fn telltale_keys(name: &str) -> Vec<String> {
        vec![BullKeys::guess(name).of("id")]
    }
}

async fn next_job(queue: &QueueReader<'_>, keys: &BullKeys) -> Option<BullJob> {
    let id = queue.fetch("its age", "LINDEX", &keys.of("wait"), -1).await?;
    BullJob::read(queue, keys, reply::bytes(&id)?, &[]).await
}
