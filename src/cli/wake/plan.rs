//! Finds the workloads to wake.

use std::collections::BTreeMap;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;
use kube::api::DynamicObject;

use crate::api::{Key, ScaleTarget};
use crate::scaling::workload::{Hpa, Labels, NamedHpas, Workloads};

pub struct WakeTarget {
    pub namespace: String,
    pub workload: ScaleTarget,
    pub replicas: u32,
    /// The signal that is to keep it up. `None` if all are pinned asleep.
    pub signal: Option<Key>,
    /// If it is at zero, it was put to sleep, or its HPA would wake it.
    pub is_sleeper: bool,
}

/// The workloads of the HPAs that read the named signal, or any.
pub fn targets(
    signals: &[DynamicObject],
    hpas: Vec<DynamicObject>,
    name: Option<&str>,
    needs_scaled_to_zero: bool,
) -> Vec<WakeTarget> {
    let named = NamedHpas::of(signals.iter().map(|it| (Key::of(it), it.data["spec"]["hpa"].as_str())));
    let mut workloads = Workloads::default();
    for object in hpas.into_iter().filter_map(|object| object.try_parse::<HorizontalPodAutoscaler>().ok()) {
        let key = Key::of(&object);
        workloads.insert(&key, named.join(&key, Hpa::of(&object)));
    }
    let mut by_hpa = BTreeMap::new();
    for signal in signals.iter().filter(|signal| name.is_none_or(|name| signal.name_any() == name)) {
        let key = Key::of(signal);
        for (hpa_key, workload) in workloads.of_signal(Labels { key: &key, labels: signal.labels() }) {
            let hpa = &workload.hpa;
            let target = by_hpa.entry(hpa_key).or_insert_with(|| WakeTarget {
                namespace: key.namespace.clone(),
                workload: hpa.target.clone(),
                replicas: hpa.least_awake(),
                signal: None,
                is_sleeper: hpa.ignores_zero(true, needs_scaled_to_zero).is_none(),
            });
            let spec = &signal.data["spec"];
            let lists = ["sleepers", "goingToSleep"].map(|field| signal.data["status"][field].as_array());
            let is_recorded = lists.into_iter().flatten().any(|list| list.contains(&hpa.target.for_kubectl().into()));
            target.is_sleeper |= is_recorded || spec["wake"] == "Always";
            if spec["pin"] != "Asleep" {
                target.signal.get_or_insert_with(|| key.clone());
            }
        }
    }
    by_hpa.into_values().collect()
}
