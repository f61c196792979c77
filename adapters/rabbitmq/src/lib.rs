//! Reads queues in RabbitMQ.
//!
//! ```text
//!            ┌─▶ management::totals      ready and unacknowledged ─────┐
//! RabbitMq ──┼─▶ amqp                    ready and consumers, live ────┼─▶ queue ─▶ QueueSample
//!            └─▶ management::statistics  counters and the head's time ─┘
//! ```
//!
//! `batch` chooses the paths for one read. `queue` decides what their answers mean, and does no I/O.
//! `pattern` picks a source's queues from the vhost's names, before each read.
//! Between reads, `fast_poll` watches the ready counts of sleeping workloads and yields hints.
//! `registry` keeps what is known of each source and queue from one read to the next.

mod amqp;
mod batch;
mod broker;
mod circuit_breaker;
mod errors;
mod fast_poll;
mod frameworks;
mod last_counts;
mod management;
mod pattern;
mod queue;
mod registry;
mod settings;
mod source;

pub use broker::RabbitMq;
pub use settings::{Settings, WakePoll};
pub use source::Source;
