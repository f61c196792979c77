//! Every change to the store, by what causes it. All of them end in `reconcile`, where a wake is decided.

mod brokers;
mod canaries;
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
pub use readings::ReadOutcome;
pub use reconcile::StrandedWork;
pub use replicas::ScaleRead;
pub use timelines::PendingLookup;
