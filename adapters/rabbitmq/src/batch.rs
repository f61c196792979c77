//! One read of many queues: which path serves each, and what happens when a path fails.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use queuewake_core::{ErrorKind, LONGEST_READ, READ_DEADLINE, ReadError, Sample, Warning};
use tokio::time::Instant;

use crate::amqp::{Amqp, Declares};
use crate::management::{Management, TotalsReader};
use crate::queue::{Observation, QueueType, TrackedQueue};
use crate::{frameworks, pattern};

/// Time kept back from the deadline to deliver the answers.
const DEADLINE_MARGIN: Duration = Duration::from_millis(100);

/// How long counts from the management API wait for a passive declare, which normally takes a millisecond.
const DECLARE_TIMEOUT: Duration = Duration::from_secs(1);

/// Reading a quorum queue takes up to this many round trips after the first.
const EXTRA_ROUND_TRIPS: u32 = 3;

const AMQP_FAILED: &str = "AmqpFailed";

pub(crate) struct Batch<'a> {
    pub deadline: Instant,
    /// What a slow broker adds to each answer.
    round_trip: Duration,
    /// An error while the management API is backing off.
    totals: Option<Result<TotalsReader<'a>, ReadError>>,
    declares: Option<Declares<'a>>,
}

impl<'a> Batch<'a> {
    pub fn begin<'q>(
        management: Option<&'a Management>,
        amqp: Option<&'a Amqp>,
        queues: impl ExactSizeIterator<Item = &'q Arc<TrackedQueue>>,
    ) -> Self {
        let round_trip = management.map_or(Duration::ZERO, Management::round_trip);
        let totals = management.map(|api| api.begin(queues));
        let for_size = totals.iter().flatten().map(|totals| totals.extra_time).sum::<Duration>();
        let allowed = (READ_DEADLINE + EXTRA_ROUND_TRIPS * round_trip + for_size).min(LONGEST_READ);
        Self {
            deadline: Instant::now() + allowed - DEADLINE_MARGIN,
            round_trip,
            totals,
            declares: amqp.map(Amqp::begin),
        }
    }

    /// The name of every queue of the vhost.
    pub async fn declared(&self) -> Result<Arc<HashSet<String>>, ReadError> {
        let totals = self.totals.as_ref().ok_or_else(pattern::needs_management)?;
        totals.as_ref().map_err(ReadError::clone)?.declared(self.deadline).await
    }

    /// Waits for the vhost's list, if this batch is large enough to use it.
    pub async fn prepare(self: Arc<Self>) {
        if let Some(Ok(totals)) = &self.totals {
            totals.await_list(self.deadline).await;
        }
    }

    pub async fn read(self: Arc<Self>, queue: Arc<TrackedQueue>) -> Result<Observation, ReadError> {
        let observation = match (&self.totals, &self.declares) {
            // AMQP never stands in for a management API that fails: it would miss the work in flight.
            (Some(Err(error)), _) => Err(error.clone()),
            (Some(Ok(totals)), _) => self.through_management(totals, &queue).await,
            (None, Some(declares)) => self.through_amqp(declares, &queue).await,
            (None, None) => unreachable!("Settings has at least one URL"),
        };
        if observation.is_err() {
            queue.state.lock().interrupt();
        }
        observation
    }

    async fn through_amqp(&self, declares: &Declares<'a>, queue: &TrackedQueue) -> Result<Observation, ReadError> {
        let live = declares.passive(queue, self.deadline).await?;
        let observation = queue.state.lock().observe_declare(&queue.name, live, Instant::now().into_std());
        // Only once, since the broker logs each declare of a queue that is not there.
        if live.is_some() && queue.state.lock().is_dramatiq.is_none() {
            let found = frameworks::is_dramatiq(&queue.name, declares, self.deadline).await;
            queue.state.lock().is_dramatiq = match found {
                Err(error) if error.kind == ErrorKind::Permission => Some(false),
                found => found.ok(),
            };
        }
        Ok(observation)
    }

    async fn through_management(
        &self,
        totals: &TotalsReader<'a>,
        queue: &TrackedQueue,
    ) -> Result<Observation, ReadError> {
        let Some(counts) = totals.counts(queue, self.deadline).await? else {
            return Ok(queue.state.lock().missing(&queue.name));
        };
        // A classic queue's totals are live already, and declaring it would renew its x-expires lease.
        let mut live = None;
        let mut warning = None;
        if counts.kind == QueueType::Quorum
            && let Some(declares) = &self.declares
        {
            let deadline = self.deadline.min(Instant::now() + DECLARE_TIMEOUT + 2 * self.round_trip);
            match declares.passive(queue, deadline).await {
                Ok(declared) => live = declared,
                Err(error) => warning = Some(amqp_failed(&error)),
            }
        }
        let mut observation = queue.state.lock().observe(&queue.name, counts, live, Instant::now().into_std());
        observation.warnings.extend(warning);
        Ok(observation)
    }
}

fn amqp_failed(error: &ReadError) -> Warning {
    let risk = "quorum queues are read through the management API alone, so new work shows up to 5 s late";
    // A refusal lasts for as long as the user's permissions do, so it must not keep a workload from ever sleeping.
    let reason = if error.kind == ErrorKind::Permission { "DeclareRefused" } else { AMQP_FAILED };
    Warning::new(reason, format!("{risk}: {error}"))
}

/// While AMQP fails, late totals can show that there is work, but not that there is none.
pub(crate) fn reject_unconfirmed_zero(sample: Sample) -> Result<Sample, ReadError> {
    let is_empty = sample.queues.iter().all(|queue| !queue.has_work());
    if is_empty && let Some(warning) = sample.warnings.iter().find(|warning| warning.reason == AMQP_FAILED) {
        let message = format!("a count of 0 cannot be confirmed, since {}", warning.message);
        return Err(ReadError::new(ErrorKind::Unavailable, message));
    }
    Ok(sample)
}
