//! One QueueBroker.

use std::sync::Arc;

use queuewake_core::ReadError;
use tokio::sync::Notify;

use super::StoredStatus;
use crate::api::{Connection, QueueBrokerSpec, QueueBrokerStatus};
use crate::instruments::BrokerMeter;

pub struct Broker {
    pub uid: String,
    pub generation: i64,
    /// `None` where this release cannot decode it.
    pub spec: Option<Arc<QueueBrokerSpec>>,
    /// `None` until its Secrets have been fetched.
    pub connection: Option<Result<Connection, ReadError>>,
    /// Asks for its Secrets and host names to be looked up again.
    pub refresh_settings: Arc<Notify>,
    pub(in crate::store) meter: BrokerMeter,
    pub stored: StoredStatus<QueueBrokerStatus>,
}
