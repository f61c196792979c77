//! Keeps one QueueBroker's settings current, as its Secrets and host names change.

use std::sync::Arc;
use std::time::{Duration, Instant};

use queuewake_core::{Backoff, ReadError};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::hosts::ShortHosts;
use crate::api::{Connection, Key, QueueBrokerSpec};
use crate::k8s::{fetch_secrets, is_service};
use crate::store::SharedStore;

/// A rotation that overlaps by this long is followed with no refused login.
const REFETCH: Duration = Duration::from_secs(60);

/// A refused login asks for a refresh on every poll, and the API server should not pay for that.
const LEAST_GAP: Duration = Duration::from_secs(1);

/// Returns once the broker has another spec.
pub async fn keep_settings_current(
    store: SharedStore,
    client: kube::Client,
    key: Key,
    spec: Arc<QueueBrokerSpec>,
    refresh: Arc<Notify>,
) {
    let mut backoff = Backoff::up_to(Duration::from_secs(10));
    let mut hosts = ShortHosts::new(&key.namespace);
    loop {
        let connection = resolve(&client, &key.namespace, &spec, &mut hosts).await;
        let is_usable = connection.is_ok();
        if !store.lock().set_connection(&key, &spec, connection, Instant::now()) {
            return;
        }
        sleep(LEAST_GAP + backoff.fail()).await;
        if is_usable {
            tokio::select! {
                () = sleep(REFETCH.mul_f64(0.8 + fastrand::f64() / 5.0)) => backoff.reset(),
                () = refresh.notified() => {}
            }
        }
    }
}

async fn resolve(
    client: &kube::Client,
    namespace: &str,
    spec: &QueueBrokerSpec,
    hosts: &mut ShortHosts<'_>,
) -> Result<Connection, ReadError> {
    let secrets = fetch_secrets(client, namespace, spec.secret_names()).await?;
    let mut connection = spec.connection(&secrets)?;
    hosts.qualify(&mut connection, is_service).await?;
    Ok(connection)
}
