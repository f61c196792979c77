//! Gives each JobWaker a turn when its reading, its Jobs or the time calls for one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use kube::Api;

use super::calls::Calls;
use super::turn::Turn;
use crate::api::{Key, Now, ScaleTarget, WAKER_LABEL};
use crate::k8s::{Change, EventRecorder, PerNamespace, Retry, ScaleClient, Subject, look_up, watch_labelled};
use crate::store::SharedStore;

/// Only timers and a depth that grows wait for this. Work for a waker with no active Job does not.
const TICK: Duration = Duration::from_millis(250);

const NAMESPACES_AT_ONCE: usize = 4;

/// It never returns.
pub async fn run(store: SharedStore, scales: ScaleClient) {
    let events = EventRecorder::new(scales.client().clone());
    // One namespace's wakers go one at a time, so that two cannot both take the last of a quota.
    let turns = store.queues.jobs.run(NAMESPACES_AT_ONCE, |key| give_turns(&store, &scales, &events, key.namespace));
    tokio::join!(tick(&store, scales.client()), turns);
}

async fn tick(store: &SharedStore, client: &kube::Client) {
    let mut watches = PerNamespace::default();
    loop {
        let namespaces = store.lock().tick_wakers(Now::read());
        watches.keep(namespaces, |namespace| watch_jobs(Arc::clone(store), client.clone(), namespace.to_owned()));
        tokio::time::sleep(TICK).await;
    }
}

async fn watch_jobs(store: SharedStore, client: kube::Client, namespace: String) {
    // A Job that is given to another waker concerns its last one too.
    let mut wakers = HashMap::<Key, String>::new();
    watch_labelled(Api::namespaced(client, &namespace), WAKER_LABEL, |change: Change<Job>| {
        let concerned: Vec<_> = match change {
            Change::Applied(key, job) | Change::Found(key, job) => {
                let labels = job.map_or_else(|metadata| metadata.labels, |job| job.metadata.labels);
                let waker = labels.and_then(|mut labels| labels.remove(WAKER_LABEL)).unwrap_or_default();
                wakers.insert(key, waker.clone()).into_iter().chain([waker]).collect()
            }
            Change::Deleted(key, _) => wakers.remove(&key).into_iter().collect(),
            Change::Listed(keys) => wakers.extract_if(|key, _| !keys.contains(key)).map(|(_, waker)| waker).collect(),
        };
        concerned.iter().for_each(|waker| store.lock().call_waker(&Key::new(&namespace, waker)));
        true
    })
    .await;
}

async fn give_turns(
    store: &SharedStore,
    scales: &ScaleClient,
    events: &EventRecorder,
    namespace: String,
) -> Result<(), Retry> {
    let due = store.lock().take_due_wakers(&namespace);
    for (key, uid, mut memory) in due {
        ask(store, scales, &key).await;
        let calls = Calls { client: scales.client(), namespace: &namespace };
        let next = match calls.waker(&key.name).await {
            Ok(Some(waker)) if waker.metadata.uid.as_ref() == Some(&uid) => {
                Turn { store, calls, events, key: &key, memory: &mut memory, waker }.take().await
            }
            Ok(_) => continue,
            Err(error) => Err(error),
        };
        let next = memory.end_turn(&key, next);
        store.lock().end_turn(&key, &uid, memory, next);
    }
    Ok(())
}

/// Answers the questions of its Jobs' timelines.
async fn ask(store: &SharedStore, scales: &ScaleClient, key: &Key) {
    let questions = store.lock().wakers.get_mut(key).map(|waker| waker.wakes.take_questions()).unwrap_or_default();
    for (job, selector, question) in questions {
        let target = ScaleTarget { api_version: "batch/v1".into(), kind: "Job".into(), name: job.clone() };
        let about = Subject { namespace: &key.namespace, target: &target, selector: selector.as_ref() };
        let finding = look_up(scales, about, question).await;
        if let Some(waker) = store.lock().wakers.get_mut(key) {
            waker.wakes.learn(&job, finding, Instant::now());
        }
    }
}
