//! The broker that the rest of queuewake sees.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use queuewake_core::{Answer, Broker, Hint, Query, ReadError, SourceId};

use crate::batch::Batch;
use crate::discover::{self, Discovery};
use crate::reader::Reader;
use crate::scan::Scans;
use crate::topology::Servers;
use crate::watches::Watches;
use crate::{Settings, Source};

/// A read-only client for one Redis, with at most two connections to each server that holds data, and one to each
/// Sentinel or cluster primary that is asked who those are. They close when it is dropped.
pub struct Redis {
    servers: Arc<Servers>,
    scans: Arc<Scans>,
    watches: Arc<Watches>,
}

impl Redis {
    /// A client that connects at its first read. Reads need a Tokio runtime.
    pub fn new(settings: Settings) -> Self {
        let watches = Arc::new(Watches::default());
        Self { servers: Arc::new(Servers::new(settings, watches.clone())), scans: Arc::default(), watches }
    }

    /// Lists what looks like a queue, by a bounded scan of each primary's keys.
    ///
    /// # Errors
    ///
    /// If a server cannot be reached, or refuses the scan.
    pub async fn discover(&self) -> Result<Discovery, ReadError> {
        discover::run(self.servers.clone()).await
    }
}

impl std::fmt::Debug for Redis {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Redis").field("addresses", &self.servers.addresses()).finish_non_exhaustive()
    }
}

impl Broker for Redis {
    type Source = Source;

    fn read(&self, queries: Vec<Query<Source>>) -> BoxStream<'_, Answer> {
        let batch = Arc::new(Batch::new(self.servers.clone(), self.scans.clone(), self.watches.clone()));
        batch.clone().run(queries.into_iter().map(|Query { id, source, look_ahead, .. }| {
            let state = self.watches.watch(id, || source.layout().keys());
            let reader = Reader::new(batch.clone(), state, look_ahead);
            let read = async move {
                reader.prepare().await?;
                match source.layout().read(&reader).await {
                    Ok(queues) => Ok(reader.into_sample(queues)),
                    Err(error) => Err(reader.explain(error).await),
                }
            };
            (id, read)
        }))
    }

    fn hints(&self) -> BoxStream<'_, Hint> {
        Box::pin(stream::unfold(&*self.watches, |watches| async move { Some((watches.next_hint().await, watches)) }))
    }

    fn forget(&self, id: SourceId) {
        self.watches.forget(id);
        self.scans.drop_unused();
    }
}
