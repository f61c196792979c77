//! Plain lists: `LLEN` counts, and the item at the oldest end gives the age.

use futures::future::{BoxFuture, join_all, try_join_all};
use queuewake_core::{Count, ErrorKind, Flow, MAX_QUEUES, QueueSample, ReadError, Warning};
use redis::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::framework_check::FrameworkCheck;
use super::{Layout, SamplesResult, presence, warn_of_unseen_work};
use crate::arrivals::{self, CountedList};
use crate::command::command;
use crate::head::{self, HeadError};
use crate::reader::Reader;
use crate::watches::WatchedKey;
use crate::{ListEnd, errors, reply, time};

const NO_IN_FLIGHT: &str = "an item leaves a list when a worker takes it, so a running job cannot be seen; \
    take items with BLMOVE and set processingKeys, or set linger to the longest job";

/// Redis lists, summed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListSource {
    /// The lists that hold waiting items.
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub keys: Vec<String>,
    /// The end that holds the oldest item: Right for LPUSH with BRPOP, Left for RPUSH with BLPOP.
    #[serde(default)]
    pub oldest_end: ListEnd,
    /// A JSON pointer, such as /enqueuedAt, to the time at which an item became ready. It makes the age exact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(r"^(/([^~/]|~[01])*)+$"))]
    pub timestamp_field: Option<String>,
    /// The lists that hold items being worked on, as BLMOVE fills them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub processing_keys: Vec<String>,
    /// A key that is a sorted set, set, hash or stream counts all its members, whatever their scores.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any_type: bool,
}

#[derive(Clone, Default)]
struct ListState {
    /// Nothing waited or was in flight at the last read.
    was_empty: bool,
    framework_check: FrameworkCheck,
}

impl Layout for ListSource {
    fn names(&self) -> &[String] {
        &self.keys
    }

    fn keys(&self) -> Vec<WatchedKey> {
        let ready = self.keys.iter().map(|key| WatchedKey::new(key, true));
        ready.chain(self.processing_keys.iter().map(|key| WatchedKey::new(key, false))).collect()
    }

    fn read<'a>(&'a self, reader: &'a Reader) -> BoxFuture<'a, SamplesResult> {
        Box::pin(read(self, reader))
    }
}

async fn read(source: &ListSource, reader: &Reader) -> SamplesResult {
    // Waiting lists come first, so that an item that a worker takes meanwhile counts twice rather than not at all.
    let mut keys = Vec::new();
    let waiting_lists = add_distinct(&mut keys, &source.keys);
    add_distinct(&mut keys, &source.processing_keys);
    if waiting_lists == 0 {
        return Err(ReadError::new(ErrorKind::Settings, "redisList has no keys; name at least one"));
    }
    let replies = reader.request(keys.iter().map(|key| command(("LLEN", key))).collect()).await?;
    let sizes = keys.iter().enumerate().map(|(index, key)| size(source, reader, key, replies.get(index)));
    let (lengths, is_list): (Vec<_>, Vec<_>) = try_join_all(sizes).await?.into_iter().unzip();
    let (ready, processing) = lengths.split_at(waiting_lists);

    let in_flight = processing.iter().copied().reduce(u64::saturating_add);
    if in_flight.is_none() {
        warn_of_unseen_work(reader, NO_IN_FLIGHT);
    }
    let queues = keys.iter().zip(ready).enumerate().map(|(index, (&key, &ready))| QueueSample {
        name: key.to_owned(),
        presence: presence(ready > 0 || in_flight > Some(0)),
        ready,
        // Processing lists belong to the whole source, so its first queue carries them.
        in_flight: in_flight.map_or(Count::UNSEEN, |count| Count::exactly(if index == 0 { count } else { 0 })),
        flow: Flow { is_unordered: !is_list[index], ..Flow::default() },
        ..QueueSample::default()
    });
    let mut queues: Vec<_> = queues.collect();

    // A wake does not wait for the age of an item that has only just arrived.
    let ListState { was_empty, mut framework_check } = reader.load_state().unwrap_or_default();
    let waking = reader.hinted && was_empty;
    let is_empty = ready.iter().all(|&count| count == 0);
    if is_empty {
        framework_check = framework_check.renew(&keys[..waiting_lists], reader).await;
    }
    if let Some(warning) = &framework_check.warning {
        reader.warn(warning.clone());
    }
    reader.save_state(ListState { was_empty: is_empty && in_flight.unwrap_or(0) == 0, framework_check });
    if !waking {
        let filled = queues.iter_mut().zip(&is_list).filter(|(queue, is_list)| **is_list && queue.ready > 0);
        let heads = filled.map(|(queue, _)| read_head(source, reader, queue));
        // In the order of the keys, not of the replies, so that the same key is named each time.
        join_all(heads).await.into_iter().filter_map(Result::err).for_each(|warning| reader.warn(warning));
    }
    let lists = keys.iter().zip(&mut queues).zip(&is_list).filter(|(_, is_list)| **is_list);
    join_all(lists.map(|((key, queue), _)| {
        let list =
            CountedList { key, length: queue.ready, newest_end: source.oldest_end.other(), may_be_reversed: true };
        arrivals::count(reader, list, waking, queue)
    }))
    .await;
    Ok(queues)
}

/// A key's size, and whether it is a list. `length` is the reply to `LLEN`.
async fn size(
    source: &ListSource,
    reader: &Reader,
    key: &str,
    length: Option<&Value>,
) -> Result<(u64, bool), ReadError> {
    let error = match reply::decode(length, "LLEN", key, reply::count) {
        Err(error) if source.any_type && error.kind == ErrorKind::WrongType => error,
        counted => return counted.map(|length| (length, true)),
    };
    let replies = reader.request(vec![command(("TYPE", key))]).await?;
    let verb = match reply::decode(replies.first(), "TYPE", key, reply::text)? {
        "zset" => "ZCARD",
        "set" => "SCARD",
        "hash" => "HLEN",
        "stream" => "XLEN",
        // Its last member has left since the first command.
        "none" => return Ok((0, false)),
        _ => return Err(error),
    };
    let replies = reader.request(vec![command((verb, key))]).await?;
    Ok((reply::decode(replies.first(), verb, key, reply::count)?, false))
}

/// Returns the new length.
fn add_distinct<'a>(known: &mut Vec<&'a str>, keys: &'a [String]) -> usize {
    for key in keys {
        if !known.contains(&key.as_str()) {
            known.push(key);
        }
    }
    known.len()
}

async fn read_head(source: &ListSource, reader: &Reader, queue: &mut QueueSample) -> Result<(), Warning> {
    let key = &queue.name;
    let sent_at = |item: &[u8]| time::in_json(item, source.timestamp_field.as_ref()?);
    let head = head::read(reader, key, queue.ready, source.oldest_end, sent_at).await.map_err(|error| match error {
        HeadError::Missed(missed) => missed.warning(key, "its age is not known"),
        HeadError::Refused(error) => Warning::new("AgeUnknown", errors::refusal(&error, "LINDEX", key).message),
    })?;
    let Some(head) = head else { return Ok(()) };
    queue.head = Some(head.fingerprint);
    let Some(pointer) = &source.timestamp_field else { return Ok(()) };
    queue.exact_age = head.facts.and_then(|then| time::age(then, reader.now()));
    if queue.exact_age.is_none() {
        let message = format!(
            "the oldest item of {key:?} has no past time at {pointer:?}, so its age is estimated; \
             items must be JSON, with Unix time or RFC 3339 with an offset in that field"
        );
        return Err(Warning::new("TimestampUnreadable", message));
    }
    Ok(())
}
