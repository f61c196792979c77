//! The Kubernetes client, and the deadline on each call.

use std::time::Duration;

use anyhow::Context;
use kube::api::Patch;
use kube::client::{AuthError, RustlsTlsError};
use queuewake_core::Backoff;

use super::retry::with_retry_layer;
use crate::instruments::FailureLog;

/// Long enough for a loaded API server; after it the work is queued again, so nothing is lost.
pub(super) const DEADLINE: Duration = Duration::from_secs(10);

/// Room for the routine work queues together. It bounds what grows with the objects: lists, Secrets and canaries.
const ROUTINE_SLOTS: usize = 24;

/// More than wakes (16), the two kinds of review (16 each) and the Lease can take, so none waits for another.
const URGENT_SLOTS: usize = 56;

/// A failed call to the API server.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("the API server did not answer in time")]
    Deadline,
    #[error("the cluster serves no kind {0}")]
    UnknownKind(String),
    #[error("cannot reach the API server: {}", root_cause(.0))]
    Transport(kube::Error),
}

/// The innermost cause. Some are reworded, since kube's text would show a proxy's password or a plugin's credentials.
fn root_cause(error: &kube::Error) -> String {
    let mut last = String::new();
    for cause in std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()) {
        match (cause.downcast_ref(), cause.downcast_ref()) {
            (Some(kube::Error::ProxyProtocolUnsupported { .. }), _) => {
                return "the proxy's URL must start with http://, https:// or socks5://".into();
            }
            (
                Some(kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(rustls::Error::InvalidCertificate(_)))),
                _,
            ) => {
                return "the client certificate is not X.509 v3, as with MicroK8s: use a kubeconfig with a token, \
                        or one whose server is a `kubectl proxy`"
                    .into();
            }
            (_, Some(AuthError::AuthExecRun { out, .. })) => {
                return format!("the kubeconfig's credential plugin failed ({}): log in again", out.status);
            }
            (_, Some(AuthError::AuthExecParse(_) | AuthError::AuthExec(_) | AuthError::ParseTokenKey(_))) => {
                return "the kubeconfig's credential plugin printed no credential: log in again".into();
            }
            _ => last = cause.to_string(),
        }
    }
    last
}

impl Error {
    /// The HTTP status, where the server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    /// The server is there, and asks to be tried later.
    pub fn is_overload(&self) -> bool {
        matches!(self.code(), Some(429 | 503 | 504))
    }

    /// Whether startup should wait and try again. After an overload, a timeout counts as overload too.
    pub fn is_worth_waiting(&self, was_overloaded: bool) -> bool {
        self.is_overload() || (was_overloaded && matches!(self, Self::Deadline))
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Transport(other),
        }
    }
}

pub async fn within_deadline<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(DEADLINE, call).await.map_err(|_| Error::Deadline)??)
}

pub fn json_patch(operations: serde_json::Value) -> Patch<()> {
    Patch::Json(serde_json::from_value(operations).expect("patch operations are written out in the source"))
}

/// A client with connections and slots of its own, once the server has answered it.
pub async fn connect(config: &kube::Config) -> anyhow::Result<kube::Client> {
    let client = client(config, ROUTINE_SLOTS)?;
    within_deadline(client.apiserver_version()).await.with_context(|| unusable(config))?;
    Ok(client)
}

/// Two clients that share neither connections nor slots.
pub struct Clients {
    pub routine: kube::Client,
    /// For wakes, access reviews and the Lease.
    pub urgent: kube::Client,
}

/// Like [`connect`], but waits for as long as the server is overloaded.
pub async fn connect_clients(config: &kube::Config) -> anyhow::Result<Clients> {
    let routine = client(config, ROUTINE_SLOTS)?;
    let urgent = client(config, URGENT_SLOTS)?;
    retry_while_overloaded(|| urgent.apiserver_version()).await.with_context(|| unusable(config))?;
    Ok(Clients { routine, urgent })
}

/// For a call that the start depends on. An overloaded server is waited for: a restart would only add to its load.
pub async fn retry_while_overloaded<T, F: Future<Output = kube::Result<T>>>(call: impl Fn() -> F) -> Result<T, Error> {
    let failure_log = FailureLog::new("starting up");
    let mut backoff = Backoff::up_to(DEADLINE);
    let mut was_overloaded = false;
    loop {
        match within_deadline(call()).await {
            Err(error) if error.is_worth_waiting(was_overloaded) => {
                was_overloaded = true;
                failure_log.failed(format_args!("the API server is overloaded; waiting for it: {error}"));
                tokio::time::sleep(backoff.fail()).await;
            }
            Err(error) => return Err(error),
            Ok(answer) => {
                failure_log.worked();
                return Ok(answer);
            }
        }
    }
}

fn client(config: &kube::Config, slots: usize) -> anyhow::Result<kube::Client> {
    let mut config = config.clone();
    config.default_retry = false;
    let built = config.try_into().map_err(|error| anyhow::anyhow!(root_cause(&error)));
    Ok(with_retry_layer(built.context("cannot set up the Kubernetes client")?, slots))
}

fn unusable(config: &kube::Config) -> String {
    let server = config.cluster_url.authority().map_or("", |it| it.as_str().rsplit('@').next().unwrap_or_default());
    let route = config.proxy_url.as_ref().and_then(http::Uri::host).map(|host| format!(" through the proxy {host}"));
    let route = route.unwrap_or_default();
    format!("cannot use the cluster at {server}{route}; check --kubeconfig and the network")
}
