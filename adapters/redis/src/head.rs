//! The oldest item of a list. A large one is not fetched again while its list is unchanged.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{ServerError, Value};
use tokio::time::Instant;

use crate::command::command;
use crate::payloads::FetchError;
use crate::reader::{KeysVersion, Reader};
use crate::{ListEnd, reply};

/// Not every change pushes, so an item is still fetched again at this rate, and within the longest wait.
const BYTES_PER_SECOND: usize = 4 << 10;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// What is kept of an item.
#[derive(Clone, Copy)]
pub struct Head<T> {
    pub fingerprint: u64,
    pub facts: T,
}

pub enum HeadError {
    Missed(FetchError),
    Refused(ServerError),
}

/// The large heads of a source's lists, by key.
#[derive(Clone)]
struct KnownHeads<T>(Arc<Mutex<HashMap<String, Known<T>>>>);

struct Known<T> {
    head: Head<T>,
    list: (KeysVersion, u64),
    until: Instant,
}

/// `None` if a worker has taken the last item since `length` was counted. `facts` must not depend on the time.
pub async fn read<T: Copy + Send + 'static>(
    reader: &Reader,
    key: &str,
    length: u64,
    oldest_end: ListEnd,
    facts: impl FnOnce(&[u8]) -> T,
) -> Result<Option<Head<T>>, HeadError> {
    let list = reader.version().map(|version| (version, length));
    if let Some(KnownHeads(heads)) = reader.load_state::<KnownHeads<T>>()
        && let Some(known) = heads.lock().get(key)
        && Some(known.list) == list
        && Instant::now() < known.until
    {
        return Ok(Some(known.head));
    }
    let index = if oldest_end == ListEnd::Left { 0 } else { -1 };
    let slot = reply::fingerprint((key, "oldest")) as usize;
    let found = match reader.fetch(slot, command(("LINDEX", key, index))).await.map_err(HeadError::Missed)? {
        Value::ServerError(error) => return Err(HeadError::Refused(error)),
        found => found,
    };
    let Some(item) = reply::bytes(&found) else { return Ok(None) };
    let head = Head { fingerprint: reply::fingerprint(item), facts: facts(item) };
    if let Some(list) = list.filter(|_| item.len() >= BYTES_PER_SECOND) {
        let wait = Duration::from_secs((item.len() / BYTES_PER_SECOND) as u64).min(LONGEST_WAIT);
        let heads = reader.load_state().unwrap_or_else(|| KnownHeads(Arc::default()));
        heads.0.lock().insert(key.to_owned(), Known { head, list, until: Instant::now() + wait });
        reader.save_state(heads);
    }
    Ok(Some(head))
}
