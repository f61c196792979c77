//! Every change to the store, by what causes it. Those that could call for a wake end in `reconcile`.

mod brokers;
mod busy_pods;
mod canaries;
mod direct_sleep;
mod direct_wake;
mod hpas;
mod leadership;
mod pods;
mod readings;
mod reconcile;
mod replicas;
mod signals;
mod sleepers;
mod statuses;
mod timelines;

pub use brokers::PollTarget;
pub use direct_sleep::SleepOutcome;
pub use readings::ReadOutcome;
pub use reconcile::StrandedWork;
pub use replicas::ScaleRead;
pub use timelines::PendingLookup;
