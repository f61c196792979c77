//! The failures that both paths to a broker have in common, in words that stay the same for one cause.

use std::fmt;

use queuewake_core::{Address, ErrorKind, READ_DEADLINE, ReadError, tls_failure};

/// The AMQP port or the management API, as a message names it.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    name: &'static str,
    pub field: &'static str,
    address: Address,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.name, self.address)
    }
}

impl Endpoint {
    pub fn amqp(address: &Address) -> Self {
        Self { name: "RabbitMQ", field: "url", address: address.clone() }
    }

    pub fn management(address: &Address) -> Self {
        Self { name: "the management API", field: "managementUrl", address: address.clone() }
    }

    pub fn dns(&self) -> ReadError {
        let message = format!("the host name {} does not resolve; check {}", self.address.host, self.field);
        ReadError::new(ErrorKind::Dns, message)
    }

    /// A broker that stops first breaks its connections and then refuses new ones. Both get the same message.
    pub fn connection(&self) -> ReadError {
        let fix = format!("check that the broker runs, and the scheme, host and port in {}", self.field);
        ReadError::new(ErrorKind::Connection, format!("the connection to {self} was refused or broke; {fix}"))
    }

    /// A failure below AMQP or HTTP. Under TLS 1.3, a refused client certificate shows only after the handshake.
    pub fn transport(&self, error: &(dyn std::error::Error + 'static)) -> ReadError {
        tls_failure(error, self).unwrap_or_else(|| self.connection())
    }

    pub fn timed_out(&self) -> ReadError {
        // An HTTP server meets AMQP's greeting with silence, so a wrong port looks the same.
        let fix = format!("check the network, any NetworkPolicy, the broker's load and the port in {}", self.field);
        ReadError::new(ErrorKind::Timeout, format!("{self} did not answer within {READ_DEADLINE:?}; {fix}"))
    }

    pub fn login(&self, is_default_user: bool) -> ReadError {
        let cause = if is_default_user { "the default user guest, as no login is set" } else { "the user or password" };
        let fix = format!("check usernameFrom and passwordFrom, or the login in {}", self.field);
        ReadError::new(ErrorKind::Login, format!("{self} refused {cause}; {fix}"))
    }
}

pub(crate) fn no_vhost_access(vhost: &str) -> ReadError {
    let fix = "give it a permission entry there with rabbitmqctl set_permissions; all three patterns may be empty";
    ReadError::new(ErrorKind::Permission, format!("the user has no access to vhost {vhost:?}; {fix}"))
}

pub(crate) fn wrong_type(name: &str, what: &str) -> ReadError {
    ReadError::new(ErrorKind::WrongType, format!("queue {name:?} is {what}; name a classic or quorum queue"))
}

pub(crate) fn stream(name: &str) -> ReadError {
    wrong_type(name, "a stream, which keeps what was read and so has no backlog")
}

pub(crate) fn list_hangs() -> ReadError {
    let cause = format!("the broker answers, but did not list the vhost's queues within {READ_DEADLINE:?}");
    ReadError::new(ErrorKind::Timeout, format!("{cause}; check its load, or name the queues in place of a pattern"))
}

pub(crate) fn queue_hangs(name: &str) -> ReadError {
    let cause = format!("the broker answers, but gave no counts for queue {name:?} within {READ_DEADLINE:?}");
    ReadError::new(
        ErrorKind::Timeout,
        format!("{cause}; look for a stuck queue with rabbitmqctl list_unresponsive_queues"),
    )
}

pub(crate) fn queue_down(name: &str) -> ReadError {
    let cause = format!("queue {name:?} exists but is not running (down, crashed, stopped or without a quorum)");
    ReadError::new(ErrorKind::Unavailable, format!("{cause}; check the nodes that host it"))
}
