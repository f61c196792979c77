//! What a replica serves for work that only the other one saw.

use std::time::Duration;

use kube::api::ObjectMeta;
use queuewake_core::Sample;
use serde_json::{Value, from_value, json};

use super::{Outcome, ScaleRead, Store};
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
    let mut world = Store::default();
    (world.role, world.listed) = (role, true);
    watch_status(&mut world, status, 0);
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
    world.apply_hpa(&key(), Hpa::of(&from_value(hpa).unwrap()), at(0));
    assert_eq!(world.workloads.get(&key()).unwrap().replicas, Some(replicas));
    world
}

fn watch_status(world: &mut Store, mut status: Value, seconds: u64) {
    let metadata = ObjectMeta { uid: Some("uid".into()), generation: Some(1), ..ObjectMeta::default() };
    let spec = from_value(json!({"broker": "redis", "source": {}, "linger": "30s", "maxSampleAge": "1h"})).unwrap();
    status["observedGeneration"] = 1.into();
    world.apply_signal(&key(), &metadata, Some(&spec), from_value(status).unwrap(), at(seconds));
}

fn read_scale(world: &mut Store, replicas: u32) {
    let began = (world.workloads.get(&key()).unwrap().epoch, at(1).mono);
    world.read_scale(&key(), began, ScaleRead::Found(Scale { replicas, selector: None }), at(1));
}

/// The depth that it serves after reading an empty queue itself.
fn served(world: &mut Store, seconds: u64) -> u64 {
    let now = at(seconds);
    world.signals.get_mut(&key()).unwrap().rule.read(&crate::scaling::rule::tests::reading(0), now.mono, now.mono);
    world.answer("shop", Metric::Depth, &Route::Object("orders".into()), now).unwrap()[0].value.whole()
}

#[test]
fn no_replica_undoes_the_others_wake_whether_or_not_it_read_the_scale_at_zero() {
    for role in [leader(), Role::Follower, Role::Candidate] {
        for read_at_zero in [true, false] {
            let mut world = replica(role, json!({}), 0);
            if read_at_zero {
                read_scale(&mut world, 0);
            }
            assert_eq!(served(&mut world, 0), 0);
            read_scale(&mut world, 1);
            assert_eq!(served(&mut world, 2), 1, "{role:?}, {read_at_zero}");
        }
    }
}

#[test]
fn a_follower_lingers_as_long_as_the_leader_which_does_not_feed_on_its_own_status() {
    for (role, lingering) in [(Role::Follower, 1), (leader(), 0)] {
        let mut world = replica(role, json!({}), 1);
        watch_status(&mut world, json!({"depth": 0, "lingerUntil": at(40).wall}), 10);
        watch_status(&mut world, json!({"depth": 0, "lingerUntil": at(20).wall}), 11);
        assert_eq!([39, 40].map(|seconds| served(&mut world, seconds)), [lingering, 0], "{role:?}");
    }
}

#[test]
fn the_peak_after_a_hold_is_served_to_its_end_by_a_new_replica_and_by_a_follower() {
    let held =
        json!({"type": "Held", "status": "False", "reason": "Fresh", "message": "", "lastTransitionTime": at(0).wall});
    let status = json!({"depth": 0, "servedDepth": 5, "conditions": [held]});
    let mut follower = replica(Role::Follower, json!({}), 5);
    watch_status(&mut follower, status.clone(), 10);
    for mut world in [replica(leader(), status, 5), follower] {
        assert_eq!([29, 30].map(|seconds| served(&mut world, seconds)), [5, 0]);
    }
}

#[test]
fn a_kill_counts_though_the_final_deletion_comes_later() {
    let mut world = replica(leader(), json!({}), 1);
    let scale = Scale { replicas: 0, selector: "app=orders".parse().ok() };
    world.read_scale(&key(), (0, at(1).mono), ScaleRead::Found(scale), at(1));
    world.tick_pods(&["shop".into()].into(), at(1).mono);
    let killed = json!({"terminated": {"exitCode": 137, "finishedAt": at(40).wall}});
    for (sighting, deleted_at, grace, state) in
        [(PodEvent::Live, 40, 30, json!({"running": {}})), (PodEvent::Deleted, 42, 0, killed)]
    {
        let metadata = json!({"namespace": "shop", "name": "orders", "labels": {"app": "orders"},
            "deletionTimestamp": at(deleted_at).wall, "deletionGracePeriodSeconds": grace});
        let pod = json!({"metadata": metadata, "status": {"containerStatuses": [{"name": "worker", "state": state}]}});
        let (pod, now) = (from_value(pod).unwrap(), at(deleted_at - grace));
        world.saw_pod(&pod, sighting, now);
        world.keep_pod(&key(), &pod, sighting, now);
    }
    let stops = &world.timelines[&key()].stops;
    assert!(matches!(&stops[..], [stop] if stop.exit == Exit::Killed && stop.told_at <= at(11).mono), "{stops:?}");
}

#[test]
fn a_replica_that_thaws_serves_no_old_zero_and_makes_up_for_the_time() {
    let mut world = replica(Role::Follower, json!({}), 1);
    let metadata = ObjectMeta { uid: Some("uid".into()), generation: Some(2), ..ObjectMeta::default() };
    let broker = from_value(json!({"pollInterval": "2s", "redis": {"url": "redis://redis"}})).unwrap();
    world.apply_broker(&key().sibling("redis"), &metadata, Some(broker), Default::default(), at(0).mono);
    let signal = from_value(json!({"broker": "redis", "source": {"redisList": {"keys": ["orders"]}}})).unwrap();
    world.apply_signal(&key(), &metadata, Some(&signal), Default::default(), at(0));
    let id = world.signals[&key()].source_id;
    let read_zero = |world: &mut Store, asked, answered| {
        world.record(Outcome { id, asked: at(asked).mono, result: Ok(Sample::default()) }, at(answered));
    };
    let answer = |world: &Store, seconds| {
        let items = world.answer("shop", Metric::Depth, &Route::Object("orders".into()), at(seconds));
        items.map(|items| items[0].value.whole()).map_err(|refusal| format!("{refusal:?}"))
    };

    read_zero(&mut world, 20, 20);
    assert_eq!(answer(&world, 29), Ok(0));
    assert!(answer(&world, 30).unwrap_err().contains("its next read is overdue"));
    // This answer waited in the socket while the process was frozen.
    read_zero(&mut world, 22, 40);
    assert!(answer(&world, 40).unwrap_err().contains("its next read is overdue"));
    read_zero(&mut world, 40, 40);
    read_zero(&mut world, 48, 48);
    assert!(answer(&world, 50).unwrap_err().contains("is recovering"));
    assert_eq!(answer(&world, 51), Ok(0));
}
