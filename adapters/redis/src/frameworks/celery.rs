//! Celery: a list for each priority step, and one hash of what the workers of all queues hold.
//!
//! A task with an ETA has no place of its own. It waits in the list or with a worker, so both are scanned.
//! A running task is by default in no key at all, and shows only in its worker's heartbeat.

mod routing;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};
use futures::try_join;
use parking_lot::Mutex;
use queuewake_core::{Count, Heartbeats, MAX_QUEUES, QueueSample, ReadError, Unknown, Warning};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::routing::Exchanges;
use super::kit::{Delayed, Framework, QueueReader, WatchedKey};
use crate::json::{self, Object};
use crate::scan::{KeyShape, ScanFormat, ScannedJob, WAKE_RATE};
use crate::{ListEnd, time};

const NO_HEARTBEATS: &str = "Redis refuses the subscription to the workers' heartbeats, so a running task cannot be \
    seen; grant +subscribe and &*.celeryev/worker.heartbeat, or set linger to the longest task";

/// Kombu keeps priorities within this, so these steps are read whatever the source says.
const ALL_STEPS: std::ops::RangeInclusive<u8> = 1..=9;

/// The labels of a list's tasks.
const PLAIN: &str = "plain";
const TIMED: &str = "timed";

static WAITING: ScanFormat =
    ScanFormat { name: "celery list", shape: KeyShape::List, parse: waiting_task, bytes_per_second: WAKE_RATE };
static HELD: ScanFormat =
    ScanFormat { name: "celery unacked", shape: KeyShape::Hash, parse: held_task, bytes_per_second: 512 << 10 };

/// A backlog in which at most one task in this many has an ETA counts as all ready until its next scan.
const FEW_TIMED: u64 = 20;

/// The sources of a broker share this rate for those scans, and each waits no longer than the longest pause.
const BACKLOG_BYTES_PER_SECOND: f64 = (256 << 10) as f64;
const LONGEST_BACKLOG_PAUSE: Duration = Duration::from_secs(60);

/// Celery queues on the Redis transport, summed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Celery {
    /// The queues' names. Celery's default queue is celery.
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub queues: Vec<String>,
    /// The transport option global_keyprefix.
    #[serde(default)]
    #[schemars(length(max = 1024))]
    pub prefix: String,
    /// The transport option priority_steps. The steps from 0 to 9 are read in any case.
    #[serde(default = "default_steps")]
    #[schemars(length(min = 1, max = 16))]
    pub priority_steps: Vec<u8>,
    /// The transport option sep, which stands between a queue's name and a priority step. Left out, it is Celery's
    /// default: the bytes 0x06 0x16.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16))]
    pub separator: Option<String>,
    /// The transport option unacked_key.
    #[serde(default = "default_unacked_key")]
    #[schemars(length(min = 1, max = 1024))]
    pub unacked_key: String,
    /// Whether the application sets task_acks_late. Without it a running task is seen through its worker's heartbeat.
    #[serde(default)]
    pub acks_late: bool,
    /// A JSON pointer into the message, such as /headers/enqueued_at, to the time at which it was sent. It makes the
    /// age exact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(r"^(/([^~/]|~[01])*)+$"))]
    pub timestamp_field: Option<String>,
}

fn default_steps() -> Vec<u8> {
    vec![0, 3, 6, 9]
}

fn default_unacked_key() -> String {
    "unacked".to_owned()
}

const DEFAULT_SEPARATOR: &str = "\x06\x16";

impl Framework for Celery {
    fn queues(&self) -> &[String] {
        &self.queues
    }

    fn keys(&self, queue: &str) -> Vec<WatchedKey> {
        let lists = self.lists(queue).into_iter().map(|list| WatchedKey::new(&list, true));
        lists.chain([WatchedKey::new(&self.unacked(), false)]).collect()
    }

    async fn read(&self, queue: &QueueReader<'_>) -> Result<QueueSample, ReadError> {
        let lists = self.lists(queue.name);
        let unacked = self.unacked();
        let exchanges = self.exchanges();
        let (lengths, held, declared, ()) = try_join!(
            queue.counts("LLEN", &lists),
            queue.count("HLEN", &unacked),
            exchanges.check_separator(queue),
            self.add_heartbeats(queue),
        )?;
        let (filled, empty): (Vec<_>, Vec<_>) = lists.iter().zip(lengths).partition(|(_, length)| *length > 0);
        let backlogs = queue.reader.load_state::<PlainBacklogs>().unwrap_or_default();
        queue.reader.save_state(backlogs.clone());
        backlogs.0.lock().retain(|key, until| Instant::now() < *until && empty.iter().all(|(list, _)| *list != key));
        let scans = try_join_all(filled.iter().map(|&(list, length)| ListTasks::read(queue, list, length, &backlogs)));
        let (scans, held) = try_join!(scans, self.held(queue, &unacked, held))?;

        let mut sample = queue.sample(declared || !filled.is_empty() || held.members > 0);
        sample.ready = scans.iter().map(|list| list.ready).sum();
        // A held task whose time has come is running, next in line, or left by a crashed worker.
        sample.in_flight = if held.lower_bound {
            Count::at_least(held.overdue, Unknown::Unread)
        } else if self.acks_late {
            Count::exactly(held.overdue)
        } else {
            Count::at_least(held.overdue, Unknown::Unseen)
        };
        if !queue.waking {
            let ready = filled.iter().zip(&scans).filter(|(_, list)| list.ready > 0);
            self.read_age(queue, ready.map(|((list, length), _)| (list.as_str(), *length)), &mut sample).await;
        }
        match (&filled[..], &scans[..]) {
            ([], _) => queue.count_arrivals(&lists[0], 0, ListEnd::Left, &mut sample).await,
            ([(list, length)], [scan]) if scan.timed.members == 0 => {
                queue.count_arrivals(list, *length, ListEnd::Left, &mut sample).await;
            }
            // Tasks with an ETA take up places in the list, and do not wait.
            ([_], _) => {}
            _ => sample.flow.is_unordered = true,
        }
        // With late acknowledgement the running tasks are held too.
        sample.prefetched = Some(Count::between(if self.acks_late { 0 } else { held.overdue }, held.overdue));
        // The overdue held tasks are in flight already.
        let held_for_later = Delayed { due: held.due - held.overdue, overdue: 0, earliest: None, ..held };
        let timed = scans.iter().map(|list| list.timed).fold(held_for_later, Delayed::and);
        Ok(timed.add_to(sample, queue.reader.now()))
    }

    fn telltale_keys(name: &str) -> Vec<String> {
        let steps = default_steps().into_iter().skip(1).map(|step| format!("{name}{DEFAULT_SEPARATOR}{step}"));
        steps.chain([format!("_kombu.binding.{name}")]).collect()
    }
}

impl Celery {
    fn separator(&self) -> &str {
        self.separator.as_deref().unwrap_or(DEFAULT_SEPARATOR)
    }

    /// In the order in which workers serve them. Step 0 is the bare name.
    fn lists(&self, queue: &str) -> Vec<String> {
        let prefix = &self.prefix;
        let separator = self.separator();
        let steps: BTreeSet<_> =
            self.priority_steps.iter().copied().filter(|&step| step > 0).chain(ALL_STEPS).collect();
        let steps = steps.into_iter().map(|step| format!("{prefix}{queue}{separator}{step}"));
        [format!("{prefix}{queue}")].into_iter().chain(steps).collect()
    }

    fn unacked(&self) -> String {
        format!("{}{}", self.prefix, self.unacked_key)
    }

    fn exchanges(&self) -> Exchanges<'_> {
        Exchanges { prefix: &self.prefix, separator: self.separator() }
    }

    /// Adds the workers' heartbeats to the sample.
    async fn add_heartbeats(&self, queue: &QueueReader<'_>) -> Result<(), ReadError> {
        let channel = format!("{}/{}.celeryev/worker.heartbeat", self.prefix, queue.reader.database());
        let workers = queue.shared(&channel, || queue.reader.heartbeats(&channel)).await?;
        match workers.as_ref().clone() {
            Some(workers) => {
                let heartbeats = Heartbeats { workers, jobs_are_counted: self.acks_late };
                queue.reader.update_sample(|sample| sample.heartbeats = Some(heartbeats));
            }
            None if self.acks_late => {}
            None => queue.reader.warn(Warning::in_flight_unknown(NO_HEARTBEATS)),
        }
        Ok(())
    }

    /// The held tasks that Celery would put back into this queue.
    async fn held(&self, queue: &QueueReader<'_>, unacked: &str, length: u64) -> Result<Delayed, ReadError> {
        if length == 0 {
            return Ok(Delayed::default());
        }
        let found = queue.scan(&HELD, unacked, length).await?;
        Ok(queue.jobs_with_labels(&found, self.exchanges().labels_of(queue, &found).await))
    }

    async fn read_age(
        &self,
        queue: &QueueReader<'_>,
        lists: impl Iterator<Item = (&str, u64)>,
        sample: &mut QueueSample,
    ) {
        let sent_at = |message: &[u8]| {
            let Some(pointer) = &self.timestamp_field else { return ReadySince::Unknown };
            let Object(headers) = json::object::<Message>(message).unwrap_or_default().headers;
            // Such a task did not become ready when it was sent.
            if headers.eta.is_some() || headers.redelivered {
                return ReadySince::Unknown;
            }
            ReadySince::Sent(time::in_json(message, pointer))
        };
        let heads: Vec<_> = lists.map(|(list, length)| queue.head(list, length, ListEnd::Right, sent_at)).collect();
        let heads = join_all(heads).await;
        // The list that is served last is the one that can starve.
        sample.head = heads.last().copied().flatten().map(|head| head.fingerprint);
        let Some(pointer) = &self.timestamp_field else { return };
        let age = |ready_since| {
            let ReadySince::Sent(sent) = ready_since else { return None };
            let age = sent.and_then(|sent| time::age(sent, queue.reader.now()));
            if age.is_none() {
                let message = format!(
                    "the oldest task of {:?} has no past time at {pointer:?}, so its age is estimated; \
                     set it in a before_task_publish handler of every producer",
                    queue.name
                );
                queue.warn("TimestampUnreadable", message);
            }
            age
        };
        let ages: Option<Vec<_>> = heads.into_iter().map(|head| age(head?.facts)).collect();
        sample.exact_age = ages.and_then(|ages| ages.into_iter().max());
    }
}

#[derive(Clone, Copy)]
enum ReadySince {
    Unknown,
    /// Since it was sent, at the time in `timestampField`.
    Sent(Option<f64>),
}

/// The lists that had few tasks with an ETA and have not been empty since, each with the time of its next scan.
#[derive(Clone, Default)]
struct PlainBacklogs(Arc<Mutex<HashMap<String, Instant>>>);

/// The tasks in one list.
struct ListTasks {
    ready: u64,
    timed: Delayed,
}

impl ListTasks {
    async fn read(
        queue: &QueueReader<'_>,
        key: &str,
        length: u64,
        backlogs: &PlainBacklogs,
    ) -> Result<Self, ReadError> {
        if backlogs.0.lock().contains_key(key) {
            return Ok(Self { ready: length, timed: Delayed::default() });
        }
        let found = queue.reader.scan(&WAITING, key, length).await?;
        let timed = queue.jobs_with_labels(&found, [TIMED]);
        let plain = found.times(Some(PLAIN)).len() as u64;
        // The unread part counts as ready, unless most tasks have an ETA.
        // A stopping worker puts those back, and they must not wake it again.
        if timed.members > plain {
            if let Some(warning) = found.warning(key) {
                queue.reader.warn(warning);
            }
            return Ok(Self { ready: plain.min(length), timed });
        }
        if found.is_complete && plain > FEW_TIMED * timed.members {
            let seconds = (found.bytes * queue.reader.watches().source_count()) as f64 / BACKLOG_BYTES_PER_SECOND;
            let pause = Duration::from_secs(seconds as u64).min(LONGEST_BACKLOG_PAUSE);
            backlogs.0.lock().insert(key.to_owned(), Instant::now() + pause.mul_f64(0.5 + fastrand::f64() / 2.0));
        }
        let unread = length.saturating_sub(found.entries());
        Ok(Self { ready: (plain + unread).min(length), timed: Delayed { lower_bound: false, ..timed } })
    }
}

#[derive(Default, Deserialize)]
struct Message {
    #[serde(default)]
    headers: Object<Headers>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Headers {
    eta: Option<String>,
    redelivered: bool,
}

impl Message {
    /// A time without an offset is in a zone that only the application knows, so such a task counts now.
    fn eta(&self) -> Option<f64> {
        Some(self.headers.0.eta.as_ref()?.parse::<jiff::Timestamp>().ok()?.as_duration().as_secs_f64())
    }
}

fn waiting_task(message: &[u8]) -> ScannedJob {
    let due = json::object::<Message>(message).and_then(|message| message.eta());
    ScannedJob { label: Some(if due.is_some() { TIMED } else { PLAIN }.to_owned()), due }
}

fn held_task(entry: &[u8]) -> ScannedJob {
    let Ok((Object(message), exchange, key)) =
        serde_json::from_slice::<(Object<Message>, Option<String>, String)>(entry)
    else {
        return ScannedJob::default();
    };
    ScannedJob { label: Some(routing::label(exchange.as_deref().unwrap_or_default(), key)), due: message.eta() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frameworks::fuzz::{check_jobs, tree};

    #[test]
    fn only_an_eta_with_an_offset_delays_a_task() {
        let timed = waiting_task(br#"{"headers": {"eta": "2023-11-15T00:13:20.500000+02:00"}}"#);
        assert_eq!(timed, ScannedJob { label: Some(TIMED.into()), due: Some(1_700_000_000.5) });
        for headers in [r#"{"eta": null}"#, r#"{"eta": "2099-01-01T00:00:00"}"#, r#"{"eta": 5}"#, "{}", "null", "}"] {
            let entry = waiting_task(format!(r#"{{"headers": {headers}}}"#).as_bytes());
            assert_eq!(entry, ScannedJob { label: Some(PLAIN.into()), due: None }, "{headers}");
        }
    }

    #[test]
    fn a_held_task_is_labelled_by_its_route_and_a_malformed_one_has_no_label() {
        let label = |entry: &str| held_task(entry.as_bytes()).label;
        assert_eq!(label(r#"[{}, "", "mail"]"#).as_deref(), Some("mail"));
        assert_eq!(label(r#"[{}, null, "mail"]"#).as_deref(), Some("mail"));
        assert_eq!(label(r#"[{}, "shop", "a.b"]"#).as_deref(), Some("\0shop\0a.b"));
        for entry in ["", "{}", "[{}]", r#"[{}, "", null]"#] {
            assert_eq!(label(entry), None, "{entry}");
        }
    }

    #[test]
    fn fuzz_celery() {
        let examples = [
            r#"{"body": "W10=", "headers": {"eta": "2099-01-01T00:00:00+02:00", "redelivered": false}}"#,
            r#"[{"headers": {"eta": "2099-01-01T00:00:00Z"}}, "shop", "a.b"]"#,
            r#"[{"headers": {"eta": null}}, "", "mail"]"#,
            r#"{"headers": ["2099-01-01T00:00:00Z"]}"#,
        ];
        check_jobs(&examples, |task| {
            let (waiting, held) = (waiting_task(task), held_task(task));
            assert_eq!(waiting.label.as_deref(), Some(if waiting.due.is_some() { TIMED } else { PLAIN }));
            let Some(tree) = tree(task) else { return false };
            // Only its own ETA keeps a task from counting, and only its own route gives it to another queue.
            let eta = |message: &serde_json::Value| {
                Some(message["headers"]["eta"].as_str()?.parse::<jiff::Timestamp>().ok()?.as_duration().as_secs_f64())
            };
            assert!(waiting.due.is_none() || waiting.due == eta(&tree), "{waiting:?}");
            assert!(held.due.is_none() || held.due == eta(&tree[0]), "{held:?}");
            let route = tree[2].as_str().map(|key| routing::label(tree[1].as_str().unwrap_or_default(), key.into()));
            assert!(held == ScannedJob::default() || held.label == route, "{held:?}");
            waiting.due.is_some() || held.label.is_some()
        });
    }
}
