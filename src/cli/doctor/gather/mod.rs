//! Reads a cluster, or some files, into an inventory.

mod cluster;
mod files;
mod installation;
mod permissions;

pub use cluster::from_cluster;
pub use files::from_files;

/// Enough to hide the round trips, and too few for an API server to notice.
const CALLS_AT_ONCE: usize = 8;

/// The default name of the adapter's namespace, Service, account and Lease.
const ADAPTER: &str = "queuewake";
