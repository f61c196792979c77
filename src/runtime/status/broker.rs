//! The status of a QueueBroker, from the reads of its signals.

use queuewake_core::{ErrorKind, ReadError};

use crate::api::{ConditionBuilder, Key, Now, QueueBrokerStatus};
use crate::store::{Broker, Store};

/// How the signals of one broker fare.
#[derive(Default)]
pub struct Usage<'a> {
    signals: u32,
    answered: bool,
    failure: Option<&'a ReadError>,
}

impl<'a> Usage<'a> {
    pub fn of(store: &'a Store, broker: &Key) -> Self {
        let mut usage = Self::default();
        for (_, signal) in store.signals_on_broker(broker) {
            usage.signals += 1;
            match signal.rule.failure() {
                // These are faults of one queue, which only a broker that answers can report.
                Some(error) if matches!(error.kind, ErrorKind::MissingQueue | ErrorKind::WrongType) => {
                    usage.answered = true;
                }
                Some(error) => usage.failure = usage.failure.or(Some(error)),
                None => usage.answered |= signal.rule.was_tried(),
            }
        }
        usage
    }
}

/// `None` until there is something to say.
pub fn render(broker: &Broker, usage: &Usage, now: Now) -> Option<QueueBrokerStatus> {
    let builder = ConditionBuilder { before: &broker.stored.status.conditions, generation: broker.generation, now };
    let failed = |error: &ReadError| builder.condition("Ready", Some(false), error.kind.reason(), &error.message);
    let ready = if broker.spec.is_none() {
        failed(&ReadError::new(ErrorKind::Settings, "this release cannot decode the spec"))
    } else if let Err(error) = broker.connection.as_ref()? {
        failed(error)
    } else if usage.signals == 0 {
        builder.condition("Ready", None, "Unused", "no QueueSignal reads it")
    } else if usage.answered {
        builder.condition("Ready", Some(true), "Answering", "")
    } else {
        failed(usage.failure?)
    };
    Some(QueueBrokerStatus {
        observed_generation: Some(broker.generation),
        type_: broker.spec.as_ref().map(|spec| spec.type_name().into()),
        signals: Some(usage.signals),
        conditions: vec![ready],
    })
}
