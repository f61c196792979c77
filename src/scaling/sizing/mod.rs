//! The controller behind `desired_replicas`: the fewest pods that keep each item's wait within `maxWait`.
//! `docs/reference/max-wait.md` has it in words.
//!
//! ```text
//! reading, pods ──▶ Step ─┬─▶ Arrivals (items a second) ─┬─▶ Sum ──▶ limits ──▶ Sizing
//!                         └─▶ Pace (what one pod does) ──┘
//! ```

mod arrivals;
mod pace;
mod pods;
mod sizer;
mod step;
mod sum;
mod trial;

pub use pace::Learned;
pub use pods::{ColdStart, Pods};
pub use sizer::{Basis, Goal, NotDraining, Sizer, Sizing};
