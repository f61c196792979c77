//! Brings what the cluster knows into the store, as the poller does for the brokers.

mod lease;
mod pods;
mod resources;
mod scales;

pub use lease::run as lease;
pub use pods::run as pods;
pub use resources::run as resources;
pub use scales::run as scales;
