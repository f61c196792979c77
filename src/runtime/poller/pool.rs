//! Starts and stops poll loops as signals and brokers come and go.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use queuewake_core::{ErrorKind, Hint, Query, ReadError};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use super::client::Client;
use super::poll_loop::{Plan, Sink, poll};
use super::secrets::follow_secrets;
use crate::api::{Connection, Key, Now, Source};
use crate::store::{Outcome, SharedStore, Store};

/// Planning looks at every signal, so a burst of changes is planned in a few steps, not one each.
const REPLAN_GAP: Duration = Duration::from_millis(50);

const UNDECODABLE: &str = "cannot be decoded by this release: apply this release's CRDs, and the object again";

/// QueueBrokers share a loop, and so its connections, only when all of this is equal.
#[derive(Clone, PartialEq)]
struct Distinct {
    connection: Connection,
    poll_interval: Duration,
}

/// Keeps every signal read. It never returns.
pub async fn collect(store: SharedStore, client: kube::Client) {
    let mut tasks = JoinSet::new();
    let mut pollers: Vec<(Distinct, watch::Sender<Plan<Source>>)> = Vec::new();
    let mut followers: HashMap<(String, i64), AbortHandle> = HashMap::new();
    loop {
        tokio::select! {
            () = store.plan_changed.notified() => {}
            Some(ended) = tasks.join_next() => match ended.map_err(|error| error.try_into_panic()) {
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                _ => continue,
            },
        }
        let plans = {
            let mut world = store.lock();
            if !world.listed {
                continue;
            }
            let mut outdated = std::mem::take(&mut followers);
            for (key, broker) in &world.brokers {
                let Some(spec) = &broker.spec else { continue };
                let version = (broker.uid.clone(), broker.generation);
                let follower = outdated.remove(&version).unwrap_or_else(|| {
                    let (store, doubted) = (Arc::clone(&store), Arc::clone(&broker.settings_doubted));
                    tasks.spawn(follow_secrets(store, client.clone(), key.clone(), Arc::clone(spec), doubted))
                });
                followers.insert(version, follower);
            }
            outdated.values().for_each(AbortHandle::abort);
            plan(&mut world, Instant::now())
        };
        let mut running = std::mem::take(&mut pollers);
        for (distinct, plan) in plans {
            if let Some(index) = running.iter().position(|(known, _)| *known == distinct) {
                let poller = running.swap_remove(index);
                poller.1.send_replace(plan);
                pollers.push(poller);
            } else {
                let (sender, receiver) = watch::channel(plan);
                tasks.spawn(poll(Client::new(distinct.connection.clone()), receiver, Arc::clone(&store)));
                pollers.push((distinct, sender));
            }
        }
        drop(running);
        tokio::time::sleep(REPLAN_GAP).await;
    }
}

/// Groups the signals by distinct broker, and fails those that cannot be read at all.
fn plan(world: &mut Store, now: Instant) -> Vec<(Distinct, Plan<Source>)> {
    let mut by_broker: BTreeMap<Key, (Distinct, Plan<Source>)> = BTreeMap::new();
    let unusable = |message: String| ReadError::new(ErrorKind::Settings, message);
    for (key, signal) in &mut world.signals {
        let Some(subject) = &signal.subject else {
            signal.record(Err(unusable(format!("its spec {UNDECODABLE}"))), now, now);
            continue;
        };
        let (name, broker_key) = (&subject.broker, key.sibling(&subject.broker));
        let error = match world.brokers.get(&broker_key).map(|broker| (&broker.spec, &broker.connection)) {
            None => {
                unusable(format!("QueueBroker {name:?} is not in this namespace: create it, or correct spec.broker"))
            }
            Some((None, _)) => unusable(format!("QueueBroker {name:?} {UNDECODABLE}")),
            Some((_, None)) => continue,
            Some((_, Some(Err(error)))) => ReadError::new(error.kind, format!("QueueBroker {name:?}: {error}")),
            Some((Some(spec), Some(Ok(connection)))) => {
                let poll_interval = spec.poll_interval.0;
                let (_, plan) = by_broker.entry(broker_key).or_insert_with(|| {
                    let distinct = Distinct { connection: connection.clone(), poll_interval };
                    (distinct, Plan { interval: poll_interval, queries: Vec::new() })
                });
                // Poll often enough that no signal goes stale between two good reads.
                plan.interval = plan.interval.min(signal.rule.policy().max_sample_age / 2);
                let source = Arc::new(subject.source.clone());
                plan.queries.push(Query {
                    id: signal.source_id,
                    source,
                    look_ahead: subject.look_ahead,
                    urgency: signal.urgency.clone(),
                });
                continue;
            }
        };
        signal.record(Err(error), now, now);
    }
    let mut plans: Vec<(Distinct, Plan<Source>)> = Vec::new();
    for (distinct, plan) in by_broker.into_values() {
        match plans.iter_mut().find(|(known, _)| *known == distinct) {
            Some((_, shared)) => {
                shared.interval = shared.interval.min(plan.interval);
                shared.queries.extend(plan.queries);
            }
            None => plans.push((distinct, plan)),
        }
    }
    plans
}

impl Sink for SharedStore {
    fn outcomes(&self, outcomes: Vec<Outcome>) {
        let (mut world, now) = (self.lock(), Now::read());
        for outcome in outcomes {
            world.record(outcome, now);
        }
    }

    fn hint(&self, hint: Hint) -> bool {
        self.lock().saw_hint(hint, Instant::now())
    }
}
