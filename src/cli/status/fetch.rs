//! Reads the signals, and what belongs to them, from the cluster.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail};
use futures::{StreamExt, stream};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::leader::{LeaderStatus, LeaseName};
use crate::api::names::close_to;
use crate::api::{CanaryPolicy, Key, QueueSignal};
use crate::cli::output::printable;
use crate::k8s::{Error, ScaleClient, list_untyped};
use crate::scaling::workload::{Hpa, Labels, NamedHpas, Workloads};

/// Reading a workload's `/scale` costs a request at each refresh. Past this many, the HPAs' own counts are used.
const MAX_SCALE_READS: usize = 50;
const SCALES_AT_ONCE: usize = 16;

pub struct StatusReader {
    pub client: kube::Client,
    pub scales: ScaleClient,
    /// `None` for all.
    pub namespace: Option<String>,
    /// `None` for all.
    pub name: Option<String>,
    pub lease: LeaseName,
}

pub struct StatusSnapshot {
    pub leader: LeaderStatus,
    /// All of the namespace, not only those that are shown: an HPA may add several up.
    pub signals: BTreeMap<Key, DynamicObject>,
    pub shown: Vec<Key>,
    pub workloads: Workloads,
    pub hpas: BTreeMap<Key, HorizontalPodAutoscaler>,
    /// By their HPA.
    pub policies: BTreeMap<Key, Vec<DynamicObject>>,
    /// What could not be read.
    read_failures: Vec<String>,
}

impl StatusSnapshot {
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.leader.warning().into_iter().chain(self.read_failures.clone())
    }

    fn add_hpa(&mut self, object: DynamicObject, named: &NamedHpas) {
        let Ok(object) = object.try_parse::<HorizontalPodAutoscaler>() else { return };
        let hpa = named.join(&Key::of(&object), Hpa::of(&object));
        if hpa.reads_signals() {
            self.workloads.insert(&Key::of(&object), hpa);
            self.hpas.insert(Key::of(&object), object);
        }
    }
}

impl StatusReader {
    pub fn scope(&self) -> String {
        self.namespace.as_ref().map_or("any namespace".into(), |namespace| format!("namespace {namespace}"))
    }

    /// Only the signals are needed. Whatever else cannot be read is left out, with a warning.
    pub async fn read(&self) -> anyhow::Result<StatusSnapshot> {
        let namespace = self.namespace.as_deref();
        let (signals, hpas, policies, leader) = tokio::join!(
            list_untyped::<QueueSignal>(&self.client, namespace),
            list_untyped::<HorizontalPodAutoscaler>(&self.client, namespace),
            list_untyped::<CanaryPolicy>(&self.client, namespace),
            LeaderStatus::find(&self.client, &self.lease),
        );
        let signals = signals.map_err(|error| match error.code() {
            Some(404) => anyhow!("the cluster has no QueueSignal resource: run `queuewake crds | kubectl apply -f -`"),
            _ => anyhow!("cannot read the signals in {}: {}", self.scope(), printable(&error.to_string())),
        })?;
        let signals: BTreeMap<_, _> = signals.into_iter().map(|signal| (Key::of(&signal), signal)).collect();
        let named = NamedHpas::of(signals.iter().map(|(key, it)| (key.clone(), it.data["spec"]["hpa"].as_str())));
        let mut read_failures = Vec::new();
        let [hpas, policies] = [("HPAs", hpas), ("canary policies", policies)].map(|(what, listed)| {
            listed
                .inspect_err(|error| {
                    read_failures.push(format!("the {what} are left out, as they cannot be listed: {error}"))
                })
                .unwrap_or_default()
        });
        let mut snapshot = StatusSnapshot {
            leader,
            shown: self.choose(&signals)?,
            signals,
            workloads: Workloads::default(),
            hpas: BTreeMap::new(),
            policies: BTreeMap::new(),
            read_failures,
        };
        hpas.into_iter().for_each(|hpa| snapshot.add_hpa(hpa, &named));
        for policy in policies {
            let hpa = Key::of(&policy).sibling(policy.data["spec"]["hpa"].as_str().unwrap_or_default());
            snapshot.policies.entry(hpa).or_default().push(policy);
        }
        self.read_replicas(&mut snapshot).await;
        Ok(snapshot)
    }

    fn choose(&self, signals: &BTreeMap<Key, DynamicObject>) -> anyhow::Result<Vec<Key>> {
        let Some(name) = &self.name else { return Ok(signals.keys().cloned().collect()) };
        if let Some(key) = signals.keys().find(|key| key.name == *name) {
            return Ok(vec![key.clone()]);
        }
        let hint = match close_to(&[name], signals.keys(), |key| &key.name).first() {
            Some(close) => format!("did you mean {}?", printable(&close.name)),
            None => "`queuewake status -A` lists them all".into(),
        };
        bail!("there is no QueueSignal {name:?} in {}: {hint}", self.scope())
    }

    /// An HPA learns of a direct wake only at its next sync, so `/scale` is asked.
    async fn read_replicas(&self, snapshot: &mut StatusSnapshot) {
        let labels = snapshot.shown.iter().map(|key| Labels { key, labels: snapshot.signals[key].labels() });
        let workloads = labels.flat_map(|labels| snapshot.workloads.of_signal(labels));
        let targets: BTreeMap<_, _> = workloads.map(|(key, it)| (key.clone(), it.hpa.target.clone())).collect();
        if targets.len() > MAX_SCALE_READS {
            snapshot.read_failures.push(format!(
                "with more than {MAX_SCALE_READS} workloads, REPLICAS is as of each HPA's last sync: \
                 name a signal for its current count"
            ));
            return;
        }
        let reads = targets
            .iter()
            .map(|(hpa, target)| async move { (hpa, target, self.scales.read(&hpa.namespace, target).await) });
        let reads: Vec<_> = stream::iter(reads).buffered(SCALES_AT_ONCE).collect().await;
        let mut failure = None;
        for (hpa, target, read) in reads {
            let Some(workload) = snapshot.workloads.get_mut(hpa) else { continue };
            match read {
                Ok(scale) => workload.set_scale(scale),
                Err(error) if error.code() == Some(404) || matches!(error, Error::UnknownKind(_)) => {
                    workload.replicas = None;
                    snapshot.read_failures.push(format!("HPA {hpa} scales {target}, which does not exist"));
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        snapshot.read_failures.extend(
            failure.map(|error| {
                format!("a /scale cannot be read, so its replicas are as of the HPA's last sync: {error}")
            }),
        );
    }
}
