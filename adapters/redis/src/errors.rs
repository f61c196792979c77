//! The message for each failure. None quotes Redis, whose errors repeat a command's arguments, passwords included.

use std::error::Error;
use std::sync::Arc;

use queuewake_core::{Address, ErrorKind, ReadError, tls_failure};
use redis::{RedisError, ServerError};

pub fn dns(address: &Address) -> ReadError {
    let host = &address.host;
    ReadError::new(ErrorKind::Dns, format!("the host name {host} does not resolve; check the URL and the DNS"))
}

/// A server that stops first breaks connections and then refuses them. That is one cause, so it has one wording.
pub fn connection(address: &Address) -> ReadError {
    let message = format!(
        "Redis at {address} refused or closed the connection; check that it runs on this port, and whether the port needs TLS (rediss://)"
    );
    ReadError::new(ErrorKind::Connection, message)
}

pub fn timeout(address: &Address) -> ReadError {
    let message = format!(
        "Redis at {address} did not answer in time; check the network, its policies, the server's load, and whether the port uses TLS"
    );
    ReadError::new(ErrorKind::Timeout, message)
}

pub fn login() -> ReadError {
    let message = "Redis refused the login, or needs one; check the user and password, and that the user is enabled";
    ReadError::new(ErrorKind::Login, message)
}

pub fn bad_reply(command: &str) -> ReadError {
    let message = format!(
        "the reply to {command} could not be understood; check that the URL names a Redis server, and whether it needs TLS (rediss://)"
    );
    ReadError::new(ErrorKind::BadReply, message)
}

pub fn unavailable(why: &str) -> ReadError {
    ReadError::new(ErrorKind::Unavailable, format!("Redis {why}"))
}

pub fn unsynced() -> ReadError {
    unavailable("is a replica that is not in sync, so its counts may be wrong; read the primary, or repair the replica")
}

/// A failure of the connection itself.
pub fn transport(error: &RedisError, address: &Address) -> ReadError {
    if error.kind() == redis::ErrorKind::Parse {
        return bad_reply("a command");
    }
    // The client library gives the `Arc` around an I/O error as the source, which hides the error's type.
    let shared = error.source().and_then(|source| source.downcast_ref::<Arc<dyn Error + Send + Sync>>());
    tls_failure(shared.map_or(error as &(dyn Error + 'static), |cause| &**cause), address)
        .unwrap_or_else(|| connection(address))
}

/// The state of the whole server that an error reply shows, if it shows one.
pub fn server_state(code: &str, details: Option<&str>) -> Option<ReadError> {
    Some(match code {
        "NOAUTH" | "WRONGPASS" => login(),
        "LOADING" => unavailable("is loading its data; wait for it to finish"),
        "MASTERDOWN" => unsynced(),
        "BUSY" => unavailable("is busy with a script; wait for it, or end it with SCRIPT KILL"),
        "DENIED" => unavailable("is in protected mode; give it a password"),
        "ERR" if details.is_some_and(|details| details.starts_with("max number of clients")) => {
            unavailable("has too many clients; raise maxclients")
        }
        "MOVED" | "ASK" | "CLUSTERDOWN" | "TRYAGAIN" => {
            ReadError::new(ErrorKind::Settings, "the URL names a node of a Redis Cluster; give it in cluster.addresses")
        }
        _ => return None,
    })
}

/// `found` is the reply to `TYPE`, where that may be asked.
pub fn wrong_type(key: &str, found: Option<&str>) -> ReadError {
    let (kind, fix) = match found {
        Some("list") => ("a list", "read it with the source redisList"),
        Some("stream") => ("a stream", "read it with the source redisStream"),
        Some("zset") => ("a sorted set", "read it with the source redisSortedSet"),
        Some("set") => ("a set", "count it with the source redisList and anyType: true"),
        Some("hash") => ("a hash", "count it with the source redisList and anyType: true"),
        Some("string") => ("a string", "no source reads one, so check the key's name"),
        _ => ("of another type", "ask Redis for its TYPE or grant +type, and fix the key or the source"),
    };
    ReadError::new(ErrorKind::WrongType, format!("the key {key:?} is {kind}, which this source does not read; {fix}"))
}

/// An error reply to a command on one key.
pub fn refusal(error: &ServerError, command: &str, key: &str) -> ReadError {
    server_state(error.code(), error.details()).unwrap_or_else(|| match error.code() {
        "WRONGTYPE" => wrong_type(key, None),
        "NOPERM" => {
            let grant = command.to_ascii_lowercase().replace(' ', "|");
            let message =
                format!("the user may not run {command} on {key:?}; grant +{grant} and a %R~ pattern for the key");
            ReadError::new(ErrorKind::Permission, message)
        }
        _ => ReadError::new(
            ErrorKind::BadReply,
            format!(
                "Redis refused {command} on {key:?}; check that the server has this command and has not renamed it"
            ),
        ),
    })
}
