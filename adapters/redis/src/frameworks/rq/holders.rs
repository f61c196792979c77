//! Which host runs each started job: the registry names the job, the job its worker, and the worker its host.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use queuewake_core::Holder;

use super::{Rq, age};
use crate::frameworks::kit::QueueReader;
use crate::reply;

/// Of more started jobs than this in one queue, the holders are not read.
const MAX_STARTED: u64 = 2000;

/// By queue, the registry's members at the last read, each with its host and its start once those are known.
#[derive(Clone, Default)]
struct StartedJobs(Arc<parking_lot::Mutex<HashMap<String, Members>>>);

type Members = HashMap<String, Option<Start>>;

#[derive(Clone)]
struct Start {
    host: String,
    at: String,
}

impl Rq {
    /// A job is looked up only once two reads have seen it, so a flow of short jobs costs one command.
    pub(super) async fn holders(&self, queue: &QueueReader<'_>, registry: &str, started: u64) -> Option<Vec<Holder>> {
        let state = queue.reader.load_state::<StartedJobs>().unwrap_or_default();
        if started == 0 {
            state.0.lock().remove(queue.name);
            return Some(Vec::new());
        }
        if started > MAX_STARTED {
            return None;
        }
        queue.reader.save_state(state.clone());
        // A job whose worker has died is scored with a time in the past.
        let alive = (queue.reader.now(), "+inf", "BYSCORE", "LIMIT", 0, MAX_STARTED);
        let members = reply::texts(&queue.fetch("who runs its jobs", "ZRANGE", registry, alive).await?)?;
        let before = state.0.lock().get(queue.name).cloned().unwrap_or_default();
        let look_up = async |member: String| {
            let start = match before.get(&member) {
                Some(None) => self.start_of(queue, &member).await,
                known => known.cloned().flatten(),
            };
            (member, start)
        };
        let members: Members = join_all(members.into_iter().map(look_up)).await.into_iter().collect();
        let holder = |(member, start): (&String, &Option<Start>)| {
            let Start { host, at } = start.as_ref()?;
            let busy_for = age(at, queue.reader.now()).unwrap_or_default();
            Some(Holder { name: host.clone(), job: reply::fingerprint(member), busy_for, lag: Duration::ZERO })
        };
        let holders = members.iter().filter_map(holder).collect();
        state.0.lock().insert(queue.name.to_owned(), members);
        Some(holders)
    }

    /// A member is a job's id, and from RQ 2 a colon and the id of this execution.
    async fn start_of(&self, queue: &QueueReader<'_>, member: &str) -> Option<Start> {
        let id = member.split(':').next()?.to_owned();
        let [worker, at] = self.jobs(queue, "a job's worker", &[id], ["worker_name", "started_at"]).await?.pop()?;
        let host = queue.fetch("a worker's host", "HMGET", &self.key("worker", &worker), "hostname").await?;
        Some(Start { host: reply::texts(&host)?.pop().filter(|host| !host.is_empty())?, at })
    }
}
