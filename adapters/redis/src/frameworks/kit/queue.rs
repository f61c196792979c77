//! The reads that frameworks build on: counts, delayed sets, fetches of jobs and scans.

use std::any::TypeId;
use std::hash::Hash;
use std::sync::Arc;

use futures::{join, try_join};
use queuewake_core::{QueueSample, ReadError, Warning};
use redis::{ToRedisArgs, Value};

use super::delayed::{Delayed, ScoreScale, wait};
use crate::arrivals::{self, CountedList};
use crate::command::command;
use crate::head::{self, Head, HeadError};
use crate::layout::presence;
use crate::reader::Reader;
use crate::scan::{ScanFormat, ScanResult};
use crate::{ListEnd, errors, reply};

/// One queue during one read.
pub struct QueueReader<'a> {
    pub name: &'a str,
    /// Its source's first queue carries the jobs that could be any queue's, so that they count once.
    pub is_first: bool,
    /// A wake may be waiting for this read, so it should skip what only gives an age.
    pub waking: bool,
    pub reader: &'a Reader,
}

impl<'a> QueueReader<'a> {
    pub fn new(name: &'a str, index: usize, waking: bool, reader: &'a Reader) -> Self {
        Self { name, is_first: index == 0, waking, reader }
    }

    /// An empty sample. `traced` says that the queue, or a lasting trace of it, is there.
    pub fn sample(&self, exists: bool) -> QueueSample {
        QueueSample { name: self.name.to_owned(), presence: presence(exists), ..QueueSample::default() }
    }

    /// A command whose reply is small, whatever users store. A refusal or another shape fails the read.
    pub async fn request<T>(
        &self,
        verb: &str,
        key: &str,
        arguments: impl ToRedisArgs,
        shape: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<T, ReadError> {
        let replies = self.reader.request(vec![command((verb, key, arguments))]).await?;
        reply::decode(replies.first(), verb, key, shape)
    }

    /// A command that takes only a key and gives a number, such as `LLEN` or `EXISTS`.
    pub async fn count(&self, verb: &str, key: &str) -> Result<u64, ReadError> {
        self.request(verb, key, None::<u8>, reply::count).await
    }

    /// The same for many keys.
    pub async fn counts(&self, verb: &str, keys: &[String]) -> Result<Vec<u64>, ReadError> {
        let replies = self.reader.request(keys.iter().map(|key| command((verb, key))).collect()).await?;
        keys.iter().enumerate().map(|(index, key)| reply::decode(replies.get(index), verb, key, reply::count)).collect()
    }

    /// A number that a framework keeps in a string, and 0 before its first use. `None` if it may not be read.
    pub async fn counter(&self, key: &str) -> Result<Option<u64>, ReadError> {
        let replies = self.reader.request(vec![command(("GET", key))]).await?;
        Ok(match replies.first() {
            Some(Value::Nil) => Some(0),
            other => other.and_then(reply::text).and_then(|text| text.parse().ok()),
        })
    }

    /// A sorted set that is this queue's alone, scored by due time. It costs the same whatever its size.
    pub async fn delayed(&self, key: &str, ScoreScale(per_second): ScoreScale) -> Result<Delayed, ReadError> {
        let members = self.count("ZCARD", key).await?;
        if members == 0 {
            return Ok(Delayed::default());
        }
        let now = self.reader.now();
        let horizon = self.reader.horizon();
        let up_to = |time: f64| self.request("ZCOUNT", key, ("-inf", time * per_second), reply::count);
        let (overdue, due) = try_join!(up_to(now), up_to(horizon))?;
        // The set may change between two commands.
        let due = due.max(overdue);
        let time_at = async |wanted: bool, rank: u64, what: &str| {
            if !wanted {
                return None;
            }
            let what = format!("the {what} due time in {key:?}");
            let found = self.fetch(&what, "ZRANGE", key, (rank, rank, "WITHSCORES")).await?;
            Some(reply::first_scored(&found)?.1 / per_second)
        };
        let wakes = self.waking && due > 0;
        let (earliest, next) =
            join!(time_at(overdue > 0 && !wakes, 0, "earliest"), time_at(members > due && !wakes, due, "next"));
        let next_due_in = next.and_then(|next| wait(horizon, next));
        Ok(Delayed { members: members.max(due), due, overdue, earliest, next_due_in, lower_bound: false })
    }

    /// Counts the arrivals in the list that holds the sample's ready jobs. Producers push to `newest_end`.
    pub async fn count_arrivals(&self, key: &str, length: u64, newest_end: ListEnd, sample: &mut QueueSample) {
        let list = CountedList { key, length, newest_end, may_be_reversed: false };
        arrivals::count(self.reader, list, self.waking, sample).await;
    }

    /// Says that this source's counts and counters show what passes through it, so that a push alone is not taken
    /// for traffic.
    pub fn shows_traffic(&self) {
        self.reader.update_sample(|sample| sample.shows_traffic = true);
    }

    /// A command whose reply carries jobs. `what` names it among this queue's fetches, and the warning that a miss
    /// gives says that `what` is not known.
    pub async fn fetch(&self, what: &str, verb: &str, key: &str, arguments: impl ToRedisArgs) -> Option<Value> {
        let slot = reply::fingerprint((self.name, what)) as usize;
        let warning = match self.reader.fetch(slot, command((verb, key, arguments))).await {
            // The key may hold a job's id, which would reword the warning with each job.
            Ok(Value::ServerError(error)) => {
                Warning::new("ItemsUnread", errors::refusal(&error, verb, self.name).message)
            }
            Ok(value) => return Some(value),
            Err(missed) => missed.warning(self.name, &format!("{what} is not known")),
        };
        self.reader.warn(warning);
        None
    }

    /// The oldest job of a list, with some `facts` of it. A miss gives a warning.
    pub async fn head<T: Copy + Send + 'static>(
        &self,
        key: &str,
        length: u64,
        oldest_end: ListEnd,
        facts: impl FnOnce(&[u8]) -> T,
    ) -> Option<Head<T>> {
        let warning = match head::read(self.reader, key, length, oldest_end, facts).await {
            Ok(head) => return head,
            Err(HeadError::Missed(missed)) => missed.warning(self.name, "its age is not known"),
            Err(HeadError::Refused(error)) => {
                Warning::new("ItemsUnread", errors::refusal(&error, "LINDEX", self.name).message)
            }
        };
        self.reader.warn(warning);
        None
    }

    /// Like [`Self::fetch`], for jobs that a count depends on: a refusal fails the read, and a miss is the caller's to
    /// report. `slot` tells it from the source's other fetches, and must be one of a bounded number.
    pub async fn fetch_or_fail(
        &self,
        slot: impl Hash,
        verb: &str,
        key: &str,
        arguments: impl ToRedisArgs,
    ) -> Result<Option<Value>, ReadError> {
        match self.reader.fetch(reply::fingerprint(slot) as usize, command((verb, key, arguments))).await {
            Ok(Value::ServerError(error)) => Err(errors::refusal(&error, verb, key)),
            other => Ok(other.ok()),
        }
    }

    /// Runs `find` once a poll for all queues and signals that want this type of answer about `key`.
    pub async fn shared<T: Send + Sync + 'static, F: Future<Output = Result<T, ReadError>>>(
        &self,
        key: &str,
        find: impl FnOnce() -> F,
    ) -> Result<Arc<T>, ReadError> {
        let name = format!("{:?} {key}", TypeId::of::<T>());
        let found = self.reader.shared(name, || async { find().await.map(Arc::new) }).await;
        found.expect("the name holds the type").as_ref().clone()
    }

    /// Goes through a structure, sharing the work with every signal that reads it. `length` is this read's count of
    /// its entries. Call it only where that is not 0, and watch the key. A scan that is incomplete gives a warning.
    pub async fn scan(&self, format: &'static ScanFormat, key: &str, length: u64) -> Result<ScanResult, ReadError> {
        let found = self.reader.scan(format, key, length).await?;
        if let Some(warning) = found.warning(key) {
            self.reader.warn(warning);
        }
        Ok(found)
    }

    /// The scanned jobs that have one of these labels. The first queue also gets those with no label.
    pub fn jobs_with_labels<'l>(&self, found: &ScanResult, labels: impl IntoIterator<Item = &'l str>) -> Delayed {
        let now = self.reader.now();
        let horizon = self.reader.horizon();
        // A job that has not been read yet may become due when the scan's frontier does.
        let next_due_in = Delayed::of(found.frontier.as_slice(), now, horizon).next_due_in;
        let mut jobs = Delayed { next_due_in, lower_bound: !found.is_complete, ..Delayed::default() };
        for label in labels {
            jobs = jobs.and(Delayed::of(found.times(Some(label)), now, horizon));
        }
        if self.is_first {
            jobs = jobs.and(Delayed::of(found.times(None), now, horizon));
        }
        jobs
    }

    pub fn warn(&self, reason: &'static str, message: impl Into<String>) {
        self.reader.warn(Warning::new(reason, message));
    }
}
