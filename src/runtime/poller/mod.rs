//! Reads the brokers: one poll loop and one client for each distinct broker.
//!
//! `pool` decides which loops should run, `secrets` keeps each broker's settings current, and `poll_loop`
//! is the loop.

mod client;
mod hosts;
mod once;
mod pace;
mod poll_loop;
mod pool;
mod schedule;
mod secrets;

pub use once::read_once;
pub use pool::run;
