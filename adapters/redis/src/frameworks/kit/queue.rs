//! The questions that a framework asks about one queue.

use std::any::TypeId;
use std::hash::Hash;
use std::sync::Arc;

use queuewake_core::{QueueSample, ReadError, Warning};
use redis::{ToRedisArgs, Value};

use super::Delayed;
use crate::arrivals::{self, List};
use crate::layout::{command, presence};
use crate::reader::Reader;
use crate::scan::{Found, Structure};
use crate::{ListEnd, errors, reply};

/// One queue during one read.
pub struct Queue<'a> {
    pub name: &'a str,
    /// Its source's first queue carries the jobs that could be any queue's, so that they count once.
    pub is_first: bool,
    /// A wake may be waiting for this read, so it should skip what only gives an age.
    pub waking: bool,
    pub reader: &'a Reader,
}

impl<'a> Queue<'a> {
    pub fn new(name: &'a str, index: usize, waking: bool, reader: &'a Reader) -> Self {
        Self { name, is_first: index == 0, waking, reader }
    }

    /// An empty sample. `traced` says that the queue, or a lasting trace of it, is there.
    pub fn sample(&self, traced: bool) -> QueueSample {
        QueueSample { name: self.name.to_owned(), presence: presence(traced), ..QueueSample::default() }
    }

    /// A command whose reply is small, whatever users store. A refusal or another shape fails the read.
    pub async fn ask<T>(
        &self,
        verb: &str,
        key: &str,
        arguments: impl ToRedisArgs,
        shape: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<T, ReadError> {
        let replies = self.reader.ask(vec![command((verb, key, arguments))]).await?;
        reply::decode(replies.first(), verb, key, shape)
    }

    /// A command that takes only a key and gives a number, such as `LLEN` or `EXISTS`.
    pub async fn count(&self, verb: &str, key: &str) -> Result<u64, ReadError> {
        self.ask(verb, key, None::<u8>, reply::count).await
    }

    /// A number that a framework keeps in a string, and 0 before its first use. `None` if it may not be read.
    pub async fn counter(&self, key: &str) -> Result<Option<u64>, ReadError> {
        let replies = self.reader.ask(vec![command(("GET", key))]).await?;
        Ok(match replies.first() {
            Some(Value::Nil) => Some(0),
            other => other.and_then(reply::text).and_then(|text| text.parse().ok()),
        })
    }

    /// Counts the arrivals in the list that holds the sample's ready jobs. Producers push to `newest_end`.
    pub async fn count_arrivals(&self, key: &str, length: u64, newest_end: ListEnd, sample: &mut QueueSample) {
        let list = List { key, length, newest_end, may_be_reversed: false };
        arrivals::count(self.reader, list, self.waking, sample).await;
    }

    /// Says that this source's counts and counters show what passes through it, so that pushes need not be believed.
    pub fn shows_traffic(&self) {
        self.reader.describe(|sample| sample.shows_traffic = true);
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
    pub async fn shared<T: Send + Sync + 'static>(
        &self,
        key: &str,
        find: impl Future<Output = Result<T, ReadError>>,
    ) -> Result<Arc<T>, ReadError> {
        let name = format!("{:?} {key}", TypeId::of::<T>());
        let found = self.reader.shared(name, async { find.await.map(Arc::new) }).await;
        found.expect("the name holds the type").as_ref().clone()
    }

    /// Goes through a structure, sharing the work with every signal that reads it. `length` is this read's count of
    /// its entries. Call it only where that is not 0, and watch the key. A scan that is incomplete gives a warning.
    pub async fn scan(&self, structure: &'static Structure, key: &str, length: u64) -> Result<Found, ReadError> {
        let found = self.reader.scan(structure, key, length).await?;
        found.warning(key).into_iter().for_each(|warning| self.reader.warn(warning));
        Ok(found)
    }

    /// This queue's part of a scan whose entries bear these labels, by their due times.
    pub fn share<'l>(&self, found: &Found, labels: impl IntoIterator<Item = &'l str>) -> Delayed {
        let labels = labels.into_iter().map(Some).chain(self.is_first.then_some(None));
        let (now, horizon) = (self.reader.now(), self.reader.horizon());
        let shares = labels.map(|label| Delayed::of(found.times(label), now, horizon));
        let unseen =
            Delayed { lower_bound: !found.is_complete, ..Delayed::of(found.frontier.as_slice(), now, horizon) };
        shares.fold(Delayed { members: 0, due: 0, overdue: 0, earliest: None, ..unseen }, Delayed::and)
    }

    pub fn warn(&self, reason: &'static str, message: impl Into<String>) {
        self.reader.warn(Warning::new(reason, message));
    }
}
