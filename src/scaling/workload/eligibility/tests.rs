use serde_json::{Value, json};

use super::BlockReason::*;
use super::*;

/// An HPA object with more in its spec, and conditions as (type, status, reason).
fn hpa(more: Value, conditions: &[(&str, &str, &str)]) -> Hpa {
    let mut spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "orders"},
        "minReplicas": 0,
        "maxReplicas": 5,
        "metrics": [{"type": "External", "external": {
            "metric": {"name": "queue_depth", "selector": {"matchLabels": {"signal": "orders"}}},
            "target": {"type": "AverageValue", "averageValue": "1"},
        }}],
    });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let conditions = conditions.iter().map(|(name, status, reason)| {
        json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": "2026-01-01T00:00:00Z",
               "message": "unable to get external metric shop/queue_depth"})
    });
    let status = json!({"desiredReplicas": 0, "conditions": conditions.collect::<Vec<_>>()});
    Hpa::of(&serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap())
}

fn asleep(hpa: &Hpa, mode: WakeMode, needs_scaled_to_zero: bool) -> WakeEligibility<'_> {
    WakeEligibility {
        mode,
        pin: None,
        hpa,
        asleep: true,
        is_sleeper: false,
        sleeps_directly: false,
        reads_depth: true,
        needs_scaled_to_zero,
    }
}

#[test]
fn direct_follows_the_hpa_on_each_release_and_always_goes_further() {
    let scaled = |status| [("ScaledToZero", status, "ScaledToZero")];
    let disabled = [("ScalingActive", "False", "ScalingDisabled")];
    let rows = [
        (hpa(json!({}), &[]), false, Ok(())),
        (hpa(json!({}), &[]), true, Err(NotScaledToZero)),
        (hpa(json!({}), &scaled("True")), true, Ok(())),
        (hpa(json!({}), &scaled("False")), true, Err(NotScaledToZero)),
        (hpa(json!({}), &scaled("False")), false, Err(NotScaledToZero)),
        (hpa(json!({}), &disabled), false, Err(NotScaledToZero)),
        (
            hpa(json!({}), &[("ScalingActive", "False", "ScalingDisabledExternalScaleToZero")]),
            false,
            Err(NotScaledToZero),
        ),
        (hpa(json!({}), &[("ScalingActive", "False", "ScalingDisabledReplicaCountZero")]), false, Err(NotScaledToZero)),
        (hpa(json!({"minReplicas": 1}), &disabled), false, Err(MinReplicas)),
    ];
    for (hpa, newer, expected) in &rows {
        let direct = asleep(hpa, WakeMode::Direct, *newer);
        assert_eq!((direct.direct(), direct.by_hpa()), (*expected, *expected), "{direct:?}");
        assert_eq!(WakeEligibility { is_sleeper: true, ..direct }.direct(), Ok(()));
        assert_eq!(asleep(hpa, WakeMode::Always, *newer).direct(), Ok(()));
        assert_eq!(asleep(hpa, WakeMode::Hpa, *newer).direct(), Err(LeftToHpa));
        let pinned = WakeEligibility { pin: Some(Pin::Asleep), ..asleep(hpa, WakeMode::Always, *newer) };
        assert_eq!((pinned.direct(), pinned.by_hpa()), (Err(Pinned), Err(Pinned)));
    }
}

#[test]
fn a_running_workload_is_not_blamed_for_lacking_the_condition() {
    let hpa = hpa(json!({}), &[("ScaledToZero", "False", "NotScaledToZero")]);
    assert_eq!(WakeEligibility { asleep: false, ..asleep(&hpa, WakeMode::Direct, true) }.direct(), Ok(()));
}

#[test]
fn a_newer_hpa_raises_its_own_sleeper_to_a_new_minimum() {
    let hpa = hpa(json!({"minReplicas": 1}), &[("ScaledToZero", "True", "ScaledToZero")]);
    let situation = asleep(&hpa, WakeMode::Direct, true);
    assert_eq!((situation.direct(), situation.by_hpa()), (Err(MinReplicas), Ok(())));
}

#[test]
fn without_a_depth_target_the_wake_is_the_hpas() {
    let hpa = hpa(json!({}), &[]);
    let situation = WakeEligibility { reads_depth: false, ..asleep(&hpa, WakeMode::Always, false) };
    assert_eq!((situation.direct(), situation.by_hpa()), (Err(NoDepthTarget), Ok(())));
}

#[test]
fn a_policy_or_an_outage_can_keep_the_hpa_at_zero() {
    let policy = |kind| json!({"type": kind, "value": 4, "periodSeconds": 15});
    let with = |scale_up| hpa(json!({"behavior": {"scaleUp": scale_up}}), &[]);
    let both = [policy("Percent"), policy("Pods")];
    let rows = [
        (with(json!({"policies": both})), Ok(()), Ok(())),
        (with(json!({"policies": [policy("Percent")]})), Ok(()), Err(ScaleUpBlocked)),
        (with(json!({"policies": both, "selectPolicy": "Min"})), Ok(()), Err(ScaleUpBlocked)),
        (with(json!({"policies": both, "selectPolicy": "Disabled"})), Err(ScaleUpBlocked), Err(ScaleUpBlocked)),
        (hpa(json!({}), &[("ScalingActive", "False", "FailedGetExternalMetric")]), Ok(()), Err(MetricsUnreachable)),
    ];
    for (hpa, direct, by_hpa) in rows {
        let situation = asleep(&hpa, WakeMode::Direct, false);
        assert_eq!((situation.direct(), situation.by_hpa()), (direct, by_hpa), "{hpa:?}");
    }
}
