//! arq: one sorted set of ready, running and delayed ids, scored by due time. A key beside it marks each that runs.

use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::try_join;
use queuewake_core::{AwakeReason, Count, MAX_QUEUES, QueueSample, ReadError, Warning};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kit::{Framework, Queue, Unit, WatchedKey};
use crate::{reply, time};

const PER_SECOND: f64 = 1e3;

/// Workers take the earliest jobs, so pages are read only until one ends in a job that does not run.
const PAGE: u64 = 64;
const MOST_EXAMINED: u64 = 1024;

/// A cron job is in Redis for moments, so its warning lasts long enough to join up those of a daily one.
const CRON_MEMORY: Duration = Duration::from_secs(25 * 3600);

/// arq queues, summed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Arq {
    /// Each queue_name in full. arq's default is arq:queue.
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub queues: Vec<String>,
    /// What comes before :in-progress: in the keys of running jobs. It is not put before the queues' names.
    #[serde(default = "default_prefix")]
    #[schemars(length(min = 1, max = 1024))]
    pub prefix: String,
}

fn default_prefix() -> String {
    "arq".into()
}

/// When a cron job was last in one of the source's queues.
#[derive(Clone)]
struct CronSeen(Instant);

/// What the earliest jobs showed.
#[derive(Default)]
struct Front {
    running: u64,
    /// The due time of the first that does not run.
    waiting_since: Option<f64>,
}

impl Framework for Arq {
    fn queues(&self) -> &[String] {
        &self.queues
    }

    fn keys(&self, queue: &str) -> Vec<WatchedKey> {
        vec![WatchedKey::new(queue, true)]
    }

    async fn read(&self, queue: &Queue<'_>) -> Result<QueueSample, ReadError> {
        let health_check = format!("{}:health-check", queue.name);
        let (jobs, had_worker) =
            try_join!(queue.delayed(queue.name, Unit(PER_SECOND)), queue.count("EXISTS", &health_check))?;
        // A cron job comes a moment early, so a wake for a job that is not yet due can afford the look.
        let front = if queue.waking && jobs.overdue > 0 { Front::default() } else { self.front(queue, jobs.due).await };
        if queue.reader.recall().is_some_and(|CronSeen(at)| at.elapsed() < CRON_MEMORY) {
            let message = "these workers enqueue their own cron jobs, which are skipped at zero replicas; move \
                           cron_jobs to a worker that stays up, or enqueue them from a CronJob";
            queue.reader.warn(Warning::keeps_awake(AwakeReason::SchedulerInWorker, message));
        }
        queue.shows_traffic();
        // What was not examined counts as ready, so the depth is right however far the look went.
        let running = front.running.min(jobs.overdue);
        Ok(QueueSample {
            ready: jobs.overdue - running,
            in_flight: Count::exactly(running),
            due: jobs.due - jobs.overdue,
            next_due_in: jobs.next_due_in,
            exact_age: front.waiting_since.and_then(|since| time::age(since, queue.reader.now())),
            head: front.waiting_since.map(f64::to_bits),
            ..queue.sample(jobs.members > 0 || had_worker > 0)
        })
    }

    fn signs(name: &str) -> Vec<String> {
        vec![format!("{name}:health-check")]
    }
}

impl Arq {
    async fn front(&self, queue: &Queue<'_>, due: u64) -> Front {
        let mut front = Front::default();
        for start in (0..due.min(MOST_EXAMINED)).step_by(PAGE as usize) {
            let Some(page) = self.page(queue, start, due.min(start + PAGE) - 1).await else { return front };
            front.running += page.iter().filter(|(_, runs)| *runs).count() as u64;
            front.waiting_since = front.waiting_since.or(page.iter().find(|(_, runs)| !runs).map(|(due, _)| *due));
            if page.last().is_none_or(|(_, runs)| !runs) {
                return front;
            }
        }
        if due > MOST_EXAMINED {
            let message = format!(
                "only the first {MOST_EXAMINED} jobs of {:?} are checked for a worker, so the rest count as ready and \
                 their age is not known; the depth is right",
                queue.name
            );
            queue.warn("ScanBounded", message);
        }
        front
    }

    /// The due time of each job between two ranks, and whether it runs.
    async fn page(&self, queue: &Queue<'_>, first: u64, last: u64) -> Option<Vec<(f64, bool)>> {
        const WHAT: &str = "which jobs run";
        let page = queue.fetch("its age", "ZRANGE", queue.name, (first, last, "WITHSCORES")).await?;
        let (mut marks, mut times) = (Vec::new(), Vec::new());
        for (id, score) in reply::pairs(&page)? {
            let id = String::from_utf8_lossy(reply::bytes(id)?);
            if id.starts_with("cron:") {
                queue.reader.remember(CronSeen(Instant::now()));
            }
            let due = reply::float(score)? / PER_SECOND;
            if due <= queue.reader.now() {
                marks.push(format!("{}:in-progress:{id}", self.prefix));
            }
            times.push(due);
        }
        let marked = join_all(marks.iter().map(|key| queue.fetch(WHAT, "EXISTS", key, None::<u8>))).await;
        let runs: Vec<_> = marked.into_iter().map(|it| Some(reply::count(&it?)? > 0)).collect::<Option<_>>()?;
        Some(times.into_iter().zip(runs.into_iter().chain(std::iter::repeat(false))).collect())
    }
}
