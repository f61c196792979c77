//! One pod's life on the node: init containers, containers, then deletion.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Event, EventSource, Pod};
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::{Mutex, watch};
use tokio::time::sleep;

use super::container::{self, Role};
use super::status::{PodState, now};
use super::{Commands, NAME, network};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// What a pod's containers share.
pub(super) struct Sandbox {
    pub client: Client,
    /// The URL at which containers reach the API server.
    pub api_server: String,
    pub commands: Commands,
    pub ip: Ipv4Addr,
    /// The pod as first seen.
    pub pod: Pod,
    pub latest: watch::Receiver<Pod>,
    /// The containers' working directory.
    pub folder: TempDir,
    state: Mutex<PodState>,
}

pub(super) async fn run(client: Client, api_server: String, commands: Commands, latest: watch::Receiver<Pod>) {
    let pod = latest.borrow().clone();
    let spec = pod.spec.clone().unwrap_or_default();
    let ip = network::pod_ip(&spec);
    let state = Mutex::new(PodState::new(&spec, ip));
    let sandbox = Sandbox { client, api_server, commands, ip, pod, latest, folder: crate::scratch("pod"), state };
    sandbox.publish(|_| {}).await;

    let mut initialized = true;
    for container in spec.init_containers.iter().flatten() {
        initialized = initialized && container::run(&sandbox, container, Role::Init).await;
    }
    if initialized {
        join_all(spec.containers.iter().map(|container| container::run(&sandbox, container, Role::Main))).await;
    }
    sandbox.publish(PodState::finish).await;

    sandbox.deleted().await;
    let preconditions = Some(Preconditions { uid: sandbox.pod.uid(), resource_version: None });
    let at_once = DeleteParams { grace_period_seconds: Some(0), preconditions, ..Default::default() };
    let (pods, name) = (sandbox.api::<Pod>(), sandbox.pod.name_any());
    while should_retry(pods.delete(&name, &at_once).await).await {}
}

impl Sandbox {
    pub fn api<K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.pod.namespace().unwrap_or_default())
    }

    /// Waits until the pod is told to go, and returns its grace period.
    pub async fn deleted(&self) -> Duration {
        let mut latest = self.latest.clone();
        let deleting = latest.wait_for(|pod| pod.metadata.deletion_timestamp.is_some()).await;
        let seconds = deleting.ok().and_then(|pod| pod.metadata.deletion_grace_period_seconds);
        Duration::from_secs(seconds.unwrap_or(0).unsigned_abs())
    }

    /// Waits, and returns whether the pod is still wanted.
    pub async fn is_wanted_after(&self, pause: Duration) -> bool {
        tokio::select! {
            biased;
            _ = self.deleted() => false,
            () = sleep(pause) => true,
        }
    }

    /// Changes one container's status and reports the pod's.
    pub async fn report(&self, container: &Container, change: impl FnOnce(&mut ContainerStatus)) {
        self.publish(|state| change(state.container(&container.name))).await;
    }

    async fn publish(&self, change: impl FnOnce(&mut PodState)) {
        let mut state = self.state.lock().await;
        change(&mut state);
        // With the uid, the patch cannot reach a newer pod of the same name.
        let patch = Patch::Strategic(json!({"metadata": {"uid": self.pod.uid()}, "status": state.status(now())}));
        let (pods, name) = (self.api::<Pod>(), self.pod.name_any());
        while should_retry(pods.patch_status(&name, &PatchParams::default(), &patch).await).await {}
    }

    /// Records an Event about a container. As with the kubelet, one that cannot be written is lost.
    pub async fn event(&self, container: &Container, kind: &str, reason: &str, message: String) {
        let spec = self.pod.spec.as_ref();
        let is_main = spec.is_some_and(|spec| spec.containers.contains(container));
        let list = if is_main { "containers" } else { "initContainers" };
        let mut involved_object = self.pod.object_ref(&());
        involved_object.field_path = Some(format!("spec.{list}{{{}}}", container.name));
        let name = format!("{}.{:x}", self.pod.name_any(), jiff::Timestamp::now().as_nanosecond());
        let event = Event {
            metadata: ObjectMeta { name: Some(name), ..Default::default() },
            involved_object,
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            message: Some(message),
            source: Some(EventSource { component: Some("kubelet".into()), host: Some(NAME.into()) }),
            count: Some(1),
            first_timestamp: Some(now()),
            last_timestamp: Some(now()),
            ..Default::default()
        };
        let _ = self.api().create(&Default::default(), &event).await;
    }
}

/// Returns true, after a pause, if the API server was down or busy. A refusal means that the pod is gone or replaced.
async fn should_retry<T>(outcome: kube::Result<T>) -> bool {
    match outcome {
        Ok(_) => return false,
        Err(kube::Error::Api(status)) if status.code < 500 && status.code != 429 => return false,
        Err(_) => {}
    }
    sleep(RETRY_PAUSE).await;
    true
}
