//! The connection for small replies. Each pipeline also checks the server's health and reads its clock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use queuewake_core::{Address, ErrorKind, READ_DEADLINE, ReadError, Warning};
use redis::{Arg, Cmd, Pipeline, Value};
use tokio::time::{Instant, timeout};

use crate::connection::{ConnectionOptions, Link, Listener};
use crate::role::{RoleHistory, check_role};
use crate::settings::Access;
use crate::{errors, reply, time};

/// Far more than any pipeline of counts needs.
const BYTE_LIMIT: usize = 16 << 20;

/// Which optional commands the server answered.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServerFeatures {
    pub tracking: bool,
    role: bool,
    time: bool,
    replica: bool,
}

impl ServerFeatures {
    /// What two nodes both offer.
    pub fn and(self, other: Self) -> Self {
        Self {
            tracking: self.tracking && other.tracking,
            role: self.role && other.role,
            time: self.time && other.time,
            ..self
        }
    }

    pub fn warnings(self) -> impl Iterator<Item = Warning> {
        const TRACKING: &str = "Redis refuses HELLO 3 or CLIENT TRACKING, so new work is seen only at the next poll; \
            grant +client|tracking";
        const ROLE: &str = "Redis refuses ROLE, so a replica that is not in sync could read as empty; \
            grant +role, or make sure that the URL names the primary";
        const TIME: &str = "Redis refuses TIME, so ages and due times use queuewake's own clock; grant +time";
        const REPLICA: &str = "the URL names a replica, which can give outdated counts for up to repl-timeout after \
            it loses its primary; name the primary";
        [
            (self.tracking, "TrackingRefused", TRACKING),
            (self.role, "RoleRefused", ROLE),
            (self.time, "TimeRefused", TIME),
            (!self.replica, "ReadsReplica", REPLICA),
        ]
        .into_iter()
        .filter(|(works, ..)| !works)
        .map(|(_, reason, message)| Warning::new(reason, message))
    }
}

pub struct CountConnection {
    link: Link,
    primary_only: bool,
    role_history: Arc<RoleHistory>,
    /// Seconds by which the server's clock is ahead of ours, if it has told its time.
    clock_offset: Mutex<Option<f64>>,
    round_trip: Mutex<Duration>,
}

impl CountConnection {
    pub fn new(
        address: &Address,
        access: &Access,
        primary_only: bool,
        role_history: Arc<RoleHistory>,
        listener: Arc<dyn Listener>,
    ) -> Self {
        let link = Link::new(address, access, ConnectionOptions { byte_limit: BYTE_LIMIT, listener: Some(listener) });
        Self { link, primary_only, role_history, clock_offset: Mutex::default(), round_trip: Mutex::default() }
    }

    pub fn address(&self) -> &Address {
        self.link.address()
    }

    pub fn serial(&self) -> u64 {
        self.link.serial()
    }

    pub fn clock_offset(&self) -> f64 {
        self.clock_offset.lock().unwrap_or(0.0)
    }

    /// Whether the server speaks RESP3.
    pub async fn can_push(&self) -> Result<bool, ReadError> {
        Ok(self.link.connection().await?.can_push)
    }

    /// How long the latest answer took.
    pub fn round_trip(&self) -> Duration {
        *self.round_trip.lock()
    }

    /// One round trip, with one reply for each command. An error reply is a value, and spoils no other.
    pub async fn exchange(&self, commands: Vec<Cmd>) -> Result<(Vec<Value>, ServerFeatures), ReadError> {
        let asked = Instant::now();
        let connection = self.link.connection().await?;

        // Refused commands are sent again each time, so that a grant takes effect at once.
        let start_tracking = connection.can_push && !connection.tracking.load(Relaxed);
        let mut pipeline = Pipeline::with_capacity(commands.len() + 3);
        if start_tracking {
            pipeline.cmd("CLIENT").arg("TRACKING").arg("ON");
        }
        // ROLE goes first, or a replica could answer 0 and then finish its sync.
        pipeline.cmd("ROLE");
        // Some hosts bill each command, and a check of resting sources has no use for the time.
        let reads_clock = self.clock_offset.lock().is_none() || !commands.iter().all(is_exists);
        for command in commands {
            pipeline.add_command(command);
        }
        if reads_clock {
            pipeline.cmd("TIME");
        }

        connection.meter.reset();
        let mut sender = connection.commands.clone();
        let sent = Instant::now();
        let replies = timeout(READ_DEADLINE, sender.send_packed_commands(&pipeline, 0, pipeline.len())).await;
        let mut replies = replies
            .map_err(|_| errors::timeout(self.address()))
            .and_then(|replies| replies.map_err(|error| errors::transport(&error, self.address())))
            .map_err(|error| self.link.failed(&connection, error, asked))?
            .into_iter();
        *self.round_trip.lock() = sent.elapsed();

        if start_tracking && replies.next() == Some(Value::Okay) {
            connection.tracking.store(true, Relaxed);
        }
        // Only a new connection logs in again, or follows a name that has moved to another server.
        let give_up = |error| self.link.failed(&connection, error, asked);
        let role = replies.next().unwrap_or_default();
        if self.primary_only
            && matches!(reply::items(&role).and_then(|words| reply::text(words.first()?)), Some("slave" | "replica"))
        {
            let error =
                errors::unavailable("is a replica but is still named as the primary; wait for the failover to end");
            return Err(give_up(error));
        }
        let replica = self.role_history.is_replica(&role).map_err(give_up)?;
        let role = match check_role(&role) {
            Err(error) if replica || error.kind == ErrorKind::Login => return Err(give_up(error)),
            role => role,
        };
        self.link.succeeded();
        if reads_clock {
            let server_time = replies.next_back().as_ref().and_then(seconds);
            *self.clock_offset.lock() = server_time.map(|server_time| server_time - time::local());
        }
        let features = ServerFeatures {
            tracking: connection.tracking.load(Relaxed),
            role: role?,
            time: self.clock_offset.lock().is_some(),
            replica,
        };
        Ok((replies.collect(), features))
    }
}

fn is_exists(command: &Cmd) -> bool {
    matches!(command.args_iter().next(), Some(Arg::Simple(b"EXISTS")))
}

fn seconds(time: &Value) -> Option<f64> {
    let [seconds, micros] = reply::items(time)? else { return None };
    Some(reply::float(seconds)? + reply::float(micros)? / 1e6).filter(|seconds| seconds.is_finite())
}
