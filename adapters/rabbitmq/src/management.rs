//! The management API: `totals` reads counts, and `statistics` fetches the extras in the background.

mod client;
mod glance;
mod pool;
mod rows;
mod statistics;
mod totals;

use std::sync::Arc;
use std::time::Duration;

use queuewake_core::ReadError;

use self::client::Client;
use self::statistics::Refresher;
use self::totals::ClusterSize;
pub(crate) use self::totals::Totals;
use crate::registry::Queue;
use crate::settings::ManagementSettings;

/// Beyond this many queues one list is cheaper for the broker than a request for each: it takes 2 ms a request, and
/// 80 ms to list a thousand.
const MOST_SINGLE_READS: usize = 40;

pub(crate) struct Management {
    client: Arc<Client>,
    cluster_size: ClusterSize,
    refresher: Refresher,
}

impl Management {
    pub fn new(settings: ManagementSettings) -> Self {
        Self {
            client: Arc::new(Client::new(settings)),
            cluster_size: ClusterSize::default(),
            refresher: Refresher::default(),
        }
    }

    /// Starts a read of distinct queues, unless the last one failed too recently.
    pub fn begin<'q>(&self, queues: impl ExactSizeIterator<Item = &'q Arc<Queue>>) -> Result<Totals<'_>, ReadError> {
        let visit = self.client.visit()?;
        let count = queues.len();
        self.refresher.refresh(&visit, queues);
        Ok(Totals::new(visit, &self.cluster_size, count))
    }

    /// Whether a read has listed the whole vhost this recently.
    pub fn listed_within(&self, time: Duration) -> bool {
        self.client.last_list().is_some_and(|list| list.at.elapsed() < time)
    }
}

/// A URL takes `.` and `..` for steps in its path, however they are escaped. Such queues are read from the list.
fn has_own_url(name: &str) -> bool {
    !matches!(name, "." | "..")
}
