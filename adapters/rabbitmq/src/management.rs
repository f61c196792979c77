//! The management API: `totals` reads counts, and `statistics` and `survey` fetch the extras in the background.

mod client;
mod glance;
mod pool;
mod rows;
mod statistics;
mod survey;
mod totals;

use std::sync::Arc;
use std::time::Duration;

use queuewake_core::ReadError;

use self::client::Client;
use self::statistics::Refresher;
pub(crate) use self::survey::Frameworks;
use self::survey::Surveyor;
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
    surveyor: Surveyor,
}

impl Management {
    pub fn new(settings: ManagementSettings) -> Self {
        Self {
            client: Arc::new(Client::new(settings)),
            cluster_size: ClusterSize::default(),
            refresher: Refresher::default(),
            surveyor: Surveyor::default(),
        }
    }

    /// Starts a read of distinct queues, unless the last one failed too recently.
    pub fn begin<'q>(&self, queues: impl ExactSizeIterator<Item = &'q Arc<Queue>>) -> Result<Totals<'_>, ReadError> {
        let visit = self.client.visit()?;
        let count = queues.len();
        self.refresher.refresh(&visit, queues);
        Ok(Totals::new(visit, &self.cluster_size, count))
    }

    /// The frameworks whose marks the vhost bears.
    pub async fn frameworks(&self) -> Arc<Frameworks> {
        self.surveyor.frameworks(self.client.visit().ok()).await
    }

    /// How long the broker took over its latest small answer.
    pub fn round_trip(&self) -> Duration {
        self.client.round_trip()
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
