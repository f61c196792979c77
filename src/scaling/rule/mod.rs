//! The serving rule: what an HPA gets for a signal, and when it gets nothing.
//! `docs/reference/serving.md` has it as tables.
//!
//! ```text
//! Rule (what one signal remembers) ──▶ Offer (what it would serve alone) ──▶ answer (what one request gets)
//! ```

mod answer;
mod floor;
mod freshness;
mod hold;
mod linger;
mod missing;
mod offer;
mod peaks;
mod pushes;
mod reader;
mod state;
mod values;
mod withheld;

pub use answer::answer;
pub use floor::Floor;
pub use hold::FetchState;
pub use linger::{LONG_LINGER, SHORT_LINGER};
pub use missing::{NOT_PATTERNS, QueueEvidence, apply_when_missing, looks_like_pattern};
pub use offer::Offer;
pub use pushes::Pushes;
pub use reader::Reader;
pub use state::{Policy, Rule};
pub use withheld::{MetricError, NO_MATCH};

#[cfg(test)]
pub mod tests;
