//! Runs the JobWakers: resumes suspended Jobs on backlog, as `jobs` plans it.
//!
//! ```text
//! follow ──▶ turn: calls (read) ──▶ jobs (ledger, plan) ──▶ report ──▶ calls (write)
//! ```
//!
//! Watches only say when to look. Each decision is made on a fresh list, and is entered in the JobWaker's status,
//! under a resourceVersion precondition, before the Job is written. So no cache, kill or rival can break the limit.

mod calls;
mod follow;
pub mod plan;
mod report;
mod turn;

pub use follow::run;
