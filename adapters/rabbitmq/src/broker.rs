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
use crate::batch::{Batch, unless_zero_is_in_doubt};
use crate::frameworks::{doubt_in_flight, with_delay_queues};
use crate::glance::{Glancer, stretch_warning};
use crate::management::{Frameworks, Management};
use crate::pattern::{self, Pattern};
use crate::queue::Observation;
use crate::registry::{Queues, Registry, Selection};
use crate::{Settings, Source, WakePoll};

/// A read-only client for one vhost of one RabbitMQ broker. Reads need a Tokio runtime.
pub struct RabbitMq {
    management: Option<Management>,
    amqp: Option<Amqp>,
    wake_poll: WakePoll,
    registry: Mutex<Registry>,
    /// As of the latest read.
    frameworks: Mutex<Arc<Frameworks>>,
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
        let (mut known, mut named, mut patterns) = (Vec::new(), Vec::new(), Vec::new());
        for query in queries {
            let selection = self.registry.lock().select(&query);
            match selection {
                Ok(Selection::Named(queues)) => {
                    let queues = self.registry.lock().add_delay_queues(query.id, queues, &frameworks);
                    let glanced =
                        self.registry.lock().sight(query.id, &queues).and_then(|it| it.first_work(Instant::now()));
                    match glanced {
                        Some(sample) => known.push(self.answer(&query, &queues, Ok(sample))),
                        None => named.push((query, queues)),
                    }
                }
                // A glance cannot stand in for this read, since it knows of no new queue.
                Ok(Selection::Matching(pattern)) => patterns.push((query, pattern)),
                Err(error) => known.push((query.id, Err(error))),
            }
        }
        let matched = stream::iter((!patterns.is_empty()).then(|| self.read_patterns(patterns).flatten_stream()));
        stream::iter(known).chain(stream::select(self.read_queues(named, None), matched.flatten())).boxed()
    }

    /// Reads each distinct queue once. `deadline` is that of a read that has already begun.
    fn read_queues(&self, sources: Vec<(Query<Source>, Queues)>, deadline: Option<Deadline>) -> BoxStream<'_, Answer> {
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
            let (query, queues) = (query.clone(), Arc::clone(queues));
            // Out of budget, tokio would have thousands of ready reads polled in vain for each few that it lets finish.
            answers.push(unconstrained(parts).map(move |parts| match &query.source.pattern {
                None => self.answer(&query, &queues, combine(parts)),
                Some(text) => {
                    let (parts, stream) = pattern::set_streams_aside(&queues, parts);
                    let (id, outcome) = self.answer(&query, &queues, combine(parts));
                    (id, outcome.and_then(|sample| pattern::conclude(text, sample, stream)))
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
            let (pattern, declared) = (Arc::clone(pattern), declared.clone());
            async move { pattern.matches(declared?).await }
        });
        let matches = join_all(matches.collect::<Vec<_>>()).await;
        let dramatiq = &self.frameworks.lock().clone().dramatiq_queues;
        let (mut failed, mut sources) = (Vec::new(), Vec::new());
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

    /// Keeps the outcome of a read for later glances to be compared with.
    fn answer(&self, query: &Query<Source>, queues: &Queues, mut outcome: Result<Sample, ReadError>) -> Answer {
        let mut registry = self.registry.lock();
        if let Some(sight) = registry.sight(query.id, queues) {
            sight.read(outcome.as_ref().ok(), Instant::now());
        }
        if let Ok(sample) = &mut outcome {
            sample.warnings.extend((registry.stretched && query.urgency.is_on()).then(stretch_warning));
            // A delay queue or a match may have gone since it was listed.
            sample.queues.retain(|it| it.presence != Presence::Missing || query.source.queues.contains(&it.name));
            if self.frameworks.lock().has_celery && !query.source.acks_late {
                doubt_in_flight(sample);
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
        Glancer::hints(self.wake_poll, self.management.as_ref(), self.amqp.as_ref(), &self.registry)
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
    unless_zero_is_in_doubt(sample)
}
