//! Laravel: a list of ready jobs, and sorted sets of the delayed and the reserved.

use futures::future::try_join_all;
use futures::{join, try_join};
use queuewake_core::{Count, MAX_QUEUES, QueueSample, ReadError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kit::{Delayed, Framework, QueueReader, ScoreScale, WatchedKey};
use crate::{ListEnd, json, reply, time};

/// Laravel queues on the redis driver, summed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Laravel {
    /// The queues' names.
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub queues: Vec<String>,
    /// The application's REDIS_PREFIX, such as shop-database-.
    #[serde(default)]
    #[schemars(length(max = 1024))]
    pub prefix: String,
    /// The application's CACHE_PREFIX. Set it, if the default cache store is in this Redis database, and a queue that
    /// queue:pause has paused counts only what is in flight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub cache_prefix: Option<String>,
    /// The connection's name in config/queue.php, which is part of the pause flag's name.
    #[serde(default = "default_connection")]
    #[schemars(length(min = 1, max = 1024))]
    pub connection: String,
}

fn default_connection() -> String {
    "redis".to_owned()
}

/// The jobs under one name of a queue.
struct ListJobs {
    list: String,
    ready: u64,
    reserved: u64,
    delayed: Delayed,
    /// Reserved for longer than `retry_after`, so the next worker to look runs them again.
    expired: Delayed,
}

impl ListJobs {
    async fn read(queue: &QueueReader<'_>, list: String) -> Result<Self, ReadError> {
        let delayed = format!("{list}:delayed");
        let held = format!("{list}:reserved");
        let (delayed, ready, reserved) = try_join!(
            queue.delayed(&delayed, ScoreScale::SECONDS),
            queue.count("LLEN", &list),
            queue.count("ZCARD", &held)
        )?;
        let mut expired = Delayed::default();
        if reserved > 0 {
            let overdue = queue.request("ZCOUNT", &held, ("-inf", queue.reader.now()), reply::count).await?;
            expired = Delayed { members: overdue, due: overdue, overdue, ..expired };
        }
        if expired.overdue > 0 && !queue.waking {
            let first =
                queue.fetch(&format!("the earliest expiry in {held:?}"), "ZRANGE", &held, (0, 0, "WITHSCORES")).await;
            expired.earliest = first.as_ref().and_then(reply::first_scored).map(|(_, expiry)| expiry);
        }
        Ok(Self { list, ready, reserved: reserved.saturating_sub(expired.overdue), delayed, expired })
    }
}

impl Laravel {
    /// On a cluster connection, Laravel 13.5 and later put a name with no hash tag in braces.
    fn lists(&self, queue: &str) -> impl Iterator<Item = String> {
        let has_tag = queue.split_once('{').and_then(|(_, rest)| rest.find('}')).is_some_and(|length| length > 0);
        let braced = Some(format!("{{{queue}}}")).filter(|name| !has_tag && !self.queues.contains(name));
        [queue.to_owned()].into_iter().chain(braced).map(|name| format!("{}queues:{name}", self.prefix))
    }

    fn pause_flags(&self, cache_prefix: &str, queue: &str) -> [String; 2] {
        let start = format!("{}{cache_prefix}illuminate", self.prefix);
        [format!("{start}:queue:paused:{}:{queue}", self.connection), format!("{start}:queues:paused")]
    }

    async fn is_flagged(&self, queue: &QueueReader<'_>, cache_prefix: Option<&str>) -> Result<bool, ReadError> {
        let Some([one, all]) = cache_prefix.map(|prefix| self.pause_flags(prefix, queue.name)) else {
            return Ok(false);
        };
        Ok(try_join!(queue.count("EXISTS", &one), queue.count("EXISTS", &all))? != (0, 0))
    }

    /// A flag under the default cache prefix is not obeyed, since workers may have moved to another cache store.
    async fn warn_of_pause(&self, queue: &QueueReader<'_>) {
        let default_prefix = self.prefix.rsplit_once("database").map(|(app, end)| format!("{app}cache{end}"));
        if let (Ok(true), Some(default_prefix)) =
            (self.is_flagged(queue, default_prefix.as_deref()).await, default_prefix)
        {
            let message = format!(
                "{:?} has a pause flag, but its jobs still count and keep workers up; set cachePrefix to {default_prefix:?}",
                queue.name
            );
            queue.warn("PauseIgnored", message);
        }
    }
}

impl Framework for Laravel {
    fn queues(&self) -> &[String] {
        &self.queues
    }

    fn keys(&self, queue: &str) -> Vec<WatchedKey> {
        let parts = [("", true), (":delayed", false), (":reserved", false)];
        let jobs = self.lists(queue).flat_map(|list| parts.map(|(part, ready)| (format!("{list}{part}"), ready)));
        let flags = self.cache_prefix.iter().flat_map(|prefix| self.pause_flags(prefix, queue));
        jobs.chain(flags.map(|flag| (flag, false))).map(|(key, ready)| WatchedKey::new(&key, ready)).collect()
    }

    async fn read(&self, queue: &QueueReader<'_>) -> Result<QueueSample, ReadError> {
        let (all, paused) = try_join!(
            try_join_all(self.lists(queue.name).map(|list| ListJobs::read(queue, list))),
            self.is_flagged(queue, self.cache_prefix.as_deref()),
        )?;
        let ready = all.iter().map(|jobs| jobs.ready).sum();
        let reserved = all.iter().map(|jobs| jobs.reserved).sum();
        let delayed = all.iter().flat_map(|jobs| [jobs.delayed, jobs.expired]).fold(Delayed::default(), Delayed::and);
        let oldest = async {
            let jobs = all.iter().find(|jobs| jobs.ready > 0 && !queue.waking)?;
            queue.head(&jobs.list, jobs.ready, ListEnd::Left, ready_since).await
        };
        let (oldest, ()) = join!(oldest, async {
            if self.cache_prefix.is_none() && (ready > 0 || delayed.due > 0) && !queue.waking {
                self.warn_of_pause(queue).await;
            }
        });
        let now = queue.reader.now();
        queue.shows_traffic();
        // The age and the arrivals are known only if all ready jobs are in one list.
        let only_list = all.iter().find(|jobs| jobs.ready == ready);
        let mut sample = QueueSample {
            ready,
            in_flight: Count::exactly(reserved),
            paused,
            head: oldest.map(|job| job.fingerprint),
            ..queue.sample(paused || ready > 0 || reserved > 0 || delayed.members > 0)
        };
        if let Some(jobs) = only_list {
            sample.exact_age = oldest.and_then(|job| time::age(job.facts?, now));
            queue.count_arrivals(&jobs.list, ready, ListEnd::Right, &mut sample).await;
        }
        Ok(delayed.add_to(sample, now))
    }

    fn telltale_keys(name: &str) -> Vec<String> {
        if name.contains("queues:") {
            return [":delayed", ":reserved"].map(|part| format!("{name}{part}")).into();
        }
        // The default prefixes, for an application that has kept the name Laravel.
        let lists = ["", "laravel_database_", "laravel-database-"].map(|prefix| format!("{prefix}queues:{name}"));
        lists.iter().flat_map(|list| [":notify", ":delayed"].map(|part| format!("{list}{part}"))).collect()
    }
}

/// When a job became ready.
/// Delays and retries keep `createdAt`, so it is known only for a first attempt with a `delay`.
fn ready_since(job: &[u8]) -> Option<f64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Job {
        created_at: f64,
        attempts: u64,
        /// Null for no delay. Naming the function makes the field required, which it is not before 13.4.
        #[serde(deserialize_with = "Option::deserialize")]
        delay: Option<f64>,
    }
    let Job { created_at, attempts, delay } = json::object(job)?;
    if attempts == 0 { Some(created_at + delay.unwrap_or(0.0).max(0.0)) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frameworks::fuzz::{check_jobs, tree};

    #[test]
    fn a_creation_time_counts_only_with_a_known_delay_and_no_attempt() {
        let read = |rest: &str| ready_since(format!(r#"{{"createdAt":1700000000,{rest}}}"#).as_bytes());
        assert_eq!(read(r#""attempts":0,"delay":null"#), Some(1.7e9));
        assert_eq!(read(r#""attempts":0,"delay":-5"#), Some(1.7e9));
        assert_eq!(read(r#""attempts":0,"delay":60"#), Some(1.7e9 + 60.0));
        for rest in [r#""attempts":0"#, r#""attempts":1,"delay":null"#, r#""attempts":0,"delay":"1""#, ""] {
            assert_eq!(read(rest), None, "{rest}");
        }
    }

    #[test]
    fn fuzz_laravel() {
        let examples = [
            r#"{"data": {"attempts": 1}, "createdAt": 1700000000, "attempts": 0, "delay": 60}"#,
            r#"{"createdAt": 1700000000, "attempts": 0, "delay": null}"#,
            "[1700000000, 0, null]",
        ];
        check_jobs(&examples, |job| {
            let (Some(since), Some(tree)) = (ready_since(job), tree(job)) else { return false };
            assert!(tree["attempts"] == 0 && tree.get("delay").is_some());
            let delay = tree["delay"].as_f64().filter(|delay| *delay > 0.0).unwrap_or_default();
            assert_eq!(Some(since), tree["createdAt"].as_f64().map(|created| created + delay));
            true
        });
    }
}
