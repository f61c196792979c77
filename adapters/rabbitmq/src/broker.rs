//! The client for one broker: turns queries into reads of distinct queues, and those into answers.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use futures::stream::{self, BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use queuewake_core::{Answer, Broker, Hint, Presence, Query, ReadError, Sample, SourceId};
use tokio::task::unconstrained;
use tokio::time::Instant as Deadline;

use crate::amqp::Amqp;
use crate::batch::{Batch, reject_unconfirmed_zero};
use crate::fast_poll::{FastPoller, stretch_warning};
use crate::frameworks::{mark_in_flight_unseen, with_delay_queues};
use crate::management::{DetectedFrameworks, Management};
use crate::pattern::{self, Pattern};
use crate::queue::Observation;
use crate::registry::{Registry, Selection, TrackedQueues};
use crate::{Settings, Source, WakePoll};

/// A read-only client for one vhost of one RabbitMQ broker. Reads need a Tokio runtime.
pub struct RabbitMq {
    management: Option<Management>,
    amqp: Option<Amqp>,
    wake_poll: WakePoll,
    registry: Mutex<Registry>,
    /// As of the latest read.
    frameworks: Mutex<Arc<DetectedFrameworks>>,
}

impl RabbitMq {
    /// A client that connects when it is first read.
    pub fn new(settings: Settings) -> Self {
        Self {
            management: settings.management.map(Management::new),
            amqp: settings.amqp.map(Amqp::new),
            wake_poll: settings.wake_poll,
            registry: Mutex::default(),
            frameworks: Mutex::default(),
        }
    }

    /// The names of the vhost's queues and streams, sorted.
    ///
    /// # Errors
    ///
    /// If there is no management API, or it does not list them within a read's deadline.
    pub async fn queue_names(&self) -> Result<Vec<String>, ReadError> {
        let declared = Batch::begin(self.management.as_ref(), None, std::iter::empty()).declared().await?;
        let mut names: Vec<_> = declared.iter().cloned().collect();
        names.sort_unstable();
        Ok(names)
    }

    fn read_sources(&self, queries: Vec<Query<Source>>) -> BoxStream<'_, Answer> {
        let frameworks = self.frameworks.lock().clone();
        let mut answered = Vec::new();
        let mut named = Vec::new();
        let mut patterns = Vec::new();
        for query in queries {
            let selection = self.registry.lock().select(&query);
            match selection {
                Ok(Selection::Named(queues)) => {
                    let queues = self.registry.lock().add_delay_queues(query.id, queues, &frameworks);
                    match self.sample_from_fast_poll(query.id, &queues) {
                        Some(sample) => answered.push(self.answer(&query, &queues, Ok(sample))),
                        None => named.push((query, queues)),
                    }
                }
                // The fast poll cannot replace this read, since it does not see new queues.
                Ok(Selection::Matching(pattern)) => patterns.push((query, pattern)),
                Err(error) => answered.push((query.id, Err(error))),
            }
        }
        let matched = if patterns.is_empty() {
            stream::empty().boxed()
        } else {
            self.read_patterns(patterns).flatten_stream().boxed()
        };
        stream::iter(answered).chain(stream::select(self.read_queues(named, None), matched)).boxed()
    }

    /// Spares a wake the read, if the fast poll has just found the first work of an idle source.
    fn sample_from_fast_poll(&self, id: SourceId, queues: &TrackedQueues) -> Option<Sample> {
        self.registry.lock().last_counts(id, queues)?.take_first_work(Instant::now())
    }

    /// Reads each distinct queue once. `deadline` is that of a read that has already begun.
    fn read_queues(
        &self,
        sources: Vec<(Query<Source>, TrackedQueues)>,
        deadline: Option<Deadline>,
    ) -> BoxStream<'_, Answer> {
        let named = sources.iter().flat_map(|(_, queues)| queues.iter());
        let distinct: HashMap<_, _> = named.map(|queue| (queue.name.as_str(), queue)).collect();
        let mut batch = Batch::begin(self.management.as_ref(), self.amqp.as_ref(), distinct.values().copied());
        batch.deadline = deadline.unwrap_or(batch.deadline);
        let batch = Arc::new(batch);

        let mut reads = HashMap::new();
        let answers = FuturesUnordered::new();
        for (query, queues) in &sources {
            let parts = join_all(queues.iter().map(|queue| {
                let start = || Arc::clone(&batch).read(Arc::clone(queue)).boxed().shared();
                reads.entry(queue.name.as_str()).or_insert_with(start).clone()
            }));
            let query = query.clone();
            let queues = Arc::clone(queues);
            // Under tokio's cooperative budget, thousands of ready reads would be polled again for every few that
            // finish.
            answers.push(unconstrained(parts).map(move |parts| match &query.source.pattern {
                None => self.answer(&query, &queues, combine(parts)),
                Some(text) => {
                    let (parts, stream) = pattern::ignore_streams(&queues, parts);
                    let (id, outcome) = self.answer(&query, &queues, combine(parts));
                    (id, outcome.and_then(|sample| pattern::finish_sample(text, sample, stream)))
                }
            }));
        }
        batch.prepare().map(|()| answers).flatten_stream().boxed()
    }

    /// Lists the vhost's names once, and then reads what each pattern matches.
    async fn read_patterns(&self, patterns: Vec<(Query<Source>, Arc<Pattern>)>) -> BoxStream<'_, Answer> {
        let listing = Batch::begin(self.management.as_ref(), None, std::iter::empty());
        let declared = listing.declared().await.map(|names| self.registry.lock().note_declared(names));
        let matches = patterns.iter().map(|(_, pattern)| {
            let pattern = Arc::clone(pattern);
            let declared = declared.clone();
            async move { pattern.matches(declared?).await }
        });
        let matches = join_all(matches.collect::<Vec<_>>()).await;
        let dramatiq = &self.frameworks.lock().clone().dramatiq_queues;
        let mut failed = Vec::new();
        let mut sources = Vec::new();
        for ((query, _), names) in patterns.into_iter().zip(matches) {
            let names = names.map(|names| with_delay_queues(names.to_vec(), |name| dramatiq.contains(name)));
            match names.map(|names| self.registry.lock().note_matches(query.id, &names)) {
                Ok(queues) => sources.push((query, queues)),
                Err(error) => {
                    self.registry.lock().interrupt(query.id);
                    failed.push((query.id, Err(error)));
                }
            }
        }
        stream::iter(failed).chain(self.read_queues(sources, Some(listing.deadline))).boxed()
    }

    /// Keeps the outcome of a read for the fast poll to compare with, and adds what depends on the source.
    fn answer(&self, query: &Query<Source>, queues: &TrackedQueues, mut outcome: Result<Sample, ReadError>) -> Answer {
        let mut registry = self.registry.lock();
        if let Some(last_counts) = registry.last_counts(query.id, queues) {
            last_counts.note_read(outcome.as_ref().ok(), Instant::now());
        }
        if let Ok(sample) = &mut outcome {
            if registry.stretched && query.urgency.is_on() {
                sample.warnings.push(stretch_warning());
            }
            // A delay queue or a match may have gone since it was listed.
            sample.queues.retain(|it| it.presence != Presence::Missing || query.source.queues.contains(&it.name));
            if self.frameworks.lock().has_celery && !query.source.acks_late {
                mark_in_flight_unseen(sample);
            }
            if let Some(management) = &self.management {
                sample.holders = management.holders(&sample.queues);
            }
        }
        (query.id, outcome)
    }
}

impl fmt::Debug for RabbitMq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitMq").finish_non_exhaustive()
    }
}

impl Broker for RabbitMq {
    type Source = Source;

    fn read(&self, queries: Vec<Query<Source>>) -> BoxStream<'_, Answer> {
        let read = async move {
            if let Some(management) = &self.management {
                let frameworks = management.frameworks().await;
                *self.frameworks.lock() = frameworks;
            }
            self.read_sources(queries)
        };
        read.flatten_stream().boxed()
    }

    fn hints(&self) -> BoxStream<'_, Hint> {
        FastPoller::hints(self.wake_poll, self.management.as_ref(), self.amqp.as_ref(), &self.registry)
    }

    fn reads_in_bulk(&self) -> bool {
        self.management.is_some()
    }

    fn forget(&self, id: SourceId) {
        self.registry.lock().forget(id);
    }
}

/// The error is that of the first queue named, not the first to fail, so that it does not vary between reads.
fn combine(parts: Vec<Result<Observation, ReadError>>) -> Result<Sample, ReadError> {
    let mut sample = Sample::default();
    for part in parts {
        let Observation { queue, warnings } = part?;
        sample.queues.push(queue);
        for warning in warnings {
            if !sample.warnings.iter().any(|known| known.reason == warning.reason) {
                sample.warnings.push(warning);
            }
        }
    }
    reject_unconfirmed_zero(sample)
}
