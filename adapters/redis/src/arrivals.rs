//! Counts what is pushed to a list.
//! Each read keeps the newest item as a marker, and the next finds how far it has moved.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use queuewake_core::{Counter, Flow, QueueSample, Warning};
use redis::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::command::command;
use crate::reader::{KeysVersion, Reader};
use crate::reply;

/// `LPOS` goes through the arrivals since the last read, and through no more than this.
const MAX_ARRIVALS: u64 = 100_000;

/// This many of the newest items are searched for a duplicate of the marker.
const DUPLICATES_WITHIN: u64 = 1000;

/// A marker is kept in memory, and sent back to the server.
const MAX_MARKER: usize = 64 << 10;

/// If there is no time to search, the last count is still used for this long.
const MAX_DELAY: Duration = Duration::from_secs(10);

/// A push may come this long after the read that saw its item.
const PUSH_SLACK: Duration = Duration::from_millis(100);

const REFUSED: &str = "Redis refuses LPOS, so arrivals are not counted: the rates are unknown, and an age with no stored \
    time is an upper bound; grant +lpos";

/// An end of a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ListEnd {
    /// Index -1.
    #[default]
    Right,
    /// Index 0.
    Left,
}

impl ListEnd {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

/// A list during one read.
pub struct CountedList<'a> {
    pub key: &'a str,
    pub length: u64,
    /// Where producers push.
    pub newest_end: ListEnd,
    /// `newest_end` comes from the user or a default, so it may be wrong.
    pub may_be_reversed: bool,
}

/// The state of each of a source's queues, by name.
#[derive(Clone, Default)]
struct ArrivalStates(Arc<Mutex<HashMap<String, ArrivalState>>>);

#[derive(Clone)]
struct ArrivalState {
    total: u64,
    read_at: Instant,
    /// `None` if the list was empty then.
    last: Option<NewestItem>,
}

#[derive(Clone)]
struct NewestItem {
    key: String,
    /// The newest item, unless it cannot be found again.
    marker: Option<Arc<[u8]>>,
    /// The newest item is in the list more than once, so it cannot be a marker.
    has_duplicates: bool,
    /// Nor can an item that is over the limit.
    is_too_large: bool,
    end: ListEnd,
    length: u64,
    /// The marker before this one had gone.
    had_lost_marker: bool,
    version: Option<KeysVersion>,
}

/// What came since the last read.
enum Arrivals {
    Exactly(u64),
    /// All that is there now, and perhaps more that has gone again.
    AtLeast(u64),
    Unknown,
}

/// Sets the flow of a sample whose ready items are in this one list. It comes after the sample's head is set.
pub async fn count(reader: &Reader, list: CountedList<'_>, is_waking: bool, sample: &mut QueueSample) {
    let queues = reader.load_state::<ArrivalStates>().unwrap_or_default();
    reader.save_state(queues.clone());
    let before = queues.0.lock().get(&sample.name).cloned();
    let last = before.as_ref().and_then(|before| before.last.as_ref());
    let version = reader.version();
    let is_unchanged = version.is_some() && last.is_some_and(|last| last.version == version);
    let unmarked = NewestItem {
        key: list.key.into(),
        marker: None,
        has_duplicates: false,
        is_too_large: false,
        end: list.newest_end,
        length: list.length,
        had_lost_marker: false,
        version,
    };

    let (arrivals, current) = if list.length == 0 {
        (Arrivals::AtLeast(0), None)
    } else if is_waking {
        // A wake is waiting for this answer.
        (Arrivals::AtLeast(list.length), Some(unmarked))
    } else if is_unchanged && last.is_some_and(|last| last.marker.is_some() || last.has_duplicates || last.is_too_large)
    {
        (Arrivals::Exactly(0), last.cloned())
    } else if let Some((arrivals, current)) = search(reader, &list, last, unmarked).await {
        (if is_unchanged { Arrivals::Exactly(0) } else { arrivals }, Some(current))
    } else {
        // The marker stays, so a later read counts these arrivals too.
        let late = before.map(|before| Counter { value: before.total, lag: before.read_at.elapsed() });
        sample.flow.arrived = late.filter(|late| late.lag < MAX_DELAY);
        return;
    };

    // Among equal items, an unchanged head proves nothing.
    if !is_unchanged && current.as_ref().is_some_and(|current| current.has_duplicates) {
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
    queues.0.lock().insert(sample.name.clone(), ArrivalState { total, read_at: Instant::now(), last: current });
}

/// Takes a new marker, and looks for the old one. `None` if there was no time for it.
async fn search(
    reader: &Reader,
    list: &CountedList<'_>,
    last: Option<&NewestItem>,
    mut current: NewestItem,
) -> Option<(Arrivals, NewestItem)> {
    let key = list.key;
    current.end = last.map_or(list.newest_end, |last| last.end);
    let (index, rank) = if current.end == ListEnd::Left { (0, 1) } else { (-1, -1) };
    let slot = reply::fingerprint((key, "newest")) as usize;
    let newest = reader.fetch(slot, command(("LINDEX", key, index))).await.ok()?;
    // A list that was empty, or another of the queue's lists, has left nothing behind.
    let last = last.filter(|last| last.key == key);
    let without_marker = if last.is_none() { Arrivals::AtLeast(list.length) } else { Arrivals::Unknown };
    current.is_too_large = reply::bytes(&newest).is_some_and(|item| item.len() > MAX_MARKER);
    let Some(newest) = reply::bytes(&newest).filter(|_| !current.is_too_large) else {
        return Some((without_marker, current));
    };

    // Both positions are asked for in one round, so that no push falls between them.
    let find = |item: &[u8], count: u64, within: u64| {
        command(("LPOS", key, item, "RANK", rank, "COUNT", count, "MAXLEN", within))
    };
    let marker = last.and_then(|last| last.marker.as_deref());
    let commands =
        [find(newest, 2, DUPLICATES_WITHIN)].into_iter().chain(marker.map(|item| find(item, 1, MAX_ARRIVALS)));
    let replies = reader.request(commands.collect()).await.ok()?;
    if matches!(replies.first(), Some(Value::ServerError(_))) {
        reader.warn(Warning::new("ArrivalsUncounted", REFUSED));
        return Some((without_marker, current));
    }
    let positions = |reply: Option<&Value>| -> Vec<u64> {
        reply.and_then(reply::items).unwrap_or_default().iter().filter_map(reply::count).collect()
    };
    let new = positions(replies.first());
    let old = positions(replies.get(1));
    current.has_duplicates = new.len() > 1;
    if new.len() == 1 {
        current.marker = Some(newest.into());
    }
    if marker.is_none() {
        return Some((without_marker, current));
    }
    let has_grown = last.is_some_and(|last| list.length > last.length);
    let arrivals = match (&new[..], &old[..]) {
        // This end was only tried, and the list has grown at the other, as when its workers stop taking.
        ([new], [old]) if new == old && has_grown && current.end != list.newest_end => {
            current.end = list.newest_end;
            current.had_lost_marker = true;
            Arrivals::Unknown
        }
        ([new], [old]) => Arrivals::Exactly(new.abs_diff(*old)),
        (_, []) if list.length > MAX_ARRIVALS => Arrivals::Unknown,
        // If workers take from this end, the marker goes at once however long the rest waits. So try the other end.
        (_, []) if list.may_be_reversed => {
            current.end = current.end.other();
            current.had_lost_marker = true;
            if last.is_some_and(|last| last.had_lost_marker) {
                Arrivals::AtLeast(list.length)
            } else {
                Arrivals::Unknown
            }
        }
        (_, []) => Arrivals::AtLeast(list.length),
        _ => Arrivals::Unknown,
    };
    if current.had_lost_marker {
        let other = reader.fetch(slot, command(("LINDEX", key, -1 - index))).await.ok();
        current.marker = other.as_ref().and_then(reply::bytes).filter(|item| item.len() <= MAX_MARKER).map(Arc::from);
    }
    Some((arrivals, current))
}
