//! What all frameworks share: the trait, and how the reads of a source's queues are combined and confirmed.

pub mod bull;
mod delayed;
mod queue;

use futures::future::{BoxFuture, try_join_all};
use queuewake_core::{Count, ErrorKind, QueueSample, ReadError};
use tokio::time::Instant;

pub use self::delayed::{Delayed, ScoreScale};
pub use self::queue::QueueReader;
use crate::layout::{Layout, SamplesResult};
use crate::reader::Reader;
pub use crate::watches::WatchedKey;

/// How one framework keeps a queue in Redis.
pub trait Framework: Sync {
    fn queues(&self) -> &[String];

    /// The keys whose change is a reason to read this queue. The first round of a read must touch them all.
    fn keys(&self, queue: &str) -> Vec<WatchedKey>;

    /// Reads one queue. Commands that are awaited together, as by `try_join!`, travel as one round.
    fn read(&self, queue: &QueueReader<'_>) -> impl Future<Output = Result<QueueSample, ReadError>> + Send;

    /// A few keys that only this framework makes, under its default settings, for what a user took for a plain list.
    /// `name` is the queue's name, or the key of its ready jobs.
    fn telltale_keys(name: &str) -> Vec<String>;
}

/// What the last read found.
#[derive(Clone, Copy, PartialEq)]
enum LastResult {
    Work,
    /// No work since then, but no complete second read has confirmed that.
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

    fn read<'a>(&'a self, reader: &'a Reader) -> BoxFuture<'a, SamplesResult> {
        Box::pin(read_and_confirm(self, reader))
    }
}

/// Jobs move between keys in a circle, so no order of commands is sure to see one.
/// A fall to zero is therefore read twice.
async fn read_and_confirm(framework: &impl Framework, reader: &Reader) -> SamplesResult {
    if framework.queues().is_empty() {
        return Err(ReadError::new(ErrorKind::Settings, "the source has no queues; name at least one"));
    }
    let before = reader.load_state().unwrap_or(LastResult::Work);
    if let LastResult::Unconfirmed(since) = before {
        reader.confirm_empty_since(since);
    }
    let waking = reader.hinted && before == LastResult::Empty;
    let read_all = || {
        let queues = names(framework).enumerate().map(|(index, name)| QueueReader::new(name, index, waking, reader));
        try_join_all(queues.map(|queue| async move { Framework::read(framework, &queue).await }))
    };
    let clock_was_off = reader.check_clock();
    let mut queues = read_all().await?;

    let mut last = before;
    let fell_to_zero = before == LastResult::Work && !has_work(&queues);
    if fell_to_zero {
        let since = Instant::now();
        reader.confirm_empty_since(since);
        last = LastResult::Unconfirmed(since);
    }
    if fell_to_zero || clock_was_off() {
        if reader.begin_second_read() {
            queues = read_all().await?;
        } else {
            // With no time to confirm them, the counts are only lower bounds.
            for queue in &mut queues {
                queue.in_flight = queue.in_flight + Count::read(0, false);
            }
        }
    }

    if has_work(&queues) {
        last = LastResult::Work;
    } else if !queues.iter().any(|queue| queue.depth().is_unread()) {
        last = LastResult::Empty;
    }
    reader.save_state(last);
    Ok(queues)
}

/// A name that is given twice counts once.
fn names(framework: &impl Framework) -> impl Iterator<Item = &str> {
    let all = framework.queues();
    all.iter().enumerate().filter(|(index, name)| !all[..*index].contains(name)).map(|(_, name)| name.as_str())
}

fn has_work(queues: &[QueueSample]) -> bool {
    queues.iter().any(QueueSample::has_work)
}
