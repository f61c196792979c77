//! What every broker adapter has in common, with no Kubernetes client and no async runtime.
//!
//! ```text
//! Broker::read ──▶ Sample (one moment) ──▶ History::observe ──▶ Reading (depth, age, rates, activity)
//! ```

mod backoff;
mod bounded;
mod broker;
mod broker_url;
mod error;
mod history;
mod reading;
mod sample;
mod settings;
mod tls;
mod warning;

pub use backoff::Backoff;
pub use bounded::{Bounded, Count, Unknown};
pub use broker::{Answer, Broker, Hint, LONGEST_READ, Query, READ_DEADLINE, SourceId, Urgency};
pub use broker_url::{Address, AddressError, Problem, UrlParts, percent_decoded};
pub use error::{ErrorKind, ReadError};
pub use history::{History, StoredAge};
pub use reading::{Age, AgeKind, QueueReading, Rates, Reading};
pub use sample::{Counter, Flow, Heartbeat, Heartbeats, Holder, Holders, Presence, QueueSample, Sample};
pub use settings::{Login, SettingsError, trim_and_unquote, trim_line_breaks};
pub use tls::{Tls, system_roots, tls_failure, tls_provider, trusting_nobody};
pub use warning::{AwakeReason, Warning};

/// The most queues or keys that one signal may name.
pub const MAX_QUEUES: usize = 256;
