//! What a JobWaker should do: which suspended Job to resume for a backlog, and at what size. `resumer` does it.

mod decide;
mod demand;
mod fit;
mod job;
pub mod ledger;
mod memory;
mod refusal;
mod size;
#[cfg(test)]
mod tests;

pub use decide::{Action, Namespace, Obstacle, Scene};
pub use demand::{Demand, Sight};
pub use fit::Room;
pub use job::{Job, Standing};
pub use memory::{LOOK_AGAIN_AT_REST, LOOK_AGAIN_IN_TROUBLE, Memory};
pub use refusal::{Refusal, TRY_AGAIN_AFTER};
pub use size::Resize;
