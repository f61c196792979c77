//! The HTTP client: no proxy, no redirect, and TLS as the settings say.

use std::sync::Arc;
use std::time::Duration;

use queuewake_core::{ErrorKind, ReadError, trusting_nobody};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::settings::ManagementSettings;

/// Under the 5 s after which RabbitMQ closes an idle connection, so that no request meets that close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) fn new_pool(settings: &ManagementSettings, connections: usize) -> Result<reqwest::Client, ReadError> {
    let tls = match &settings.tls {
        Some(tls) => tls.client_config()?,
        // Left to itself, reqwest needs a process-wide provider and the system's roots, even for plain HTTP.
        None => trusting_nobody().map_err(not_set_up)?,
    };
    reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .dns_resolver(Arc::new(FixedAddress(settings.address.to_string())))
        .no_proxy()
        // An attempt outlives its request, if that found a free connection meanwhile.
        .connect_timeout(queuewake_core::LONGEST_READ)
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(connections)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .user_agent(concat!("queuewake/", env!("CARGO_PKG_VERSION")))
        .build()
        .map_err(not_set_up)
}

fn not_set_up(error: impl std::error::Error) -> ReadError {
    ReadError::new(ErrorKind::Settings, format!("the HTTP client could not be set up: {error}"))
}

/// Resolves every name as this host and port. That frees the URL's host, which reqwest sends in the TLS
/// handshake, to carry `serverName`.
struct FixedAddress(String);

impl Resolve for FixedAddress {
    fn resolve(&self, _: Name) -> Resolving {
        let address = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host(address).await?) as Addrs) })
    }
}
