//! What the store holds of each object. The runtime gets only shared references to these.

mod broker;
mod canary;
mod max_wait;
mod read_spec;
mod restore;
mod signal;
mod stored_status;
mod wake_log;

pub use broker::Broker;
pub use canary::Canary;
pub use max_wait::MaxWait;
pub use read_spec::ReadSpec;
pub use signal::{Signal, Subscription, Totals};
pub use stored_status::StoredStatus;
pub use wake_log::{PodStop, WakeLog};
