//! What Bull and its successor BullMQ share: keys named `PREFIX:QUEUE:PART`, and a hash for each job.

use futures::future::join_all;
use futures::{join, try_join};
use queuewake_core::{Count, Counter, Flow, QueueSample, ReadError};
use redis::Value;
use serde::Deserialize;

use super::{Delayed, QueueReader, ScoreScale, WatchedKey};
use crate::{json, reply, time};

/// A score in `delayed` is milliseconds, shifted by 12 bits for a sequence number.
const DELAYED: ScoreScale = ScoreScale(1000.0 * 4096.0);

/// After the first two, each field shows that a job was started, scheduled or released since it was created.
const FIELDS: [&str; 9] =
    ["timestamp", "opts", "processedOn", "retriedOn", "attemptsMade", "ats", "atm", "rjk", "defa"];

pub fn default_prefix() -> String {
    "bull".to_owned()
}

/// The keys of one queue.
pub struct BullKeys(String);

impl BullKeys {
    pub fn new(prefix: &str, queue: &str) -> Self {
        Self(format!("{prefix}:{queue}"))
    }

    /// From what a user took for a plain list: the queue's name, or the key of its waiting jobs.
    pub fn guess(name: &str) -> Self {
        name.strip_suffix(":wait").map_or_else(|| Self::new(&default_prefix(), name), |base| Self(base.to_owned()))
    }

    pub fn of(&self, part: &str) -> String {
        format!("{}:{part}", self.0)
    }

    /// The keys that [`BullCounts::read`] touches, and the one that holds the pause flag.
    pub fn watched(&self, pause_flag: &str) -> Vec<WatchedKey> {
        let ready = ["wait", "prioritized"].map(|part| WatchedKey::new(&self.of(part), true));
        let others = ["paused", "active", "delayed", pause_flag].map(|part| WatchedKey::new(&self.of(part), false));
        ready.into_iter().chain(others).collect()
    }
}

pub struct BullCounts {
    pub wait: u64,
    pub prioritized: u64,
    /// The list that takes the place of `wait` during a pause, before BullMQ 6.
    paused_list: u64,
    /// With or without a lock: only a worker's check brings a stalled job back, so it needs a worker too.
    active: u64,
    pub delayed: Delayed,
    /// The job counter, which outlasts the jobs.
    has_counter: bool,
    /// Its value, if that may be read.
    added: Option<u64>,
}

impl BullCounts {
    pub async fn read(queue: &QueueReader<'_>, keys: &BullKeys) -> Result<Self, ReadError> {
        let count = async |verb, part| queue.count(verb, &keys.of(part)).await;
        let [delayed, id] = ["delayed", "id"].map(|part| keys.of(part));
        // In the order in which a job moves, so that one that moves meanwhile counts twice rather than not at all.
        let (delayed, paused_list, wait, prioritized, active, counter, added) = try_join!(
            queue.delayed(&delayed, DELAYED),
            count("LLEN", "paused"),
            count("LLEN", "wait"),
            count("ZCARD", "prioritized"),
            count("LLEN", "active"),
            count("EXISTS", "id"),
            queue.counter(&id),
        )?;
        Ok(Self { wait, prioritized, paused_list, active, delayed, has_counter: counter > 0, added })
    }

    /// All but the age and the delayed jobs.
    pub fn sample(&self, queue: &QueueReader<'_>, paused: bool, exists: bool) -> QueueSample {
        if self.paused_list > 0 && !paused {
            let message = format!(
                "{:?} is not paused but has jobs in its paused list, where no worker looks, so they are not counted; \
                 call queue.resume() from BullMQ 6, or while nothing else waits, since older libraries drop what does",
                queue.name
            );
            queue.warn("JobsLeftPaused", message);
        }
        let ready =
            self.wait.saturating_add(self.prioritized).saturating_add(if paused { self.paused_list } else { 0 });
        let has_jobs = [ready, self.paused_list, self.active, self.delayed.members].iter().any(|&count| count > 0);
        let empty = queue.sample(exists || paused || self.has_counter || has_jobs);
        if self.added.is_some() {
            queue.shows_traffic();
        }
        let published = self.added.map(Counter::live);
        // The counter includes delayed jobs, so it gives a rate but no position in the queue.
        let flow = Flow { arrived: published, is_unordered: true, ..Flow::default() };
        QueueSample { ready, in_flight: Count::exactly(self.active), paused, published, flow, ..empty }
    }
}

/// A waiting job, as far as it bears on the age.
pub struct BullJob {
    /// Differs once the job has run, and for a new job with the same id.
    pub fingerprint: u64,
    /// Known only for a job that has been ready since it was created, and took its turn behind the others.
    pub ready_since: Option<f64>,
}

impl BullJob {
    /// `traces` are the endings of keys whose presence shows that the job once waited for others.
    pub async fn read(queue: &QueueReader<'_>, keys: &BullKeys, id: &[u8], traces: &[&str]) -> Option<Self> {
        let Ok(text) = str::from_utf8(id) else {
            return Some(Self { fingerprint: reply::fingerprint(id), ready_since: None });
        };
        let key = keys.of(text);
        let traces: Vec<_> = traces.iter().map(|ending| format!("{key}:{ending}")).collect();
        let (fields, traces) = join!(
            queue.fetch("its oldest job", "HMGET", &key, &FIELDS[..]),
            join_all(traces.iter().map(|key| queue.fetch("its oldest job's past", "EXISTS", key, None::<u8>))),
        );
        let fields: Vec<_> = reply::items(fields.as_ref()?)?.iter().map(reply::bytes).collect();
        let never_waited = traces.iter().all(|trace| *trace == Some(Value::Int(0)));
        let ready_since = if never_waited { ready_since(&fields) } else { None };
        Some(Self { fingerprint: reply::fingerprint((id, &fields)), ready_since })
    }

    pub fn age(&self, queue: &QueueReader<'_>) -> Option<std::time::Duration> {
        time::age(self.ready_since?, queue.reader.now())
    }
}

/// Promotion resets the field `delay`, so only the options tell that there was one.
#[derive(Deserialize)]
struct JobOptions {
    delay: Option<f64>,
    lifo: Option<bool>,
    repeat: Option<serde::de::IgnoredAny>,
}

fn ready_since(fields: &[Option<&[u8]>]) -> Option<f64> {
    let [Some(created), Some(options), marks @ ..] = fields else { return None };
    let JobOptions { delay, lifo, repeat } = json::object(options)?;
    let is_untouched = marks.iter().flatten().all(|&mark| mark == b"0");
    let is_plain = delay.unwrap_or(0.0) == 0.0 && lifo != Some(true) && repeat.is_none();
    let millis: f64 = str::from_utf8(created).ok()?.parse().ok()?;
    if is_untouched && is_plain { Some(millis / 1000.0) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frameworks::fuzz::{check_jobs, tree};

    #[test]
    fn only_a_job_that_was_always_ready_has_been_so_since_its_creation() {
        let read = |created: &str, options: &str, mark: Option<&str>| {
            ready_since(&[Some(created.as_bytes()), Some(options.as_bytes()), None, mark.map(str::as_bytes)])
        };
        for options in ["{}", r#"{"attempts":3,"delay":0,"lifo":false}"#] {
            assert_eq!(read("1700000000500", options, None), Some(1_700_000_000.5), "{options}");
        }
        for options in [r#"{"delay":1}"#, r#"{"delay":"1"}"#, r#"{"lifo":true}"#, r#"{"repeat":{}}"#, "{", ""] {
            assert_eq!(read("1700000000500", options, None), None, "{options}");
        }
        assert_eq!(read("1700000000500", "{}", Some("1")), None);
        assert_eq!(read("soon", "{}", None), None);
        assert_eq!(ready_since(&[None, None, None]), None);
    }

    /// An input is a job's `timestamp`, a space, and its `opts`.
    #[test]
    fn fuzz_bull() {
        let examples = [
            r#"1700000000500 {"attempts": 3, "delay": 0, "lifo": false}"#,
            r#"1700000000500 {"repeat": null, "backoff": {"delay": 5}}"#,
            "1700000000500 [0, false, null]",
        ];
        check_jobs(&examples, |job| {
            let (created, options) = job.split_at(job.iter().position(|&byte| byte == b' ').unwrap_or(0));
            let since = ready_since(&[Some(created), Some(options)]).filter(|since| !since.is_nan());
            let (Some(since), Some(tree)) = (since, tree(options)) else { return false };
            assert!(tree.is_object() && tree["repeat"].is_null() && tree["lifo"] != true);
            assert!(tree["delay"].is_null() || tree["delay"] == 0.0);
            assert_eq!(Ok(since), String::from_utf8_lossy(created).parse().map(|millis: f64| millis / 1e3));
            true
        });
    }
}
