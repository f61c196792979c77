//! What Celery and Dramatiq change about the meaning of a queue's counts.

use queuewake_core::{Count, ReadError, Sample, Warning};
use tokio::time::Instant;

use crate::amqp::Declares;
use crate::queue::TrackedQueue;
use crate::source::MAX_NAME_BYTES;

const EARLY_ACK: &str = "Celery uses this vhost, and by default acknowledges a task as it starts, so a running one \
    cannot be seen; set acksLate in this source if its workers acknowledge afterwards (task_acks_late), or set linger \
    to the longest job";

/// For a source without `acksLate` in a vhost that Celery uses.
pub(crate) fn mark_in_flight_unseen(sample: &mut Sample) {
    for queue in &mut sample.queues {
        queue.in_flight = queue.in_flight + Count::UNSEEN;
        // Such a worker acknowledges a task as it starts, so every unacknowledged one is only prefetched.
        queue.prefetched = queue.prefetched.map(|held| held.most().map_or(held, Count::exactly));
    }
    sample.warnings.retain(|warning| warning.reason != Warning::IN_FLIGHT_UNKNOWN);
    sample.warnings.push(Warning::in_flight_unknown(EARLY_ACK));
}

/// These queues, and the delay queue of each that is Dramatiq's. Only a running worker moves a retry out of it.
pub(crate) fn with_delay_queues(mut names: Vec<String>, is_dramatiq: impl Fn(&str) -> bool) -> Vec<String> {
    let delay_queues = names.iter().filter(|name| is_dramatiq(name)).map(|name| format!("{name}.DQ"));
    let missing: Vec<_> = delay_queues.filter(|name| !names.contains(name)).collect();
    names.extend(missing);
    names
}

/// Whether a queue has Dramatiq's dead letter and delay queues beside it, for a broker that cannot list its queues.
pub(crate) async fn is_dramatiq(name: &str, declares: &Declares<'_>, deadline: Instant) -> Result<bool, ReadError> {
    for sibling in [format!("{name}.XQ"), format!("{name}.DQ")] {
        if sibling.len() > MAX_NAME_BYTES || declares.passive(&TrackedQueue::new(&sibling), deadline).await?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}
