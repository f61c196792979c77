//! Each change marks what it outdates, and asks for the work that it calls for, with no help from its caller.

use std::time::Duration;

use futures::FutureExt;
use queuewake_core::{Count, ErrorKind, QueueSample, ReadError};

use super::*;
use crate::api::{QueueBrokerSpec, QueueSignalSpec, WhenStale};
use crate::k8s::{Raise, WorkQueue};
use crate::runtime::status::render_signal;
use crate::store::Subscription;

fn metadata(generation: i64) -> ObjectMeta {
    ObjectMeta { uid: Some("uid".into()), generation: Some(generation), ..ObjectMeta::default() }
}

fn broker_key() -> Key {
    key().sibling("redis")
}

fn signal_spec(queue: &str) -> QueueSignalSpec {
    from_value(json!({"broker": "redis", "source": {"redisList": {"keys": [queue]}}})).unwrap()
}

fn apply_broker(store: &mut Store, url: &str, generation: i64) {
    let spec: QueueBrokerSpec = from_value(json!({"redis": {"url": url}})).unwrap();
    let connection = spec.connection(&Default::default());
    store.apply_broker(&broker_key(), &metadata(generation), Some(spec), Default::default(), at(0).mono);
    let spec = store.brokers[&broker_key()].spec.clone().unwrap();
    assert!(store.set_connection(&broker_key(), &spec, connection, at(0).mono));
}

fn read(store: &mut Store, ready: u64, second: u64) {
    let queue = QueueSample { ready, in_flight: Count::ZERO, ..QueueSample::default() };
    let result = Ok(Sample { queues: vec![queue], ..Sample::default() });
    store.record(
        ReadOutcome {
            id: store.signals[&key()].source_id,
            asked: at(second).mono,
            interval: Default::default(),
            result,
        },
        at(second),
    );
}

/// A leader with one workload, which has read an empty queue and has nothing left to do.
fn settled(replicas: u32) -> Store {
    let mut store = replica(leader(), json!({}), replicas);
    store.set_hpa_wakes_any_zero(true, at(0));
    apply_broker(&mut store, "redis://one", 1);
    store.apply_signal(&key(), &metadata(2), Some(&signal_spec("orders")), Default::default(), at(0));
    read_scale(&mut store, replicas);
    read(&mut store, 0, 1);
    let status = render_signal(&store, &key(), &store.signals[&key()], at(1));
    store.wrote_signal_status(&key(), "uid", &metadata(2), status, at(1).mono);
    store.mark_signal_clean(&key());
    store.take_dirty_brokers();
    must_replan(&store);
    store
}

fn must_replan(store: &Store) -> bool {
    store.work.replan.notified().now_or_never().is_some()
}

/// The keys that a worker of the queue would be given.
fn drain(queue: &WorkQueue) -> Vec<Key> {
    let keys = parking_lot::Mutex::new(Vec::new());
    let work = |key| {
        keys.lock().push(key);
        std::future::ready(Ok(()))
    };
    queue.run(8, work).now_or_never();
    keys.into_inner()
}

#[test]
fn each_change_marks_what_it_outdates_and_plans_again_only_if_the_reads_change() {
    type Change = fn(&mut Store);
    let edit_signal: Change =
        |store| store.apply_signal(&key(), &metadata(3), Some(&signal_spec("other")), Default::default(), at(2));
    let subscribe: Change = |store| store.subscribe(&key(), Some(Subscription { is_urgent: true }), at(2));
    // The signal is dirty, the broker is dirty, and the poller must plan again.
    let rows: [(&str, Change, [bool; 3]); 9] = [
        ("the same reading", |store| read(store, 0, 2), [false, false, false]),
        ("another reading", |store| read(store, 5, 2), [true, false, false]),
        ("a replica count", |store| read_scale(store, 3), [true, false, false]),
        ("a deleted HPA", |store| store.apply_hpa(&key(), None, at(2)), [true, false, false]),
        ("a subscriber", subscribe, [true, false, false]),
        ("another queue", edit_signal, [true, true, true]),
        ("another server", |store| apply_broker(store, "redis://two", 2), [true, true, true]),
        ("a deleted broker", |store| store.remove_broker(&broker_key(), at(2).mono), [true, false, true]),
        ("a deleted signal", |store| store.remove_signal(&key(), at(2)), [false, true, true]),
    ];
    for (name, change, expected) in rows {
        let mut store = settled(1);
        change(&mut store);
        let is_signal_dirty = store.signals.get(&key()).is_some_and(|signal| signal.stored.is_dirty);
        assert_eq!([is_signal_dirty, !store.take_dirty_brokers().is_empty(), must_replan(&store)], expected, "{name}");
    }
}

#[test]
fn a_signal_that_goes_stale_with_time_alone_is_dirty() {
    let store = settled(1);
    assert_eq!([2, 100].map(|second| store.dirty_signals(at(second).mono)), [vec![], vec![key()]]);
}

#[test]
fn a_read_of_the_old_queue_is_dropped() {
    let mut store = settled(1);
    let id = store.signals[&key()].source_id;
    store.apply_signal(&key(), &metadata(3), Some(&signal_spec("other")), Default::default(), at(2));
    store.record(
        ReadOutcome { id, asked: at(2).mono, interval: Default::default(), result: Ok(Sample::default()) },
        at(2),
    );
    assert!(!store.signals[&key()].rule.was_tried());
}

#[test]
fn a_signal_whose_broker_is_gone_is_not_polled_and_says_why() {
    let mut store = settled(1);
    let targets = store.plan_polls(at(2).mono);
    assert!(matches!(&targets[..], [it] if it.queries.len() == 1 && it.max_sample_age == Duration::from_secs(60)));
    store.remove_broker(&broker_key(), at(2).mono);
    assert!(store.plan_polls(at(2).mono).is_empty());
    assert!(store.signals[&key()].rule.stale_cause().contains("is not in this namespace"));
}

#[test]
fn the_last_settings_are_kept_while_the_api_server_is_away_but_not_once_a_secret_is_wrong() {
    for (kind, polled) in [(ErrorKind::Unavailable, 1), (ErrorKind::Secret, 0)] {
        let mut store = settled(1);
        let spec = store.brokers[&broker_key()].spec.clone().unwrap();
        store.set_connection(&broker_key(), &spec, Err(ReadError::new(kind, "no Secret")), at(2).mono);
        assert_eq!(store.plan_polls(at(2).mono).len(), polled, "{kind:?}");
    }
}

#[tokio::test]
async fn work_at_zero_queues_one_wake_which_is_timed_and_kept() {
    let mut store = settled(0);
    assert_eq!(drain(&store.work.wakes), []);
    read(&mut store, 1, 2);
    assert_eq!(drain(&store.work.wakes), [key()]);

    let (target, _) = store.begin_direct_wake(&key(), at(2)).unwrap();
    store.end_direct_wake(&key(), &target, Ok(Raise::Raised(Scale { replicas: 1, selector: None })), at(3));
    assert_eq!(store.signals[&key()].wakes[0].wake_latency_seconds, Some(1.0));
    assert_eq!(store.begin_direct_wake(&key(), at(3)), None);
}

#[test]
fn the_status_says_until_when_a_replica_is_kept() {
    let mut store = settled(1);
    read(&mut store, 1, 2);
    read(&mut store, 0, 3);
    let reason = render_signal(&store, &key(), &store.signals[&key()], at(3)).reason.unwrap();
    assert_eq!(
        reason,
        "keeping one replica until 2027-01-15 08:17:12 UTC: the queue had work or traffic within its linger of 30s"
    );
}

#[test]
fn a_floor_that_begins_with_time_alone_wakes_a_sleeper_that_its_hpa_has_forgotten() {
    let mut store = replica(leader(), json!({"sleepers": ["deployment/orders"]}), 0);
    let spec = QueueSignalSpec { when_stale: WhenStale::KeepOne, ..signal_spec("orders") };
    store.apply_signal(&key(), &metadata(2), Some(&spec), Default::default(), at(0));
    read_scale(&mut store, 0);
    let woken_at = [60, 61].map(|second| {
        store.tick(at(second));
        drain(&store.work.wakes)
    });
    assert_eq!(woken_at, [vec![], vec![key()]]);
}
