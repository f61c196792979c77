//! Follows the Lease.

use std::sync::Arc;
use std::time::Duration;

use crate::clock::Now;
use crate::cluster::Election;
use crate::store::Store;

/// Keeps this replica's role in the store. It never returns.
pub async fn lease(store: Arc<Store>, election: Election) {
    // A leader goes on from the stored statuses, so it must have them all.
    while !store.lock().listed {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    election.run(|role| store.lock().set_role(role, Now::read())).await;
}
