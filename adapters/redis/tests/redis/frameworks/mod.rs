//! Each framework's reading, beside the framework's own counts.

mod arq;
mod bullmq;
mod celery;
mod dramatiq;
mod laravel;
mod rq;
mod sidekiq;

use queuewake_core::Query;
use queuewake_redis::Source;
use queuewake_redis::frameworks::FrameworkFields;
use serde_json::Value;

/// A query for a source as a user writes it, such as `{"rq": {"queues": ["mail"]}}`. It looks 300 s ahead.
pub fn source(id: u64, fields: Value) -> Query<Source> {
    crate::fixture::query(id, serde_json::from_value::<FrameworkFields>(fields).unwrap().sources().next().unwrap())
}
