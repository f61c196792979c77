//! What is kept for each source between reads, and the way from a pushed key to the sources that read it.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use queuewake_core::{Hint, Sample, SourceId};
use redis::{PushInfo, PushKind};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::connection::Listener;
use crate::heartbeats::HeartbeatStore;
use crate::kept::Kept;
use crate::payloads::{BytesFetched, ReplySize};
use crate::reply;
use crate::scan::{Scan, ScanId};

/// A key whose change is a reason to read its source.
pub struct WatchedKey {
    pub name: Arc<[u8]>,
    /// It holds ready work, so a change is traffic.
    pub ready_work: bool,
}

impl WatchedKey {
    pub fn new(name: &str, ready_work: bool) -> Self {
        Self { name: name.as_bytes().into(), ready_work }
    }
}

/// The last sample of a sleeping source, while that is repeated.
pub struct Rest {
    /// The source's count of pushes when it was read.
    pub changes: u64,
    pub read_at: Instant,
    pub until: Instant,
    /// How many of its keys exist. `None` where that count cannot confirm the sample, so every read is a full one.
    pub existing: Option<u64>,
    pub sample: Sample,
}

impl Rest {
    pub fn holds(&self, changes: u64) -> bool {
        self.changes == changes && Instant::now() < self.until
    }
}

/// What outlives one read of a source.
#[derive(Default)]
pub struct SourceState {
    pub keys: Vec<WatchedKey>,
    pub rest: Option<Box<Rest>>,
    /// Rises with every push for the source, and whenever pushes may have been missed.
    pub changes: u64,
    /// When `changes` last rose, or else when the first read began.
    pub changed_at: Option<Instant>,
    /// When a key with ready work last pushed.
    pub traffic_at: Option<Instant>,
    /// Pushes may have been lost, and no sample has said so yet.
    pub missed_pushes: bool,
    /// What it has fetched lately.
    pub bytes_fetched: Arc<BytesFetched>,
    /// A hint went out and no read has begun since.
    pub hinted: bool,
    /// What the layout keeps between reads, one value for each type.
    pub saved: BTreeMap<TypeId, Box<dyn Any + Send>>,
    /// By a number that the layout gives each of its fetches.
    pub reply_sizes: BTreeMap<usize, Arc<ReplySize>>,
    /// Keeps alive the scans that the source has used.
    pub scans: HashMap<ScanId, Arc<Scan>>,
}

impl SourceState {
    fn change(&mut self) {
        self.changes += 1;
        self.changed_at = Some(Instant::now());
    }
}

#[derive(Default)]
struct WatchIndex {
    sources: HashMap<SourceId, Arc<Mutex<SourceState>>>,
    /// The sources of each key, and whether it is ready work to them.
    keys: HashMap<Arc<[u8]>, Vec<(SourceId, bool)>>,
    /// Hints not yet taken, at most one a source, with their `traffic`.
    pending: BTreeMap<SourceId, bool>,
    /// Hints are taken round-robin from here, so that a busy source starves no other.
    last_hinted: Option<SourceId>,
    /// A change has been pushed since a connection was last lost.
    has_pushed: bool,
}

#[derive(Default)]
pub struct Watches {
    index: Mutex<WatchIndex>,
    has_hints: Notify,
    pub heartbeats: HeartbeatStore,
    pub kept: Kept,
}

impl Watches {
    /// Call it before the source's keys are read, so that no push finds them unknown.
    pub fn watch(&self, id: SourceId, keys: impl FnOnce() -> Vec<WatchedKey>) -> Arc<Mutex<SourceState>> {
        let index = &mut *self.index.lock();
        let state = index.sources.entry(id).or_insert_with(|| {
            let keys = keys();
            for key in &keys {
                index.keys.entry(key.name.clone()).or_default().push((id, key.ready_work));
            }
            Arc::new(Mutex::new(SourceState { keys, ..SourceState::default() }))
        });
        state.clone()
    }

    pub fn source_count(&self) -> usize {
        self.index.lock().sources.len()
    }

    /// A proxy may agree to `CLIENT TRACKING` and then pass nothing on.
    pub fn has_pushed(&self) -> bool {
        self.index.lock().has_pushed
    }

    pub fn forget(&self, id: SourceId) {
        let index = &mut *self.index.lock();
        index.pending.remove(&id);
        let Some(state) = index.sources.remove(&id) else { return };
        for key in &state.lock().keys {
            let Some(readers) = index.keys.get_mut(&key.name) else { continue };
            readers.retain(|(reader, _)| *reader != id);
            if readers.is_empty() {
                index.keys.remove(&key.name);
            }
        }
    }

    /// Waits for a hint. Dropping the future loses none.
    pub async fn next_hint(&self) -> Hint {
        loop {
            if let Some(hint) = self.take_hint() {
                return hint;
            }
            self.has_hints.notified().await;
        }
    }

    fn take_hint(&self) -> Option<Hint> {
        use std::ops::Bound::{Excluded, Unbounded};
        let index = &mut *self.index.lock();
        let after = index.last_hinted.map_or(Unbounded, Excluded);
        let (&id, &traffic) = index.pending.range((after, Unbounded)).chain(&index.pending).next()?;
        index.pending.remove(&id);
        index.last_hinted = Some(id);
        index.sources.get(&id)?.lock().hinted = true;
        Some(Hint { id, traffic })
    }
}

impl Listener for Watches {
    fn pushed(&self, push: PushInfo) {
        if push.kind == PushKind::Message {
            return self.heartbeats.receive(&push.data);
        }
        if push.kind != PushKind::Invalidate {
            return;
        }
        // A flush names no keys.
        let Some(keys) = push.data.first().and_then(reply::items) else { return self.lost() };
        let index = &mut *self.index.lock();
        index.has_pushed = true;
        for &(id, traffic) in keys.iter().filter_map(|key| index.keys.get(reply::bytes(key)?)).flatten() {
            if let Some(state) = index.sources.get(&id) {
                let mut state = state.lock();
                state.change();
                if traffic {
                    state.traffic_at = state.changed_at;
                }
                *index.pending.entry(id).or_default() |= traffic;
            }
        }
        self.has_hints.notify_one();
    }

    fn lost(&self) {
        let index = &mut *self.index.lock();
        index.has_pushed = false;
        self.kept.clear();
        for (&id, state) in &index.sources {
            let mut state = state.lock();
            state.change();
            state.missed_pushes = true;
            index.pending.entry(id).or_default();
        }
        self.has_hints.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use redis::Value;

    use super::*;

    fn push(watches: &Watches, key: &str) {
        let data = vec![Value::Array(vec![Value::BulkString(key.into())])];
        watches.pushed(PushInfo { kind: PushKind::Invalidate, data });
    }

    #[test]
    fn hints_coalesce_take_turns_and_go_with_their_source() {
        let (watches, a, b) = (Watches::default(), SourceId(1), SourceId(2));
        let state = watches.watch(a, || vec![WatchedKey::new("ready", true), WatchedKey::new("busy", false)]);
        watches.watch(b, || vec![WatchedKey::new("busy", false)]);
        for key in ["ready", "busy", "ready", "busy", "other"] {
            push(&watches, key);
        }
        assert_eq!(watches.take_hint(), Some(Hint { id: a, traffic: true }));
        push(&watches, "busy");
        assert_eq!(watches.take_hint(), Some(Hint { id: b, traffic: false }));
        assert_eq!(watches.take_hint(), Some(Hint { id: a, traffic: false }));
        assert_eq!(watches.take_hint(), None);

        push(&watches, "busy");
        watches.forget(a);
        watches.forget(b);
        let index = watches.index.lock();
        assert!(index.sources.is_empty() && index.keys.is_empty() && index.pending.is_empty());
        assert_eq!(Arc::strong_count(&state), 1);
    }
}
