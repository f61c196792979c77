//! The `source` field of a QueueSignal.

use std::sync::Arc;

use queuewake_redis::frameworks::FrameworkFields;
use queuewake_redis::{ListSource, SortedSetSource, Source as RedisSource, StreamSource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::schema::rules::one_field;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = one_field)]
pub struct SourceSpec {
    /// Redis lists, summed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redis_list: Option<ListSource>,
    /// One consumer group of a Redis stream.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redis_stream: Option<StreamSource>,
    /// A Redis sorted set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redis_sorted_set: Option<SortedSetSource>,
    /// Classic or quorum queues in RabbitMQ, summed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rabbitmq: Option<queuewake_rabbitmq::Source>,
    #[serde(flatten)]
    pub frameworks: FrameworkFields,
}

/// The one source of a signal, in its adapter's terms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Redis(Arc<queuewake_redis::Source>),
    RabbitMq(Arc<queuewake_rabbitmq::Source>),
}

impl SourceSpec {
    /// The source that is set, or `None` unless there is exactly one.
    pub fn only(&self) -> Option<Source> {
        // No `..`, so that a new field does not compile until it is handled here.
        let Self { redis_list, redis_stream, redis_sorted_set, rabbitmq, frameworks } = self;
        let in_redis = |source| Source::Redis(Arc::new(source));
        let mut sources = Vec::new();
        sources.extend(redis_list.clone().map(RedisSource::List).map(in_redis));
        sources.extend(redis_stream.clone().map(RedisSource::Stream).map(in_redis));
        sources.extend(redis_sorted_set.clone().map(RedisSource::SortedSet).map(in_redis));
        sources.extend(frameworks.sources().map(in_redis));
        sources.extend(rabbitmq.clone().map(Arc::new).map(Source::RabbitMq));
        if sources.len() == 1 { sources.pop() } else { None }
    }

    /// Why running jobs cannot be seen, where the source alone shows that.
    pub fn why_unseen(&self) -> Option<&'static str> {
        match self.only()? {
            Source::Redis(source) => match &*source {
                RedisSource::SortedSet(_) => Some("a sorted set does not show running jobs"),
                RedisSource::List(list) if list.processing_keys.is_empty() => {
                    Some("a list with no processingKeys does not show running jobs")
                }
                _ => None,
            },
            Source::RabbitMq(_) => None,
        }
    }
}
