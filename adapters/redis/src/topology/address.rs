//! The addresses that Sentinels and a cluster's nodes announce.

use queuewake_core::{Address, ErrorKind, ReadError};

/// An address as a Sentinel or a node writes it.
pub fn announced(host: &str, port: u16) -> Option<Address> {
    let host = match host.parse() {
        Ok(ip) => url::Host::Ipv6(ip),
        Err(_) => url::Host::parse(host).ok()?,
    };
    if port == 0 { None } else { Some(Address { host, port }) }
}

/// The same, where an empty host means that of the node `from`, which sent the reply.
pub fn endpoint(host: &str, port: u16, from: &Address) -> Option<Address> {
    if host.is_empty() { Some(Address { host: from.host.clone(), port }) } else { announced(host, port) }
}

pub fn no_endpoint() -> ReadError {
    let message = "a node of the Redis Cluster announces no usable address; \
        check cluster-announce-hostname and cluster-preferred-endpoint-type";
    ReadError::new(ErrorKind::BadReply, message)
}
