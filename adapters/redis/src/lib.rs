//! Reads queues in Redis.
//!
//! ```text
//! client ─▶ batch ─▶ layout/* ─▶ reader ─┬─▶ counts ───┬─▶ connection ─▶ Redis
//!    ▲                                   └─▶ payloads ─┘       │
//!    └──────────────── hints ◀── watches ◀── pushes ───────────┘
//! ```
//!
//! A layout is plain async code that reads one source, in as many rounds as it needs. The batch joins the rounds of all
//! sources into pipelines. Replies of a known small size travel on one connection, and replies that carry users'
//! items on another, so that no item is ever in front of a count. With Sentinel or Cluster, `topology` finds the
//! primaries, each with those two connections, and `routing` takes each command to the primary that holds its
//! key.

mod arrivals;
mod batch;
mod client;
mod command;
mod connection;
mod counts;
mod discover;
mod errors;
pub mod frameworks;
mod head;
mod heartbeats;
mod json;
mod kept;
mod layout;
mod payloads;
mod reader;
mod reply;
mod rest;
mod role;
mod routing;
mod scan;
mod settings;
mod source;
mod time;
mod topology;
mod watches;

pub use arrivals::ListEnd;
pub use client::Redis;
pub use discover::{Discovered, Discovery};
pub use layout::{ListSource, Score, SortedSetSource, StreamSource};
pub use settings::{Sentinel, Settings, Setup};
pub use source::Source;
