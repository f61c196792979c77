//! All that a layout may do during one read of one source.

use std::any::TypeId;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use queuewake_core::{ErrorKind, Heartbeat, Holder, Holders, QueueSample, ReadError, Sample, Warning};
use redis::{Cmd, Value};
use tokio::time::Instant;

use crate::batch::Batch;
use crate::command::{command, key_of};
use crate::payloads::{FETCH_TIMEOUT, FetchAccount, FetchError, ReplySize};
use crate::scan::{KeyShape, ScanFormat, ScanRequest, ScanResult};
use crate::topology::Route;
use crate::watches::{SourceState, Watches};
use crate::{errors, reply, time};

/// If our forecast of the server's clock was off by more seconds than this, we count again.
const CLOCK_TOLERANCE: f64 = 0.5;

/// Fetches end this long before the read must, so that counts in hand are never lost to the deadline.
const FETCH_MARGIN: Duration = Duration::from_millis(250);

/// On a slow server, a read may spend this many round trips on items.
const FETCH_ROUNDS: u32 = 6;

/// Two reads with the same version had no write to the source's keys between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeysVersion(u64);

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
    /// When the second read began, which confirms a fall to zero.
    second_read_began: OnceLock<Instant>,
    /// When the source was first found empty, while that is still to be confirmed.
    empty_since: OnceLock<Instant>,
    /// Keys that were refused for their type.
    mistyped: Mutex<Vec<String>>,
    /// The sample so far, without its queues.
    sample: Mutex<Sample>,
}

impl Reader {
    pub fn new(batch: Arc<Batch>, state: Arc<Mutex<SourceState>>, look_ahead: Duration) -> Self {
        let (hinted, changes_at_start) = {
            let mut state = state.lock();
            state.changed_at.get_or_insert(batch.began);
            state.bytes_fetched.decay();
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
            second_read_began: OnceLock::new(),
            empty_since: OnceLock::new(),
            mistyped: Mutex::default(),
            sample: Mutex::default(),
        }
    }

    /// Learns which servers to ask. It comes before any round.
    pub async fn prepare(&self) -> Result<(), ReadError> {
        self.batch.routing.prepare().await
    }

    /// One round of commands whose replies are small. Redis pushes a change only for a key that was read since its last
    /// push, so the first round must read every watched key.
    pub async fn request(&self, commands: Vec<Cmd>) -> Result<Vec<Value>, ReadError> {
        let keys: Vec<_> = commands.iter().map(|command| key_of(command).to_vec()).collect();
        let (replies, features) = self.batch.request(commands).await?;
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
        match self.request(vec![command(("TYPE", &key))]).await {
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

    /// The workers with a recent heartbeat on a channel, or `None` if the server refuses the subscription.
    pub async fn heartbeats(&self, channel: &str) -> Result<Option<Arc<[Heartbeat]>>, ReadError> {
        // It is sent with each poll, so that a new connection or a new grant takes effect at once. A connection that
        // speaks RESP2 could run no other command after it.
        if !self.batch.routing.route(channel.as_bytes())?.node.counts.can_push().await? {
            return Ok(None);
        }
        let replies = self.request(vec![command(("SUBSCRIBE", channel))]).await?;
        let is_subscribed = matches!(replies.first(), Some(Value::Push { .. }));
        Ok(if is_subscribed { Some(self.batch.watches.heartbeats.workers(channel)) } else { None })
    }

    /// One command whose reply carries items. `slot` identifies this fetch among the source's others from poll to
    /// poll, so that the size of its last reply is known.
    pub async fn fetch(&self, slot: usize, command: Cmd) -> Result<Value, FetchError> {
        let reply_size = self.state.lock().reply_sizes.entry(slot).or_default().clone();
        self.fetch_at(reply_size, command).await
    }

    /// Like [`Self::fetch`], for a command that should find nothing. It goes first, whatever earlier ones brought.
    pub async fn confirm_empty(&self, command: Cmd) -> Result<Value, FetchError> {
        self.fetch_at(Arc::new(ReplySize::about(0)), command).await
    }

    async fn fetch_at(&self, reply_size: Arc<ReplySize>, command: Cmd) -> Result<Value, FetchError> {
        let account =
            FetchAccount { read: self.batch.bytes_fetched.clone(), source: self.state.lock().bytes_fetched.clone() };
        let send = |Route { node, asking }, command| {
            let timeout = FETCH_TIMEOUT + FETCH_ROUNDS * node.counts.round_trip();
            let last_moment = self.batch.deadline - FETCH_MARGIN - 2 * node.counts.round_trip();
            let deadline = *self.fetch_deadline.get_or_init(|| (Instant::now() + timeout).min(last_moment));
            let reply_size = reply_size.clone();
            let account = account.clone();
            node.payloads.follow(&node.counts);
            async move { node.payloads.fetch(command, asking, reply_size, account, deadline).await }
        };
        Box::pin(self.batch.routing.fetch(command, send)).await
    }

    /// The server's time in seconds since 1970. Before the first round it is a forecast.
    pub fn now(&self) -> f64 {
        self.batch.routing.servers.now()
    }

    /// Returns a check to run after a round: whether the reply to TIME showed [`now`](Self::now) to be wrong at
    /// this call.
    pub fn check_clock(&self) -> impl Fn() -> bool {
        let offset = || self.now() - time::local();
        let forecast = offset();
        move || (offset() - forecast).abs() > CLOCK_TOLERANCE
    }

    /// Work is due if its time is no later than this.
    pub fn horizon(&self) -> f64 {
        self.now() + self.look_ahead.as_secs_f64()
    }

    /// Begins a second read, which shares no answer with the first. Returns false if there is no time for one.
    pub fn begin_second_read(&self) -> bool {
        let now = Instant::now();
        let has_time = now + 2 * (now - self.batch.began) < self.batch.deadline;
        if has_time {
            self.second_read_began.get_or_init(|| now);
            self.sample.lock().holders = Holders::NotShown;
        }
        has_time
    }

    /// From here on, a scan that began before `since` is not trusted, unless its key is unchanged.
    pub fn confirm_empty_since(&self, since: Instant) {
        self.empty_since.get_or_init(|| since);
    }

    /// Goes through a watched key, in which this read counted `length` entries.
    pub async fn scan(&self, format: &'static ScanFormat, key: &str, length: u64) -> Result<ScanResult, ReadError> {
        let id = (format.name, key.to_owned());
        let (scan, changed_at) = {
            let mut state = self.state.lock();
            let scan = state.scans.entry(id).or_insert_with_key(|id| self.batch.scans.get(id)).clone();
            (scan, if self.is_tracked() { state.changed_at } else { None })
        };
        let server = || self.batch.routing.route(key.as_bytes()).map(|route| route.node.counts.serial());
        let request = ScanRequest {
            server: server()?,
            fresh_after: self.second_read_began.get().copied().unwrap_or(self.batch.began),
            changed_at,
            read_began: self.batch.began,
            length,
            not_before: self.empty_since.get().copied(),
            horizon: self.horizon(),
        };
        // A cursor means nothing to another server.
        let has_moved = || server().ok() != Some(request.server);
        let fetch = |command, size| async move {
            let page = self.fetch_at(Arc::new(ReplySize::about(size)), command).await;
            if has_moved() { Err(FetchError::Unavailable) } else { page }
        };
        let mut found = Box::pin(scan.run(format, key, request, fetch)).await?;
        if has_moved() {
            return Err(errors::unavailable("moved a key to another server during a scan; the next read starts again"));
        }
        // A first job that cannot be fetched must not wake every queue while it is not even due.
        if format.shape == KeyShape::Schedule && !found.is_complete && found.frontier.is_none() {
            let replies = self.request(vec![command(("ZCOUNT", key, "-inf", request.horizon))]).await?;
            found.is_complete = reply::decode(replies.first(), "ZCOUNT", key, reply::count)? == 0;
        }
        Ok(found)
    }

    /// Runs `find` once for all the sources of this read that ask by the same name.
    pub async fn shared<T: Send + Sync + 'static, F: Future<Output = T>>(
        &self,
        name: String,
        find: impl FnOnce() -> F,
    ) -> Option<Arc<T>> {
        let cell = self.batch.shared.lock().entry((name, self.second_read_began.get().is_some())).or_default().clone();
        // Boxed, or each source would hold room for a future that only one of them runs.
        cell.get_or_init(|| Box::pin(async { Arc::new(find().await) as _ })).await.clone().downcast().ok()
    }

    /// What all sources of this broker share between reads.
    pub fn watches(&self) -> &Watches {
        &self.batch.watches
    }

    /// How many lists all the sources of this read have checked for a framework's keys.
    pub fn lists_examined(&self) -> &AtomicUsize {
        &self.batch.lists_examined
    }

    /// Known after the first round, if pushes work and none came during this read.
    pub fn version(&self) -> Option<KeysVersion> {
        let quiet = self.is_tracked() && self.state.lock().changes == self.changes_at_start;
        if quiet { Some(KeysVersion(self.changes_at_start)) } else { None }
    }

    /// What an earlier read of this source gave to [`Self::save_state`].
    pub fn load_state<T: Clone + 'static>(&self) -> Option<T> {
        self.state.lock().saved.get(&TypeId::of::<T>())?.downcast_ref().cloned()
    }

    pub fn save_state<T: Send + 'static>(&self, saved: T) {
        self.state.lock().saved.insert(TypeId::of::<T>(), Box::new(saved));
    }

    /// Only the first warning of each reason is kept, so that 256 keys do not make 256 of them.
    pub fn warn(&self, warning: Warning) {
        let warnings = &mut self.sample.lock().warnings;
        if warnings.iter().all(|known| known.reason != warning.reason) {
            warnings.push(warning);
        }
    }

    /// Sets what the sample says of the source as a whole.
    pub fn update_sample(&self, change: impl FnOnce(&mut Sample)) {
        change(&mut self.sample.lock());
    }

    /// Adds who holds the jobs of one queue. `None`, for any queue, leaves them unread for the whole source.
    pub fn add_holders(&self, found: Option<Vec<Holder>>) {
        let all = &mut self.sample.lock().holders;
        match (&mut *all, found) {
            (Holders::Found(known), Some(found)) => known.extend(found),
            (Holders::NotShown, Some(found)) => *all = Holders::Found(found),
            _ => *all = Holders::Unread,
        }
    }

    pub fn into_sample(self, queues: Vec<QueueSample>) -> Sample {
        let missed_pushes = std::mem::take(&mut self.state.lock().missed_pushes);
        Sample { queues, missed_pushes, ..self.sample.into_inner() }
    }
}
