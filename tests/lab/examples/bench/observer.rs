//! The watch that times every wake, and the bare write that sets the floor.
//!
//! Both use a plain HTTP client: kube's leaves Nagle's algorithm on, and decodes an event before it can be timed.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use queuewake_lab::{Cluster, LONG_TIMEOUT};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Client, Identity, RequestBuilder, Response};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::latencies::NEVER;

/// Over two of the longest period, so that a wake which misses one poll is slow and not lost.
const GIVE_UP: Duration = Duration::from_secs(65);

/// From 0 to 1, and refused at any other count.
const RAISE: &str = r#"[{"op":"test","path":"/spec","value":{}},{"op":"add","path":"/spec/replicas","value":1}]"#;

/// The Deployments that have been seen above zero.
type Woken = HashMap<String, Wake>;

struct Wake {
    at: Instant,
    pod_ready: bool,
}

/// Follows the Deployments of one namespace.
pub struct Observer {
    http: Client,
    deployments: String,
    woken: watch::Receiver<Woken>,
    _watch: JoinSet<()>,
}

impl Observer {
    pub async fn start(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let http = client(cluster, &cluster.pki().client.client("bench", Some("system:masters")))?;
        let deployments = format!("{}/apis/apps/v1/namespaces/{namespace}/deployments", cluster.url());
        let list = || async { http.get(&deployments).timeout(LONG_TIMEOUT).send().await?.json::<Value>().await };
        let listed = list().await?;
        let mut version = listed["metadata"]["resourceVersion"].as_str().context("cannot list Deployments")?.to_owned();
        let request = http.get(&deployments).query(&[("watch", "true")]);
        let mut events = watch_from(&request, &version).await?;
        // The watch has taken the first connection. This opens the one that the writes will find warm.
        list().await?;

        let (sender, woken) = watch::channel(Woken::new());
        let mut watch = JoinSet::new();
        watch.spawn(async move {
            // The API server closes a watch that falls behind, as one may while thousands are created.
            let Err(error): Result<Infallible> = async {
                loop {
                    follow(events, &mut version, &sender).await?;
                    events = watch_from(&request, &version).await?;
                }
            }
            .await;
            eprintln!("The watch failed: {error:#}");
        });
        Ok(Self { http, deployments, woken, _watch: watch })
    }

    /// The least that any waker must do.
    pub async fn raise(&self, name: &str) -> Result<()> {
        let request = self.http.patch(format!("{}/{name}/scale", self.deployments)).timeout(LONG_TIMEOUT);
        let response = request.header(CONTENT_TYPE, "application/json-patch+json").body(RAISE).send().await?;
        // An unread body would close the connection.
        response.error_for_status()?.bytes().await?;
        Ok(())
    }

    /// The time from the start of `cause` until the watch shows replicas for all of these, or [`NEVER`].
    pub async fn time(&self, names: &[String], cause: impl Future<Output = Result<()>>) -> Result<Duration> {
        let mut woken = self.woken.clone();
        let start = Instant::now();
        timeout(LONG_TIMEOUT, cause).await.context("a message was not taken")??;
        let all_woken = woken.wait_for(|woken| names.iter().rev().all(|name| woken.contains_key(name)));
        let Ok(woken) = timeout(GIVE_UP, all_woken).await else { return Ok(NEVER) };
        let woken = woken.context("the watch ended")?;
        let times = names.iter().map(|name| woken[name].at);
        ensure!(times.clone().all(|at| at > start), "one of {names:?} woke before it had work");
        Ok(times.max().unwrap_or(start) - start)
    }

    pub async fn await_pod(&self, name: &str) -> Result<()> {
        let mut woken = self.woken.clone();
        let ready =
            timeout(LONG_TIMEOUT, woken.wait_for(|woken| woken.get(name).is_none_or(|wake| wake.pod_ready))).await;
        ready.with_context(|| format!("{name} got no ready pod"))?.context("the watch ended")?;
        Ok(())
    }
}

/// For any server with a certificate of the cluster's serving authority.
pub fn client(cluster: &Cluster, identity: &queuewake_lab::Identity) -> Result<Client> {
    let authority = Certificate::from_pem(cluster.pki().serving.certificate().as_bytes())?;
    let builder = Client::builder().no_proxy().tcp_nodelay(true).http1_only().tls_certs_only([authority]);
    Ok(builder.identity(Identity::from_pem(identity.pem().as_bytes())?).build()?)
}

async fn watch_from(request: &RequestBuilder, version: &str) -> Result<Response> {
    let request = request.try_clone().context("a watch has no body")?.query(&[("resourceVersion", version)]);
    Ok(timeout(LONG_TIMEOUT, request.send()).await??.error_for_status()?)
}

async fn follow(mut events: Response, version: &mut String, woken: &watch::Sender<Woken>) -> Result<()> {
    let mut unread = Vec::new();
    while let Some(chunk) = events.chunk().await? {
        let at = Instant::now();
        unread.extend_from_slice(&chunk);
        while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
            let event: Value = serde_json::from_slice(unread.drain(..=end).as_slice())?;
            let deployment = &event["object"];
            let name = deployment["metadata"]["name"].as_str().with_context(|| deployment.to_string())?;
            deployment["metadata"]["resourceVersion"].as_str().unwrap_or_default().clone_into(version);
            if deployment["spec"]["replicas"].as_u64() > Some(0) {
                woken.send_modify(|woken| {
                    let wake = woken.entry(name.to_owned()).or_insert(Wake { at, pod_ready: false });
                    wake.pod_ready |= deployment["status"]["readyReplicas"].as_u64() > Some(0);
                });
            }
        }
    }
    Ok(())
}
