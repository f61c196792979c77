//! Keeps one QueueBroker's settings current, as its Secrets and host names change.

use std::pin::pin;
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

/// The time between two retries, of any brokers.
const TURN: Duration = Duration::from_millis(40);

/// When a thousand brokers keep failing, each gets a retry in its turn.
#[derive(Clone, Default)]
pub struct RetryTurns(Arc<tokio::sync::Mutex<()>>);

impl RetryTurns {
    async fn wait(&self) {
        let _turn = self.0.lock().await;
        sleep(TURN).await;
    }
}

/// Returns once the broker has another spec.
pub async fn keep_settings_current(
    store: SharedStore,
    client: kube::Client,
    key: Key,
    spec: Arc<QueueBrokerSpec>,
    refresh: Arc<Notify>,
    turns: RetryTurns,
) {
    let mut backoff = Backoff::up_to(Duration::from_secs(10));
    let mut hosts = ShortHosts::new(&key.namespace);
    let mut has_retried = false;
    loop {
        // Boxed, since this task spends nearly all its time waiting.
        let connection = Box::pin(resolve(&client, &key.namespace, &spec, &mut hosts)).await;
        let is_usable = connection.is_ok();
        if !store.lock().set_connection(&key, &spec, connection, Instant::now()) {
            return;
        }
        sleep(LEAST_GAP + backoff.fail()).await;
        let mut routine = pin!(sleep(REFETCH.mul_f64(0.8 + fastrand::f64() / 5.0)));
        let has_failed = !is_usable
            || tokio::select! {
                () = &mut routine => false,
                () = refresh.notified() => true,
            };
        // The first retry does not wait, so that one tenant's rotation is followed whatever fails for the others.
        if has_failed && has_retried {
            tokio::select! {
                () = routine => {}
                () = turns.wait() => {}
            }
        }
        has_retried = has_failed;
        if !has_failed {
            backoff.reset();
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
