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
//! Between reads, `glance` polls the queues of sleeping workloads and yields hints.

mod amqp;
mod batch;
mod broker;
mod errors;
mod frameworks;
mod gate;
mod glance;
mod management;
mod pattern;
mod queue;
mod registry;
mod settings;
mod source;

pub use broker::RabbitMq;
pub use settings::{Settings, WakePoll};
pub use source::Source;
