//! Reads and watches the ConfigMap in which kube-apiserver publishes whom it trusts.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher::{self, watch_object};
use kube::{Api, Client};
use parking_lot::RwLock;
use queuewake_core::Backoff;
use tokio::time::{Instant, sleep, timeout};

use super::trust::Trust;
use crate::instruments::FailureLog;
use crate::k8s::retry_while_overloaded;

pub const NAMESPACE: &str = "kube-system";
pub const NAME: &str = "extension-apiserver-authentication";

/// A kube-apiserver that has only just started writes the ConfigMap within seconds.
const START_DEADLINE: Duration = Duration::from_secs(30);
/// Starting the watch afresh bounds how long a silent connection can hide a change.
const WATCH_TIMEOUT: Duration = Duration::from_secs(120);

fn backoff() -> Backoff {
    Backoff::up_to(Duration::from_secs(10))
}

pub async fn load(client: &Client) -> Result<Trust, String> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE);
    let deadline = Instant::now() + START_DEADLINE;
    let mut backoff = backoff();
    loop {
        let error = match retry_while_overloaded(|| api.get(NAME)).await {
            Ok(found) => {
                let trust = Trust::parse(found.data.unwrap_or_default()).and_then(Trust::with_proxy);
                return trust.map_err(|error| error.to_string());
            }
            Err(error) => error,
        };
        let wait = backoff.fail();
        if matches!(error.code(), Some(401 | 403)) || Instant::now() + wait >= deadline {
            return Err(error.to_string());
        }
        sleep(wait).await;
    }
}

/// While the ConfigMap is missing, malformed or out of reach, the last good one stays in force.
pub async fn keep_current(client: &Client, current: &RwLock<Arc<Trust>>) -> Infallible {
    let watching = FailureLog::new("watching the cluster's client authorities");
    let reading = FailureLog::new("reading the cluster's client authorities");
    let mut backoff = backoff();
    loop {
        match timeout(WATCH_TIMEOUT, watch(client, current, &reading)).await {
            Ok(ended) => {
                if let Err(error) = ended {
                    watching.failed(error);
                }
                sleep(backoff.fail()).await;
            }
            Err(_) => {
                watching.worked();
                backoff.reset();
            }
        }
    }
}

async fn watch(client: &Client, current: &RwLock<Arc<Trust>>, reading: &FailureLog) -> watcher::Result<()> {
    let mut versions = std::pin::pin!(watch_object(Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE), NAME));
    while let Some(version) = versions.try_next().await? {
        match apply(version, current) {
            Ok(()) => reading.worked(),
            Err(cause) => reading.failed(format_args!("{NAMESPACE}/{NAME}: {cause}; the last good one stays in force")),
        }
    }
    Ok(())
}

fn apply(version: Option<ConfigMap>, current: &RwLock<Arc<Trust>>) -> Result<(), String> {
    let data = version.ok_or("it does not exist")?.data.unwrap_or_default();
    if !current.read().is_from(&data) {
        let trust = Trust::parse(data).map_err(|error| error.to_string())?;
        *current.write() = Arc::new(trust);
        tracing::info!("the cluster's client authorities changed");
    }
    Ok(())
}
