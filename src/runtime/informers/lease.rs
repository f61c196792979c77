//! Takes part in the leader election.

use std::time::Duration;

use crate::api::Now;
use crate::k8s::LeaderElection;
use crate::store::SharedStore;

/// Keeps this replica's role in the store. It never returns.
pub async fn run(store: SharedStore, election: LeaderElection) {
    // A leader goes on from the stored statuses, so it must have them all.
    while !store.lock().is_synced() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    election.run(|role| store.lock().set_role(role, Now::read())).await;
}
