//! The store, driven directly: each change is given its time. Here, what a replica serves for work that it did not see.

mod changes;
mod direct_sleep;
mod sleepers;

use std::time::Duration;

use kube::api::ObjectMeta;
use queuewake_core::Sample;
use serde_json::{Value, from_value, json};

use super::{ReadOutcome, ScaleRead, Store};
use crate::api::{Exit, Key, Metric, Now, Scale};
use crate::k8s::Role;
use crate::scaling::timeline::PodEvent;
use crate::scaling::workload::{Hpa, Route};

fn at(seconds: u64) -> Now {
    Now::at(Duration::from_secs(1000 + seconds))
}

fn leader() -> Role {
    Role::Leader { since: at(0).mono, writes_until: at(1000).mono }
}

fn key() -> Key {
    Key::new("shop", "orders")
}

/// A replica that has found a signal with this status, and an HPA whose last sync left so many replicas.
fn replica(role: Role, status: Value, replicas: u32) -> Store {
    let mut store = Store { role, ..Store::default() };
    store.set_synced();
    watch_status(&mut store, status, 0);
    let hpa = json!({
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "orders"},
            "minReplicas": 0,
            "maxReplicas": 10,
            "metrics": [{"type": "Object", "object": {
                "describedObject": {
                    "apiVersion": <crate::api::QueueSignal as kube::Resource>::api_version(&()),
                    "kind": "QueueSignal",
                    "name": "orders",
                },
                "metric": {"name": "queue_depth"},
                "target": {"type": "AverageValue", "averageValue": "1"},
            }}],
        },
        "status": {
            "currentReplicas": replicas,
            "desiredReplicas": replicas,
            "conditions": [
                {"type": "AbleToScale", "status": "True", "reason": "ReadyForNewScale"},
                {"type": "ScalingActive", "status": "True", "reason": "ValidMetricFound"},
            ],
        },
    });
    store.apply_hpa(&key(), Some(Hpa::of(&from_value(hpa).unwrap())), at(0));
    assert_eq!(store.workloads.get(&key()).unwrap().replicas, Some(replicas));
    store
}

fn watch_status(store: &mut Store, mut status: Value, seconds: u64) {
    let metadata = ObjectMeta { uid: Some("uid".into()), generation: Some(1), ..ObjectMeta::default() };
    let spec = from_value(json!({"broker": "redis", "source": {}, "linger": "30s", "maxSampleAge": "1h"})).unwrap();
    status["observedGeneration"] = 1.into();
    store.apply_signal(&key(), &metadata, Some(&spec), from_value(status).unwrap(), at(seconds));
}

fn read_scale(store: &mut Store, replicas: u32) {
    let start = store.begin_scale_read(&key(), at(1).mono).unwrap();
    store.end_scale_read(&key(), &start, ScaleRead::Found(Scale { replicas, selector: None }), at(1));
}

/// The depth that it serves after reading an empty queue itself.
fn served(store: &mut Store, seconds: u64) -> u64 {
    let now = at(seconds);
    store.signals.get_mut(&key()).unwrap().rule.read(
        &crate::scaling::rule::tests::reading(0),
        None,
        now.mono,
        now.mono,
    );
    store.answer("shop", Metric::Depth, &Route::Object("orders".into()), now).unwrap()[0].value.whole()
}

#[test]
fn no_replica_undoes_the_others_wake_whether_or_not_it_read_the_scale_at_zero() {
    for role in [leader(), Role::Follower, Role::Candidate] {
        for read_at_zero in [true, false] {
            let mut store = replica(role, json!({}), 0);
            if read_at_zero {
                read_scale(&mut store, 0);
            }
            assert_eq!(served(&mut store, 0), 0);
            read_scale(&mut store, 1);
            assert_eq!(served(&mut store, 2), 1, "{role:?}, {read_at_zero}");
        }
    }
}

#[test]
fn a_follower_lingers_as_long_as_the_leader_which_does_not_feed_on_its_own_status() {
    for (role, lingering) in [(Role::Follower, 1), (leader(), 0)] {
        let mut store = replica(role, json!({}), 1);
        watch_status(&mut store, json!({"depth": 0, "lingerUntil": at(40).wall}), 10);
        watch_status(&mut store, json!({"depth": 0, "lingerUntil": at(20).wall}), 11);
        assert_eq!([39, 40].map(|seconds| served(&mut store, seconds)), [lingering, 0], "{role:?}");
    }
}

#[test]
fn the_peak_after_a_hold_is_served_to_its_end_by_a_new_replica_and_by_a_follower() {
    let held =
        json!({"type": "Held", "status": "False", "reason": "Fresh", "message": "", "lastTransitionTime": at(0).wall});
    let status = json!({"depth": 0, "servedDepth": 5, "conditions": [held]});
    let mut follower = replica(Role::Follower, json!({}), 5);
    watch_status(&mut follower, status.clone(), 10);
    for mut store in [replica(leader(), status, 5), follower] {
        assert_eq!([29, 30].map(|seconds| served(&mut store, seconds)), [5, 0]);
    }
}

#[test]
fn a_kill_counts_though_the_final_deletion_comes_later() {
    let mut store = replica(leader(), json!({}), 1);
    let scale = Scale { replicas: 0, selector: "app=orders".parse().ok() };
    let start = store.begin_scale_read(&key(), at(1).mono).unwrap();
    store.end_scale_read(&key(), &start, ScaleRead::Found(scale), at(1));
    store.tick(at(1));
    let killed = json!({"terminated": {"exitCode": 137, "finishedAt": at(40).wall}});
    for (sighting, deleted_at, grace, state) in
        [(PodEvent::Live, 40, 30, json!({"running": {}})), (PodEvent::Deleted, 42, 0, killed)]
    {
        let metadata = json!({"namespace": "shop", "name": "orders", "labels": {"app": "orders"},
            "deletionTimestamp": at(deleted_at).wall, "deletionGracePeriodSeconds": grace});
        let pod = json!({"metadata": metadata, "status": {"containerStatuses": [{"name": "worker", "state": state}]}});
        let (pod, now) = (from_value(pod).unwrap(), at(deleted_at - grace));
        store.saw_pod(&key(), &pod, sighting, now);
    }
    let stops = &store.wake_logs[&key()].recent_stops;
    assert!(matches!(&stops[..], [stop] if stop.exit == Exit::Killed && stop.told_at <= at(11).mono), "{stops:?}");
}

#[test]
fn a_replica_that_thaws_serves_no_old_zero_and_makes_up_for_the_time() {
    let mut store = replica(Role::Follower, json!({}), 1);
    let metadata = ObjectMeta { uid: Some("uid".into()), generation: Some(2), ..ObjectMeta::default() };
    let broker = from_value(json!({"pollInterval": "2s", "redis": {"url": "redis://redis"}})).unwrap();
    store.apply_broker(&key().sibling("redis"), &metadata, Some(broker), Default::default(), at(0).mono);
    let signal = from_value(json!({"broker": "redis", "source": {"redisList": {"keys": ["orders"]}}})).unwrap();
    store.apply_signal(&key(), &metadata, Some(&signal), Default::default(), at(0));
    let id = store.signals[&key()].source_id;
    let read_zero = |store: &mut Store, asked, answered| {
        store.record(
            ReadOutcome { id, asked: at(asked).mono, interval: Default::default(), result: Ok(Sample::default()) },
            at(answered),
        );
    };
    let answer = |store: &Store, seconds| {
        let items = store.answer("shop", Metric::Depth, &Route::Object("orders".into()), at(seconds));
        items.map(|items| items[0].value.whole()).map_err(|refusal| format!("{refusal:?}"))
    };

    read_zero(&mut store, 20, 20);
    assert_eq!(answer(&store, 29), Ok(0));
    assert!(answer(&store, 30).unwrap_err().contains("its next read is overdue"));
    // This answer waited in the socket while the process was frozen.
    read_zero(&mut store, 22, 40);
    assert!(answer(&store, 40).unwrap_err().contains("its next read is overdue"));
    read_zero(&mut store, 40, 40);
    read_zero(&mut store, 48, 48);
    assert!(answer(&store, 50).unwrap_err().contains("is recovering"));
    assert_eq!(answer(&store, 51), Ok(0));
}
