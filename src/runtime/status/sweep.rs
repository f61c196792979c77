//! Finds the objects whose stored status is no longer true.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use tokio::time::{MissedTickBehavior, interval};

use super::broker::{self, Usage};
use super::signal::{self, Difference};
use super::write::Writer;
use crate::api::{Key, Now, State};
use crate::instruments::Health;
use crate::k8s::WorkQueue;
use crate::store::{SharedStore, Signal, Store, Stored};

/// States also change with time alone, so they are looked at on a timer. It bounds the writes of a flapping one.
const SWEEP: Duration = Duration::from_millis(500);

/// The numbers of one signal are written at most this often...
const NUMBERS_EVERY: Duration = Duration::from_secs(10);

/// ...and those of all signals together at most this many to a sweep, the longest unwritten first.
const NUMBERS_A_SWEEP: usize = 3;

/// Signals that are looked at in one hold of the lock. In an outage all need a look, and no request may wait for that.
const AT_A_TIME: usize = 8;

const WRITES_AT_ONCE: usize = 4;

/// Keeps every status true. It never returns.
pub async fn report(store: SharedStore, client: kube::Client, health: Arc<Health>) {
    let store = &store;
    let [signals, brokers] = ["signal_status", "broker_status"].map(WorkQueue::named);
    let writer = Writer::new(store, client);
    let sweeps = async {
        let mut ticks = interval(SWEEP);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            sweep(store, &signals, &brokers).await;
            health.beat();
        }
    };
    tokio::join!(
        sweeps,
        signals.run(WRITES_AT_ONCE, |key| writer.signal(key)),
        brokers.run(1, |key| writer.broker(key))
    );
}

async fn sweep(store: &SharedStore, signals: &WorkQueue, brokers: &WorkQueue) {
    let Some(keys) = may_differ(&mut store.lock(), Now::read()) else { return };
    let mut found = Found::default();
    for keys in keys.chunks(AT_A_TIME) {
        {
            let (mut world, now) = (store.lock(), Now::read());
            keys.iter().for_each(|key| look_at(&mut world, key, signals, &mut found, now));
            MutexGuard::unlock_fair(world);
        }
        tokio::task::yield_now().await;
    }
    found.numbers.sort();
    found.numbers.iter().take(NUMBERS_A_SWEEP).for_each(|(_, key)| signals.add(key));
    look_at_brokers(&mut store.lock(), found.brokers, brokers, Now::read());
}

#[derive(Default)]
struct Found {
    /// Signals of which only the numbers have changed, and when each was last written.
    numbers: Vec<(Option<Instant>, Key)>,
    /// Those of the signals that have changed.
    brokers: BTreeSet<Key>,
}

/// `None` for a follower, which only logs.
fn may_differ(world: &mut Store, now: Now) -> Option<Vec<Key>> {
    let tried = world.signals.iter_mut().filter(|(_, signal)| signal.rule.was_tried());
    if !world.role.may_write(now.mono) {
        for (key, signal) in tried {
            log_change(key, signal, now.mono);
        }
        return None;
    }
    let unsettled = tried.filter(|(_, signal)| {
        let Stored { status, unsettled, .. } = &signal.stored;
        *unsettled || status.state != Some(signal.rule.state(now.mono))
    });
    Some(unsettled.map(|(key, _)| key.clone()).collect())
}

fn look_at(world: &mut Store, key: &Key, signals: &WorkQueue, found: &mut Found, now: Now) {
    let tried = world.signals.get(key).filter(|signal| signal.rule.was_tried());
    let Some(status) = tried.map(|signal| signal::render(world, key, signal, now)) else { return };
    let Some(signal) = world.signals.get_mut(key) else { return };
    if log_change(key, signal, now.mono) || signal.stored.status.observed_generation != Some(signal.generation) {
        found.brokers.extend(signal.subject.as_ref().map(|subject| key.sibling(&subject.broker)));
    }
    match signal::difference(&signal.stored.status, &status) {
        Difference::State => signals.add(key),
        Difference::Numbers if signal.stored.written_at.is_none_or(|at| at + NUMBERS_EVERY <= now.mono) => {
            found.numbers.push((signal.stored.written_at, key.clone()));
        }
        Difference::Numbers => {}
        // A hold or a floor ends with time alone, so those are looked at again.
        Difference::None => signal.stored.unsettled = status.reason.is_some() || status.linger_until.is_some(),
    }
}

fn look_at_brokers(world: &mut Store, mut touched: BTreeSet<Key>, brokers: &WorkQueue, now: Now) {
    for (key, broker) in &mut world.brokers {
        if std::mem::take(&mut broker.stored.unsettled) {
            touched.insert(key.clone());
        }
    }
    for (key, broker) in touched.iter().filter_map(|key| world.brokers.get_key_value(key)) {
        if broker::render(broker, &Usage::of(world, key), now).is_some_and(|status| status != broker.stored.status) {
            brokers.add(key);
        }
    }
}

/// Logs a new state here rather than with its write, so that the log goes on while the API server is down.
fn log_change(key: &Key, signal: &mut Signal, now: Instant) -> bool {
    let (state, reason) = (signal.rule.state(now), signal::reason(signal, now));
    if signal.logged.replace((state, reason)) == Some((state, reason)) {
        return false;
    }
    match state {
        State::Stale => tracing::warn!(signal = %key, reason, cause = signal.rule.stale_cause(), "signal is stale"),
        State::Recovering => tracing::info!(signal = %key, "signal is recovering; scale-down waits"),
        State::Fresh => tracing::info!(signal = %key, "signal is fresh"),
    }
    true
}
