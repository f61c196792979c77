//! Brings what the cluster knows into the store, as `collect` does for the brokers.

mod lease;
mod pods;
mod resources;

pub use lease::lease;
pub use pods::pods;
pub use resources::resources;
