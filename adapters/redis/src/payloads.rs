//! The connection for replies that carry users' items, and so may be of any size.
//!
//! Redis cannot say how large a reply will be. So fetches go out in batches whose replies are cut off at a limit, and
//! a fetch that proves too large is left alone for a while.
//! The source that has fetched the fewest bytes lately goes first.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::oneshot;
use futures::stream::FuturesOrdered;
use parking_lot::Mutex;
use queuewake_core::{Address, Warning};
use redis::{Cmd, RedisResult, Value, cmd, pipe};
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep, timeout_at};

use crate::connection::{Connection, ConnectionOptions, Link, QUEUED_REQUESTS};
use crate::counts::CountConnection;
use crate::role::{RoleHistory, check_role};
use crate::settings::Access;
use crate::{errors, reply};

/// How long a source waits for items, beyond what a slow server's round trips take, before it answers without them.
pub const FETCH_TIMEOUT: Duration = Duration::from_secs(1);

/// A larger reply is not asked for again until `TOO_LARGE_PAUSE` has passed.
const REPLY_LIMIT: usize = 1 << 20;
pub const TOO_LARGE_PAUSE: Duration = Duration::from_secs(30);

/// A batch is planned to bring half of this, and is cut off when it has brought it all.
const BATCH_LIMIT: usize = 4 << 20;

/// A batch and its ROLE fit in the connection's queue together, so they go out in order.
const BATCH_COMMANDS: usize = QUEUED_REQUESTS - 1;

/// A connection's read buffer grows to its largest reply and never shrinks. So one that has had a large batch is closed
/// after this long, which is the most often that a flow of large items makes it connect again.
const LARGE_BUFFER_KEPT_FOR: Duration = Duration::from_secs(10);

/// What one read of all sources may fetch.
const READ_LIMIT: usize = 32 << 20;

/// The guess for a reply never seen. It sends eight at a time, which bounds what Redis copies if all are huge.
const UNKNOWN_SIZE: usize = BATCH_LIMIT / 2 / 8;

/// Why a fetch brought nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetchError {
    TooLarge,
    /// Time or bytes ran out, or the connection failed.
    Unavailable,
}

impl FetchError {
    /// `effect` says what the reading lacks for it.
    pub fn warning(self, key: &str, effect: &str) -> Warning {
        match self {
            Self::TooLarge => Warning::new(
                "ItemsTooLarge",
                format!("items of {key:?} are too large to fetch, so {effect}; keep them under 1 MiB"),
            ),
            Self::Unavailable => Warning::new(
                "ItemsUnread",
                format!("items of {key:?} could not be fetched in time, so {effect}; check the network and maxclients"),
            ),
        }
    }
}

/// What a fetch that recurs with each poll brought the last time.
#[derive(Default)]
pub struct ReplySize(Mutex<Option<(usize, Instant)>>);

impl ReplySize {
    /// For a fetch that does not recur, whose reply should be of about this size.
    pub fn about(size: usize) -> Self {
        Self(Mutex::new(Some((size.min(REPLY_LIMIT), Instant::now()))))
    }

    fn note(&self, size: usize) {
        *self.0.lock() = Some((size, Instant::now()));
    }

    fn expected(&self) -> usize {
        self.0.lock().map_or(UNKNOWN_SIZE, |(size, _)| size)
    }

    fn is_paused(&self) -> bool {
        self.0.lock().is_some_and(|(size, at)| size > REPLY_LIMIT && at.elapsed() < TOO_LARGE_PAUSE)
    }
}

/// Bytes that were fetched.
#[derive(Default)]
pub struct BytesFetched(AtomicUsize);

impl BytesFetched {
    /// Halves it, so that what a source fetched long ago does not count against it.
    pub fn decay(&self) {
        self.0.store(self.0.load(Relaxed) / 2, Relaxed);
    }
}

/// The two byte counts that a fetch adds to: those of its read and of its source.
#[derive(Clone)]
pub struct FetchAccount {
    pub read: Arc<BytesFetched>,
    pub source: Arc<BytesFetched>,
}

impl FetchAccount {
    fn charge(&self, bytes: usize) {
        self.read.0.fetch_add(bytes, Relaxed);
        self.source.0.fetch_add(bytes, Relaxed);
    }
}

struct Fetch {
    command: Cmd,
    /// `ASKING` must go straight before it.
    asking: bool,
    reply_size: Arc<ReplySize>,
    account: FetchAccount,
    reply: oneshot::Sender<Result<Value, FetchError>>,
}

impl Fetch {
    /// The lowest goes first.
    fn priority(&self) -> usize {
        match self.reply_size.expected() {
            0 => 0,
            expected => expected + self.account.source.0.load(Relaxed),
        }
    }
}

#[derive(Default)]
struct FetchQueue {
    fetches: Vec<Fetch>,
    /// A task is working through them.
    has_task: bool,
}

pub struct PayloadConnection {
    link: Link,
    role_history: Arc<RoleHistory>,
    /// The serial of the latest connection for counts.
    counts_serial: AtomicU64,
    /// How long that connection's latest answer took.
    round_trip: Mutex<Duration>,
    queue: Mutex<FetchQueue>,
}

impl PayloadConnection {
    pub fn new(address: &Address, access: &Access, role_history: Arc<RoleHistory>) -> Self {
        let link = Link::new(address, access, ConnectionOptions { byte_limit: BATCH_LIMIT, listener: None });
        Self {
            link,
            role_history,
            counts_serial: AtomicU64::new(0),
            round_trip: Mutex::default(),
            queue: Mutex::default(),
        }
    }

    /// Keeps later fetches off a connection that is older than this one for counts: the name may have moved since.
    pub fn follow(&self, counts: &CountConnection) {
        self.counts_serial.fetch_max(counts.serial(), Relaxed);
        *self.round_trip.lock() = counts.round_trip();
    }

    pub async fn fetch(
        self: &Arc<Self>,
        command: Cmd,
        asking: bool,
        reply_size: Arc<ReplySize>,
        account: FetchAccount,
        deadline: Instant,
    ) -> Result<Value, FetchError> {
        if reply_size.is_paused() {
            return Err(FetchError::TooLarge);
        }
        let (reply, replied) = oneshot::channel();
        {
            let mut queue = self.queue.lock();
            queue.fetches.push(Fetch { command, asking, reply_size, account, reply });
            if !queue.has_task {
                queue.has_task = true;
                tokio::spawn(self.clone().serve());
            }
        }
        timeout_at(deadline, replied).await.ok().and_then(Result::ok).unwrap_or(Err(FetchError::Unavailable))
    }

    async fn serve(self: Arc<Self>) {
        let mut grown = None;
        while let Some(batch) = self.next_batch() {
            let mut connection = self.link.connection().await;
            if let Ok(older) = &connection
                && self.link.serial() < self.counts_serial.load(Relaxed)
            {
                older.close();
                connection = self.link.connection().await;
            }
            if let Ok(connection) = connection {
                self.send(&connection, batch).await;
                if connection.meter.received() > REPLY_LIMIT / 2 {
                    grown = Some(Arc::downgrade(&connection));
                }
            }
        }
        if let Some(connection) = grown {
            tokio::spawn(Self::close_when_idle(Arc::downgrade(&self), connection));
        }
    }

    async fn close_when_idle(payloads: Weak<Self>, connection: Weak<Connection>) {
        loop {
            sleep(LARGE_BUFFER_KEPT_FOR).await;
            let (Some(payloads), Some(connection)) = (payloads.upgrade(), connection.upgrade()) else { return };
            let queue = payloads.queue.lock();
            if !queue.has_task {
                return connection.close();
            }
        }
    }

    fn next_batch(&self) -> Option<Vec<Fetch>> {
        let FetchQueue { fetches, has_task } = &mut *self.queue.lock();
        fetches.retain(|fetch| {
            let affordable = fetch.account.read.0.load(Relaxed) < READ_LIMIT || fetch.reply_size.expected() == 0;
            affordable && !fetch.reply.is_canceled()
        });
        fetches.sort_by_cached_key(Fetch::priority);
        let mut planned = 0;
        let fitting = fetches.iter().take(BATCH_COMMANDS).take_while(|fetch| {
            planned += fetch.reply_size.expected();
            planned <= BATCH_LIMIT / 2
        });
        let fitting = fitting.count().max(1);
        if fetches.is_empty() {
            *has_task = false;
            return None;
        }
        Some(fetches.drain(..fitting).collect())
    }

    async fn send(&self, connection: &Connection, batch: Vec<Fetch>) {
        let asked = Instant::now();
        let deadline = asked + FETCH_TIMEOUT + 2 * *self.round_trip.lock();
        connection.meter.reset();
        // Behind a load balancer this may be another server than the one that gave the counts.
        let commands = batch.iter().map(|fetch| (fetch.command.clone(), fetch.asking));
        let commands = [(cmd("ROLE"), false)].into_iter().chain(commands);
        let mut replies: FuturesOrdered<_> =
            commands.map(|(command, asking)| send_one(connection, command, asking)).collect();
        // Unconstrained, since Tokio's cooperative yielding would reorder the commands.
        let mut next = async || timeout_at(deadline, unconstrained(replies.next())).await.ok()??.ok();

        let give_up = || drop(self.link.failed(connection, errors::connection(self.link.address()), asked));
        if next().await.is_none_or(|role| self.role_history.is_replica(&role).is_err() || check_role(&role).is_err()) {
            return give_up();
        }
        self.link.succeeded();
        let mut accounted = 0;
        let mut batch = batch.into_iter();
        while let Some(fetch) = batch.next() {
            if let Some(value) = next().await {
                let size = reply::size(&value);
                accounted += size;
                fetch.reply_size.note(size);
                fetch.account.charge(size);
                let _ = fetch.reply.send(Ok(value));
                continue;
            }
            // Replies come in order, so the bytes that no finished reply explains are this one's.
            let partial = connection.meter.received().saturating_sub(accounted);
            fetch.account.charge(partial);
            let cut_off = connection.meter.is_exhausted();
            if cut_off {
                connection.close()
            } else {
                give_up()
            }
            let limit = if cut_off { REPLY_LIMIT } else { UNKNOWN_SIZE };
            let mut queue = self.queue.lock();
            if partial > limit {
                fetch.reply_size.note(BATCH_LIMIT);
                let _ = fetch.reply.send(Err(FetchError::TooLarge));
            } else if cut_off {
                queue.fetches.push(fetch);
            }
            return queue.fetches.extend(batch);
        }
    }
}

async fn send_one(connection: &Connection, command: Cmd, asking: bool) -> RedisResult<Value> {
    let mut sender = connection.commands.clone();
    if !asking {
        return sender.send_packed_command(&command).await;
    }
    let mut replies = sender.send_packed_commands(pipe().cmd("ASKING").add_command(command), 0, 2).await?;
    Ok(replies.pop().unwrap_or_default())
}
