use serde_json::{Value, json};

use super::*;

/// `cpu=1 memory=2Gi` as a resource list.
fn list(text: &str) -> Value {
    text.split_whitespace().map(|pair| pair.split_once('=').unwrap()).collect()
}

fn container(name: &str, requests: &str, limits: &str) -> Value {
    json!({"name": name, "resources": {"requests": list(requests), "limits": list(limits)}})
}

fn sidecar(requests: &str) -> Value {
    json!({"name": "side", "restartPolicy": "Always", "resources": {"requests": list(requests)}})
}

fn pod_level(requests: &str, limits: &str) -> Value {
    json!({"resources": {"requests": list(requests), "limits": list(limits)}})
}

fn pod_with(requests: &str, limits: &str, mut rest: Value) -> PodSpec {
    rest["containers"] = json!([container("main", requests, limits)]);
    serde_json::from_value(rest).unwrap()
}

fn pod(requests: &str, limits: &str) -> PodSpec {
    pod_with(requests, limits, json!({}))
}

fn range(name: &str, kind: &str, field: &str, amounts: &str) -> LimitRange {
    let limits = json!([{"type": kind, field: list(amounts)}]);
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": {"limits": limits}})).unwrap()
}

fn quota(hard: &str, used: &str, spec: Value) -> Room {
    let quota = json!({"metadata": {"name": "q"}, "spec": spec, "status": {"hard": list(hard), "used": list(used)}});
    Room { quotas: vec![serde_json::from_value(quota).unwrap()], ..Room::default() }
}

/// An empty `expected` stands for no rejection.
#[track_caller]
fn assert_refusal(rejection: Option<String>, expected: &str) {
    let rejection = rejection.unwrap_or_default();
    assert!(
        rejection.contains(expected) && rejection.is_empty() == expected.is_empty(),
        "{rejection:?}, not {expected:?}"
    );
}

#[test]
fn invalid_resources_are_refused_by_name() {
    for (requests, limits, expected) in [
        ("", "", ""),
        ("cpu=1 a.io/gpu=2", "cpu=1000m a.io/gpu=2000m hugepages-2Mi=4Mi", ""),
        ("cpu=1.0002 kubernetes.io/x=0.5", "cpu=1.0001", ""),
        ("memory=4GB", "", "container main has a memory request of \"4GB\", not a quantity"),
        ("memory=1Gi", "memory=1G", "container main has a memory limit of 1G, under its request of 1Gi"),
        ("cpu=-1", "", "-1 of cpu, which must not be negative"),
        ("", "gpu=1", "gpu, which is no standard resource"),
        ("", "a.io/gpu=0.5", "500m of a.io/gpu, which must be a whole number"),
        ("a.io/gpu=1", "", "requests 1 of a.io/gpu and needs an equal limit"),
        ("a.io/gpu=1", "a.io/gpu=2", "needs an equal limit, not 2"),
        ("cpu=1 hugepages-2Mi=2Mi", "", "2Mi of hugepages-2Mi and needs an equal limit"),
        ("", "cpu=1 hugepages-2Mi=3Mi", "a whole number of pages"),
        ("", "cpu=1 hugepages-0=3Mi", "a whole number of pages"),
        ("", "hugepages-2Mi=2Mi", "must state cpu or memory too"),
    ] {
        assert_refusal(invalid(&pod(requests, limits)), expected);
    }
    let init = json!({"initContainers": [container("setup", "cpu=2", "cpu=1")]});
    assert_refusal(invalid(&pod_with("", "", init)), "init container setup has a cpu limit of 1");
}

#[test]
fn containers_stay_within_the_resources_of_the_pod() {
    for (requests, limits, mut rest, expected) in [
        ("cpu=1", "cpu=2", pod_level("cpu=2", "cpu=2"), ""),
        ("cpu=2", "", pod_level("cpu=2", ""), "side and container main come to 3, over the pod's request of 2"),
        ("cpu=2", "", pod_level("", "cpu=2"), "come to 3, over the pod's limit of 2"),
        ("cpu=1", "cpu=3", pod_level("", "cpu=2"), "container main has a cpu limit of 3, over the pod's limit of 2"),
    ] {
        rest["initContainers"] = json!([sidecar("cpu=1")]);
        assert_refusal(invalid(&pod_with(requests, limits, rest)), expected);
    }
}

#[test]
fn a_limit_range_bounds_each_container_or_the_pod() {
    const RATIO: &str = "maxLimitRequestRatio";
    for (kind, field, bound, requests, limits, expected) in [
        ("Container", "min", "cpu=1", "", "cpu=1", ""),
        ("Container", "min", "cpu=1", "cpu=0.5", "", "at least 1 of cpu, and container main has a request of 500m"),
        ("Container", "min", "cpu=2", "cpu=2", "", "init container setup has a request of 1"),
        ("Container", "min", "cpu=1", "", "", "container main has no request"),
        ("Container", "max", "cpu=4", "", "cpu=4", ""),
        ("Container", "max", "cpu=4", "", "cpu=5", "LimitRange r allows at most 4 of cpu, and container main has a"),
        ("Container", "max", "cpu=4", "cpu=1", "", "container main has no limit"),
        ("Container", RATIO, "cpu=1.5", "cpu=2", "cpu=3", ""),
        ("Container", RATIO, "cpu=1.5", "cpu=2", "cpu=4", "1.5 times the request, and container main has a limit of 4"),
        ("Container", RATIO, "cpu=2", "cpu=0", "cpu=1", "has no request"),
        ("Container", RATIO, "cpu=2", "cpu=1", "", "has no limit"),
        ("Container", "default", "cpu=1", "cpu=2", "", "defaults of LimitRange r, container main has a cpu limit of 1"),
        ("Container", "defaultRequest", "cpu=2", "", "cpu=1", ""),
        ("Pod", "max", "cpu=4", "", "cpu=4", ""),
        ("Pod", "max", "cpu=4", "", "cpu=5", "the pod has a limit of 5"),
        ("Pod", "max", "cpu=4", "cpu=5", "", "the pod has a request of 5"),
        ("Pod", "min", "cpu=2", "cpu=1", "", "the pod has a request of 1"),
        ("Pod", "min", "cpu=2", "cpu=2", "", "the pod has a limit of 1"),
        ("Pod", RATIO, "cpu=2", "cpu=0.5", "cpu=3", "the pod has a limit of 3 for a request of 1"),
        ("PersistentVolumeClaim", "min", "storage=1Gi", "", "", ""),
    ] {
        let room = Room { limit_ranges: vec![range("r", kind, field, bound)], ..Room::default() };
        let pod = pod_with(requests, limits, json!({"initContainers": [container("setup", "", "cpu=1")]}));
        assert_refusal(room.within_limit_ranges(&pod).err(), expected);
        assert_refusal(room.admits(&pod, 1).err(), expected);
    }
}

#[test]
fn the_defaults_of_every_range_come_before_bounds_and_quotas() {
    let mut room = quota("limits.cpu=4", "limits.cpu=0", json!({}));
    room.limit_ranges = vec![
        range("cap", "Container", "max", "cpu=2"),
        range("first", "Container", "default", "cpu=2"),
        range("second", "Container", "default", "cpu=1"),
    ];
    assert_eq!(room.admits(&pod("cpu=1", ""), 2), Ok(()));
    assert_refusal(room.admits(&pod("cpu=3", ""), 1).err(), "defaults of LimitRange first");
    room.reserve(&pod("cpu=1", ""), 1);
    assert_refusal(room.admits(&pod("cpu=1", ""), 2).err(), "has 2 of limits.cpu left, and 4 are needed");
}

#[test]
fn each_entry_of_a_quota_counts_its_own_resource() {
    let limits = "cpu=2 memory=2Gi ephemeral-storage=4G hugepages-2Mi=4Mi a.io/gpu=2";
    let pod = pod("cpu=0.5 memory=1Gi ephemeral-storage=1G", limits);
    for (entries, need) in [
        ("cpu requests.cpu", "1500m"),
        ("limits.cpu requests.a.io/gpu", "6"),
        ("memory requests.memory", "3Gi"),
        ("limits.memory", "6Gi"),
        ("ephemeral-storage requests.ephemeral-storage", "3G"),
        ("limits.ephemeral-storage", "12G"),
        ("hugepages-2Mi requests.hugepages-2Mi", "12Mi"),
        ("pods count/pods", "3"),
    ] {
        for entry in entries.split(' ') {
            let admits =
                |used| quota(&format!("{entry}={need}"), &format!("{entry}={used}"), json!({})).admits(&pod, 3);
            assert_eq!(admits("0"), Ok(()));
            assert_eq!(admits(need), Err(format!("ResourceQuota q has 0 of {entry} left, and {need} are needed")));
        }
    }
    let others = "services=0 requests.storage=0 a.io/gpu=0 limits.a.io/gpu=0 count/jobs.batch=0";
    assert_eq!(quota(others, "", json!({})).admits(&pod, 3), Ok(()));
}

#[test]
fn a_device_counts_towards_the_quota_of_its_class_under_either_name() {
    let implicit = "deviceclass.resource.kubernetes.io/gpu.example.com";
    let of_claims = "gpu.example.com.deviceclass.resource.k8s.io/devices";
    for entry in [&format!("requests.{implicit}"), "requests.example.com/gpu", of_claims] {
        let mut room = quota(&format!("{entry}=3"), &format!("{entry}=1"), json!({}));
        room.device_classes = [("gpu.example.com".into(), "example.com/gpu".into())].into();
        assert!(room.counts_devices());
        for name in [implicit, "example.com/gpu"] {
            let asking = |count| pod("", &format!("{name}={count}"));
            assert_eq!(room.admits(&asking(2), 1), Ok(()));
            assert_refusal(room.admits(&asking(3), 1).err(), &format!("has 2 of {entry} left"));
        }
    }
}

#[test]
fn a_pod_is_charged_for_the_most_that_it_runs_at_once() {
    let setup = || container("setup", "cpu=5", "");
    for (entry, rest, need) in [
        ("cpu", json!({"initContainers": [container("setup", "cpu=1", "")]}), 2),
        ("cpu", json!({"initContainers": [setup(), setup()]}), 5),
        ("cpu", json!({"initContainers": [sidecar("cpu=1")]}), 3),
        ("cpu", json!({"initContainers": [sidecar("cpu=1"), setup()]}), 6),
        ("cpu", json!({"initContainers": [setup(), sidecar("cpu=1")]}), 5),
        ("cpu", json!({"overhead": list("cpu=1")}), 3),
        ("limits.cpu", json!({"overhead": list("cpu=1")}), 4),
        ("cpu", pod_level("cpu=7", ""), 7),
        ("cpu", pod_level("", "cpu=8"), 2),
        ("limits.cpu", pod_level("", "cpu=8"), 8),
        ("memory", pod_level("", "memory=9"), 9),
    ] {
        let full = format!("{entry}=0");
        let rejection = quota(&full, &full, json!({})).admits(&pod_with("cpu=2", "cpu=3", rest), 1).err();
        assert_refusal(rejection, &format!("and {need} are needed"));
    }
}

#[test]
fn a_quota_refuses_what_it_cannot_count_but_never_a_need_of_zero() {
    let bare_init = json!({"initContainers": [{"name": "setup"}]});
    for (hard, used, pod, pods, expected) in [
        ("cpu=9", "cpu=0", pod("", ""), 1, "ResourceQuota q counts cpu, which container main must state"),
        ("cpu=9", "cpu=0", pod_with("cpu=1", "", bare_init), 1, "which init container setup must state"),
        ("limits.memory=9", "limits.memory=0", pod("memory=1", ""), 1, "counts limits.memory"),
        ("cpu=9", "cpu=0", pod_with("", "", pod_level("memory=1", "")), 1, ""),
        ("ephemeral-storage=1", "ephemeral-storage=2", pod("", ""), 1, ""),
        ("requests.a.io/gpu=1", "", pod("", ""), 1, "has not yet counted its use of requests.a.io/gpu"),
        ("cpu=1", "cpu=2", pod("cpu=0", ""), 1, ""),
        ("cpu=1", "cpu=2", pod("cpu=1", ""), 1, "has 0 of cpu left, and 1 is needed"),
        ("cpu=1", "", pod("cpu=1", ""), 0, ""),
        ("cpu=1", "cpu=0", pod("cpu=9e99", ""), u32::MAX, "has 1 of cpu left"),
        ("", "", pod("cpu=1", ""), 1, ""),
    ] {
        assert_refusal(quota(hard, used, json!({})).admits(&pod, pods).err(), expected);
    }
}

#[test]
fn a_quota_counts_only_pods_in_all_its_scopes() {
    let scopes = |names: &str| json!({"scopes": names.split(' ').collect::<Vec<_>>()});
    let class = |operator: &str| {
        let by = json!({"scopeName": "PriorityClass", "operator": operator, "values": ["high"]});
        json!({"scopeSelector": {"matchExpressions": [by]}})
    };
    let with = |rest| pod_with("", "", rest);
    let named = |name: &str| with(json!({"priorityClassName": name}));
    let near =
        |term| with(json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}));
    let weighted = json!([{"weight": 1, "podAffinityTerm": {"namespaceSelector": {}}}]);
    let apart = json!({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": weighted}}});
    let deadline = || json!({"activeDeadlineSeconds": 5});
    for (spec, inside, outside) in [
        (scopes("Terminating"), with(deadline()), pod("", "")),
        (scopes("NotTerminating"), pod("", ""), with(deadline())),
        (scopes("BestEffort"), pod("cpu=0", "a.io/gpu=1"), pod("", "memory=1")),
        (scopes("NotBestEffort"), with(pod_level("cpu=1", "")), pod("", "")),
        (scopes("Terminating NotBestEffort"), pod_with("cpu=1", "", deadline()), with(deadline())),
        (scopes("CrossNamespacePodAffinity"), near(json!({"namespaces": ["a"]})), near(json!({"namespaces": []}))),
        (scopes("CrossNamespacePodAffinity"), with(apart), pod("", "")),
        (scopes("PriorityClass"), named("low"), named("")),
        (class("In"), named("high"), named("low")),
        (class("NotIn"), pod("", ""), named("high")),
        (class("DoesNotExist"), pod("", ""), named("low")),
    ] {
        let mut room = quota("pods=1", "pods=0", spec.clone());
        room.reserve(&outside, 1);
        assert_eq!(room.admits(&inside, 1), Ok(()), "{spec}");
        room.reserve(&inside, 1);
        assert_refusal(room.admits(&inside, 1).err(), "has 0 of pods left");
        assert_eq!(room.admits(&outside, 1), Ok(()), "{spec}");
    }
    let room = Room { default_priority_class: Some("high".into()), ..quota("pods=0", "pods=0", class("In")) };
    assert_refusal(room.admits(&pod("", ""), 1).err(), "has 0 of pods left");
    assert_eq!(room.admits(&named("low"), 1), Ok(()));
    assert_eq!(quota("pods=0", "pods=0", scopes("VolumeAttributesClass")).admits(&pod("", ""), 1), Ok(()));
}

#[test]
fn reserved_pods_use_up_a_quota_and_leave_an_unknown_use_unknown() {
    let mut room = quota("requests.a.io/gpu=8", "requests.a.io/gpu=1", json!({}));
    let pod = pod("", "a.io/gpu=2");
    room.reserve(&pod, 1);
    assert_eq!(room.admits(&pod, 2), Ok(()));
    room.reserve(&pod, 2);
    assert_refusal(room.admits(&pod, 2).err(), "ResourceQuota q has 1 of requests.a.io/gpu left, and 4 are needed");

    let mut room = quota("pods=9", "", json!({}));
    room.reserve(&pod, 1);
    assert_refusal(room.admits(&pod, 1).err(), "has not yet counted");
}
