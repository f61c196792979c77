//! Feeds the trackers: pods, answers to their questions, and the passing of time.

use std::sync::Arc;
use std::time::Duration;

use kube::Api;

use crate::clock::Now;
use crate::cluster::{Change, PerNamespace, Retry, watch};
use crate::resources::Key;
use crate::store::Store;
use crate::timeline::{Pod, Sighting, Subject, inquire};
use crate::workloads::{Host, Scales};

/// Only time-outs and stuck causes wait for this. Steps are stamped as they arrive.
const TICK: Duration = Duration::from_millis(500);

const QUESTIONS_AT_ONCE: usize = 4;

/// It never returns.
pub async fn pods(store: Arc<Store>, scales: Scales) {
    let questions = store.queues.questions.run(QUESTIONS_AT_ONCE, |hpa| answer(&store, &scales, hpa));
    tokio::join!(tick(&store, scales.client()), questions);
}

/// Pods are watched only in namespaces where an HPA or a JobWaker reads a signal.
async fn tick(store: &Arc<Store>, client: &kube::Client) {
    let mut watches = PerNamespace::default();
    let mut host_watches = PerNamespace::default();
    loop {
        let namespaces = store.lock().tick_wakes(Now::read());
        watches.keep(namespaces, |namespace| {
            let store = Arc::clone(store);
            watch(Api::namespaced(client.clone(), namespace), move |change| saw(&store, change))
        });
        // A watch of their own, since it must begin with a list whenever a namespace comes to need it.
        let namespaces = store.lock().namespaces_with_heartbeats();
        host_watches.keep(namespaces, |namespace| {
            let (store, name) = (Arc::clone(store), namespace.to_owned());
            watch(Api::namespaced(client.clone(), namespace), move |change| saw_host(&store, &name, change))
        });
        tokio::time::sleep(TICK).await;
    }
}

/// Keeps no pod, not even its name, so that memory does not grow with the namespace.
fn saw(store: &Store, change: Change<Pod>) -> bool {
    let (pod, sighting) = match change {
        Change::Applied(_, Ok(pod)) => (pod, Sighting::Live),
        Change::Found(_, Ok(pod)) => (pod, Sighting::Listed),
        Change::Deleted(_, Ok(pod)) => (pod, Sighting::Deleted),
        _ => return false,
    };
    store.lock().saw_pod(&pod, sighting, Now::read());
    false
}

fn saw_host(store: &Store, namespace: &str, change: Change<Pod>) -> bool {
    let (mut world, now) = (store.lock(), Now::read().mono);
    let Some(hosts) = world.hosts.get_mut(namespace) else { return false };
    match change {
        Change::Applied(key, Ok(pod)) | Change::Found(key, Ok(pod)) => {
            let host = Host {
                hostname: pod.hostname(),
                may_work: pod.has_run() && !pod.is_leaving(),
                grace_period: pod.grace_period(),
                runs_beat: pod.runs_celery_beat(),
                labels: pod.metadata.labels.unwrap_or_default(),
            };
            hosts.insert(key.name, host);
        }
        Change::Applied(..) | Change::Found(..) => {}
        Change::Deleted(key, _) => hosts.remove(|pod| pod == key.name, now),
        Change::Listed(keys) => {
            hosts.remove(|pod| !keys.contains(&Key::new(namespace, pod)), now);
            hosts.is_listed = true;
        }
    }
    true
}

async fn answer(store: &Store, scales: &Scales, hpa: Key) -> Result<(), Retry> {
    let Some((asked, target, selector, question)) = store.lock().take_question(&hpa) else { return Ok(()) };
    let about = Subject { namespace: &hpa.namespace, target: &target, selector: selector.as_ref() };
    let finding = inquire(scales, about, question).await;
    store.lock().learn(&hpa, asked, finding, Now::read());
    Ok(())
}
