//! arq: one sorted set of ready, running and delayed ids, scored by due time. A key beside it marks each that runs.

use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::try_join;
use queuewake_core::{AwakeReason, Count, MAX_QUEUES, QueueSample, ReadError, Warning};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kit::{Framework, QueueReader, ScoreScale, WatchedKey};
use crate::{reply, time};

const PER_SECOND: f64 = 1e3;

/// Workers take the earliest jobs, so pages are read only until one ends in a job that does not run.
const PAGE: u64 = 64;
const MAX_EXAMINED: u64 = 1024;

/// A cron job is in Redis for moments, so its warning lasts over a day, to bridge the runs of a daily one.
const CRON_WARNING_TTL: Duration = Duration::from_secs(25 * 3600);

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
struct EarliestJobs {
    running: u64,
    /// The due time of the first that does not run.
    waiting_since: Option<f64>,
}

struct DueJob {
    due: f64,
    is_running: bool,
}

impl Framework for Arq {
    fn queues(&self) -> &[String] {
        &self.queues
    }

    fn keys(&self, queue: &str) -> Vec<WatchedKey> {
        vec![WatchedKey::new(queue, true)]
    }

    async fn read(&self, queue: &QueueReader<'_>) -> Result<QueueSample, ReadError> {
        let health_check = format!("{}:health-check", queue.name);
        let (jobs, had_worker) =
            try_join!(queue.delayed(queue.name, ScoreScale(PER_SECOND)), queue.count("EXISTS", &health_check))?;
        // A wake skips this, unless its job is not yet due: it may be a cron job, which is enqueued a moment early.
        let earliest = if queue.waking && jobs.overdue > 0 {
            EarliestJobs::default()
        } else {
            self.earliest(queue, jobs.due).await
        };
        if queue.reader.load_state().is_some_and(|CronSeen(at)| at.elapsed() < CRON_WARNING_TTL) {
            let message = "these workers enqueue their own cron jobs, which are skipped at zero replicas; move \
                           cron_jobs to a worker that stays up, or enqueue them from a CronJob";
            queue.reader.warn(Warning::keeps_awake(AwakeReason::SchedulerInWorker, message));
        }
        queue.shows_traffic();
        // Jobs that were not examined count as ready, so the depth is correct either way.
        let running = earliest.running.min(jobs.overdue);
        Ok(QueueSample {
            ready: jobs.overdue - running,
            in_flight: Count::exactly(running),
            due: jobs.due - jobs.overdue,
            next_due_in: jobs.next_due_in,
            exact_age: earliest.waiting_since.and_then(|since| time::age(since, queue.reader.now())),
            head: earliest.waiting_since.map(f64::to_bits),
            ..queue.sample(jobs.members > 0 || had_worker > 0)
        })
    }

    fn telltale_keys(name: &str) -> Vec<String> {
        vec![format!("{name}:health-check")]
    }
}

impl Arq {
    async fn earliest(&self, queue: &QueueReader<'_>, due: u64) -> EarliestJobs {
        let mut earliest = EarliestJobs::default();
        for start in (0..due.min(MAX_EXAMINED)).step_by(PAGE as usize) {
            let Some(page) = self.page(queue, start, due.min(start + PAGE) - 1).await else { return earliest };
            earliest.running += page.iter().filter(|job| job.is_running).count() as u64;
            earliest.waiting_since =
                earliest.waiting_since.or(page.iter().find(|job| !job.is_running).map(|job| job.due));
            if page.last().is_none_or(|job| !job.is_running) {
                return earliest;
            }
        }
        if due > MAX_EXAMINED {
            let message = format!(
                "only the first {MAX_EXAMINED} jobs of {:?} are checked for a worker, so the rest count as ready and \
                 their age is not known; the depth is right",
                queue.name
            );
            queue.warn("ScanBounded", message);
        }
        earliest
    }

    /// The jobs between two ranks.
    async fn page(&self, queue: &QueueReader<'_>, first: u64, last: u64) -> Option<Vec<DueJob>> {
        let page = queue.fetch("its age", "ZRANGE", queue.name, (first, last, "WITHSCORES")).await?;
        let mut jobs = Vec::new();
        let mut in_progress_keys = Vec::new();
        for (id, score) in reply::pairs(&page)? {
            let id = String::from_utf8_lossy(reply::bytes(id)?);
            if id.starts_with("cron:") {
                queue.reader.save_state(CronSeen(Instant::now()));
            }
            let due = reply::float(score)? / PER_SECOND;
            if due <= queue.reader.now() {
                in_progress_keys.push(format!("{}:in-progress:{id}", self.prefix));
            }
            jobs.push(DueJob { due, is_running: false });
        }
        // Only overdue jobs can be running, and they come first.
        let replies =
            join_all(in_progress_keys.iter().map(|key| queue.fetch("which jobs run", "EXISTS", key, None::<u8>))).await;
        for (job, exists) in jobs.iter_mut().zip(replies) {
            job.is_running = reply::count(&exists?)? > 0;
        }
        Some(jobs)
    }
}
