//! The adapter against one real RabbitMQ node, read by a user with the least permissions. Each test has its own vhost.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

mod ages;
mod celery;
mod counts;
mod faults;
mod fixture;
mod hazards;
mod hints;
mod network;
mod odd_replies;
mod patterns;
mod permissions;
mod refusals;
mod releases;
mod tls;
