//! How each kind of source lies in Redis, one file each.

mod list;
mod mistaken;
mod sorted_set;
mod stream;

use futures::future::BoxFuture;
use queuewake_core::{AwakeReason, Presence, QueueSample, ReadError, Warning};
use redis::{Cmd, ToRedisArgs};

use crate::Source;
use crate::reader::Reader;
use crate::watches::WatchedKey;

pub type Queues = Result<Vec<QueueSample>, ReadError>;

/// One kind of source.
pub trait Layout: Sync {
    /// The queues or keys, as the user named them.
    fn names(&self) -> &[String];

    /// The keys whose change is a reason to read.
    fn keys(&self) -> Vec<WatchedKey>;

    /// Reads every queue of the source. When idle it should need one [`Reader::ask`] and no fetch.
    fn read<'a>(&'a self, reader: &'a Reader) -> BoxFuture<'a, Queues>;
}

pub fn of(source: &Source) -> &dyn Layout {
    match source {
        Source::List(list) => list,
        Source::Stream(stream) => stream,
        Source::SortedSet(set) => set,
        Source::Framework(framework) => framework.layout(),
    }
}

/// A command from a tuple of its words.
pub fn command(words: impl ToRedisArgs) -> Cmd {
    let mut command = Cmd::with_capacity(4, 64);
    command.arg(words);
    command
}

/// For a key that an item leaves when a worker takes it.
fn warn_of_unseen_work(reader: &Reader, why: &str) {
    reader.warn(Warning::in_flight_unknown(why));
    if !reader.is_tracked() {
        let message = "Redis refuses CLIENT TRACKING and the source shows no running job, so a job can pass with no \
                       sign at all; grant +client|tracking, or set linger to the longest job";
        reader.warn(Warning::keeps_awake(AwakeReason::TrafficUnseen, message));
    }
}

pub fn presence(found: bool) -> Presence {
    if found { Presence::Present } else { Presence::NoTrace }
}
