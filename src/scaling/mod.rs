//! The scaling decisions. Nothing here has a client, a runtime or a clock: the time is an argument.

mod arithmetic;
pub mod rule;
pub mod sizing;
pub mod timeline;
pub mod workload;

#[cfg(test)]
mod replay;

pub use arithmetic::Target;
