//! Which consumer holds each pending entry.

use std::collections::HashMap;
use std::time::Duration;

use queuewake_core::Holder;
use redis::Value;

use crate::command::command;
use crate::reader::Reader;
use crate::reply;

/// The oldest pending entries, among which the long jobs are.
const MAX_ENTRIES: u64 = 1000;

pub async fn read(key: &str, group: &str, pending: u64, reader: &Reader) -> Option<Vec<Holder>> {
    if pending == 0 {
        return Some(Vec::new());
    }
    let slot = reply::fingerprint("holders") as usize;
    let entries = reader.fetch(slot, command(("XPENDING", key, group, "-", "+", MAX_ENTRIES))).await;
    let mut oldest = HashMap::<String, Holder>::new();
    for holder in reply::items(&entries.ok()?)?.iter().filter_map(holder) {
        if oldest.get(&holder.name).is_none_or(|known| known.busy_for < holder.busy_for) {
            oldest.insert(holder.name.clone(), holder);
        }
    }
    Some(oldest.into_values().collect())
}

/// An entry is its id, its consumer, the milliseconds since it was delivered, and how often it has been.
fn holder(entry: &Value) -> Option<Holder> {
    let [id, consumer, idle, ..] = reply::items(entry)? else { return None };
    Some(Holder {
        name: reply::text(consumer)?.to_owned(),
        job: reply::fingerprint(reply::bytes(id)?),
        busy_for: Duration::from_millis(reply::count(idle)?),
        lag: Duration::ZERO,
    })
}
