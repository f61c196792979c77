//! Talking to the API server: the client, watches, work queues and Events.

mod backoff;
mod client;
mod config;
mod events;
mod lease;
mod pages;
mod polite;
mod queue;
mod tasks;
mod untyped;
mod watch;

pub use backoff::Backoff;
pub use client::{Error, Lanes, connect, connect_lanes, json_patch, patiently, within_deadline};
pub use config::configure;
pub use events::{Events, Notice};
pub use lease::{Election, Role};
pub use pages::list_in_pages;
pub use queue::{Retry, WorkQueue, backlogs};
pub use tasks::{PerNamespace, propagate_panics};
pub use untyped::{list_untyped, untyped};
pub use watch::{Change, Decoded, Watched, watch, watch_labelled, watch_named};
