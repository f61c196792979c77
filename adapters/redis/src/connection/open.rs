//! One connection, logged in and on the right database.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use queuewake_core::{Address, ErrorKind, READ_DEADLINE, ReadError};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, ProtocolVersion, PushInfo, RedisConnectionInfo, ServerError, Value, cmd};
use secrecy::ExposeSecret;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::dial::dial;
use super::meter::{Meter, Metered};
use crate::errors;
use crate::settings::Access;

/// How many requests a connection takes without making one wait.
pub const QUEUED_REQUESTS: usize = 512;

/// Receives a connection's push messages. It must not block.
pub trait Listener: Send + Sync {
    fn pushed(&self, push: PushInfo);
    /// The connection is gone, and pushes with it.
    fn lost(&self);
}

pub struct ConnectionOptions {
    /// The most bytes that may arrive between two resets of the connection's meter.
    pub byte_limit: usize,
    pub listener: Option<Arc<dyn Listener>>,
}

/// Closes when dropped.
pub struct Connection {
    pub commands: MultiplexedConnection,
    pub meter: Arc<Meter>,
    /// It speaks RESP3, without which there are no pushes.
    pub can_push: bool,
    /// Redis has agreed to push changes of the keys that are read here.
    pub tracking: AtomicBool,
    liveness: Arc<Liveness>,
    driver: AbortHandle,
}

struct Liveness {
    ended: AtomicBool,
    listener: Option<Arc<dyn Listener>>,
}

impl Liveness {
    fn end(&self) {
        // The listener is told before anyone can see the end and connect again.
        if let Some(listener) = &self.listener
            && !self.ended.load(SeqCst)
        {
            listener.lost();
        }
        self.ended.store(true, SeqCst);
    }
}

impl Connection {
    pub async fn open(address: &Address, access: &Access, options: &ConnectionOptions) -> Result<Self, ReadError> {
        let connection = match Self::handshake(address, access, options, ProtocolVersion::RESP3).await? {
            Some(connection) => connection,
            None => {
                let plain = Self::handshake(address, access, options, ProtocolVersion::RESP2).await?;
                let plain = plain.ok_or_else(|| errors::bad_reply("HELLO"))?;
                plain.log_in(address, access).await?;
                plain
            }
        };
        if access.database != 0
            && let Some(refusal) = connection.set_up(cmd("SELECT").arg(access.database), address).await?
        {
            return Err(no_database(&refusal, access.database));
        }
        Ok(connection)
    }

    pub fn is_closed(&self) -> bool {
        self.liveness.ended.load(SeqCst)
    }

    /// Fails every command in flight, and makes the link connect anew.
    pub fn close(&self) {
        self.liveness.end();
        self.driver.abort();
    }

    /// `None` if the server does not speak this protocol. RESP3 logs in as part of its greeting.
    async fn handshake(
        address: &Address,
        access: &Access,
        options: &ConnectionOptions,
        protocol: ProtocolVersion,
    ) -> Result<Option<Self>, ReadError> {
        let can_push = protocol == ProtocolVersion::RESP3;
        let listener = if can_push { options.listener.clone() } else { None };
        let mut info = RedisConnectionInfo::default().set_protocol(protocol).set_skip_set_lib_name();
        if can_push && let Some((username, password)) = login(access) {
            info = info.set_username(username.unwrap_or("default")).set_password(password);
        }
        let mut config =
            AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(QUEUED_REQUESTS);
        if let Some(listener) = listener.clone() {
            config = config.set_push_sender(move |push: PushInfo| {
                listener.pushed(push);
                Ok::<_, ()>(())
            });
        }

        let meter = Arc::new(Meter::new(options.byte_limit));
        let stream = Metered { stream: dial(address, access).await?, meter: meter.clone() };
        let opened = timeout(READ_DEADLINE, MultiplexedConnection::new_with_config(&info, stream, config)).await;
        let (commands, driver) = match opened.map_err(|_| errors::timeout(address))? {
            Ok(opened) => opened,
            Err(error) if error.kind() == redis::ErrorKind::RESP3NotSupported => return Ok(None),
            Err(error) => {
                let code = error.code().ok_or_else(|| errors::transport(&error, address))?;
                return errors::server_state(code, error.detail()).map_or(Ok(None), Err);
            }
        };
        let liveness = Arc::new(Liveness { ended: AtomicBool::new(false), listener });
        let driven = liveness.clone();
        let driver = tokio::spawn(async move {
            driver.await;
            driven.end();
        });
        let driver = driver.abort_handle();
        Ok(Some(Self { commands, meter, can_push, tracking: AtomicBool::new(false), liveness, driver }))
    }

    async fn log_in(&self, address: &Address, access: &Access) -> Result<(), ReadError> {
        let Some((username, password)) = login(access) else { return Ok(()) };
        let refusal = self.set_up(cmd("AUTH").arg(username).arg(password), address).await?;
        // HELLO lets a needless password pass, so AUTH does too.
        let needless =
            |refusal: &ServerError| refusal.details().is_some_and(|why| why.contains("without any password"));
        if refusal.as_ref().is_none_or(needless) { Ok(()) } else { Err(errors::login()) }
    }

    /// Runs a command, and returns its refusal if that is about the command rather than the server.
    async fn set_up(&self, command: &Cmd, address: &Address) -> Result<Option<ServerError>, ReadError> {
        let reply = timeout(READ_DEADLINE, self.commands.clone().send_packed_command(command)).await;
        let reply = reply.map_err(|_| errors::timeout(address))?;
        match reply.map_err(|error| errors::transport(&error, address))? {
            Value::ServerError(error) => {
                errors::server_state(error.code(), error.details()).map_or(Ok(Some(error)), Err)
            }
            _ => Ok(None),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// A user with no password still logs in, or we would read as the default user.
fn login(access: &Access) -> Option<(Option<&str>, &str)> {
    let username = access.login.username.as_ref().map(ExposeSecret::expose_secret);
    let password = access.login.password.as_ref().map(ExposeSecret::expose_secret);
    if username.is_none() && password.is_none() {
        return None;
    }
    Some((username, password.unwrap_or_default()))
}

fn no_database(refusal: &ServerError, database: u32) -> ReadError {
    if refusal.code() == "NOPERM" {
        ReadError::new(ErrorKind::Permission, format!("the user may not select database {database}; grant +select"))
    } else if !refusal.details().is_some_and(|why| why.contains("out of range")) {
        let message =
            format!("Redis refuses SELECT, so database {database} cannot be read; if the workers use 0, name that");
        ReadError::new(ErrorKind::Settings, message)
    } else {
        ReadError::new(
            ErrorKind::Settings,
            format!("Redis has no database {database}; name the one that the workers use"),
        )
    }
}
