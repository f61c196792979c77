//! An inventory of a cluster. It reads no Secret and calls no broker: the adapter's own view is in the statuses.

use std::collections::BTreeMap;

use anyhow::Context;
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::api::{DynamicObject, ListParams};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{ADAPTER, CALLS_AT_ONCE, installation, permissions};
use crate::api::names::is_object_name;
use crate::api::{JobWaker, Key, QueueBroker, QueueSignal, ScaleTarget};
use crate::cli::connection::ClusterConnection;
use crate::cli::doctor::inventory::{Autoscaler, Gathered, Installation, Inventory, TargetWorkload};
use crate::cli::doctor::report::Unchecked;
use crate::k8s;
use crate::k8s::ScaleClient;
use crate::scaling::workload::{Hpa, NamedHpas};

const PAGE_SIZE: u32 = 500;
const MAX_PAGES: u32 = 200;

/// A pod that has a node is Pending while its image is pulled, which is no fault until it lasts.
const SLOW_START: SignedDuration = SignedDuration::from_mins(2);

pub async fn from_cluster(
    connection: &ClusterConnection,
    all_namespaces: bool,
    account: Option<Key>,
) -> anyhow::Result<Inventory> {
    let ClusterConnection { client, namespace } = connection;
    let scope = if all_namespaces { None } else { Some(namespace.as_str()) };
    let mut lister = Lister { client, namespace: scope, unchecked: Vec::new() };
    let (has_crds, signals) = match lister.list::<QueueSignal>("").await {
        Err(error) if error.code() == Some(404) => (false, Vec::new()),
        listed => (true, listed.context("cannot check anything without the QueueSignals")?),
    };
    let hpas = lister.list::<HorizontalPodAutoscaler>("").await.context("cannot check anything without the HPAs")?;
    let brokers = if has_crds { gathered(lister.list::<QueueBroker>("").await) } else { Ok(Vec::new()) };
    let wakers = if has_crds { gathered(lister.list::<JobWaker>("").await) } else { Ok(Vec::new()) };
    let services = gathered(lister.list::<Service>("").await);
    let pending = gathered(lister.list::<Pod>("status.phase=Pending").await);

    let scales = ScaleClient::new(client.clone());
    let named = NamedHpas::of(signals.iter().map(|signal| (Key::of(signal), signal.spec.hpa.as_deref())));
    let joined = hpas.iter().map(|object| (object, named.join(&Key::of(object), Hpa::of(object))));
    let ours = joined.filter(|(_, hpa)| hpa.reads_signals());
    let autoscalers = stream::iter(ours).map(async |(object, hpa)| {
        let key = Key::of(object);
        let workload = workload(&scales, &key.namespace, &hpa.target, &pending).await;
        Autoscaler { key, object: object.clone(), hpa, workload }
    });
    let autoscalers: Vec<_> = autoscalers.buffered(CALLS_AT_ONCE).collect().await;

    let api_services = installation::api_services(client).await;
    let account = account.unwrap_or_else(|| {
        let service = api_services.iter().flatten().filter(|api| api.is_ours).find_map(|api| api.service.as_ref());
        Key::new(service.map_or(ADAPTER, |service| &service.namespace), ADAPTER)
    });
    let needed = permissions::needed(&account, brokers.as_deref().unwrap_or_default(), &autoscalers);
    let cluster = Installation {
        has_crds,
        allows_zero: installation::allows_zero(client, namespace).await,
        needs_scaled_to_zero: connection.needs_scaled_to_zero().await?,
        api_services,
        permissions: if has_crds { permissions::review(client, needed).await } else { Vec::new() },
    };
    Ok(Inventory {
        signals: Ok(by_key(signals)),
        brokers: brokers.map(by_key),
        secret_faults: BTreeMap::new(),
        hpas,
        autoscalers,
        wakers,
        services,
        cluster: Some(cluster),
        unchecked: lister.unchecked,
    })
}

fn gathered<T>(result: Result<T, k8s::Error>) -> Gathered<T> {
    result.map_err(|error| error.to_string())
}

fn by_key<K: Resource>(objects: Vec<K>) -> BTreeMap<Key, K> {
    objects.into_iter().map(|object| (Key::of(&object), object)).collect()
}

struct Lister<'a> {
    client: &'a kube::Client,
    namespace: Option<&'a str>,
    unchecked: Vec<Unchecked>,
}

impl Lister<'_> {
    /// One object that cannot be decoded does not hide the others.
    async fn list<K>(&mut self, fields: &str) -> Result<Vec<K>, k8s::Error>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let api = k8s::untyped::<K>(self.client, self.namespace);
        let params = ListParams::default().fields(fields).limit(PAGE_SIZE);
        let mut objects = Vec::new();
        let decode = |item: DynamicObject| match serde_json::from_value(json!(item)) {
            Ok(object) => objects.push(object),
            Err(_) => self.unchecked.push(Unchecked {
                what: format!("{} {}", K::kind(&()), Key::of(&item)),
                why: "this release of queuewake cannot decode it: upgrade queuewake".into(),
            }),
        };
        if k8s::list_in_pages(&api, params, MAX_PAGES, decode).await? {
            return Ok(objects);
        }
        let what = format!("{} past the first {}", K::plural(&()), PAGE_SIZE * MAX_PAGES);
        self.unchecked.push(Unchecked { what, why: "there are too many: check one namespace at a time".into() });
        Ok(objects)
    }
}

async fn workload(
    scales: &ScaleClient,
    namespace: &str,
    target: &ScaleTarget,
    pending: &Gathered<Vec<Pod>>,
) -> Gathered<Option<TargetWorkload>> {
    // Both go into a URL's path. No workload can have an invalid name, so it counts as missing.
    if !is_object_name(&target.name) || !(target.group().is_empty() || is_object_name(target.group())) {
        return Ok(None);
    }
    let (scale, object) = match tokio::try_join!(scales.read(namespace, target), scales.read_target(namespace, target))
    {
        Ok(both) => both,
        Err(k8s::Error::UnknownKind(_) | k8s::Error::Transport(kube::Error::Discovery(_))) => return Ok(None),
        Err(error) if error.code() == Some(404) => return Ok(None),
        Err(error) => return Err(error.to_string()),
    };
    let pending = pending.as_ref().map_err(String::clone).and_then(|pods| {
        let selector = scale.selector.as_ref().ok_or_else(|| format!("the /scale of {target} names no selector"))?;
        let here = pods.iter().filter(|pod| pod.metadata.namespace.as_deref() == Some(namespace));
        let its_own = here.filter(|pod| selector.matches(|label| pod.labels().get(label).map(String::as_str)));
        Ok(its_own.filter_map(|pod| why_pending(pod, Timestamp::now())).collect())
    });
    Ok(Some(TargetWorkload { object: json!(object), replicas: Some(scale.replicas), pending }))
}

fn why_pending(pod: &Pod, now: Timestamp) -> Option<String> {
    if pod.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let status = pod.status.as_ref()?;
    let unscheduled = status.conditions.iter().flatten().find(|c| c.type_ == "PodScheduled" && c.status == "False");
    if let Some(condition) = unscheduled {
        return Some(condition.message.clone().unwrap_or_else(|| "it has no node".into()));
    }
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let waiting = containers.find_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.clone());
    let is_slow = now.duration_since(pod.metadata.creation_timestamp.as_ref()?.0) > SLOW_START;
    is_slow.then(|| waiting.unwrap_or_else(|| "it has not started".into()))
}
