//! QueueBrokers come, change and go, and with them what the poller should read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::ObjectMeta;
use queuewake_core::{ErrorKind, Query, ReadError};

use crate::api::{Connection, Key, QueueBrokerSpec, QueueBrokerStatus, Source};
use crate::store::Store;
use crate::store::objects::{Broker, StoredStatus};

const UNDECODABLE: &str = "cannot be decoded by this release: apply this release's CRDs, and the object again";

/// What to read from one QueueBroker.
pub struct PollTarget {
    pub connection: Connection,
    pub poll_interval: Duration,
    /// The shortest of its signals'.
    pub max_sample_age: Duration,
    pub queries: Vec<Query<Source>>,
}

impl Store {
    /// `spec` is `None` where this release cannot decode it.
    pub fn apply_broker(
        &mut self,
        key: &Key,
        metadata: &ObjectMeta,
        spec: Option<QueueBrokerSpec>,
        status: QueueBrokerStatus,
        now: Instant,
    ) {
        let uid = metadata.uid.clone().unwrap_or_default();
        let generation = metadata.generation.unwrap_or_default();
        if let Some(known) = self.brokers.get_mut(key)
            && known.uid == uid
            && known.generation == generation
        {
            known.stored.update(metadata, status);
            return;
        }
        let mut connection = None;
        let meter = match self.brokers.remove(key) {
            None => self.meters.brokers.of(key),
            Some(before) => {
                let specs = before.spec.as_deref().zip(spec.as_ref());
                if specs.is_some_and(|(before, new)| before.has_same_place(new)) {
                    connection = before.connection;
                } else {
                    self.start_signals_over(key, now);
                }
                before.meter
            }
        };
        let mut stored = StoredStatus::default();
        stored.update(metadata, status);
        let spec = spec.map(Arc::new);
        let broker = Broker { uid, generation, spec, connection, refresh_settings: Arc::default(), meter, stored };
        self.brokers.insert(key.clone(), broker);
        self.work.replan.notify_one();
    }

    pub fn remove_broker(&mut self, key: &Key, now: Instant) {
        self.start_signals_over(key, now);
        self.brokers.remove(key);
        self.work.replan.notify_one();
    }

    /// Takes in the settings that `spec` and its Secrets give. Returns false if the broker has another spec by now.
    pub fn set_connection(
        &mut self,
        key: &Key,
        spec: &Arc<QueueBrokerSpec>,
        connection: Result<Connection, ReadError>,
        now: Instant,
    ) -> bool {
        let Some(broker) = self.brokers.get_mut(key) else { return false };
        if !broker.spec.as_ref().is_some_and(|current| Arc::ptr_eq(current, spec)) {
            return false;
        }
        // While the API server or DNS is away, go on reading with the settings that we have.
        let is_unreachable =
            connection.as_ref().is_err_and(|e| matches!(e.kind, ErrorKind::Unavailable | ErrorKind::Dns));
        let keeps_settings = is_unreachable && matches!(broker.connection, Some(Ok(_)));
        if keeps_settings || broker.connection.as_ref() == Some(&connection) {
            return true;
        }
        let has_moved = broker.connection.as_ref().is_some_and(|before| may_have_moved(spec, before, &connection));
        broker.connection = Some(connection);
        broker.stored.is_dirty = true;
        if has_moved {
            self.start_signals_over(key, now);
        }
        self.work.replan.notify_one();
        true
    }

    /// What to read from each broker. A signal that cannot be read at all is made stale, with the cause.
    pub fn plan_polls(&mut self, now: Instant) -> Vec<PollTarget> {
        let mut targets = BTreeMap::new();
        for (key, signal) in &mut self.signals {
            let Some(read_spec) = &signal.read_spec else {
                signal.fail(settings_error(format!("its spec {UNDECODABLE}")), now);
                continue;
            };
            let broker = key.sibling(&read_spec.broker);
            let (spec, connection) = match usable_settings(&read_spec.broker, self.brokers.get(&broker)) {
                Ok(Some(settings)) => settings,
                Ok(None) => continue,
                Err(error) => {
                    signal.fail(error, now);
                    continue;
                }
            };
            let target = targets.entry(broker).or_insert_with(|| PollTarget {
                connection: connection.clone(),
                poll_interval: spec.poll_interval.0,
                max_sample_age: Duration::MAX,
                queries: Vec::new(),
            });
            target.max_sample_age = target.max_sample_age.min(signal.rule.policy().max_sample_age);
            target.queries.push(Query {
                id: signal.source_id,
                source: Arc::new(read_spec.source.clone()),
                look_ahead: read_spec.look_ahead,
                urgency: signal.urgency.clone(),
            });
        }
        targets.into_values().collect()
    }

    /// Forgets what was read from a broker that is now another server, or gone.
    fn start_signals_over(&mut self, broker: &Key, now: Instant) {
        let keys: Vec<_> = self.signals_on_broker(broker).map(|(key, _)| key.clone()).collect();
        for key in keys {
            let source_id = self.replace_source(&key);
            self.signals.entry(key).and_modify(|signal| signal.start_over(source_id, now));
        }
    }
}

/// `None` while its Secrets are still being fetched.
fn usable_settings<'a>(
    name: &str,
    broker: Option<&'a Broker>,
) -> Result<Option<(&'a QueueBrokerSpec, &'a Connection)>, ReadError> {
    let Some(broker) = broker else {
        let message = format!("QueueBroker {name:?} is not in this namespace: create it, or correct spec.broker");
        return Err(settings_error(message));
    };
    let Some(spec) = &broker.spec else {
        return Err(settings_error(format!("QueueBroker {name:?} {UNDECODABLE}")));
    };
    match &broker.connection {
        None => Ok(None),
        Some(Ok(connection)) => Ok(Some((spec, connection))),
        Some(Err(error)) => Err(ReadError::new(error.kind, format!("QueueBroker {name:?}: {error}"))),
    }
}

fn settings_error(message: String) -> ReadError {
    ReadError::new(ErrorKind::Settings, message)
}

/// A new URL may be another server, of which the old readings say nothing. A new login is not.
fn may_have_moved(
    spec: &QueueBrokerSpec,
    before: &Result<Connection, ReadError>,
    now: &Result<Connection, ReadError>,
) -> bool {
    let is_elsewhere = |now| !before.as_ref().is_ok_and(|before| before.has_same_place(now));
    spec.has_url_from() && now.as_ref().is_ok_and(is_elsewhere)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_login_in_a_url_is_no_move_but_any_other_place_is() {
        let moved = |kind: &str, field: &str, urls: [&str; 2]| {
            let spec = json!({kind: {field: {"secretKeyRef": {"name": "s", "key": "url"}}}});
            let spec: QueueBrokerSpec = serde_json::from_value(spec).unwrap();
            let [before, now] = urls.map(|url| {
                spec.connection(&[("s".into(), [("url".into(), url.as_bytes().to_vec().into())].into())].into())
            });
            assert!(now.is_ok(), "{now:?}");
            may_have_moved(&spec, &before, &now)
        };
        for (kind, field, scheme) in
            [("redis", "urlFrom", "redis"), ("rabbitmq", "urlFrom", "amqp"), ("rabbitmq", "managementUrlFrom", "http")]
        {
            let before = format!("{scheme}://u:p@a:1/1");
            let is_move = |rest| moved(kind, field, [&before, &format!("{scheme}://{rest}")]);
            let found = ["u:q@a:1/1", "v:q@a:1/1", "u:p@b:1/1", "u:p@a:2/1", "u:p@a:1/2"].map(is_move);
            assert_eq!(found, [false, false, true, true, true], "{scheme}");
            assert!(moved(kind, field, ["://", &before]), "the place before an unusable URL is unknown");
        }
    }
}
