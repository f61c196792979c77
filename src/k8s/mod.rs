//! Talking to the API server: the client, watches, work queues and Events.

mod client;
mod config;
mod dns;
mod events;
mod lease;
mod listeners;
mod lookup;
mod object_events;
mod pages;
mod queue;
mod retry;
mod scale;
mod scope;
mod secrets;
mod status;
mod tasks;
mod untyped;
mod watch;

pub use client::{Clients, Error, connect, connect_clients, json_patch, retry_while_overloaded, within_deadline};
pub use config::configure;
pub use dns::{is_service, service_name};
pub use events::{Event, EventRecorder, ended_wakes};
pub use lease::{LeaderElection, Role};
pub use listeners::Listeners;
pub use lookup::{LookupTarget, has_running_pod, look_up};
pub use pages::list_in_pages;
pub use queue::{Retry, WorkQueue, queue_stats};
pub use scale::{Raise, ScaleClient};
pub use scope::{Listing, Scope};
pub use secrets::fetch_secrets;
pub use status::replace_status;
pub use tasks::{PerNamespace, propagate_panics};
pub use untyped::{list_untyped, untyped};
pub use watch::{Change, Decoded, Watchable, watch, watch_in, watch_labelled, watch_named};
