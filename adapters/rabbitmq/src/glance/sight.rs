//! What one source has last seen of its queues: when a glance is news, and when it can stand in for a read.

use std::time::{Duration, Instant};

use queuewake_core::{Presence, Sample};

/// A glance stands in for a read for this long: two rounds at the default interval, for a source with several queues.
const GLIMPSE_LIFE: Duration = Duration::from_millis(250);

/// What one glance showed of one queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Glimpse {
    pub asked: Instant,
    pub ready: u64,
    /// It has a consumer or an unacknowledged message, so the ready count is not all of its work.
    pub attended: bool,
}

#[derive(Debug)]
pub(crate) struct Sight {
    /// In the order of the source's queues.
    queues: Vec<Seen>,
    /// The last read, if it succeeded and found no work.
    idle: Option<(Instant, Sample)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    /// By glance or read. `None` until a read finds the queue.
    ready: Option<u64>,
    glimpse: Option<Glimpse>,
}

impl Sight {
    pub fn new(queues: usize) -> Self {
        Self { queues: vec![Seen::default(); queues], idle: None }
    }

    /// Whether the queue was there when last seen. Asking for one that is not costs many times as much.
    pub fn has_found(&self, place: usize) -> bool {
        self.queues[place].ready.is_some()
    }

    /// Notes a read. `None` is one that failed.
    pub fn read(&mut self, sample: Option<&Sample>, now: Instant) {
        for (seen, queue) in self.queues.iter_mut().zip(sample.iter().flat_map(|sample| &sample.queues)) {
            // A late count would make the next glance news again, however often it said the same.
            let glanced = seen.ready.filter(|_| !queue.count_lag.is_zero());
            seen.ready = (queue.presence == Presence::Present).then_some(glanced.unwrap_or(queue.ready));
            seen.glimpse.take_if(|glimpse| glimpse.ready > 0 || seen.ready != Some(0));
        }
        let is_idle = |sample: &&Sample| sample.queues.iter().all(|queue| !queue.has_work());
        self.idle = sample.filter(is_idle).map(|sample| (now, sample.clone()));
    }

    /// Notes a glance, where `None` is a queue that has gone. If the count is news, says whether it rose.
    pub fn glance(&mut self, place: usize, glimpse: Option<Glimpse>) -> Option<bool> {
        let seen = self.queues.get_mut(place)?;
        let (before, ready) = (seen.ready?, glimpse.map(|glimpse| glimpse.ready));
        *seen = Seen { ready, glimpse };
        (ready != Some(before)).then_some(ready > Some(before))
    }

    /// The sample of an idle source in which glances have just found work and no worker. It is given once.
    pub fn first_work(&mut self, now: Instant) -> Option<Sample> {
        let age = |glimpse: &Glimpse| now.saturating_duration_since(glimpse.asked);
        let usable = |seen: &Seen| seen.glimpse.filter(|glimpse| !glimpse.attended && age(glimpse) <= GLIMPSE_LIFE);
        let glimpses: Vec<_> = self.queues.iter().map(usable).collect::<Option<_>>()?;
        let (read, mut sample) = self.idle.take_if(|_| glimpses.iter().any(|glimpse| glimpse.ready > 0))?;
        for (queue, glimpse) in sample.queues.iter_mut().zip(&glimpses) {
            queue.ready = glimpse.ready;
            queue.count_lag = age(glimpse);
            for counter in [&mut queue.taken, &mut queue.published].into_iter().flatten() {
                counter.lag += now.saturating_duration_since(read);
            }
        }
        Some(sample)
    }
}

#[cfg(test)]
mod tests;
