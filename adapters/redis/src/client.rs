//! The broker that the rest of queuewake sees.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use queuewake_core::{Answer, Broker, Hint, Query, ReadError, Sample, SourceId};

use crate::batch::Batch;
use crate::discover::{self, Discovery};
use crate::reader::Reader;
use crate::scan::Scans;
use crate::topology::Servers;
use crate::watches::{SourceState, Watches};
use crate::{Settings, Source, rest};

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
        let states: Vec<_> = queries.iter().map(|it| self.watches.watch(it.id, || it.source.layout().keys())).collect();
        let sleepers =
            queries.iter().zip(&states).map(|(query, state)| query.urgency.has_no_worker().then_some(&**state));
        let checks = rest::checks(&batch, sleepers);
        let sources = queries.into_iter().zip(states).zip(checks);
        batch.clone().run(sources.map(|((query, state), check)| (query.id, read(batch.clone(), query, state, check))))
    }

    fn hints(&self) -> BoxStream<'_, Hint> {
        Box::pin(stream::unfold(&*self.watches, |watches| async move { Some((watches.next_hint().await, watches)) }))
    }

    fn forget(&self, id: SourceId) {
        self.watches.forget(id);
        self.scans.drop_unused();
    }
}

async fn read(
    batch: Arc<Batch>,
    query: Query<Source>,
    state: Arc<Mutex<SourceState>>,
    check: Option<rest::Check>,
) -> Result<Sample, ReadError> {
    if let Some(check) = check {
        let is_confirmed = check.await;
        if let Some(sample) = rest::repeat(&mut state.lock(), is_confirmed == Ok(true)) {
            return Ok(sample);
        }
        is_confirmed?;
    }
    // Boxed, since ten thousand sources that rest have no use for its memory.
    Box::pin(read_in_full(batch, query, state)).await
}

async fn read_in_full(
    batch: Arc<Batch>,
    query: Query<Source>,
    state: Arc<Mutex<SourceState>>,
) -> Result<Sample, ReadError> {
    // What this read finds outdates a rest, also where no push has told of it.
    let rest = state.lock().rest.take();
    let reader = Reader::new(batch.clone(), state.clone(), query.look_ahead);
    reader.prepare().await?;
    let queues = match query.source.layout().read(&reader).await {
        Ok(queues) => queues,
        Err(error) => return Err(reader.explain(error).await),
    };
    let may_rest = query.urgency.has_no_worker() && reader.is_tracked();
    let sample = reader.into_sample(queues);
    if may_rest {
        rest::begin(&batch, &state, rest, &sample).await;
    }
    Ok(sample)
}
