//! Counts the entries that wait for a group, within a bound.

use queuewake_core::ReadError;

use super::group::{Backlog, EntryId, Group};
use crate::command::command;
use crate::payloads::FetchError;
use crate::reader::Reader;
use crate::reply;

// The slots that tell a stream's fetches apart. See `Reader::fetch`.
const HEAD_SLOT: usize = 0;
const PAGE_SLOT: usize = 1;
pub const PENDING_SLOT: usize = 2;
const DELIVERED_SLOT: usize = 3;

/// A scan stops at this many entries or bytes, which costs Redis about a millisecond.
const SCAN_ENTRIES: u64 = 1000;
const SCAN_BYTES: usize = 512 << 10;

/// A page is at most this many times the entries seen so far, since their size is only a guess at the next ones'.
const PAGE_GROWTH: u64 = 32;

const MISSED: &str = "its count comes from the group's lag, and its age may not be known";

/// Scans the entries after the last delivery.
pub async fn waiting(key: &str, group: Group, reader: &Reader) -> Result<Backlog, ReadError> {
    let mut seen = Backlog { is_final: true, ..Backlog::default() };
    let mut after = group.last_delivered;
    let mut bytes = 0;
    // Two entries show at once whether a lag of 1 is all there is.
    let mut page_size = if group.lag == Some(1) { 2 } else { 1 };
    while group.length > 0
        && let Some(start) = after.next()
    {
        let range = command(("XRANGE", key, start.to_string(), "+", "COUNT", page_size));
        let page = match seen.count {
            0 if group.lag == Some(0) => reader.confirm_empty(range).await,
            0 => reader.fetch(HEAD_SLOT, range).await,
            _ => reader.fetch(PAGE_SLOT, range).await,
        };
        let page = match page {
            Ok(page) => page,
            Err(missed) => {
                reader.warn(missed.warning(key, MISSED));
                let at_least = seen.count.max(u64::from(missed == FetchError::TooLarge));
                return Ok(group.estimate(Backlog { count: at_least, is_final: false, ..seen }, 0));
            }
        };
        let ids = reply::decode(Some(&page), "XRANGE", key, EntryId::of_entries)?;
        seen.first = seen.first.or(ids.first().copied());
        seen.count += ids.len() as u64;
        let Some(last) = last_of_full_page(&ids, page_size) else { break };
        // Before the first delivery, everything waits.
        if group.last_delivered == EntryId::default() {
            return Ok(Backlog { count: seen.count.max(group.length), ..seen });
        }
        after = last;
        bytes += reply::size(&page);
        page_size = next_page_size(seen.count, bytes);
        if page_size == 0 {
            return all_but_the_delivered(key, group, seen, reader).await;
        }
    }
    Ok(seen)
}

/// Sizes a backlog that is too long to scan. Deleting and trimming make the lag wrong, but also leave few delivered
/// entries. So count those, and take the rest of the stream for the backlog.
async fn all_but_the_delivered(key: &str, group: Group, seen: Backlog, reader: &Reader) -> Result<Backlog, ReadError> {
    let by_lag = group.estimate(seen, 0);
    if group.has_lost_nothing() && !by_lag.lower_bound {
        return Ok(by_lag);
    }
    let mut next = Some(EntryId::default());
    let mut delivered = 0;
    let mut bytes = 0;
    let mut page_size = 1;
    while let Some(start) = next {
        let range = command(("XRANGE", key, start.to_string(), group.last_delivered.to_string(), "COUNT", page_size));
        let page = match reader.fetch(DELIVERED_SLOT, range).await {
            Ok(page) => page,
            Err(missed) => {
                reader.warn(missed.warning(key, MISSED));
                return Ok(group.estimate(Backlog { is_final: false, ..seen }, delivered));
            }
        };
        let ids = reply::decode(Some(&page), "XRANGE", key, EntryId::of_entries)?;
        delivered += ids.len() as u64;
        bytes += reply::size(&page);
        next = last_of_full_page(&ids, page_size).and_then(EntryId::next);
        page_size = next_page_size(delivered, bytes);
        if next.is_some() && page_size == 0 {
            return Ok(group.estimate(seen, delivered));
        }
    }
    Ok(Backlog { count: group.length.saturating_sub(delivered).max(seen.count), ..seen })
}

/// `None` for a short page, which ends a scan.
fn last_of_full_page(ids: &[EntryId], page_size: u64) -> Option<EntryId> {
    if (ids.len() as u64) < page_size { None } else { ids.last().copied() }
}

/// How many more entries a scan may ask for, after it has brought so many in so many bytes.
fn next_page_size(entries: u64, bytes: usize) -> u64 {
    let affordable = SCAN_BYTES.saturating_sub(bytes) as u64 * entries / bytes.max(1) as u64;
    affordable.min(SCAN_ENTRIES.saturating_sub(entries)).min(entries * PAGE_GROWTH)
}
