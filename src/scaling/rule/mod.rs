//! The serving rule: what an HPA gets for a signal, and when it gets nothing.
//!
//! Everything here is pure and takes the time as an argument. [`Rule`] remembers one signal's readings,
//! failures and holds. [`answer()`] turns the rules that a request selects, and the HPAs that make that
//! request, into a value or a refusal.

mod answer;
mod floor;
mod hold;
mod linger;
mod presence;
mod pushes;
mod reader;
mod refusal;
mod state;
mod values;

pub use answer::answer;
pub use floor::Floor;
pub use hold::Contact;
pub use linger::{LONG_LINGER, SHORT_LINGER};
pub use presence::{NOT_PATTERNS, Trace, apply_when_missing, looks_like_pattern};
pub use pushes::Pushes;
pub use reader::Reader;
pub use refusal::{MetricError, NO_MATCH};
pub use state::{Policy, Rule};

#[cfg(test)]
mod promises;
#[cfg(test)]
pub mod tests;
