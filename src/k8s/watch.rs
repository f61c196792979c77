//! A watch that backs off, survives an undecodable object, and says what a new list no longer has.

use std::collections::HashSet;
use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use kube::core::{DeserializeGuard, NamespaceResourceScope, ObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use queuewake_core::Backoff;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::Error;
use super::retry::LONGEST_RETRY_AFTER;
use crate::api::Key;
use crate::instruments::FailureLog;

/// A page is held in memory whole, so this bounds the peak however many objects there are.
const PAGE: u32 = 200;

/// The server ends a watch after this many seconds, and it is resumed. Five more seconds of silence mean a dead connection.
const TIMEOUT_SECONDS: u32 = 55;

/// Changes go unseen for this long after an outage.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// Only time resets the backoff: a list that works says nothing about the watch after it.
const HEALTHY_AFTER: Duration = Duration::from_secs(120);

/// A kind that can be watched.
pub trait Watchable: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static {}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static> Watchable for K {}

/// An object, or the metadata of one that this release cannot decode.
pub type Decoded<K> = Result<K, Box<ObjectMeta>>;

/// What happened to the watched objects.
pub enum Change<K> {
    Applied(Key, Decoded<K>),
    /// Found by a list, so it may have been like this for long.
    Found(Key, Decoded<K>),
    Deleted(Key, Decoded<K>),
    /// A list has ended, with exactly these objects in it.
    Listed(HashSet<Key>),
    /// The account may not list or watch them. The watch goes on trying.
    Forbidden,
}

/// Lists and watches for ever. Only the objects that `apply` returns true for are named in [`Change::Listed`].
pub async fn watch<K: Watchable>(api: Api<DeserializeGuard<K>>, apply: impl FnMut(Change<K>) -> bool) {
    list_and_watch(api, watcher::Config::default(), apply).await;
}

/// The same in one namespace, or with `None` in all.
pub async fn watch_in<K: Watchable<Scope = NamespaceResourceScope>>(
    client: &kube::Client,
    namespace: Option<&str>,
    apply: impl FnMut(Change<K>) -> bool,
) {
    let api = namespace.map_or_else(|| Api::all(client.clone()), |it| Api::namespaced(client.clone(), it));
    watch(api, apply).await;
}

/// The same for the objects that a label selector matches.
pub async fn watch_labelled<K: Watchable>(
    api: Api<DeserializeGuard<K>>,
    labels: &str,
    apply: impl FnMut(Change<K>) -> bool,
) {
    list_and_watch(api, watcher::Config::default().labels(labels), apply).await;
}

/// The same for one object, which needs permission only for that name.
pub async fn watch_named<K: Watchable>(
    api: Api<DeserializeGuard<K>>,
    name: String,
    apply: impl FnMut(Change<K>) -> bool,
) {
    list_and_watch(api, watcher::Config::default().fields(&format!("metadata.name={name}")), apply).await;
}

async fn list_and_watch<K: Watchable>(
    api: Api<DeserializeGuard<K>>,
    config: watcher::Config,
    mut apply: impl FnMut(Change<K>) -> bool,
) {
    let failure_log = FailureLog::new(format!("watching {}", K::plural(&())));
    let start = || Box::pin(watcher::watcher(api.clone(), config.clone().page_size(PAGE).timeout(TIMEOUT_SECONDS)));
    let mut events = start();
    let mut backoff = Backoff::up_to(LONGEST_BACKOFF);
    let mut failed_at = Instant::now();
    let mut listed = HashSet::new();
    while let Some(event) = events.next().await {
        let change = match event {
            Ok(Event::Init) => {
                listed.clear();
                continue;
            }
            Ok(Event::InitApply(object)) => {
                let key = Key::of(&object);
                if apply(Change::Found(key.clone(), decoded(object))) {
                    listed.insert(key);
                }
                continue;
            }
            Ok(Event::InitDone) => Change::Listed(std::mem::take(&mut listed)),
            Ok(Event::Apply(object)) => Change::Applied(Key::of(&object), decoded(object)),
            Ok(Event::Delete(object)) => Change::Deleted(Key::of(&object), decoded(object)),
            Err(error) => {
                let error = cause(error);
                // The library would ask for ever for a version that has expired, or that a restored etcd never had.
                if matches!(error.code(), Some(410 | 504)) {
                    events = start();
                }
                if error.code() == Some(403) {
                    apply(Change::Forbidden);
                }
                if failed_at.elapsed() > HEALTHY_AFTER {
                    backoff.reset();
                }
                failed_at = Instant::now();
                if let Some(message) = describe(&error) {
                    failure_log.failed_with_code(error.code(), message);
                }
                tokio::time::sleep(backoff.fail().max(asked_wait(&error))).await;
                continue;
            }
        };
        failure_log.worked();
        apply(change);
    }
}

fn decoded<K>(object: DeserializeGuard<K>) -> Decoded<K> {
    object.0.map_err(|invalid| Box::new(invalid.metadata))
}

fn cause(error: watcher::Error) -> Error {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => Error::Refused(status),
        other => Error::Transport(kube::Error::Service(other.into())),
    }
}

/// A refusal inside a watch's stream has no header, so the retry layer does not see it.
fn asked_wait(error: &Error) -> Duration {
    let Error::Refused(status) = error else { return Duration::ZERO };
    let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
    Duration::from_secs(seconds.into()).min(LONGEST_RETRY_AFTER)
}

/// The cause and the fix, or `None` for a watch that has merely expired.
fn describe(error: &Error) -> Option<String> {
    match error.code() {
        Some(410) => None,
        Some(404) => Some("the resource is not installed: run `queuewake crds | kubectl apply -f -`".into()),
        _ => Some(error.to_string()),
    }
}
