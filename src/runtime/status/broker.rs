//! The status of a QueueBroker, from the reads of its signals.

use queuewake_core::{ErrorKind, ReadError};

use crate::api::{Conditions, Key, Now, QueueBrokerStatus};
use crate::store::{Broker, Signal, Store};

/// How the signals of one broker fare.
#[derive(Default)]
pub struct Usage<'a> {
    signals: u32,
    answered: bool,
    failure: Option<&'a ReadError>,
}

impl<'a> Usage<'a> {
    pub fn of(world: &'a Store, broker: &Key) -> Self {
        let mut usage = Self::default();
        let reads_it = |signal: &&Signal| signal.subject.as_ref().is_some_and(|subject| subject.broker == broker.name);
        for signal in world.in_namespace(&broker.namespace).map(|(_, signal)| signal).filter(reads_it) {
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
    let (ready, reason, message) = match (&broker.spec, &broker.connection) {
        (None, _) => (Some(false), ErrorKind::Settings.reason(), "this release cannot decode the spec"),
        (_, Some(Err(error))) => (Some(false), error.kind.reason(), error.message.as_str()),
        (_, None) => return None,
        _ if usage.signals == 0 => (None, "Unused", "no QueueSignal reads it"),
        _ if usage.answered => (Some(true), "Answering", ""),
        _ => usage.failure.map(|error| (Some(false), error.kind.reason(), error.message.as_str()))?,
    };
    let conditions = Conditions { before: &broker.stored.status.conditions, generation: broker.generation, now };
    Some(QueueBrokerStatus {
        observed_generation: Some(broker.generation),
        type_: broker.spec.as_ref().map(|spec| spec.type_name().into()),
        signals: Some(usage.signals),
        conditions: vec![conditions.make("Ready", ready, reason, message)],
    })
}
