//! Keeps one QueueBroker's settings current. Secrets are fetched by name, never listed or watched.

use std::sync::Arc;
use std::time::{Duration, Instant};

use queuewake_core::{ErrorKind, ReadError};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::hosts::ShortHosts;
use crate::api::{Connection, Key, QueueBrokerSpec};
use crate::k8s::{Backoff, fetch_secrets, is_service};
use crate::store::SharedStore;

/// A rotation that overlaps by this long is followed with no refused login.
const REFETCH: Duration = Duration::from_secs(60);

/// A refused login asks on every poll, and the API server should not pay for that.
const LEAST_GAP: Duration = Duration::from_secs(1);

pub async fn follow_secrets(
    store: SharedStore,
    client: kube::Client,
    key: Key,
    spec: Arc<QueueBrokerSpec>,
    settings_doubted: Arc<Notify>,
) {
    let mut backoff = Backoff::up_to(Duration::from_secs(10));
    let mut hosts = ShortHosts::new(&key.namespace);
    loop {
        let resolve = async {
            let mut connection =
                spec.connection(&fetch_secrets(&client, &key.namespace, spec.secret_names()).await?)?;
            hosts.qualify(&mut connection, is_service).await.map(|()| connection)
        };
        let connection = resolve.await;
        let unreachable = connection.as_ref().is_err_and(|e| matches!(e.kind, ErrorKind::Unavailable | ErrorKind::Dns));
        let usable = connection.is_ok();
        {
            let mut world = store.lock();
            let current = world.brokers.get_mut(&key);
            let Some(broker) = current.filter(|b| b.spec.as_ref().is_some_and(|s| Arc::ptr_eq(s, &spec))) else {
                return;
            };
            // While the API server or DNS is away, go on reading with the settings that we have.
            let keep = unreachable && matches!(broker.connection, Some(Ok(_)));
            if !keep && broker.connection.as_ref() != Some(&connection) {
                let moved = broker.connection.as_ref().is_some_and(|before| may_have_moved(&spec, before, &connection));
                (broker.connection, broker.stored.unsettled) = (Some(connection), true);
                if moved {
                    world.start_broker_over(&key, Instant::now());
                }
                store.plan_changed.notify_one();
            }
        }
        sleep(LEAST_GAP + backoff.fail()).await;
        if usable {
            tokio::select! {
                () = sleep(REFETCH.mul_f64(0.8 + fastrand::f64() / 5.0)) => backoff.reset(),
                () = settings_doubted.notified() => {}
            }
        }
    }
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
