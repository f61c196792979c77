//! Finds the queues in a Redis: a bounded scan of names here, and what they mean in `recognise`.

mod recognise;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use queuewake_core::ReadError;
use redis::{Cmd, Value, cmd};
use tokio::time::Instant;

pub use self::recognise::Discovered;
use self::recognise::{KeyType, ScannedKey};
use crate::reply;
use crate::topology::{Node, Servers};

/// A page of this size holds the server for about a millisecond.
const PAGE: usize = 500;
/// With [`PAGE`], about 200,000 keys of each primary.
const MAX_PAGES: usize = 400;
const MAX_KEPT: usize = 500_000;
const TIME_LIMIT: Duration = Duration::from_secs(20);
/// No source takes a longer name.
const MAX_KEY: usize = 1024;
/// Streams whose groups, and registries whose members, are asked for.
const MAX_MEMBER_LOOKUPS: usize = 500;
const MAX_MEMBERS: usize = 500;

/// What a scan found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Discovery {
    /// Sorted by source and name.
    pub queues: Vec<Discovered>,
    /// False if a bound ended the scan, so that there may be more.
    pub complete: bool,
}

struct KeyScan {
    keys: BTreeMap<String, ScannedKey>,
    deadline: Instant,
    member_lookups: usize,
    complete: bool,
}

pub async fn run(servers: Arc<Servers>) -> Result<Discovery, ReadError> {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut scan = KeyScan { keys: BTreeMap::new(), deadline, member_lookups: 0, complete: true };
    let primaries = servers.view().await?.primaries();
    // A pass for each type, since TYPE on each key would fill the server's table of tracked keys.
    for kind in [KeyType::List, KeyType::Stream, KeyType::SortedSet, KeyType::Set, KeyType::Other] {
        for node in &primaries {
            scan.scan(node, kind).await?;
        }
    }
    Ok(Discovery { queues: recognise::queues(scan.keys), complete: scan.complete })
}

impl KeyScan {
    async fn scan(&mut self, node: &Node, kind: KeyType) -> Result<(), ReadError> {
        let mut cursor = "0".to_owned();
        for _ in 0..MAX_PAGES {
            if Instant::now() > self.deadline || self.keys.len() >= MAX_KEPT {
                break;
            }
            let mut scan = cmd("SCAN");
            scan.arg(&cursor).arg("COUNT").arg(PAGE);
            if let Some(name) = kind.name() {
                scan.arg("TYPE").arg(name);
            }
            let page = request(node, scan).await?;
            let (next, names) = reply::decode(page.as_ref(), "SCAN", "*", |page| match reply::items(page)? {
                [next, names] => Some((reply::text(next)?, reply::items(names)?)),
                _ => None,
            })?;
            for name in names.iter().filter_map(reply::text).filter(|name| name.len() <= MAX_KEY) {
                if !self.keys.contains_key(name) {
                    let members = self.members(node, name, kind).await?;
                    self.keys.insert(name.to_owned(), ScannedKey { kind, members });
                }
            }
            if next == "0" {
                return Ok(());
            }
            next.clone_into(&mut cursor);
        }
        self.complete = false;
        Ok(())
    }

    /// A stream's groups, or what a framework's registry of queues holds. An empty queue has no key of its own.
    async fn members(&mut self, node: &Node, key: &str, kind: KeyType) -> Result<Vec<String>, ReadError> {
        let command = match kind {
            KeyType::Stream => cmd("XINFO").arg("GROUPS").arg(key).clone(),
            KeyType::Set if recognise::is_registry(key) => cmd("SRANDMEMBER").arg(key).arg(MAX_MEMBERS).clone(),
            _ => return Ok(Vec::new()),
        };
        self.member_lookups += 1;
        let is_within_bounds = self.member_lookups <= MAX_MEMBER_LOOKUPS && Instant::now() <= self.deadline;
        let answer = if is_within_bounds { request(node, command).await? } else { None };
        // A refusal of one key, or its removal, spoils no other.
        let items = answer.as_ref().and_then(reply::items);
        self.complete &= items.is_some_and(|items| items.len() < MAX_MEMBERS);
        let items = items.unwrap_or_default().iter().take(MAX_MEMBERS);
        let names =
            items.filter_map(|item| if kind == KeyType::Stream { reply::field(item, "name") } else { Some(item) });
        Ok(names.filter_map(reply::text).map(String::from).collect())
    }
}

async fn request(node: &Node, command: Cmd) -> Result<Option<Value>, ReadError> {
    Ok(node.counts.exchange(vec![command]).await?.0.pop())
}
