//! One read of many queues: which path serves each, and what happens when a path fails.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use queuewake_core::{ErrorKind, READ_DEADLINE, ReadError, Sample, Warning};
use tokio::time::Instant;

use crate::amqp::{Amqp, Declares};
use crate::management::{Management, Totals};
use crate::queue::{Kind, Observation};
use crate::registry::Queue;
use crate::{frameworks, pattern};

/// Time kept back from the deadline to hand the answers over.
const HANDOVER: Duration = Duration::from_millis(100);

/// How long counts from the management API wait for a passive declare, which normally takes a millisecond.
const DECLARE_PATIENCE: Duration = Duration::from_secs(1);

/// A quorum queue takes up to this many answers after the first.
const MORE_ROUNDS: u32 = 3;

const AMQP_FAILED: &str = "AmqpFailed";

pub(crate) struct Batch<'a> {
    pub deadline: Instant,
    /// What a slow broker adds to each answer.
    round_trip: Duration,
    /// An error while the management API is backing off.
    totals: Option<Result<Totals<'a>, ReadError>>,
    declares: Option<Declares<'a>>,
}

impl<'a> Batch<'a> {
    pub fn begin<'q>(
        management: Option<&'a Management>,
        amqp: Option<&'a Amqp>,
        queues: impl ExactSizeIterator<Item = &'q Arc<Queue>>,
    ) -> Self {
        let round_trip = management.map_or(Duration::ZERO, Management::round_trip);
        let deadline = Instant::now() + READ_DEADLINE - HANDOVER + MORE_ROUNDS * round_trip;
        Self { deadline, round_trip, totals: management.map(|api| api.begin(queues)), declares: amqp.map(Amqp::begin) }
    }

    /// The name of every queue of the vhost.
    pub async fn declared(&self) -> Result<Arc<HashSet<String>>, ReadError> {
        let totals = self.totals.as_ref().ok_or_else(pattern::needs_management)?;
        totals.as_ref().map_err(ReadError::clone)?.declared(self.deadline).await
    }

    /// Waits for what the reads of many queues have in common.
    pub async fn prepare(self: Arc<Self>) {
        if let Some(Ok(totals)) = &self.totals {
            totals.await_list(self.deadline).await;
        }
    }

    pub async fn read(self: Arc<Self>, queue: Arc<Queue>) -> Result<Observation, ReadError> {
        let observation = match (&self.totals, &self.declares) {
            // AMQP never stands in for a management API that fails: it would miss the work in flight.
            (Some(Err(error)), _) => Err(error.clone()),
            (Some(Ok(totals)), _) => self.through_management(totals, &queue).await,
            (None, Some(declares)) => self.through_amqp(declares, &queue).await,
            (None, None) => unreachable!("Settings has at least one URL"),
        };
        if observation.is_err() {
            queue.memory.lock().interrupt();
        }
        observation
    }

    async fn through_amqp(&self, declares: &Declares<'a>, queue: &Queue) -> Result<Observation, ReadError> {
        let live = declares.passive(queue, self.deadline).await?;
        let observation = queue.memory.lock().observe_declare(&queue.name, live, Instant::now().into_std());
        // Only once, since the broker logs each declare of a queue that is not there.
        if live.is_some() && queue.memory.lock().is_dramatiq.is_none() {
            let found = frameworks::is_dramatiq(&queue.name, declares, self.deadline).await;
            queue.memory.lock().is_dramatiq = match found {
                Err(error) if error.kind == ErrorKind::Permission => Some(false),
                found => found.ok(),
            };
        }
        Ok(observation)
    }

    async fn through_management(&self, totals: &Totals<'a>, queue: &Queue) -> Result<Observation, ReadError> {
        let Some(counts) = totals.counts(queue, self.deadline).await? else {
            return Ok(queue.memory.lock().missing(&queue.name));
        };
        // A classic queue's totals are live already, and declaring it would renew its x-expires lease.
        let (live, warning) = match &self.declares {
            Some(declares) if counts.kind == Kind::Quorum => {
                let patience = DECLARE_PATIENCE + 2 * self.round_trip;
                match declares.passive(queue, self.deadline.min(Instant::now() + patience)).await {
                    Ok(live) => (live, None),
                    Err(error) => (None, Some(amqp_failed(&error))),
                }
            }
            _ => (None, None),
        };
        let mut observation = queue.memory.lock().observe(&queue.name, counts, live, Instant::now().into_std());
        observation.warnings.extend(warning);
        Ok(observation)
    }
}

fn amqp_failed(error: &ReadError) -> Warning {
    let risk = "quorum queues are read through the management API alone, so new work shows up to 5 s late";
    // A refusal lasts for as long as the user's rights do, so it must not keep a workload from ever sleeping.
    let reason = if error.kind == ErrorKind::Permission { "DeclareRefused" } else { AMQP_FAILED };
    Warning::new(reason, format!("{risk}: {error}"))
}

/// While AMQP fails, late totals can show that there is work, but not that there is none.
pub(crate) fn unless_zero_is_in_doubt(sample: Sample) -> Result<Sample, ReadError> {
    let empty = sample.queues.iter().all(|queue| !queue.has_work());
    match sample.warnings.iter().find(|warning| empty && warning.reason == AMQP_FAILED) {
        Some(Warning { message, .. }) => {
            Err(ReadError::new(ErrorKind::Unavailable, format!("a count of 0 cannot be confirmed, since {message}")))
        }
        None => Ok(sample),
    }
}
