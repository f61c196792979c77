//! The Redis adapter against real servers.

#![allow(clippy::unwrap_used)]

mod failures;
mod fixture;
mod frameworks;
mod hints;
mod hosted;
mod lists;
mod load;
mod permissions;
mod rest;
mod server_states;
mod slow;
mod sorted_sets;
mod stream_histories;
mod streams;
mod tls;
mod topology;
