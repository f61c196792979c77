//! All that a layout may do during one read of one source.

use std::any::TypeId;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use queuewake_core::{ErrorKind, Heartbeat, QueueSample, ReadError, Sample, Warning};
use redis::{Cmd, Value};
use tokio::time::Instant;

use crate::batch::Batch;
use crate::layout::command;
use crate::payloads::{Account, Cost, Missed, PATIENCE};
use crate::scan::{Found, Need, Shape, Structure};
use crate::topology::{Route, key_of};
use crate::watches::SourceState;
use crate::{errors, reply, time};

/// If our forecast of the server's clock was off by more seconds than this, we count again.
const CLOCK_TOLERANCE: f64 = 0.5;

/// Fetches end this long before the read must, so that counts in hand are never lost to the deadline.
const FETCH_MARGIN: Duration = Duration::from_millis(250);

/// On a slow server, a read may spend this many round trips on items.
const FETCH_ROUNDS: u32 = 6;

/// Two reads with the same version had no write to the source's keys between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(u64);

pub struct Reader {
    /// Delayed work counts as due when its time is nearer than this.
    pub look_ahead: Duration,
    /// This read follows a hint. If it finds the first work of an idle source, a wake is waiting for the answer.
    pub hinted: bool,
    batch: Arc<Batch>,
    state: Arc<Mutex<SourceState>>,
    changes_at_start: u64,
    tracking: OnceLock<bool>,
    fetch_deadline: OnceLock<Instant>,
    /// When a second look began.
    again: OnceLock<Instant>,
    /// When the source was first found empty, while that is still to be confirmed.
    empty_since: OnceLock<Instant>,
    /// Keys that were refused for their type.
    mistyped: Mutex<Vec<String>>,
    /// All but its queues.
    sample: Mutex<Sample>,
}

impl Reader {
    pub fn new(batch: Arc<Batch>, state: Arc<Mutex<SourceState>>, look_ahead: Duration) -> Self {
        let (hinted, changes_at_start) = {
            let mut state = state.lock();
            state.changed_at.get_or_insert(batch.began);
            state.spent.fade();
            (std::mem::take(&mut state.hinted), state.changes)
        };
        Self {
            look_ahead,
            hinted,
            batch,
            state,
            changes_at_start,
            tracking: OnceLock::new(),
            fetch_deadline: OnceLock::new(),
            again: OnceLock::new(),
            empty_since: OnceLock::new(),
            mistyped: Mutex::default(),
            sample: Mutex::default(),
        }
    }

    /// Learns which servers to ask. It comes before any round.
    pub async fn prepare(&self) -> Result<(), ReadError> {
        self.batch.routing.prepare().await
    }

    /// One round of commands whose replies are small. Reading a key here arms its push, so the first round must read
    /// every watched key.
    pub async fn ask(&self, commands: Vec<Cmd>) -> Result<Vec<Value>, ReadError> {
        let keys: Vec<_> = commands.iter().map(|command| key_of(command).to_vec()).collect();
        let (replies, features) = self.batch.ask(commands).await?;
        if self.tracking.set(features.tracking).is_ok() {
            self.sample.lock().warnings.extend(features.warnings());
        }
        for (key, reply) in keys.iter().zip(&replies) {
            if matches!(reply, Value::ServerError(error) if error.code() == "WRONGTYPE") {
                self.mistyped.lock().push(String::from_utf8_lossy(key).into_owned());
            }
        }
        Ok(replies)
    }

    /// Adds the key's type to an error that says that it is the wrong one.
    pub async fn explain(&self, error: ReadError) -> ReadError {
        if error.kind != ErrorKind::WrongType {
            return error;
        }
        let key = self.mistyped.lock().iter().find(|key| errors::wrong_type(key, None) == error).cloned();
        let Some(key) = key else { return error };
        match self.ask(vec![command(("TYPE", &key))]).await {
            Ok(replies) => errors::wrong_type(&key, replies.first().and_then(reply::text)),
            Err(error) => error,
        }
    }

    /// Whether the server pushes changes. Known after the first round.
    pub fn is_tracked(&self) -> bool {
        self.tracking.get() == Some(&true)
    }

    /// Whether ready work may have come this recently: a push said so, or there are no pushes.
    pub fn may_have_had_traffic(&self, within: Duration) -> bool {
        !self.is_tracked() || self.state.lock().traffic_at.is_some_and(|at| at.elapsed() < within)
    }

    pub fn database(&self) -> u32 {
        self.batch.routing.servers.database()
    }

    /// The workers that have lately been heard on a channel, or `None` if the server refuses the subscription.
    pub async fn listen(&self, channel: &str) -> Result<Option<Arc<[Heartbeat]>>, ReadError> {
        // It is sent with each poll, so that a new connection or a new grant takes effect at once. A connection that
        // speaks RESP2 could run no other command after it.
        if !self.batch.routing.route(channel.as_bytes())?.node.counts.can_push().await? {
            return Ok(None);
        }
        let replies = self.ask(vec![command(("SUBSCRIBE", channel))]).await?;
        let is_subscribed = matches!(replies.first(), Some(Value::Push { .. }));
        Ok(is_subscribed.then(|| self.batch.watches.heartbeats.workers(channel)))
    }

    /// One command whose reply carries items. `slot` tells this fetch from the source's others, from poll to poll.
    pub async fn fetch(&self, slot: usize, command: Cmd) -> Result<Value, Missed> {
        let cost = self.state.lock().costs.entry(slot).or_default().clone();
        self.fetch_at(cost, command).await
    }

    /// Like [`Self::fetch`], for a command that should find nothing. It goes first, whatever earlier ones brought.
    pub async fn confirm_empty(&self, command: Cmd) -> Result<Value, Missed> {
        self.fetch_at(Arc::new(Cost::about(0)), command).await
    }

    async fn fetch_at(&self, cost: Arc<Cost>, command: Cmd) -> Result<Value, Missed> {
        let account = Account { read: self.batch.spent.clone(), source: self.state.lock().spent.clone() };
        let send = |Route { node, asking }, command| {
            let patience = PATIENCE + FETCH_ROUNDS * node.counts.round_trip();
            let last_moment = self.batch.deadline - FETCH_MARGIN - 2 * node.counts.round_trip();
            let deadline = *self.fetch_deadline.get_or_init(|| (Instant::now() + patience).min(last_moment));
            let (cost, account) = (cost.clone(), account.clone());
            node.payloads.follow(&node.counts);
            async move { node.payloads.fetch(command, asking, cost, account, deadline).await }
        };
        self.batch.routing.fetch(command, send).await
    }

    /// The server's time in seconds since 1970. Before the first round it is a forecast.
    pub fn now(&self) -> f64 {
        self.batch.routing.servers.now()
    }

    /// The result says whether a round has since shown that [`now`](Self::now) was wrong at this call.
    pub fn check_clock(&self) -> impl Fn() -> bool {
        let offset = || self.now() - time::local();
        let forecast = offset();
        move || (offset() - forecast).abs() > CLOCK_TOLERANCE
    }

    /// Work is due if its time is no later than this.
    pub fn horizon(&self) -> f64 {
        self.now() + self.look_ahead.as_secs_f64()
    }

    /// Begins a second look, which shares no answer with the first. Says whether this read has the time for one.
    pub fn look_again(&self) -> bool {
        let now = Instant::now();
        let has_time = now + 2 * (now - self.batch.began) < self.batch.deadline;
        if has_time {
            self.again.get_or_init(|| now);
        }
        has_time
    }

    /// From here on, no scan counts that began before `since`, unless its key is unchanged.
    pub fn confirm_empty_since(&self, since: Instant) {
        self.empty_since.get_or_init(|| since);
    }

    /// Goes through a watched key, in which this read counted `length` entries.
    pub async fn scan(&self, structure: &'static Structure, key: &str, length: u64) -> Result<Found, ReadError> {
        let id = (structure.name, key.to_owned());
        let (scan, changed_at) = {
            let mut state = self.state.lock();
            let scan = state.scans.entry(id).or_insert_with_key(|id| self.batch.scans.get(id)).clone();
            (scan, state.changed_at.filter(|_| self.is_tracked()))
        };
        let server = || self.batch.routing.route(key.as_bytes()).map(|route| route.node.counts.serial());
        let need = Need {
            server: server()?,
            look_began: self.again.get().copied().unwrap_or(self.batch.began),
            changed_at,
            read_began: self.batch.began,
            length,
            not_before: self.empty_since.get().copied(),
            horizon: self.horizon(),
        };
        // A cursor means nothing to another server.
        let has_moved = || server().ok() != Some(need.server);
        let fetch = |command, size| async move {
            let page = self.fetch_at(Arc::new(Cost::about(size)), command).await;
            if has_moved() { Err(Missed::Unavailable) } else { page }
        };
        let mut found = scan.run(structure, key, need, fetch).await?;
        if has_moved() {
            return Err(errors::unavailable("changed its server for a key during a scan; the next read starts anew"));
        }
        // A first job that cannot be fetched must not wake every queue while it is not even due.
        if structure.shape == Shape::Schedule && !found.is_complete && found.frontier.is_none() {
            let replies = self.ask(vec![command(("ZCOUNT", key, "-inf", need.horizon))]).await?;
            found.is_complete = reply::decode(replies.first(), "ZCOUNT", key, reply::count)? == 0;
        }
        Ok(found)
    }

    /// Runs `find` once for all the sources of this read that ask by the same name.
    pub async fn shared<T: Send + Sync + 'static>(
        &self,
        name: String,
        find: impl Future<Output = T>,
    ) -> Option<Arc<T>> {
        let cell = self.batch.shared.lock().entry((name, self.again.get().is_some())).or_default().clone();
        cell.get_or_init(|| async { Arc::new(find.await) as _ }).await.clone().downcast().ok()
    }

    /// How many lists all the sources of this read have checked for a framework's keys.
    pub fn lists_examined(&self) -> &AtomicUsize {
        &self.batch.lists_examined
    }

    /// Known after the first round, if pushes work and none came during this read.
    pub fn version(&self) -> Option<Version> {
        let quiet = self.is_tracked() && self.state.lock().changes == self.changes_at_start;
        quiet.then_some(Version(self.changes_at_start))
    }

    /// What an earlier read of this source gave to [`Self::remember`].
    pub fn recall<T: Clone + 'static>(&self) -> Option<T> {
        self.state.lock().memory.get(&TypeId::of::<T>())?.downcast_ref().cloned()
    }

    pub fn remember<T: Send + 'static>(&self, memory: T) {
        self.state.lock().memory.insert(TypeId::of::<T>(), Box::new(memory));
    }

    /// Only the first warning of each reason is kept, so that 256 keys do not make 256 of them.
    pub fn warn(&self, warning: Warning) {
        let warnings = &mut self.sample.lock().warnings;
        if warnings.iter().all(|known| known.reason != warning.reason) {
            warnings.push(warning);
        }
    }

    /// Sets what the sample says of the source as a whole.
    pub fn describe(&self, change: impl FnOnce(&mut Sample)) {
        change(&mut self.sample.lock());
    }

    pub fn into_sample(self, queues: Vec<QueueSample>) -> Sample {
        let missed_pushes = std::mem::take(&mut self.state.lock().missed_pushes);
        Sample { queues, missed_pushes, ..self.sample.into_inner() }
    }
}
