//! What a JobWaker should do: which suspended Job to resume for a backlog, and at what size.

mod decide;
mod demand;
mod fit;
mod job;
pub mod ledger;
mod rejection;
mod size;
#[cfg(test)]
mod tests;

pub use decide::{Action, Blocked, NamespaceLimits, Planner};
pub use demand::{Demand, QueueView};
pub use fit::Room;
pub use job::{Job, JobState};
pub use rejection::{Rejection, Rejections, TRY_AGAIN_AFTER};
pub use size::Resize;
