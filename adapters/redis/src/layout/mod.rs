//! How each kind of source is stored in Redis, one file each. A source's doc comments are its field descriptions.

mod framework_check;
mod list;
mod sorted_set;
mod stream;

use futures::future::BoxFuture;
use queuewake_core::{AwakeReason, Presence, QueueSample, ReadError, Warning};

pub use self::list::ListSource;
pub use self::sorted_set::{Score, SortedSetSource};
pub use self::stream::StreamSource;
use crate::reader::Reader;
use crate::watches::WatchedKey;

pub type SamplesResult = Result<Vec<QueueSample>, ReadError>;

/// One kind of source.
pub trait Layout: Sync {
    /// The queues or keys, as the user named them.
    fn names(&self) -> &[String];

    /// The keys whose change is a reason to read.
    fn keys(&self) -> Vec<WatchedKey>;

    /// Reads every queue of the source. When idle it should need one [`Reader::request`] and no fetch.
    fn read<'a>(&'a self, reader: &'a Reader) -> BoxFuture<'a, SamplesResult>;
}

/// For a key that an item leaves when a worker takes it.
fn warn_of_unseen_work(reader: &Reader, why: &str) {
    reader.warn(Warning::in_flight_unknown(why));
    if !reader.is_tracked() {
        let message = "Redis refuses CLIENT TRACKING and the source shows no running job, so a job can start \
                       unnoticed; grant +client|tracking, or set linger to the longest job";
        reader.warn(Warning::keeps_awake(AwakeReason::TrafficUnseen, message));
    }
}

pub fn presence(found: bool) -> Presence {
    if found { Presence::Present } else { Presence::NoTrace }
}
