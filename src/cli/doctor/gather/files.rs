//! An inventory of manifest files.
//!
//! The files may be only part of an application. So an object counts as missing only if they hold others of its kind.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::ensure;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::Service;
use kube::Resource;
use serde::de::DeserializeOwned;

use crate::api::{CanaryPolicy, JobWaker, Key, QueueBroker, QueueSignal, ScaleTarget};
use crate::cli::doctor::inventory::{Autoscaler, Gathered, Inventory, TargetWorkload};
use crate::cli::doctor::report::Unchecked;
use crate::cli::manifest::{ManifestObject, Manifests, Problems};
use crate::cli::output::printable;
use crate::scaling::workload::{Hpa, NamedHpas};

pub fn from_files(paths: &[PathBuf], namespace: Option<&str>) -> anyhow::Result<Inventory> {
    let mut problems = Problems::default();
    let manifests = Manifests::read(paths, namespace, &mut problems);
    let signals = manifests.decode::<QueueSignal>(&mut problems);
    let brokers = manifests.decode::<QueueBroker>(&mut problems);
    for (object, broker) in &brokers {
        if let Err(error) = broker.spec.check_inline() {
            problems.add(format!("{object}: {error}"));
        }
    }
    let wakers = Ok(manifests.decode::<JobWaker>(&mut problems).into_iter().map(|(_, waker)| waker).collect());
    manifests.decode::<CanaryPolicy>(&mut problems);
    let hpas: Vec<HorizontalPodAutoscaler> = built_in(&manifests, &mut problems);
    let services: Vec<Service> = built_in(&manifests, &mut problems);
    problems.into_result()?;

    let named = NamedHpas::of(signals.iter().map(|(object, it)| (object.key.clone(), it.spec.hpa.as_deref())));
    let autoscaler = |object: &HorizontalPodAutoscaler| {
        let key = Key::of(object);
        let hpa = Some(named.join(&key, Hpa::of(object))).filter(Hpa::reads_signals)?;
        Some(Autoscaler { workload: workload(&manifests, &key, &hpa.target), object: object.clone(), key, hpa })
    };
    let autoscalers: Vec<_> = hpas.iter().filter_map(autoscaler).collect();
    ensure!(
        !(signals.is_empty() && brokers.is_empty() && autoscalers.is_empty()),
        "the input holds no QueueSignal, no QueueBroker and no HPA that reads a signal: pass their files with -f"
    );

    let what = "the installation, and the state of brokers, queues and pods".into();
    let mut unchecked = vec![Unchecked { what, why: "that needs a cluster".into() }];
    let mut secret_faults = BTreeMap::new();
    for (object, broker) in &brokers {
        match secret_fault(&manifests, &object.key, broker) {
            Ok(fault) => secret_faults.extend(fault.map(|fault| (object.key.clone(), fault))),
            Err(why) => unchecked.push(Unchecked { what: format!("the Secrets of QueueBroker {}", object.key), why }),
        }
    }
    Ok(Inventory {
        signals: by_key(signals),
        brokers: by_key(brokers),
        secret_faults,
        hpas,
        autoscalers,
        wakers,
        services: Ok(services),
        cluster: None,
        unchecked,
    })
}

fn by_key<K: Resource<DynamicType = ()>>(objects: Vec<(&ManifestObject, K)>) -> Gathered<BTreeMap<Key, K>> {
    if objects.is_empty() {
        return Err(format!("the input holds no {}", K::kind(&())));
    }
    Ok(objects.into_iter().map(|(object, resource)| (object.key.clone(), resource)).collect())
}

/// The objects of one of Kubernetes' kinds. Only their form is checked: a newer release may know more fields.
fn built_in<K: Resource<DynamicType = ()> + DeserializeOwned>(
    manifests: &Manifests,
    problems: &mut Problems,
) -> Vec<K> {
    let mut decoded = Vec::new();
    for object in manifests.of_kind(&K::group(&()), &K::kind(&())) {
        let mut value = object.value.clone();
        if let Some(fields) = value.as_object_mut() {
            fields.remove("status");
            fields.insert("apiVersion".into(), K::api_version(&()).into_owned().into());
        }
        quote_targets(&mut value);
        match serde_path_to_error::deserialize::<_, K>(value) {
            Ok(mut resource) => {
                resource.meta_mut().namespace = Some(object.key.namespace.clone());
                decoded.push(resource);
            }
            // Serde's own message would quote the value.
            Err(error) => problems.add(format!(
                "{object}: {} has the wrong form: a number takes no quotes, and text that looks like one needs them",
                printable(&error.path().to_string())
            )),
        }
    }
    decoded
}

/// The API server takes a number for a metric's target, where the Rust type wants text.
fn quote_targets(hpa: &mut serde_json::Value) {
    let metrics = hpa.pointer_mut("/spec/metrics").and_then(|metrics| metrics.as_array_mut()).into_iter().flatten();
    let sources = metrics.filter_map(|metric| metric.as_object_mut()).flat_map(|metric| metric.values_mut());
    for target in sources.filter_map(|source| source.get_mut("target")) {
        for field in ["value", "averageValue"] {
            if let Some(number) = target.get_mut(field).filter(|value| value.is_number()) {
                *number = number.to_string().into();
            }
        }
    }
}

fn workload(manifests: &Manifests, hpa: &Key, target: &ScaleTarget) -> Gathered<Option<TargetWorkload>> {
    let candidates = manifests.of_kind(target.group(), &target.kind);
    if candidates.is_empty() {
        return Err(format!("the input holds no {} with apiVersion {:?}", target.kind, target.api_version));
    }
    let found = candidates.into_iter().find(|object| object.key == hpa.sibling(&target.name));
    Ok(found.map(|object| TargetWorkload { object: object.value.clone(), replicas: None, pending: Ok(Vec::new()) }))
}

fn secret_fault(manifests: &Manifests, key: &Key, broker: &QueueBroker) -> Gathered<Option<String>> {
    let wanted: BTreeSet<_> = broker.spec.secret_names().into_iter().map(|name| key.sibling(name)).collect();
    // A Secret in a repository is often encrypted, which is no fault.
    let secrets = manifests.secrets(&wanted, &mut Problems::default()).remove(&key.namespace).unwrap_or_default();
    match wanted.iter().find(|secret| !secrets.contains_key(&secret.name)) {
        Some(secret) => Err(format!("Secret {secret} is not in the input, or not as plain data")),
        None => Ok(broker.spec.connection(&secrets).err().map(|error| error.message)),
    }
}
