//! What all frameworks share: the trait, the way from one queue's read to a source's, and the common questions.

pub mod bull;
mod delayed;
mod queue;

use futures::future::{BoxFuture, try_join_all};
use queuewake_core::{Count, ErrorKind, QueueSample, ReadError};
use tokio::time::Instant;

pub use self::delayed::{Delayed, Unit};
pub use self::queue::Queue;
use crate::layout::{Layout, Queues};
use crate::reader::Reader;
pub use crate::watches::WatchedKey;

/// How one framework keeps a queue in Redis.
pub trait Framework: Sync {
    fn queues(&self) -> &[String];

    /// The keys whose change is a reason to read this queue. The first round of a read must touch them all.
    fn keys(&self, queue: &str) -> Vec<WatchedKey>;

    /// Reads one queue. Questions that are awaited together, as by `try_join!`, travel as one round.
    fn read(&self, queue: &Queue<'_>) -> impl Future<Output = Result<QueueSample, ReadError>> + Send;

    /// A few keys that only this framework makes, under its default settings, for what a user took for a plain list.
    /// `name` is the queue's name, or the key of its ready jobs.
    fn signs(name: &str) -> Vec<String>;
}

/// What the last read found.
#[derive(Clone, Copy, PartialEq)]
enum Last {
    Work,
    /// No work since then, but no complete second look has confirmed that.
    Unconfirmed(Instant),
    Empty,
}

impl<F: Framework> Layout for F {
    fn names(&self) -> &[String] {
        self.queues()
    }

    fn keys(&self) -> Vec<WatchedKey> {
        names(self).flat_map(|name| Framework::keys(self, name)).collect()
    }

    fn read<'a>(&'a self, reader: &'a Reader) -> BoxFuture<'a, Queues> {
        Box::pin(async move {
            if self.queues().is_empty() {
                return Err(ReadError::new(ErrorKind::Settings, "the source has no queues; name at least one"));
            }
            let before = reader.recall().unwrap_or(Last::Work);
            if let Last::Unconfirmed(since) = before {
                reader.confirm_empty_since(since);
            }
            let waking = reader.hinted && before == Last::Empty;
            let read = || {
                let queues = names(self).enumerate().map(|(index, name)| Queue::new(name, index, waking, reader));
                try_join_all(queues.map(|queue| async move { Framework::read(self, &queue).await }))
            };
            let clock_was_off = reader.check_clock();
            let mut queues = read().await?;
            // Jobs move between keys in a circle, so no order of reads is sure to see one. A fall to zero takes two.
            let mut last = before;
            if before == Last::Work && !has_work(&queues) {
                let since = Instant::now();
                reader.confirm_empty_since(since);
                last = Last::Unconfirmed(since);
            }
            if last != before || clock_was_off() {
                if reader.look_again() {
                    queues = read().await?;
                } else {
                    queues.iter_mut().for_each(|queue| queue.in_flight = queue.in_flight + Count::read(0, false));
                }
            }
            if has_work(&queues) {
                last = Last::Work;
            } else if !queues.iter().any(|queue| queue.depth().is_unread()) {
                last = Last::Empty;
            }
            reader.remember(last);
            Ok(queues)
        })
    }
}

/// A name that is given twice counts once.
fn names(framework: &impl Framework) -> impl Iterator<Item = &str> {
    let all = framework.queues();
    all.iter().enumerate().filter(|(index, name)| !all[..*index].contains(name)).map(|(_, name)| name.as_str())
}

fn has_work(queues: &[QueueSample]) -> bool {
    queues.iter().any(QueueSample::has_work)
}
