//! Feeds the trackers: pods, answers to their questions, and the passing of time.

use std::sync::Arc;
use std::time::Duration;

use kube::Api;

use crate::api::{Key, Now, Pod};
use crate::k8s::{Change, PerNamespace, Retry, ScaleClient, Subject, look_up, watch};
use crate::scaling::timeline::PodEvent;
use crate::store::SharedStore;

/// Only time-outs and stuck causes wait for this. Steps are stamped as they arrive.
const TICK: Duration = Duration::from_millis(500);

const QUESTIONS_AT_ONCE: usize = 4;

/// It never returns.
pub async fn pods(store: SharedStore, scales: ScaleClient) {
    let questions = store.queues.questions.run(QUESTIONS_AT_ONCE, |hpa| answer(&store, &scales, hpa));
    tokio::join!(tick(&store, scales.client()), questions);
}

/// Pods are watched only in namespaces where an HPA or a JobWaker reads a signal.
async fn tick(store: &SharedStore, client: &kube::Client) {
    let mut watches = PerNamespace::default();
    loop {
        let namespaces = {
            let (mut world, now) = (store.lock(), Now::read());
            let namespaces = world.tick_wakes(now);
            world.tick_pods(&namespaces, now.mono);
            namespaces
        };
        watches.keep(namespaces, |namespace| {
            let (store, name) = (Arc::clone(store), namespace.to_owned());
            watch(Api::namespaced(client.clone(), namespace), move |change| saw(&store, &name, change))
        });
        tokio::time::sleep(TICK).await;
    }
}

fn saw(store: &SharedStore, namespace: &str, change: Change<Pod>) -> bool {
    let (mut world, now) = (store.lock(), Now::read());
    let (key, pod, sighting) = match change {
        Change::Applied(key, Ok(pod)) => (key, pod, PodEvent::Live),
        Change::Found(key, Ok(pod)) => (key, pod, PodEvent::Listed),
        Change::Deleted(key, Ok(pod)) => (key, pod, PodEvent::Deleted),
        Change::Listed(keys) => {
            world.listed_pods(namespace, &keys, now.mono);
            return false;
        }
        _ => return false,
    };
    world.saw_pod(&pod, sighting, now);
    world.keep_pod(&key, &pod, sighting, now);
    true
}

async fn answer(store: &SharedStore, scales: &ScaleClient, hpa: Key) -> Result<(), Retry> {
    let Some((asked, target, selector, question)) = store.lock().take_question(&hpa) else { return Ok(()) };
    let about = Subject { namespace: &hpa.namespace, target: &target, selector: selector.as_ref() };
    let finding = look_up(scales, about, question).await;
    store.lock().learn(&hpa, asked, finding, Now::read());
    Ok(())
}
