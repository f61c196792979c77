//! A consumer group of a stream: its pending entries are in flight, and the entries after its last delivery wait.
//!
//! The group's `lag` can be null, too high, or set wrong by hand. So `XRANGE` counts what waits, and `lag` only sizes
//! what is too much to count.

mod count;
mod group;
mod holders;

use futures::future::{BoxFuture, join};
use queuewake_core::{Count, Counter, ErrorKind, Flow, QueueSample, ReadError, Warning};
use redis::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::count::PENDING_SLOT;
use self::group::{Backlog, EntryId, Group};
use super::{Layout, SamplesResult, presence};
use crate::command::command;
use crate::frameworks::kit::{Delayed, QueueReader, ScoreScale};
use crate::reader::{KeysVersion, Reader};
use crate::watches::WatchedKey;
use crate::{reply, time};

const NO_IN_FLIGHT: &str = "no pending entry has been seen yet, so the workers may be reading with NOACK, which hides \
    running jobs; read without NOACK, or set linger to the longest job";

/// One consumer group of a Redis stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StreamSource {
    /// The stream.
    #[schemars(length(min = 1, max = 1024))]
    pub key: String,
    /// The consumer group that the workers read as.
    #[schemars(length(min = 1, max = 1024))]
    pub group: String,
    /// A sorted set of delayed entries, scored by due time in milliseconds, that only a worker moves to the stream.
    /// Left out, it is Symfony Messenger's: the stream's name and __queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub delayed_key: Option<String>,
}

/// An entry has been seen pending, so the workers do not read with `NOACK`.
#[derive(Clone, Copy)]
struct ShowsPending;

#[derive(Clone, Copy)]
struct StreamState {
    version: Option<KeysVersion>,
    group: Group,
    waiting: Backlog,
    pending_gone: bool,
}

impl Layout for StreamSource {
    fn names(&self) -> &[String] {
        std::slice::from_ref(&self.key)
    }

    fn keys(&self) -> Vec<WatchedKey> {
        vec![WatchedKey::new(&self.key, true), WatchedKey::new(&delayed_key(self), false)]
    }

    fn read<'a>(&'a self, reader: &'a Reader) -> BoxFuture<'a, SamplesResult> {
        Box::pin(async move {
            // In the order in which an entry moves, so that one that moves meanwhile counts twice.
            let (delayed, queue) = join(delayed(self, reader), read(self, reader)).await;
            let queue = queue?;
            Ok(vec![delayed?.add_to(queue, reader.now())])
        })
    }
}

fn delayed_key(source: &StreamSource) -> String {
    source.delayed_key.clone().unwrap_or_else(|| format!("{}__queue", source.key))
}

async fn delayed(source: &StreamSource, reader: &Reader) -> Result<Delayed, ReadError> {
    let found = QueueReader::new(&source.key, 0, false, reader).delayed(&delayed_key(source), ScoreScale::MILLIS).await;
    match found {
        // Symfony's name is only a guess, so it must not fail the streams of others.
        Err(error) if source.delayed_key.is_none() && error.kind == ErrorKind::WrongType => Ok(Delayed::default()),
        Err(error) if source.delayed_key.is_none() && error.kind == ErrorKind::Permission => {
            reader.warn(Warning::new("DelayedUnread", format!("Symfony Messenger's retries do not count: {error}")));
            Ok(Delayed::default())
        }
        found => found,
    }
}

async fn read(source: &StreamSource, reader: &Reader) -> Result<QueueSample, ReadError> {
    let StreamSource { key, group: name, .. } = source;
    let replies = reader.request(vec![command(("XLEN", key)), command(("XINFO", "GROUPS", key))]).await?;
    let length = reply::decode(replies.first(), "XLEN", key, reply::count)?;
    let exists = !matches!(replies.get(1), Some(Value::ServerError(error)) if error.details() == Some("no such key"));
    let queue =
        QueueSample { name: key.clone(), presence: presence(exists), in_flight: Count::ZERO, ..Default::default() };
    if !exists {
        let message = format!("there is no stream {key:?}, so it reads as empty; check the key and the database");
        reader.warn(Warning::new("StreamMissing", message));
        return Ok(queue);
    }
    let Some(group) = reply::decode(replies.get(1), "XINFO GROUPS", key, |groups| Group::find(groups, name, length))?
    else {
        let message = format!(
            "the stream {key:?} has no group {name:?}, so its entries count as 1 item, to start a worker that \
             creates it; check the name, or run XGROUP CREATE"
        );
        reader.warn(Warning::new("GroupMissing", message));
        return Ok(QueueSample { ready: length.min(1), ..queue });
    };

    let (examined, holders) =
        join(examine(source, group, reader), holders::read(key, name, group.pending, reader)).await;
    let StreamState { waiting, pending_gone, .. } = examined?;
    reader.add_holders(holders);
    if pending_gone {
        let message = format!(
            "the group {name:?} has pending entries that were deleted or trimmed from {key:?}, and they keep workers up; \
             clear them with XAUTOCLAIM or XACK"
        );
        reader.warn(Warning::new("PendingEntriesGone", message));
    }
    if group.pending > 0 {
        reader.save_state(ShowsPending);
    }
    let shows_pending = reader.load_state::<ShowsPending>().is_some();
    if !shows_pending {
        reader.warn(Warning::in_flight_unknown(NO_IN_FLIGHT));
    }
    reader.update_sample(|sample| sample.shows_traffic = true);
    Ok(QueueSample {
        ready: waiting.count,
        in_flight: if shows_pending { Count::exactly(group.pending) } else { Count::UNSEEN },
        lower_bound: waiting.lower_bound,
        exact_age: waiting.first.and_then(|first| time::age(first.seconds(), reader.now())),
        head: waiting.first.map(reply::fingerprint),
        flow: Flow { arrived: group.added().map(Counter::live), ..Flow::default() },
        // A worker may read a batch at once.
        prefetched: Some(Count::between(0, group.pending)),
        taken: Some(Counter::live(reply::fingerprint(group.last_delivered))),
        ..queue
    })
}

/// What waits, and whether a pending entry is gone. It reuses the last read's result if the stream is unchanged.
async fn examine(source: &StreamSource, group: Group, reader: &Reader) -> Result<StreamState, ReadError> {
    let version = reader.version();
    if let Some(before) = reader.load_state::<StreamState>() {
        // An entry added to a capped stream leaves its length alone, but shows in a push, or in a lag below the cap.
        let unchanged = if version.is_some() { before.version == version } else { group.lag_shows_additions() };
        if unchanged && before.group == group && before.waiting.is_final {
            return Ok(before);
        }
        if reader.hinted
            && before.waiting.count == 0
            && let Some(count) = group.added_since(&before.group)
        {
            // A wake is waiting for this answer. The next read counts.
            let state = StreamState { version, group, waiting: Backlog { count, ..Backlog::default() }, ..before };
            reader.save_state(state);
            return Ok(state);
        }
    }
    let (waiting, oldest_gone) =
        join(count::waiting(&source.key, group, reader), oldest_pending_is_gone(source, group, reader)).await;
    let waiting = waiting?;
    let pending_gone = group.pending > group.length || oldest_gone == Some(true);
    let state = StreamState { version, group, waiting, pending_gone };
    reader.save_state(state);
    Ok(state)
}

/// An entry that is gone is never finished, so in time it becomes the oldest. `None` if it cannot be told.
async fn oldest_pending_is_gone(source: &StreamSource, group: Group, reader: &Reader) -> Option<bool> {
    if group.pending == 0 || group.pending > group.length {
        return None;
    }
    let oldest = async || {
        let replies =
            reader.request(vec![command(("XPENDING", &source.key, &source.group, "-", "+", 1))]).await.ok()?;
        EntryId::of_entries(replies.first()?)?.pop()
    };
    let id = oldest().await?;
    let entry = reader.fetch(PENDING_SLOT, command(("XRANGE", &source.key, id.to_string(), id.to_string()))).await;
    // A worker may have acknowledged and deleted it meanwhile.
    Some(reply::items(&entry.ok()?)?.is_empty() && oldest().await? == id)
}
