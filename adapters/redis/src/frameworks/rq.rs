//! RQ: a list of job ids, and a sorted set, called a registry, for each other state.

mod holders;

use std::time::Duration;

use futures::future::join_all;
use futures::{join, try_join};
use queuewake_core::{Count, Counter, MAX_QUEUES, QueueSample, ReadError};
use redis::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kit::{Framework, QueueReader, ScoreScale, WatchedKey};
use crate::{ListEnd, reply, time};

/// `at_front` puts newer jobs before the oldest, so the age comes from this many at the front and the last.
const FRONT_JOBS: usize = 4;

/// A scheduler moves due jobs every second.
const SCHEDULER_GRACE: Duration = Duration::from_secs(30);

/// How many rate limits are examined, and how many jobs in each of a limit's two sets.
const MAX_LIMITS: usize = 128;
const JOBS_PER_LIMIT: usize = 16;

/// RQ queues, summed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rq {
    /// The queues' names, such as default.
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub queues: Vec<String>,
    /// The application's RQ_KEY_PREFIX, with no colon at its end.
    #[serde(default = "default_prefix")]
    #[schemars(length(min = 1, max = 1024))]
    pub prefix: String,
}

fn default_prefix() -> String {
    "rq".into()
}

impl Framework for Rq {
    fn queues(&self) -> &[String] {
        &self.queues
    }

    fn keys(&self, queue: &str) -> Vec<WatchedKey> {
        let [list, others @ ..] = self.keys_of(queue);
        others.iter().map(|key| WatchedKey::new(key, false)).chain([WatchedKey::new(&list, true)]).collect()
    }

    async fn read(&self, queue: &QueueReader<'_>) -> Result<QueueSample, ReadError> {
        let [list, scheduled, released, popped, registry, suspended, limits] = self.keys_of(queue.name);
        let all_queues = format!("{}:queues", self.prefix);
        let finished = self.key("finished", queue.name);
        // In the order in which a job passes through them.
        let (scheduled, released, limit_count, listed, popped, started, suspended, known, finished) = try_join!(
            queue.delayed(&scheduled, ScoreScale::SECONDS),
            queue.count("ZCARD", &released),
            queue.count("SCARD", &limits),
            queue.count("LLEN", &list),
            queue.count("LLEN", &popped),
            queue.count("ZCARD", &registry),
            queue.count("EXISTS", &suspended),
            queue.request("SISMEMBER", &all_queues, &list, reply::count),
            queue.count("ZCARD", &finished),
        )?;
        let mut sample = queue.sample([known, scheduled.members, released, listed, popped, started] != [0; 6]);
        sample.ready = listed.saturating_add(released);
        // Abandoned jobs stay in these two until a worker retries or fails them.
        sample.in_flight = Count::exactly(popped.saturating_add(started));
        sample.taken = Some(Counter::live(finished));
        queue.shows_traffic();
        sample.paused = suspended > 0;
        let wakes = queue.waking && (sample.ready > 0 || scheduled.due > 0);
        if !sample.paused && !wakes {
            if listed > 0 {
                self.add_age(&mut sample, queue, &list).await;
            }
            if limit_count > 0 {
                self.add_stranded(&mut sample, queue, &limits).await;
            }
            if scheduled.earliest.is_some_and(|due| time::between(due, queue.reader.now()) > SCHEDULER_GRACE) {
                self.check_scheduler(queue).await?;
            }
        }
        queue.reader.add_holders(if wakes { None } else { self.holders(queue, &registry, started).await });
        queue.count_arrivals(&list, listed, ListEnd::Right, &mut sample).await;
        Ok(scheduled.add_to(sample, queue.reader.now()))
    }

    fn telltale_keys(name: &str) -> Vec<String> {
        let queue = name.strip_prefix("rq:queue:").unwrap_or(name);
        let parts = ["queue", "wip", "scheduled", "finished"].map(|part| format!("rq:{part}:{queue}"));
        parts.into_iter().filter(|key| key != name).collect()
    }
}

/// The jobs that rate limits hold back although a slot is free. Only a worker's maintenance lets them go.
struct Stranded {
    /// The queue of each.
    origins: Vec<String>,
    is_complete: bool,
}

impl Rq {
    fn key(&self, part: &str, name: &str) -> String {
        format!("{}:{part}:{name}", self.prefix)
    }

    fn keys_of(&self, queue: &str) -> [String; 7] {
        let [list, scheduled, released, started] = ["queue", "scheduled", "ready", "wip"].map(|it| self.key(it, queue));
        let [suspended, limits] = ["suspended", "rl-keys"].map(|part| format!("{}:{part}", self.prefix));
        let popped = format!("{list}:intermediate");
        [list, scheduled, released, popped, started, suspended, limits]
    }

    async fn add_age(&self, sample: &mut QueueSample, queue: &QueueReader<'_>, list: &str) {
        let (front, last) = join!(
            queue.fetch("its age", "LRANGE", list, (0, FRONT_JOBS - 1)),
            queue.fetch("its newest job's age", "LRANGE", list, (-1, -1)),
        );
        let mut ids = front.as_ref().and_then(reply::texts).unwrap_or_default();
        sample.head = ids.first().map(reply::fingerprint);
        ids.extend(last.as_ref().and_then(reply::texts).unwrap_or_default());
        ids.dedup();
        let jobs = self.jobs(queue, "a job's age", &ids, ["enqueued_at"]).await.unwrap_or_default();
        sample.exact_age = jobs.iter().filter_map(|[enqueued_at]| age(enqueued_at, queue.reader.now())).max();
    }

    /// Some fields of each job, empty where the job or the field is gone.
    async fn jobs<const N: usize>(
        &self,
        queue: &QueueReader<'_>,
        what: &str,
        ids: &[String],
        fields: [&str; N],
    ) -> Option<Vec<[String; N]>> {
        let keys: Vec<_> = ids.iter().map(|id| self.key("job", id)).collect();
        let replies = join_all(keys.iter().map(|key| queue.fetch(what, "HMGET", key, &fields[..]))).await;
        replies.into_iter().map(|job| reply::texts(&job?)?.try_into().ok()).collect()
    }

    async fn check_scheduler(&self, queue: &QueueReader<'_>) -> Result<(), ReadError> {
        let [workers, lock] = ["workers", "scheduler-lock"].map(|part| self.key(part, queue.name));
        if let (1.., 0) = try_join!(queue.count("SCARD", &workers), queue.count("EXISTS", &lock))? {
            let message = format!(
                "{:?} has overdue jobs and a worker but no scheduler, so they do not run and keep workers up; start \
                 the workers with --with-scheduler",
                queue.name
            );
            queue.warn("NoScheduler", message);
        }
        Ok(())
    }

    async fn add_stranded(&self, sample: &mut QueueSample, queue: &QueueReader<'_>, limits: &str) {
        let stranded = queue.reader.shared(limits.to_owned(), || self.stranded(queue, limits)).await;
        let Some(Some(stranded)) = stranded.as_deref() else {
            sample.lower_bound = true;
            return;
        };
        let ours = stranded.origins.iter().filter(|origin| *origin == queue.name).count();
        sample.ready = sample.ready.saturating_add(ours as u64);
        if !stranded.is_complete {
            // However many are stranded, one worker's maintenance lets them go, and they then count as ready.
            sample.ready = sample.ready.max(1);
            let message = format!(
                "not every rate limit in {limits:?} is examined, so one worker stays up to release what they hold; \
                 keep to {MAX_LIMITS} rate limit keys"
            );
            queue.warn("ScanBounded", message);
        }
    }

    /// `None` if a fetch brought nothing.
    async fn stranded(&self, queue: &QueueReader<'_>, limits: &str) -> Option<Stranded> {
        let names = reply::texts(&queue.fetch("the set of rate limits", "SRANDMEMBER", limits, MAX_LIMITS + 1).await?)?;
        let mut all = Stranded { origins: Vec::new(), is_complete: names.len() <= MAX_LIMITS };
        for one in join_all(names.iter().map(|name| self.stranded_by(queue, name))).await {
            let one = one?;
            all.origins.extend(one.origins);
            all.is_complete &= one.is_complete;
        }
        Some(all)
    }

    /// What RQ's maintenance would let through this limit.
    async fn stranded_by(&self, queue: &QueueReader<'_>, name: &str) -> Option<Stranded> {
        const WHAT: &str = "the state of a rate limit";
        let none = || Some(Stranded { origins: Vec::new(), is_complete: true });
        let limit = self.key("rl", name);
        let first_few = (0, JOBS_PER_LIMIT - 1);
        let held = format!("{limit}:rate_limited");
        let allowed = format!("{limit}:allowed");
        let held = reply::texts(&queue.fetch(WHAT, "ZRANGE", &held, first_few).await?)?;
        if held.is_empty() {
            return none();
        }
        let (slots, taken, holders) = join!(
            queue.fetch(WHAT, "HMGET", &limit, "concurrency"),
            queue.fetch(WHAT, "ZCARD", &allowed, None::<u8>),
            queue.fetch(WHAT, "ZRANGE", &allowed, first_few),
        );
        let holders = self.jobs(queue, WHAT, &reply::texts(&holders?)?, ["status"]).await?;
        let leaked = holders.iter().filter(|[status]| status != "queued" && status != "started").count();
        let free = free_slots(&slots?, reply::count(&taken?)?, leaked);
        if free == 0 {
            return none();
        }
        let jobs = self.jobs(queue, WHAT, &held, ["status", "origin"]).await?;
        let waiting = jobs.into_iter().filter(|[status, _]| status == "rate_limited").map(|[_, origin]| origin);
        let origins: Vec<_> = waiting.take(free).collect();
        Some(Stranded { is_complete: origins.len() == free || held.len() < JOBS_PER_LIMIT, origins })
    }
}

/// A limit whose concurrency is not understood has one slot.
fn free_slots(concurrency: &Value, taken: u64, leaked: usize) -> usize {
    let slots: usize = reply::texts(concurrency).and_then(|fields| fields.first()?.parse().ok()).unwrap_or(1);
    slots.saturating_sub((taken as usize).saturating_sub(leaked))
}

fn age(enqueued_at: &str, now: f64) -> Option<Duration> {
    time::age(enqueued_at.parse::<jiff::Timestamp>().ok()?.as_duration().as_secs_f64(), now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_enqueue_time_is_read_with_or_without_its_fraction() {
        let now = 1_700_000_010.0;
        assert_eq!(age("2023-11-14T22:13:20.500000Z", now), Some(Duration::from_millis(9500)));
        assert_eq!(age("2023-11-14T22:13:20Z", now), Some(Duration::from_secs(10)));
        for unusable in ["", "soon", "2023-11-14T22:13:20", "2033-11-14T22:13:20Z"] {
            assert_eq!(age(unusable, now), None, "{unusable}");
        }
    }
}
