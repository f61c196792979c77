//! The connection for replies that carry users' items, and so may be of any size.
//!
//! Redis cannot say how large a reply will be. So fetches go out in batches whose replies are cut off at a limit, and
//! a fetch that proves too large is left alone for a while. The source that has fetched least of late goes first.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::oneshot;
use futures::stream::FuturesOrdered;
use parking_lot::Mutex;
use queuewake_core::Warning;
use redis::{Cmd, RedisResult, Value, cmd, pipe};
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout_at};

use crate::connection::{Connection, Link, Options, QUEUED_REQUESTS};
use crate::counts::{Counts, check_role};
use crate::settings::{Access, Address};
use crate::standing::Standing;
use crate::{errors, reply};

/// How long a source waits for items, beyond what a slow server's round trips take, before it answers without them.
pub const PATIENCE: Duration = Duration::from_secs(1);

/// A larger reply is not asked for again until `REST` has passed.
const REPLY_LIMIT: usize = 1 << 20;
pub const REST: Duration = Duration::from_secs(30);

/// A batch is planned to bring half of this, and is cut off when it has brought it all.
const BATCH_LIMIT: usize = 4 << 20;

/// With its ROLE, a batch is queued whole, and so goes out in order.
const BATCH_COMMANDS: usize = QUEUED_REQUESTS - 1;

/// What one read of all sources may fetch.
const READ_LIMIT: usize = 32 << 20;

/// The guess for a reply never seen. It sends eight at a time, which bounds what Redis copies if all are huge.
const UNKNOWN_SIZE: usize = BATCH_LIMIT / 2 / 8;

/// Why a fetch brought nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missed {
    TooLarge,
    /// Time or bytes ran out, or the connection failed.
    Unavailable,
}

impl Missed {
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
pub struct Cost(Mutex<Option<(usize, Instant)>>);

impl Cost {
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

    fn is_resting(&self) -> bool {
        self.0.lock().is_some_and(|(size, at)| size > REPLY_LIMIT && at.elapsed() < REST)
    }
}

/// Bytes that were fetched.
#[derive(Default)]
pub struct Spent(AtomicUsize);

impl Spent {
    /// Forgets half, so that what a source fetched long ago does not count against it.
    pub fn fade(&self) {
        self.0.store(self.0.load(Relaxed) / 2, Relaxed);
    }
}

/// Whom a fetch is charged to.
#[derive(Clone)]
pub struct Account {
    pub read: Arc<Spent>,
    pub source: Arc<Spent>,
}

impl Account {
    fn charge(&self, bytes: usize) {
        self.read.0.fetch_add(bytes, Relaxed);
        self.source.0.fetch_add(bytes, Relaxed);
    }
}

struct Fetch {
    command: Cmd,
    /// `ASKING` must go straight before it.
    asking: bool,
    cost: Arc<Cost>,
    account: Account,
    reply: oneshot::Sender<Result<Value, Missed>>,
}

impl Fetch {
    /// The lowest goes first.
    fn rank(&self) -> usize {
        match self.cost.expected() {
            0 => 0,
            expected => expected + self.account.source.0.load(Relaxed),
        }
    }
}

#[derive(Default)]
struct Waiting {
    fetches: Vec<Fetch>,
    /// A task is working through them.
    served: bool,
}

pub struct Payloads {
    link: Link,
    standing: Arc<Standing>,
    /// The serial of the latest connection for counts.
    counts_serial: AtomicU64,
    /// How long that connection's latest answer took.
    round_trip: Mutex<Duration>,
    waiting: Mutex<Waiting>,
}

impl Payloads {
    pub fn new(address: &Address, access: &Access, standing: Arc<Standing>) -> Self {
        let link = Link::new(address, access, Options { byte_limit: BATCH_LIMIT, listener: None });
        Self {
            link,
            standing,
            counts_serial: AtomicU64::new(0),
            round_trip: Mutex::default(),
            waiting: Mutex::default(),
        }
    }

    /// Keeps later fetches off a connection that is older than this one for counts: the name may have moved since.
    pub fn follow(&self, counts: &Counts) {
        self.counts_serial.fetch_max(counts.serial(), Relaxed);
        *self.round_trip.lock() = counts.round_trip();
    }

    pub async fn fetch(
        self: &Arc<Self>,
        command: Cmd,
        asking: bool,
        cost: Arc<Cost>,
        account: Account,
        deadline: Instant,
    ) -> Result<Value, Missed> {
        if cost.is_resting() {
            return Err(Missed::TooLarge);
        }
        let (reply, replied) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            waiting.fetches.push(Fetch { command, asking, cost, account, reply });
            if !std::mem::replace(&mut waiting.served, true) {
                tokio::spawn(self.clone().serve());
            }
        }
        timeout_at(deadline, replied).await.ok().and_then(Result::ok).unwrap_or(Err(Missed::Unavailable))
    }

    async fn serve(self: Arc<Self>) {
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
            }
        }
    }

    fn next_batch(&self) -> Option<Vec<Fetch>> {
        let Waiting { fetches, served } = &mut *self.waiting.lock();
        fetches.retain(|fetch| {
            let affordable = fetch.account.read.0.load(Relaxed) < READ_LIMIT || fetch.cost.expected() == 0;
            affordable && !fetch.reply.is_canceled()
        });
        fetches.sort_by_cached_key(Fetch::rank);
        let mut planned = 0;
        let fitting = fetches.iter().take(BATCH_COMMANDS).take_while(|fetch| {
            planned += fetch.cost.expected();
            planned <= BATCH_LIMIT / 2
        });
        let fitting = fitting.count().max(1);
        *served = !fetches.is_empty();
        served.then(|| fetches.drain(..fitting).collect())
    }

    async fn send(&self, connection: &Connection, batch: Vec<Fetch>) {
        let asked = Instant::now();
        let deadline = asked + PATIENCE + 2 * *self.round_trip.lock();
        connection.meter.reset();
        // Behind a load balancer this may be another server than the one that gave the counts.
        let commands = batch.iter().map(|fetch| (fetch.command.clone(), fetch.asking));
        let commands = [(cmd("ROLE"), false)].into_iter().chain(commands);
        let mut replies: FuturesOrdered<_> =
            commands.map(|(command, asking)| request(connection, command, asking)).collect();
        // Unconstrained, since Tokio's turn-taking would shuffle the commands.
        let mut next = async || timeout_at(deadline, unconstrained(replies.next())).await.ok()??.ok();

        let give_up = || drop(self.link.failed(connection, errors::connection(self.link.address()), asked));
        if next().await.is_none_or(|role| self.standing.is_replica(&role).is_err() || check_role(&role).is_err()) {
            return give_up();
        }
        self.link.succeeded();
        let mut accounted = 0;
        let mut batch = batch.into_iter();
        while let Some(fetch) = batch.next() {
            if let Some(value) = next().await {
                let size = reply::size(&value);
                accounted += size;
                fetch.cost.note(size);
                fetch.account.charge(size);
                let _ = fetch.reply.send(Ok(value));
                continue;
            }
            // Replies come in order, so the bytes that no finished reply explains are this one's.
            let partial = connection.meter.received().saturating_sub(accounted);
            fetch.account.charge(partial);
            let cut_off = connection.meter.is_spent();
            if cut_off {
                connection.close()
            } else {
                give_up()
            }
            let too_large = partial > if cut_off { REPLY_LIMIT } else { UNKNOWN_SIZE };
            let mut waiting = self.waiting.lock();
            if too_large {
                fetch.cost.note(BATCH_LIMIT);
                let _ = fetch.reply.send(Err(Missed::TooLarge));
            } else if cut_off {
                waiting.fetches.push(fetch);
            }
            return waiting.fetches.extend(batch);
        }
    }
}

async fn request(connection: &Connection, command: Cmd, asking: bool) -> RedisResult<Value> {
    let mut sender = connection.commands.clone();
    if !asking {
        return sender.send_packed_command(&command).await;
    }
    let mut replies = sender.send_packed_commands(pipe().cmd("ASKING").add_command(command), 0, 2).await?;
    Ok(replies.pop().unwrap_or_default())
}
