use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::api::{Lookup, LookupResult, Now, Pod, Stuck, Trigger, WakeOutcome};
use crate::instruments::Measure;

fn at(millis: u64) -> Now {
    Now::at(Duration::from_millis(millis))
}

fn pod(spec: Value, true_conditions: &[&str], container: Value) -> Pod {
    let conditions: Vec<_> = true_conditions.iter().map(|name| json!({"type": name, "status": "True"})).collect();
    let containers: Vec<_> = Some(container).into_iter().filter(Value::is_object).collect();
    let status = json!({"conditions": conditions, "containerStatuses": containers});
    serde_json::from_value(json!({"metadata": {"uid": "a"}, "spec": spec, "status": status})).unwrap()
}

fn created() -> Pod {
    pod(json!({}), &[], json!(null))
}

fn scheduled() -> Pod {
    pod(json!({"nodeName": "n"}), &["PodScheduled"], json!(null))
}

fn running(ready: bool) -> Pod {
    let container = json!({"name": "worker", "ready": ready, "state": {"running": {}}});
    pod(json!({"nodeName": "n"}), &["PodScheduled", "Initialized", if ready { "Ready" } else { "" }], container)
}

/// Work was enqueued at 959 ms and seen at 990 ms, and we raised the replicas at 1 s.
fn woken() -> Tracker {
    let mut tracker = Tracker::default();
    tracker.sleep(at(0).mono);
    let work = Some(WorkArrival { enqueued: Some(at(959).mono), seen: at(990).mono });
    tracker.rise("orders", true, Some(WakeCause { signal: "orders".into(), work }), at(1000));
    tracker
}

fn wake(tracker: &mut Tracker) -> &mut Wake {
    tracker.wake.as_mut().unwrap()
}

/// Shows the pods at their times, and then advances to `now` with the cluster's questions answered.
fn play(tracker: &mut Tracker, pods: &[(u64, Pod)], backlog: Backlog, now: u64) {
    pods.iter().for_each(|(millis, pod)| tracker.saw_pod(pod, PodEvent::Live, at(*millis).mono));
    if let Some(Lookup::ImagePull { .. }) = wake(tracker).next_lookup(at(now).mono) {
        wake(tracker).learn(LookupResult::ImagePull(None), at(now).mono);
    }
    wake(tracker).advance(backlog, at(now).mono);
}

#[test]
fn a_wake_is_divided_into_its_phases() {
    let mut tracker = woken();
    let pods = [(1020, created()), (1120, scheduled()), (6420, running(false)), (7200, running(true))];
    play(&mut tracker, &pods, Backlog::Waiting, 7200);
    let ready = wake(&mut tracker).record.clone();
    assert_eq!(ready.measures_since(None), [Measure::WakeLatency(0.041), Measure::ColdStart(6.2)]);

    wake(&mut tracker).saw_item_taken(at(7859).mono);
    play(&mut tracker, &[], Backlog::Waiting, 7859);
    let record = &wake(&mut tracker).record;
    let words = "woke in 41 ms, ready in 6.2 s (scheduling 0.1 s, start 5.3 s, readiness 0.8 s), first work at 6.9 s";
    assert_eq!((record.summary.as_str(), record.outcome), (words, WakeOutcome::Completed));
    assert_eq!((record.timeline.gates_removed, record.timeline.initialized), (None, None));
    assert!((record.phases().iter().map(|(_, _, took)| took).sum::<f64>() - 6.9).abs() < 1e-9);
    let measures = record.measures_since(Some(&ready));
    assert_eq!(measures.first(), Some(&Measure::FirstWork(6.9)));
    assert_eq!(measures.last(), Some(&Measure::Ended(Trigger::Direct, WakeOutcome::Completed)));
    assert_eq!(record.measures_since(Some(record)), []);
}

#[test]
fn a_wake_that_never_finishes_counts_as_the_slowest() {
    let (mut abandoned, mut slow) = (woken(), woken());
    abandoned.sleep(at(3000).mono);
    play(&mut slow, &[(1020, created())], Backlog::Waiting, 901_000);
    for (tracker, outcome) in [(&mut abandoned, WakeOutcome::Abandoned), (&mut slow, WakeOutcome::TimedOut)] {
        let record = &wake(tracker).record;
        assert_eq!((record.outcome, record.cold_start_seconds), (outcome, None));
        assert_eq!(record.measures_since(None)[1..3], [Measure::ColdStart(900.0), Measure::FirstWork(900.0)]);
    }
    // It is still stuck, so the cause is still named. It is not counted again when it comes up.
    let timed_out = wake(&mut slow).record.clone();
    assert!(!wake(&mut slow).closed && timed_out.stuck.is_some());
    play(&mut slow, &[(950_000, running(true))], Backlog::Empty, 950_000);
    assert!(wake(&mut slow).closed);
    assert_eq!(wake(&mut slow).record.measures_since(Some(&timed_out)), []);
}

#[test]
fn an_item_that_leaves_before_any_pod_runs_is_not_first_work() {
    let mut tracker = woken();
    wake(&mut tracker).saw_item_taken(at(1010).mono);
    play(&mut tracker, &[(1020, created()), (2000, running(true))], Backlog::Empty, 2000);
    let record = &wake(&mut tracker).record;
    assert_eq!((record.outcome, record.time_to_first_work_seconds), (WakeOutcome::Completed, None));
}

#[test]
fn a_resumed_wake_goes_on_but_invents_no_time() {
    let mut first = woken();
    play(&mut first, &[(1020, created())], Backlog::Waiting, 1500);
    for (found, cold_start, outcome) in
        [(scheduled(), Some(8.0), WakeOutcome::Completed), (running(true), None, WakeOutcome::Unobserved)]
    {
        let mut second = Tracker::default();
        second.wake = Some(Box::new(Wake::resume("orders".into(), wake(&mut first).record.clone(), at(5000))));
        assert_eq!(wake(&mut second).next_lookup(at(5000).mono), Some(Lookup::NoPod { since: at(1000).wall }));
        wake(&mut second).learn(LookupResult::Pods(vec![found]), at(5000).mono);
        play(&mut second, &[(9000, running(true))], Backlog::Empty, 9000);
        let record = &wake(&mut second).record;
        assert_eq!((record.cold_start_seconds, record.outcome), (cold_start, outcome));
        assert_eq!((record.timeline.pod_created, record.timeline.scheduled), (Some(0.02), None));
    }
}

#[test]
fn the_hpa_gets_the_credit_in_whatever_order_the_news_comes() {
    for hpa_first in [true, false] {
        let mut tracker = Tracker::default();
        tracker.sleep(at(0).mono);
        tracker.saw_pod(&created(), PodEvent::Live, at(100).mono);
        if hpa_first {
            tracker.saw_hpa_raise(at(90).mono);
        }
        tracker.rise("orders", false, Some(WakeCause { signal: "orders".into(), work: None }), at(150));
        tracker.saw_hpa_raise(at(160).mono);
        let record = &wake(&mut tracker).record;
        assert_eq!((record.trigger, record.raised_at.0), (Trigger::Hpa, at(if hpa_first { 90 } else { 100 }).wall));
    }
}

#[test]
fn a_slow_step_is_named_only_once_it_is_late_and_waiting_work_only_if_it_could_be_taken() {
    let rows = [
        (vec![], Backlog::Waiting, Some("NoPod")),
        (vec![(1000, scheduled())], Backlog::Waiting, Some("Starting")),
        (vec![(1000, running(false))], Backlog::Waiting, Some("ReadinessProbe")),
        (vec![(1000, running(true))], Backlog::Waiting, Some("NotConsuming")),
        (vec![(1000, running(true))], Backlog::Pending, None),
    ];
    for (pods, backlog, reason) in rows {
        let mut tracker = woken();
        play(&mut tracker, &pods, backlog, 1000);
        play(&mut tracker, &[], backlog, 30_000);
        assert_eq!(wake(&mut tracker).record.stuck, None);
        play(&mut tracker, &[], backlog, 31_000);
        assert_eq!(wake(&mut tracker).record.stuck.as_ref().map(|stuck| stuck.reason.as_str()), reason);
    }
}

#[test]
fn a_pod_names_the_causes_that_the_lab_cannot_bring_about() {
    let reason = |stuck: Option<crate::api::Stuck>| stuck.map(|stuck| stuck.reason);
    let initializing = pod(json!({"nodeName": "n", "initContainers": [{}]}), &["PodScheduled"], json!(null));
    let ready = json!({"name": "worker", "ready": true, "state": {"running": {}}});
    let gated = pod(json!({"nodeName": "n", "readinessGates": [{}]}), &["PodScheduled", "Initialized"], ready);
    let delays = [created(), initializing, gated].map(|pod| reason(pod.delay()).unwrap());
    assert_eq!(delays, ["NotScheduled", "Initializing", "ReadinessGate"]);

    let waiting = json!({"name": "worker", "state": {"waiting": {"reason": "CreateContainerConfigError"}}});
    assert_eq!(reason(pod(json!({"nodeName": "n"}), &["PodScheduled"], waiting).fault()).unwrap(), "ContainerError");

    let left = |created: u64, deleted: Option<u64>| {
        let metadata =
            json!({"creationTimestamp": at(created).wall, "deletionTimestamp": deleted.map(|it| at(it).wall)});
        let evicted = json!({"metadata": metadata, "status": {"phase": "Failed", "reason": "Evicted"}});
        reason(serde_json::from_value::<Pod>(evicted).unwrap().why_it_left(at(5000).wall))
    };
    assert_eq!(left(6000, None).unwrap(), "PodFailed");
    assert_eq!(left(0, Some(4000)).unwrap(), "OldPod");
    assert_eq!(left(0, None), None);
}

#[test]
fn a_pod_that_came_and_went_during_a_sleep_has_no_part_in_the_wake() {
    let mut tracker = Tracker::default();
    tracker.sleep(at(0).mono);
    for (millis, pod) in [(100, created()), (900, running(true))] {
        tracker.saw_pod(&pod, PodEvent::Live, at(millis).mono);
        tracker.still_asleep(at(millis + 10).mono);
    }
    tracker.rise("orders", false, Some(WakeCause { signal: "orders".into(), work: None }), at(5_000_000));
    play(&mut tracker, &[], Backlog::Empty, 5_000_000);
    let record = &wake(&mut tracker).record;
    assert_eq!(
        (record.raised_at.0, record.outcome, record.timeline.ready),
        (at(5_000_000).wall, WakeOutcome::InProgress, None)
    );
}

#[test]
fn a_worker_that_is_up_ahead_of_its_job_is_not_late() {
    let mut tracker = woken();
    play(&mut tracker, &[(1020, created()), (2000, running(true))], Backlog::Pending, 3_600_000);
    play(&mut tracker, &[], Backlog::Waiting, 3_601_000);
    let record = &wake(&mut tracker).record;
    assert_eq!((record.outcome, &record.stuck), (WakeOutcome::InProgress, &None));
}

#[test]
fn a_ready_pod_that_left_keeps_its_times_but_does_not_hide_the_cause() {
    let mut tracker = woken();
    play(&mut tracker, &[(1020, created()), (2000, running(true))], Backlog::Waiting, 2000);
    tracker.saw_pod(&running(true), PodEvent::Deleted, at(3000).mono);
    wake(&mut tracker).learn(LookupResult::NoPod(Some(Stuck::new("Quota", "exceeded quota"))), at(4000).mono);
    play(&mut tracker, &[], Backlog::Waiting, 60_000);
    let record = &wake(&mut tracker).record;
    assert_eq!((record.cold_start_seconds, record.stuck.as_ref().unwrap().reason.as_str()), (Some(1.0), "Quota"));
}

/// The same wake as [`woken`], as a replica saw it that learnt of it from the new pod, 20 ms later.
fn witnessed() -> Tracker {
    let mut tracker = Tracker::default();
    tracker.sleep(at(0).mono);
    tracker.rise("orders", false, unseen_work(), at(1020));
    tracker
}

fn unseen_work() -> Option<WakeCause> {
    Some(WakeCause { signal: "orders".into(), work: None })
}

#[test]
fn a_new_leader_finishes_the_last_leaders_record_and_counts_only_what_is_new() {
    let (mut leader, mut follower) = (woken(), witnessed());
    let pods = [(1020, created()), (1120, scheduled()), (7200, running(true))];
    play(&mut leader, &pods[..2], Backlog::Waiting, 1120);
    play(&mut follower, &pods, Backlog::Waiting, 7200);
    let stored = [("orders", wake(&mut leader).record.clone())];

    let wake = wake(&mut follower);
    let (signal, theirs) = find_same_wake(&wake.record, &stored).unwrap();
    wake.take_over(signal, theirs);
    assert!(wake.record.is_same_wake(theirs));
    assert_eq!((wake.record.trigger, wake.record.timeline.scheduled), (Trigger::Direct, theirs.timeline.scheduled));
    let counted = [theirs.measures_since(None), wake.record.measures_since(Some(theirs))].concat();
    assert_eq!(counted, [Measure::WakeLatency(0.041), Measure::ColdStart(6.2)]);
}

#[test]
fn a_wake_from_before_the_last_sleep_is_no_counterpart() {
    let stored = [("orders", wake(&mut woken()).record.clone())];
    let mut tracker = witnessed();
    tracker.sleep(at(3000).mono);
    tracker.wake = None;
    tracker.rise("orders", false, unseen_work(), at(5000));
    assert!(find_same_wake(&wake(&mut tracker).record, &stored).is_none());
}
