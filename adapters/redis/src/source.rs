//! What a signal can read in Redis. The doc comments here are the resource's field descriptions.

use queuewake_core::MAX_QUEUES;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::frameworks::FrameworkSource;

/// One kind of queue in Redis.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Plain lists.
    List(ListSource),
    /// A consumer group of a stream.
    Stream(StreamSource),
    /// A sorted set.
    SortedSet(SortedSetSource),
    /// The queues of a job framework.
    Framework(FrameworkSource),
}

impl Source {
    /// The queues or keys, as the user named them.
    pub fn names(&self) -> &[String] {
        crate::layout::of(self).names()
    }

    /// Whether both take ready work from some key.
    pub fn shares_a_queue_with(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|source| crate::layout::of(source).keys());
        ours.iter().any(|key| key.ready_work && theirs.iter().any(|other| other.name == key.name))
    }

    /// Whether an item can pass through and leave no key behind, so that a push is the only sign of the queue.
    pub fn leaves_no_trace(&self) -> bool {
        matches!(self, Self::List(_) | Self::SortedSet(_))
    }
}

/// Redis lists, summed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListSource {
    /// The lists that hold waiting items.
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub keys: Vec<String>,
    /// The end that holds the oldest item: Right for LPUSH with BRPOP, Left for RPUSH with BLPOP.
    #[serde(default)]
    pub oldest_end: ListEnd,
    /// A JSON pointer, such as /enqueuedAt, to the time at which an item became ready. It makes the age exact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(r"^(/([^~/]|~[01])*)+$"))]
    pub timestamp_field: Option<String>,
    /// The lists that hold items being worked on, as BLMOVE fills them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_QUEUES), inner(length(min = 1, max = 1024)))]
    pub processing_keys: Vec<String>,
}

/// An end of a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ListEnd {
    /// Index -1.
    #[default]
    Right,
    /// Index 0.
    Left,
}

/// One consumer group of a Redis stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StreamSource {
    /// The stream.
    #[schemars(length(min = 1, max = 1024))]
    pub key: String,
    /// The consumer group that the workers read as.
    #[schemars(length(min = 1, max = 1024))]
    pub group: String,
    /// A sorted set of delayed entries, scored by due time in milliseconds, that only a worker moves to the stream.
    /// Left out, it is Symfony Messenger's: the stream's name and __queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub delayed_key: Option<String>,
}

/// A Redis sorted set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SortedSetSource {
    /// The sorted set.
    #[schemars(length(min = 1, max = 1024))]
    pub key: String,
    /// What a member's score means.
    #[serde(default)]
    pub score: Score,
}

/// What the score of a sorted set's member means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Score {
    /// The time at which it is due, in seconds since 1970.
    #[default]
    UnixSeconds,
    /// The time at which it is due, in milliseconds since 1970.
    UnixMillis,
    /// No time: every member is ready.
    None,
}
