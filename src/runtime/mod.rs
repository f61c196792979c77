//! The long-running parts of `queuewake serve`. They meet only in the store, and never import each other.

pub mod activator;
pub mod admin;
pub mod canary;
pub mod informers;
pub mod jobwaker;
pub mod marker;
pub mod metrics_api;
pub mod poller;
pub mod status;
