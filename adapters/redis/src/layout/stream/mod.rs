//! A consumer group of a stream: its pending entries are in flight, and the entries after its last delivery wait.
//!
//! The group's `lag` can be null, too high, or set wrong by hand. So `XRANGE` counts what waits, and `lag` only sizes
//! what is too much to count.

mod count;
mod group;

use futures::future::{BoxFuture, join};
use queuewake_core::{Count, Counter, ErrorKind, Flow, QueueSample, ReadError, Warning};
use redis::Value;

use self::group::{EntryId, Group, Waiting};
use super::{Layout, Queues, command, presence};
use crate::frameworks::kit::{Delayed, Queue, Unit};
use crate::reader::{Reader, Version};
use crate::watches::WatchedKey;
use crate::{StreamSource, reply, time};

const HEAD_SLOT: usize = 0;
const PAGE_SLOT: usize = 1;
const PENDING_SLOT: usize = 2;
const DELIVERED_SLOT: usize = 3;

const NO_IN_FLIGHT: &str = "no entry has been seen pending yet, and with NOACK none ever is, so a running job may not \
    show; read without NOACK, or set linger to the longest job";

/// An entry has been seen pending, so the workers do not read with `NOACK`.
#[derive(Clone, Copy)]
struct ShowsPending;

#[derive(Clone, Copy)]
struct Memory {
    version: Option<Version>,
    group: Group,
    waiting: Waiting,
    pending_gone: bool,
}

impl Layout for StreamSource {
    fn names(&self) -> &[String] {
        std::slice::from_ref(&self.key)
    }

    fn keys(&self) -> Vec<WatchedKey> {
        vec![WatchedKey::new(&self.key, true), WatchedKey::new(&delayed_key(self), false)]
    }

    fn read<'a>(&'a self, reader: &'a Reader) -> BoxFuture<'a, Queues> {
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
    let found = Queue::new(&source.key, 0, false, reader).delayed(&delayed_key(source), Unit::MILLIS).await;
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
    let replies = reader.ask(vec![command(("XLEN", key)), command(("XINFO", "GROUPS", key))]).await?;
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
            "the stream {key:?} has no group {name:?}, so any entries read as 1, for a worker to create it; \
             check the name, or run XGROUP CREATE"
        );
        reader.warn(Warning::new("GroupMissing", message));
        return Ok(QueueSample { ready: length.min(1), ..queue });
    };

    let (waiting, pending_gone) = examine(source, group, reader).await?;
    if pending_gone {
        let message = format!(
            "the group {name:?} has pending entries that were deleted or trimmed from {key:?}, and they keep workers up; \
             clear them with XAUTOCLAIM or XACK"
        );
        reader.warn(Warning::new("PendingEntriesGone", message));
    }
    if group.pending > 0 {
        reader.remember(ShowsPending);
    }
    let shows_pending = reader.recall::<ShowsPending>().is_some();
    if !shows_pending {
        reader.warn(Warning::in_flight_unknown(NO_IN_FLIGHT));
    }
    reader.describe(|sample| sample.shows_traffic = true);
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

/// What waits, and whether a pending entry is gone. It fetches only what the last read does not settle.
async fn examine(source: &StreamSource, group: Group, reader: &Reader) -> Result<(Waiting, bool), ReadError> {
    let version = reader.version();
    if let Some(before) = reader.recall::<Memory>() {
        // An entry added to a capped stream leaves its length alone, but shows in a push, or in a lag below the cap.
        let unwritten = if version.is_some() { before.version == version } else { group.lag_shows_additions() };
        if unwritten && before.group == group && before.waiting.settled {
            return Ok((before.waiting, before.pending_gone));
        }
        if let Some(count) = group.added_since(&before.group).filter(|_| reader.hinted && before.waiting.count == 0) {
            // A wake is waiting for this answer. The next read counts.
            let waiting = Waiting { count, ..Waiting::default() };
            reader.remember(Memory { version, group, waiting, ..before });
            return Ok((waiting, before.pending_gone));
        }
    }
    let (waiting, oldest_gone) =
        join(count::waiting(&source.key, group, reader), oldest_pending_is_gone(source, group, reader)).await;
    let waiting = waiting?;
    let pending_gone = group.pending > group.length || oldest_gone == Some(true);
    reader.remember(Memory { version, group, waiting, pending_gone });
    Ok((waiting, pending_gone))
}

/// An entry that is gone is never finished, so in time it becomes the oldest. `None` if it cannot be told.
async fn oldest_pending_is_gone(source: &StreamSource, group: Group, reader: &Reader) -> Option<bool> {
    if group.pending == 0 || group.pending > group.length {
        return None;
    }
    let oldest = async || {
        let replies = reader.ask(vec![command(("XPENDING", &source.key, &source.group, "-", "+", 1))]).await.ok()?;
        EntryId::of_entries(replies.first()?)?.pop()
    };
    let id = oldest().await?;
    let entry = reader.fetch(PENDING_SLOT, command(("XRANGE", &source.key, id.to_string(), id.to_string()))).await;
    // A worker may have acknowledged and deleted it meanwhile.
    Some(reply::items(&entry.ok()?)?.is_empty() && oldest().await? == id)
}
