//! Counts what is pushed to a list, by finding the item that was newest at the last read.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use queuewake_core::{Counter, Flow, QueueSample, Warning};
use redis::Value;
use tokio::time::Instant;

use crate::layout::command;
use crate::reader::{Reader, Version};
use crate::{ListEnd, reply};

/// `LPOS` goes through the arrivals since the last read, and through no more than this.
const MOST_ARRIVALS: u64 = 100_000;

/// This many of the newest items are searched for a twin of the marker.
const TWINS_WITHIN: u64 = 1000;

/// A marker is kept in memory, and sent back to the server.
const LARGEST_MARKER: usize = 64 << 10;

/// A count that had to be put off is still good for this long.
const LONGEST_DELAY: Duration = Duration::from_secs(10);

/// A push may come this long after the read that saw its item.
const PUSH_SLACK: Duration = Duration::from_millis(100);

const REFUSED: &str = "Redis refuses LPOS, so arrivals are not counted: the rates are unknown, and an age with no stored \
    time is an upper bound; grant +lpos";

/// A list during one read.
pub struct List<'a> {
    pub key: &'a str,
    pub length: u64,
    /// Where producers push.
    pub newest_end: ListEnd,
    /// That is the user's word or a default, and not a framework's.
    pub may_be_reversed: bool,
}

/// By the queue's name.
#[derive(Clone, Default)]
struct Queues(Arc<Mutex<HashMap<String, Memory>>>);

#[derive(Clone)]
struct Memory {
    total: u64,
    read_at: Instant,
    /// `None` if the list was empty then.
    last: Option<Last>,
}

#[derive(Clone)]
struct Last {
    key: String,
    /// The newest item, unless it cannot be found again.
    marker: Option<Arc<[u8]>>,
    has_twins: bool,
    end: ListEnd,
    /// The marker before this one had gone.
    had_lost_marker: bool,
    version: Option<Version>,
}

/// What came since the last read.
enum Arrivals {
    Exactly(u64),
    /// All that is there now, and perhaps more that has gone again.
    AtLeast(u64),
    Unknown,
}

/// Sets the flow of a sample whose ready items are in this one list. It comes after the sample's head is set.
pub async fn count(reader: &Reader, list: List<'_>, is_waking: bool, sample: &mut QueueSample) {
    let queues = reader.recall::<Queues>().unwrap_or_default();
    reader.remember(queues.clone());
    let before = queues.0.lock().get(&sample.name).cloned();
    let last = before.as_ref().and_then(|before| before.last.as_ref());
    let version = reader.version();
    let is_unwritten = version.is_some() && last.is_some_and(|last| last.version == version);
    let unmarked = Last {
        key: list.key.into(),
        marker: None,
        has_twins: false,
        end: list.newest_end,
        had_lost_marker: false,
        version,
    };

    let (arrivals, now) = if list.length == 0 {
        (Arrivals::AtLeast(0), None)
    } else if is_waking {
        // A wake is waiting for this answer.
        (Arrivals::AtLeast(list.length), Some(unmarked))
    } else if is_unwritten && last.is_some_and(|last| last.marker.is_some() || last.has_twins) {
        (Arrivals::Exactly(0), last.cloned())
    } else {
        match search(reader, &list, last, unmarked).await {
            Some((_, now)) if is_unwritten => (Arrivals::Exactly(0), Some(now)),
            Some((arrivals, now)) => (arrivals, Some(now)),
            None => {
                // The marker stays, so a later read counts these arrivals too.
                let late = before.map(|before| Counter { value: before.total, lag: before.read_at.elapsed() });
                sample.flow.arrived = late.filter(|late| late.lag < LONGEST_DELAY);
                return;
            }
        }
    };

    // Among equal items, an unchanged head proves nothing.
    if !is_unwritten && now.as_ref().is_some_and(|now| now.has_twins) {
        sample.head = None;
    }
    let was_quiet = before.as_ref().is_some_and(|it| !reader.may_have_had_traffic(it.read_at.elapsed() + PUSH_SLACK));
    let (added, misses_arrivals) = match arrivals {
        Arrivals::Exactly(added) => (Some(added), false),
        Arrivals::AtLeast(added) => (Some(added), !was_quiet),
        Arrivals::Unknown if was_quiet => (Some(0), false),
        Arrivals::Unknown => (None, true),
    };
    let total = before.map_or(0, |before| before.total.saturating_add(added.unwrap_or(0)));
    sample.flow = Flow { arrived: added.map(|_| Counter::live(total)), misses_arrivals, ..sample.flow };
    queues.0.lock().insert(sample.name.clone(), Memory { total, read_at: Instant::now(), last: now });
}

/// Takes a new marker, and looks for the old one. `None` if there was no time for it.
async fn search(reader: &Reader, list: &List<'_>, last: Option<&Last>, mut now: Last) -> Option<(Arrivals, Last)> {
    let key = list.key;
    now.end = last.map_or(list.newest_end, |last| last.end);
    let (index, rank) = if now.end == ListEnd::Left { (0, 1) } else { (-1, -1) };
    let slot = reply::fingerprint((key, "newest")) as usize;
    let newest = reader.fetch(slot, command(("LINDEX", key, index))).await.ok()?;
    // A list that was empty, or another of the queue's lists, has left nothing behind.
    let last = last.filter(|last| last.key == key);
    let without_marker = if last.is_none() { Arrivals::AtLeast(list.length) } else { Arrivals::Unknown };
    let Some(newest) = reply::bytes(&newest).filter(|item| item.len() <= LARGEST_MARKER) else {
        return Some((without_marker, now));
    };

    // Both places come from one round, so that no push falls between them.
    let find = |item: &[u8], count: u64, within: u64| {
        command(("LPOS", key, item, "RANK", rank, "COUNT", count, "MAXLEN", within))
    };
    let marker = last.and_then(|last| last.marker.as_deref());
    let commands = [find(newest, 2, TWINS_WITHIN)].into_iter().chain(marker.map(|item| find(item, 1, MOST_ARRIVALS)));
    let replies = reader.ask(commands.collect()).await.ok()?;
    if matches!(replies.first(), Some(Value::ServerError(_))) {
        reader.warn(Warning::new("ArrivalsUncounted", REFUSED));
        return Some((without_marker, now));
    }
    let places = |reply: Option<&Value>| -> Vec<u64> {
        reply.and_then(reply::items).unwrap_or_default().iter().filter_map(reply::count).collect()
    };
    let (new, old) = (places(replies.first()), places(replies.get(1)));
    now.has_twins = new.len() > 1;
    now.marker = (new.len() == 1).then(|| newest.into());
    let arrivals = match (&new[..], &old[..]) {
        _ if marker.is_none() => without_marker,
        ([new], [old]) => Arrivals::Exactly(new.abs_diff(*old)),
        (_, []) if list.length > MOST_ARRIVALS => Arrivals::Unknown,
        // If workers take from this end, the marker goes at once however long the rest waits. So try the other end.
        (_, []) if list.may_be_reversed => {
            (now.end, now.marker, now.had_lost_marker) = (now.end.other(), None, true);
            if last.is_some_and(|last| last.had_lost_marker) {
                Arrivals::AtLeast(list.length)
            } else {
                Arrivals::Unknown
            }
        }
        (_, []) => Arrivals::AtLeast(list.length),
        _ => Arrivals::Unknown,
    };
    if now.had_lost_marker {
        let other = reader.fetch(slot, command(("LINDEX", key, -1 - index))).await.ok();
        now.marker = other.as_ref().and_then(reply::bytes).filter(|item| item.len() <= LARGEST_MARKER).map(Arc::from);
    }
    Some((arrivals, now))
}

impl ListEnd {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}
