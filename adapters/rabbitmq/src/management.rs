//! The management API: `totals` reads counts, and `statistics`, `holders` and `detector` fetch the extras in the background.

mod client;
mod detector;
mod holders;
mod pool;
mod rows;
mod statistics;
mod totals;

use std::sync::Arc;
use std::time::Duration;

use queuewake_core::{Holders, QueueSample, ReadError};

use self::client::{Client, Reply, RequestKind, has_own_url};
pub(crate) use self::detector::DetectedFrameworks;
use self::detector::FrameworkDetector;
use self::holders::HolderTracker;
use self::rows::{TOTALS_QUERY, TotalsRow};
use self::statistics::StatisticsRefresher;
use self::totals::OnlyNodeCache;
pub(crate) use self::totals::TotalsReader;
use crate::queue::{QueueTotals, TrackedQueue};
use crate::settings::ManagementSettings;

pub(crate) struct Management {
    client: Arc<Client>,
    only_node_cache: OnlyNodeCache,
    refresher: StatisticsRefresher,
    detector: FrameworkDetector,
    holders: HolderTracker,
}

impl Management {
    pub fn new(settings: ManagementSettings) -> Self {
        Self {
            client: Arc::new(Client::new(settings)),
            only_node_cache: OnlyNodeCache::default(),
            refresher: StatisticsRefresher::default(),
            detector: FrameworkDetector::default(),
            holders: HolderTracker::default(),
        }
    }

    /// Starts a read of distinct queues, unless the last one failed too recently.
    pub fn begin<'q>(
        &self,
        queues: impl ExactSizeIterator<Item = &'q Arc<TrackedQueue>>,
    ) -> Result<TotalsReader<'_>, ReadError> {
        let requester = self.client.requester()?;
        let count = queues.len();
        self.refresher.refresh(&requester, queues);
        Ok(TotalsReader::new(requester, &self.only_node_cache, count))
    }

    /// The job frameworks that use the vhost.
    pub async fn frameworks(&self) -> Arc<DetectedFrameworks> {
        self.detector.frameworks(self.client.requester().ok()).await
    }

    /// Who holds the unacknowledged messages of these queues.
    pub fn holders(&self, queues: &[QueueSample]) -> Holders {
        self.holders.holders(queues, || self.client.requester().ok())
    }

    /// How long the broker took over its latest small answer.
    pub fn round_trip(&self) -> Duration {
        self.client.round_trip()
    }

    /// Whether a read has listed the whole vhost this recently.
    pub fn listed_within(&self, time: Duration) -> bool {
        self.client.last_list().is_some_and(|list| list.at.elapsed() < time)
    }

    /// One queue's totals for the fast poll: one request, and `None` for any failure.
    pub async fn fast_poll(&self, name: &str) -> Option<QueueTotals> {
        let requester = self.client.requester().ok()?;
        if !has_own_url(name) {
            return None;
        }
        match requester
            .get::<TotalsRow>(RequestKind::FastPoll, &["queues", requester.vhost(), name], TOTALS_QUERY)
            .await
        {
            Ok(Reply::Found { body, .. }) if body.name == name => body.counts().ok(),
            _ => None,
        }
    }

    /// The same for every queue of the vhost, by name.
    pub async fn fast_poll_all(&self) -> Option<Vec<(String, Option<QueueTotals>)>> {
        let requester = self.client.requester().ok()?;
        let reply =
            requester.get::<Vec<TotalsRow>>(RequestKind::FastPoll, &["queues", requester.vhost()], TOTALS_QUERY).await;
        let Ok(Reply::Found { body, .. }) = reply else { return None };
        Some(body.into_iter().map(|row| (row.name.clone(), row.counts().ok())).collect())
    }
}
