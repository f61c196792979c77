//! Sidekiq: a list for each queue. Scheduled jobs, retries and the records of running jobs are shared by all queues.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use futures::try_join;
use queuewake_core::{AwakeReason, Count, Counter, Holder, MAX_QUEUES, QueueSample, ReadError, Warning};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::kit::{Delayed, Framework, QueueReader, WatchedKey};
use crate::scan::{KeyShape, ScanFormat, ScannedJob, WAKE_RATE};
use crate::{ListEnd, json, reply, time};

/// Sidekiq queues, summed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sidekiq {
    /// The queues' names.
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub queues: Vec<String>,
    /// What all keys begin with. With redis-namespace, it is the namespace and a colon.
    #[serde(default)]
    #[schemars(length(max = 1024))]
    pub prefix: String,
}

static SCHEDULE: ScanFormat = ScanFormat {
    name: "sidekiq",
    shape: KeyShape::Schedule,
    parse: |job| ScannedJob { label: queue_of(job), due: None },
    bytes_per_second: WAKE_RATE,
};

const DELAYED: [&str; 2] = ["schedule", "retry"];

/// The keys of sidekiq-cron before and from 2.0, and of sidekiq-scheduler.
const SCHEDULERS: [&str; 3] = ["cron_jobs", "cron_jobs:default", "sidekiq-scheduler:next_times"];

/// Each process record costs two commands to read, even if the process is dead.
const MAX_PROCESSES: u64 = 2000;

/// More records than a few are read again no sooner than this rate allows, however often a push asks for a read.
const FEW_PROCESSES: u64 = 20;
const PROCESSES_PER_SECOND: f64 = 400.0;

/// A process adds to `stat:processed` with its heartbeat, which comes every 10 s at most.
const STATISTICS_LAG: Duration = Duration::from_secs(15);

/// A running job is recorded with that heartbeat too, and stays recorded until the next.
const RECORD_LAG: Duration = Duration::from_secs(10);

/// The sizes of what all queues share.
#[derive(Clone, Copy)]
struct SharedCounts {
    delayed: [u64; 2],
    processes: u64,
    has_scheduler: bool,
    /// Jobs that have ended in any queue, if that may be read.
    processed: Option<u64>,
}

/// Sidekiq counts the jobs of all queues together. This counts the rises that may have been this source's.
#[derive(Clone, Copy)]
struct ActivityCounter {
    processed: u64,
    count: u64,
}

/// The jobs that the latest heartbeats reported. One taken since then is in no key, and `linger` covers that gap.
struct RunningJobs {
    read_at: Instant,
    /// `None` could be any queue's.
    by_queue: HashMap<Option<String>, Vec<RunningJob>>,
    is_complete: bool,
}

struct RunningJob {
    /// `HOST:PID:NONCE`.
    process: Arc<str>,
    started: Option<f64>,
}

impl Sidekiq {
    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    async fn shared_counts(&self, queue: &QueueReader<'_>) -> Result<SharedCounts, ReadError> {
        let count = async |verb, name| queue.count(verb, &self.key(name)).await;
        // An ACL with a pattern for each key may well leave these out.
        let schedulers = async { Ok(join_all(SCHEDULERS.map(|name| count("EXISTS", name))).await) };
        let processed = self.key("stat:processed");
        let (schedule, retry, processes, schedulers, processed) = try_join!(
            count("ZCARD", DELAYED[0]),
            count("ZCARD", DELAYED[1]),
            count("SCARD", "processes"),
            schedulers,
            queue.counter(&processed),
        )?;
        let has_scheduler = schedulers.iter().any(|found| matches!(found, Ok(1)));
        Ok(SharedCounts { delayed: [schedule, retry], processes, has_scheduler, processed })
    }

    async fn recent_running(&self, queue: &QueueReader<'_>, processes: u64) -> Result<Arc<RunningJobs>, ReadError> {
        if processes <= FEW_PROCESSES {
            return self.running(queue, processes).await.map(Arc::new);
        }
        let lifetime = Duration::from_secs_f64(processes.min(MAX_PROCESSES) as f64 / PROCESSES_PER_SECOND);
        queue.reader.watches().kept.get_or_find(self.key("processes"), lifetime, self.running(queue, processes)).await
    }

    async fn running(&self, queue: &QueueReader<'_>, processes: u64) -> Result<RunningJobs, ReadError> {
        let read_at = Instant::now();
        let Some(listed) =
            queue.fetch_or_fail("processes", "SRANDMEMBER", &self.key("processes"), MAX_PROCESSES).await?
        else {
            return Ok(RunningJobs { read_at, by_queue: HashMap::new(), is_complete: false });
        };
        let mut names: Vec<_> = reply::items(&listed).unwrap_or_default().iter().filter_map(reply::text).collect();
        names.sort_unstable();
        // The hash was renamed in 6.4.2. A dead process's has expired, though its name stays listed.
        let hashes = names.iter().flat_map(|name| ["work", "workers"].map(|hash| (*name, hash)));
        let hashes = hashes.enumerate().map(|(index, (name, hash))| async move {
            let key = self.key(&format!("{name}:{hash}"));
            if queue.count("HLEN", &key).await? == 0 {
                return Ok(Some(Vec::new()));
            }
            let jobs = queue.fetch_or_fail(("running", index), "HVALS", &key, None::<u8>).await?;
            let jobs = jobs.as_ref().and_then(reply::items);
            let process: Arc<str> = name.into();
            let decode = |record: &[u8]| {
                (queue_of(record), RunningJob { process: process.clone(), started: time::in_json(record, "/run_at") })
            };
            let decode_all =
                |jobs: &[_]| jobs.iter().map(|job| decode(reply::bytes(job).unwrap_or_default())).collect();
            Ok::<_, ReadError>(jobs.map(decode_all))
        });
        let hashes: Vec<Option<Vec<_>>> = try_join_all(hashes).await?;
        let is_complete = processes <= MAX_PROCESSES && hashes.iter().all(Option::is_some);
        let mut by_queue = HashMap::<_, Vec<_>>::new();
        for (name, job) in hashes.into_iter().flatten().flatten() {
            by_queue.entry(name).or_default().push(job);
        }
        Ok(RunningJobs { read_at, by_queue, is_complete })
    }

    async fn in_flight(&self, queue: &QueueReader<'_>, processes: u64) -> Result<Count, ReadError> {
        if processes == 0 {
            queue.reader.add_holders(Some(Vec::new()));
            return Ok(Count::ZERO);
        }
        let running = queue.shared(&self.key("processes"), || self.recent_running(queue, processes)).await?;
        if !running.is_complete {
            let message = format!(
                "not all running jobs could be read, so the depth is a lower bound and replicas are held; the limits \
                 are {MAX_PROCESSES} process records, and 1 MiB of running jobs in each"
            );
            queue.warn("ProcessesUnread", message);
        }
        let jobs_of = |owner| running.by_queue.get(&owner).map_or(&[][..], Vec::as_slice);
        let own = jobs_of(Some(queue.name.to_owned()));
        let holders = own.iter().filter_map(|job| job.holder(queue.reader.now(), running.read_at));
        queue.reader.add_holders(running.is_complete.then(|| holders.collect()));
        let unlabelled = if queue.is_first { jobs_of(None).len() } else { 0 };
        Ok(Count::read((own.len() + unlabelled) as u64, running.is_complete))
    }

    async fn delayed(&self, queue: &QueueReader<'_>, set: &str, members: u64) -> Result<Delayed, ReadError> {
        if members == 0 {
            return Ok(Delayed::default());
        }
        Ok(queue.jobs_with_labels(&queue.scan(&SCHEDULE, &self.key(set), members).await?, [queue.name]))
    }
}

impl Framework for Sidekiq {
    fn queues(&self) -> &[String] {
        &self.queues
    }

    fn keys(&self, queue: &str) -> Vec<WatchedKey> {
        let shared = DELAYED.into_iter().chain(["paused"]).map(|name| WatchedKey::new(&self.key(name), false));
        shared.chain([WatchedKey::new(&self.key(&format!("queue:{queue}")), true)]).collect()
    }

    async fn read(&self, queue: &QueueReader<'_>) -> Result<QueueSample, ReadError> {
        let list = self.key(&format!("queue:{}", queue.name));
        let schedule = self.key(DELAYED[0]);
        let is_in = async |set| queue.request("SISMEMBER", &self.key(set), queue.name, reply::count).await;
        let (shared_counts, ready, known, paused) = try_join!(
            queue.shared(&schedule, || self.shared_counts(queue)),
            queue.count("LLEN", &list),
            is_in("queues"),
            is_in("paused"),
        )?;
        let oldest = async {
            let enqueued_at = |job: &[u8]| time::in_json(job, "/enqueued_at");
            Ok(if ready > 0 && !queue.waking {
                queue.head(&list, ready, ListEnd::Right, enqueued_at).await
            } else {
                None
            })
        };
        let (scheduled, retries, in_flight, oldest) = try_join!(
            self.delayed(queue, DELAYED[0], shared_counts.delayed[0]),
            self.delayed(queue, DELAYED[1], shared_counts.delayed[1]),
            self.in_flight(queue, shared_counts.processes),
            oldest,
        )?;
        if shared_counts.has_scheduler {
            let message = "sidekiq-cron or sidekiq-scheduler keeps jobs here, and enqueues them only while a Sidekiq \
                           process runs; enqueue them from a CronJob, or from a process that stays up";
            queue.reader.warn(Warning::keeps_awake(AwakeReason::SchedulerInWorker, message));
        }
        let delayed = scheduled.and(retries);
        let now = queue.reader.now();
        let mut sample = QueueSample {
            ready,
            in_flight,
            paused: paused > 0,
            taken: shared_counts.processed.map(|processed| activity_counter(queue, processed)),
            exact_age: oldest.and_then(|job| time::age(job.facts?, now)),
            head: oldest.map(|job| job.fingerprint),
            ..queue.sample(known > 0 || ready > 0 || in_flight.least() > 0 || delayed.members > 0)
        };
        queue.count_arrivals(&list, ready, ListEnd::Left, &mut sample).await;
        Ok(delayed.add_to(sample, now))
    }

    fn telltale_keys(name: &str) -> Vec<String> {
        // A user who names the list itself misses the delayed jobs, so look for those.
        match name.split_once("queue:") {
            None => vec![format!("queue:{name}")],
            Some((prefix, _)) => DELAYED.map(|set| format!("{prefix}{set}")).into(),
        }
    }
}

impl RunningJob {
    fn holder(&self, now: f64, read_at: Instant) -> Option<Holder> {
        let started = self.started?;
        Some(Holder {
            name: self.process.split(':').next()?.to_owned(),
            job: reply::fingerprint((&self.process, started.to_bits())),
            busy_for: time::between(started, now),
            lag: RECORD_LAG + Duration::from_secs(read_at.elapsed().as_secs()),
        })
    }
}

fn activity_counter(queue: &QueueReader<'_>, processed: u64) -> Counter {
    let before = queue.reader.load_state().unwrap_or(ActivityCounter { processed, count: 0 });
    let is_ours = processed != before.processed && queue.reader.may_have_had_traffic(STATISTICS_LAG);
    let count = before.count + u64::from(is_ours);
    queue.reader.save_state(ActivityCounter { processed, count });
    queue.shows_traffic();
    Counter { value: count, lag: STATISTICS_LAG }
}

/// The queue that a job, or the record of a running one, names.
fn queue_of(job: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Job {
        queue: String,
    }
    Some(json::object::<Job>(job)?.queue).filter(|queue| !queue.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frameworks::fuzz::{check_jobs, tree};

    #[test]
    fn only_a_jobs_own_field_names_its_queue() {
        assert_eq!(queue_of(br#"{"args":[{"queue":"other"}],"queue":"m\u0061il"}"#).as_deref(), Some("mail"));
        for job in ["", "{", "{}", r#"["mail"]"#, r#"{"queue":7}"#, r#"{"queue":""}"#, r#"{"args":{"queue":"a"}}"#] {
            assert_eq!(queue_of(job.as_bytes()), None, "{job}");
        }
    }

    #[test]
    fn fuzz_sidekiq() {
        check_jobs(&[r#"{"args": [{"queue": "other"}], "queue": "mail", "at": 1.7e9}"#, r#"["mail"]"#], |job| {
            let (queue, Some(tree)) = (queue_of(job), tree(job)) else { return false };
            // Only its own field gives a job to another queue, and no queue has an empty name.
            let named = tree["queue"].as_str().filter(|name| !name.is_empty());
            assert!(queue.is_none() || queue.as_deref() == named, "{queue:?}");
            queue.is_some()
        });
    }
}
