//! Finds the objects whose stored status is no longer true.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use tokio::time::sleep;

use super::broker::{self, Usage};
use super::difference::{Difference, difference};
use super::signal;
use super::write::Writer;
use crate::api::{Key, Now, State};
use crate::instruments::Health;
use crate::k8s::WorkQueue;
use crate::store::{SharedStore, Signal, Store};

/// States also change with time alone, so they are looked at on a timer. It bounds the writes of a flapping one.
const SWEEP: Duration = Duration::from_millis(500);

/// The numbers of one signal are written at most this often...
const NUMBERS_EVERY: Duration = Duration::from_secs(10);

/// ...and those of all signals together at most this many to a sweep, the longest unwritten first.
const NUMBERS_A_SWEEP: usize = 3;

/// The same for changes of health. In an overload, a write for each would add to the load that caused them.
const HEALTH_A_SWEEP: usize = 10;

/// After a sweep, the next waits this many times as long as that held the lock, up to the longest wait.
const REST_FACTOR: u32 = 30;
const LONGEST_REST: Duration = Duration::from_secs(5);

/// Signals that are looked at in one hold of the lock. In an outage all need a look, and no request may wait for that.
const AT_A_TIME: usize = 8;

/// A longer hold than this was spent waiting for a core.
const LONGEST_HOLD: Duration = Duration::from_millis(2);

const WRITES_AT_ONCE: usize = 4;

/// Keeps every status true. It never returns.
pub async fn run(store: SharedStore, client: kube::Client, health: Arc<Health>) {
    let signal_writes = WorkQueue::named("signal_status");
    let broker_writes = WorkQueue::named("broker_status");
    let writer = Writer::new(&store, client);
    let mut sweeper = Sweeper { signal_writes: &signal_writes, broker_writes: &broker_writes, logged: HashMap::new() };
    let sweeps = async {
        let mut rest = SWEEP;
        loop {
            let took = sweeper.sweep(&store, rest.div_duration_f64(SWEEP) as usize).await;
            health.beat();
            rest = (took * REST_FACTOR).clamp(SWEEP, LONGEST_REST);
            sleep(rest).await;
        }
    };
    tokio::join!(
        sweeps,
        signal_writes.run(WRITES_AT_ONCE, |key| writer.signal(key)),
        broker_writes.run(1, |key| writer.broker(key))
    );
}

struct Sweeper<'a> {
    signal_writes: &'a WorkQueue,
    broker_writes: &'a WorkQueue,
    /// The reason of each signal's state, as last logged.
    logged: HashMap<Key, &'static str>,
}

/// What one sweep leaves for its end.
#[derive(Default)]
struct Pending {
    /// Signals of which only the numbers have changed, and when each was last written.
    numbers: Vec<(Option<Instant>, Key)>,
    /// The same for those whose health has changed.
    health: Vec<(Option<Instant>, Key)>,
    /// The brokers of the signals that have changed.
    brokers: BTreeSet<Key>,
}

impl Sweeper<'_> {
    /// `periods` is how many sweeps it stands for. Returns the time that the signals took.
    async fn sweep(&mut self, shared: &SharedStore, periods: usize) -> Duration {
        let mut took = Duration::ZERO;
        let Some(dirty) = self.dirty_signals(&shared.lock(), Instant::now()) else { return took };
        let mut pending = Pending::default();
        for keys in dirty.chunks(AT_A_TIME) {
            {
                let mut store = shared.lock();
                let began = Instant::now();
                keys.iter().for_each(|key| self.check_signal(&mut store, key, &mut pending, Now::read()));
                took += began.elapsed().min(LONGEST_HOLD);
                MutexGuard::unlock_fair(store);
            }
            tokio::task::yield_now().await;
        }
        for (mut keys, most) in [(pending.health, HEALTH_A_SWEEP * periods), (pending.numbers, NUMBERS_A_SWEEP)] {
            keys.sort();
            keys.iter().take(most).for_each(|(_, key)| self.signal_writes.add(key));
        }
        self.check_brokers(&mut shared.lock(), pending.brokers, Now::read());
        took
    }

    /// `None` for a replica that may not write, which only logs.
    fn dirty_signals(&mut self, store: &Store, now: Instant) -> Option<Vec<Key>> {
        if self.logged.len() > store.signals().len() {
            self.logged.retain(|key, _| store.signals().contains_key(key));
        }
        if store.role().may_write(now) {
            return Some(store.dirty_signals(now));
        }
        for (key, signal) in store.signals().iter().filter(|(_, signal)| signal.rule.was_tried()) {
            self.log_change(key, signal, now);
        }
        None
    }

    fn check_signal(&mut self, store: &mut Store, key: &Key, pending: &mut Pending, now: Now) {
        let Some(signal) = store.signals().get(key).filter(|signal| signal.rule.was_tried()) else { return };
        let has_new_state = self.log_change(key, signal, now.mono);
        if has_new_state || signal.stored.status.observed_generation != Some(signal.generation) {
            pending.brokers.extend(signal.broker_name().map(|name| key.sibling(name)));
        }
        let status = signal::render(store, key, signal, now);
        match difference(&signal.stored.status, &status) {
            Difference::State => self.signal_writes.add(key),
            Difference::Health => pending.health.push((signal.stored.written_at, key.clone())),
            Difference::Numbers => {
                if signal.stored.written_at.is_none_or(|at| at + NUMBERS_EVERY <= now.mono) {
                    pending.numbers.push((signal.stored.written_at, key.clone()));
                }
            }
            Difference::None => {
                // A hold or a floor ends with time alone, so those stay dirty.
                if status.reason.is_none() && status.linger_until.is_none() {
                    store.mark_signal_clean(key);
                }
            }
        }
    }

    fn check_brokers(&self, store: &mut Store, mut keys: BTreeSet<Key>, now: Now) {
        keys.extend(store.take_dirty_brokers());
        for (key, broker) in keys.iter().filter_map(|key| store.brokers().get_key_value(key)) {
            if broker::render(broker, &Usage::of(store, key), now).is_some_and(|status| status != broker.stored.status)
            {
                self.broker_writes.add(key);
            }
        }
    }

    /// Logs a new state here rather than with its write, so that the log goes on while the API server is down.
    fn log_change(&mut self, key: &Key, signal: &Signal, now: Instant) -> bool {
        let reason = signal::reason(signal, now);
        if self.logged.get(key) == Some(&reason) {
            return false;
        }
        self.logged.insert(key.clone(), reason);
        match signal.rule.state(now) {
            State::Stale => tracing::warn!(signal = %key, reason, cause = signal.rule.stale_cause(), "signal is stale"),
            State::Recovering => tracing::info!(signal = %key, "signal is recovering; scale-down waits"),
            State::Fresh => tracing::info!(signal = %key, "signal is fresh"),
        }
        true
    }
}
