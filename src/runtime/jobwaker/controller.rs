//! Reconciles each JobWaker when its spec, its signal, its Jobs or the time calls for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::api::batch::v1::Job;
use kube::Api;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::reconcile::Reconcile;
use super::requests::Requests;
use super::state::Wakers;
use crate::api::{JobWaker, Key, Now, Pod, ScaleTarget, WAKER_LABEL};
use crate::k8s::{
    Change, EventRecorder, LookupTarget, PerNamespace, Retry, ScaleClient, Scope, look_up, watch, watch_in,
    watch_labelled,
};
use crate::scaling::timeline::PodEvent;
use crate::store::SharedStore;

/// Only timers and a depth that grows wait for this. Work for a waker with no active Job does not.
const TICK: Duration = Duration::from_millis(250);

const NAMESPACES_AT_ONCE: usize = 4;

type SharedWakers = Arc<Mutex<Wakers>>;

/// It never returns.
pub async fn run(wakers: SharedWakers, store: SharedStore, scales: ScaleClient, scope: Scope) {
    let client = scales.client();
    let events = EventRecorder::new(client.clone());
    let work = store.lock().work_queues();
    let queue = wakers.lock().work_queue();
    tokio::join!(
        join_all(scope.parts().into_iter().map(|namespace| watch_wakers(&wakers, client, namespace))),
        tick(&wakers, client, &work.subscribed_reading),
        // One namespace's wakers go one at a time, so that two cannot both take the last of a quota.
        queue.run(NAMESPACES_AT_ONCE, |key| reconcile_namespace(&wakers, &scales, &events, key.namespace)),
    );
}

async fn watch_wakers(wakers: &SharedWakers, client: &kube::Client, namespace: Option<String>) {
    let is_here = |key: &Key| namespace.as_ref().is_none_or(|namespace| key.namespace == *namespace);
    watch_in(client, namespace.as_deref(), |change: Change<JobWaker>| {
        let mut wakers = wakers.lock();
        match change {
            Change::Applied(key, object) | Change::Found(key, object) => match object {
                Ok(waker) => wakers.apply(&key, Some(waker), Now::read()),
                Err(_) => tracing::warn!(waker = %key, "cannot decode a JobWaker; it resumes nothing"),
            },
            Change::Deleted(key, _) => wakers.apply(&key, None, Now::read()),
            Change::Listed(keys) => {
                let known: Vec<_> = wakers.statuses().map(|(key, _)| key.clone()).filter(is_here).collect();
                known.iter().filter(|key| !keys.contains(key)).for_each(|gone| wakers.apply(gone, None, Now::read()));
            }
            Change::Forbidden => {}
        }
        true
    })
    .await;
}

async fn tick(wakers: &SharedWakers, client: &kube::Client, new_reading: &Notify) {
    let mut watches = PerNamespace::default();
    loop {
        let namespaces = wakers.lock().tick(Now::read());
        watches.keep(namespaces, |namespace| watch_namespace(wakers.clone(), client.clone(), namespace.to_owned()));
        let _ = tokio::time::timeout(TICK, new_reading.notified()).await;
    }
}

async fn watch_namespace(wakers: SharedWakers, client: kube::Client, namespace: String) {
    tokio::join!(watch_jobs(&wakers, &client, &namespace), watch_pods(&wakers, &client, &namespace));
}

async fn watch_jobs(wakers: &SharedWakers, client: &kube::Client, namespace: &str) {
    // A Job that is given to another waker concerns its last one too.
    let mut waker_of = HashMap::<Key, String>::new();
    watch_labelled(Api::namespaced(client.clone(), namespace), WAKER_LABEL, |change: Change<Job>| {
        let concerned: Vec<_> = match change {
            Change::Applied(key, job) | Change::Found(key, job) => {
                let labels = job.map_or_else(|metadata| metadata.labels, |job| job.metadata.labels);
                let waker = labels.and_then(|mut labels| labels.remove(WAKER_LABEL)).unwrap_or_default();
                waker_of.insert(key, waker.clone()).into_iter().chain([waker]).collect()
            }
            Change::Deleted(key, _) => waker_of.remove(&key).into_iter().collect(),
            Change::Listed(keys) => waker_of.extract_if(|key, _| !keys.contains(key)).map(|(_, waker)| waker).collect(),
            Change::Forbidden => Vec::new(),
        };
        concerned.iter().for_each(|waker| wakers.lock().enqueue(&Key::new(namespace, waker), Instant::now()));
        true
    })
    .await;
}

/// Only to time wakes. A Job with a selector of its own has no label that its pods could be picked by.
async fn watch_pods(wakers: &SharedWakers, client: &kube::Client, namespace: &str) {
    watch(Api::namespaced(client.clone(), namespace), |change: Change<Pod>| {
        match change {
            Change::Applied(_, Ok(pod)) => wakers.lock().saw_pod(namespace, &pod, PodEvent::Live, Now::read()),
            Change::Found(_, Ok(pod)) => wakers.lock().saw_pod(namespace, &pod, PodEvent::Listed, Now::read()),
            Change::Deleted(_, Ok(pod)) => wakers.lock().saw_pod(namespace, &pod, PodEvent::Deleted, Now::read()),
            _ => {}
        }
        false
    })
    .await;
}

async fn reconcile_namespace(
    wakers: &SharedWakers,
    scales: &ScaleClient,
    events: &EventRecorder,
    namespace: String,
) -> Result<(), Retry> {
    let all_due = wakers.lock().take_due(&namespace, Instant::now());
    for mut due in all_due {
        run_lookups(wakers, scales, &due.key).await;
        let requests = Requests { client: scales.client(), namespace: &namespace };
        let outcome = match requests.waker(&due.key.name).await {
            Ok(Some(waker)) if waker.metadata.uid.as_ref() == Some(&due.uid) => {
                Reconcile { wakers, requests, events, key: &due.key, retries: &mut due.retries, waker }.run().await
            }
            Ok(_) => continue,
            Err(error) => Err(error),
        };
        let now = Instant::now();
        let next = due.retries.end(&due.key, outcome, now);
        wakers.lock().end_reconcile(due, next, now);
    }
    Ok(())
}

/// Looks up what its Jobs' wakes need to know.
async fn run_lookups(wakers: &SharedWakers, scales: &ScaleClient, key: &Key) {
    let lookups = wakers.lock().get_mut(key).map(|waker| waker.wakes.take_lookups()).unwrap_or_default();
    for (job, selector, lookup) in lookups {
        let target = ScaleTarget { api_version: "batch/v1".into(), kind: "Job".into(), name: job.clone() };
        let about =
            LookupTarget { namespace: &key.namespace, target: &target, selector: selector.as_ref(), pods: None };
        let result = look_up(scales, about, lookup).await;
        if let Some(waker) = wakers.lock().get_mut(key) {
            waker.wakes.learn(&job, result, Instant::now());
        }
    }
}
