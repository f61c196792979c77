//! How to log in to a server.

use std::collections::BTreeMap;

use queuewake_core::{Login, Tls};

/// All that a connection needs but the address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Access {
    pub login: Login,
    pub database: u32,
    pub tls: Option<Tls>,
    /// For each renamed host, the name that the user wrote.
    pub written_names: BTreeMap<String, String>,
}
