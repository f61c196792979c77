//! `deploy/install.yaml`, unchanged, beside another adapter.

use k8s_openapi::api::core::v1::Event;
use kube::Api;
use queuewake_lab::{MetricsApi, Worker, ensure, eventually, eventually_eq, with_long_timeout};
use serde_json::{Value, json};

use super::fixture::{CUSTOM, EXTERNAL, Fixture, metrics};
use crate::jobs::fixture::{Batch, job};
use crate::stage::{Kind, Queue, Stage};

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/install.yaml");

/// It has no pods, which is when taking its place is most tempting.
const OTHER_ADAPTER: &str = "
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.external.metrics.k8s.io}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: keda, name: keda-metrics-apiserver, port: 443}";

/// All but what the API server itself writes.
async fn external_api(fixture: &Fixture) -> Value {
    let api = fixture.api_service(EXTERNAL).await.expect("the other adapter's APIService exists");
    let mut metadata = api.metadata;
    metadata.resource_version = None;
    metadata.managed_fields.iter_mut().for_each(|writers| writers.retain(|writer| writer.subresource.is_none()));
    json!([metadata, api.spec])
}

#[tokio::test]
async fn install_yaml_leaves_another_adapters_api_alone_and_serves_beside_it() {
    let fixture = Fixture::start("queuewake").await;
    fixture.cluster.apply(OTHER_ADAPTER).await;
    let before = external_api(&fixture).await;

    fixture.cluster.kubectl(&["apply", "-f", MANIFEST]).await.ok();
    fixture.await_rollout().await;
    for api in CUSTOM {
        fixture.await_serving(api).await;
    }
    let (stage, queue) = (Stage::on(&fixture.cluster, "shop").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({"wake": "HPA"})).await;
    stage.autoscale("orders", Worker::idle("orders"), MetricsApi::Custom).await;
    stage.await_replicas("orders", 0).await;
    queue.push("job", 2).await;
    stage.await_replicas("orders", 2).await;

    eventually("an Event and a metric name the owner", async || {
        let events = Api::<Event>::all(fixture.cluster.client()).list(&Default::default()).await?;
        let names_it = |text: &str| text.contains("keda-metrics-apiserver");
        ensure!(events.iter().any(|event| event.message.as_deref().is_some_and(names_it)), "no Event");
        let metrics = metrics(&fixture.leader().await).await?;
        ensure!(metrics.lines().any(|line| line.starts_with("queuewake_api_owned_elsewhere") && names_it(line)));
        Ok(())
    })
    .await;

    let batch = Batch::on(&fixture.cluster).await;
    batch.apply(job("first")).await;
    batch.queue.push("job", 1).await;
    batch.waker(json!({})).await;
    assert!(batch.await_reason("Ready", "NotAllowed").await.contains("rbac.jobs=true"));
    fixture.assert_nothing_forbidden();
    assert_eq!(external_api(&fixture).await, before);

    let kinds = "clusterroles,clusterrolebindings,priorityclasses,namespaces,\
                 validatingadmissionpolicies,validatingadmissionpolicybindings";
    fixture.cluster.kubectl(&["delete", kinds, "--wait=false", "-l", "app.kubernetes.io/name=queuewake"]).await.ok();
    with_long_timeout(eventually_eq("the pods are gone", 0, async || fixture.pods().await.len())).await;
    for api in CUSTOM {
        fixture.await_unregistered(api).await;
    }
    assert_eq!(external_api(&fixture).await, before);
}

#[tokio::test]
async fn deleting_its_namespace_first_hangs_no_namespace() {
    let fixture = Fixture::start("queuewake").await;
    fixture.cluster.kubectl(&["apply", "-f", MANIFEST]).await.ok();
    fixture.await_rollout().await;
    fixture.await_serving(EXTERNAL).await;

    fixture.cluster.kubectl(&["delete", "namespace", "queuewake", "--timeout=170s"]).await.ok();
    for api in [EXTERNAL, CUSTOM[0], CUSTOM[1]] {
        assert!(fixture.api_service(api).await.is_none(), "{api}");
    }
}
