//! Workloads as `queuewake init` writes them, and their pods.
//!
//! Two cores cannot run a thousand workers, so the pods are objects only: this plays their controller and their node.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use queuewake_lab::{Cluster, Worker};
use serde_json::{Value, json};

use super::traffic::Framework;

const PLACEHOLDER: &str = "the-name";
const WRITES_AT_ONCE: usize = 16;

pub struct Workloads {
    pub names: Vec<String>,
    client: kube::Client,
    namespace: String,
}

/// What `init` prints for one workload, which is named [`PLACEHOLDER`].
pub fn template(queuewake: &Path, url: &str, framework: Framework, by_label: bool) -> Result<String> {
    let mut init = Command::new(queuewake);
    init.args(["init", "--broker", url, "--source", framework.source(), "--output", "json"]);
    let output = init.args(["--queue", PLACEHOLDER, "--workload", PLACEHOLDER]).output()?;
    ensure!(output.status.success(), "init failed: {}", String::from_utf8_lossy(&output.stderr));
    let mut list: Value = serde_json::from_slice(&output.stdout)?;
    let objects = list["items"].as_array_mut().context("init printed no list")?;
    let signal = objects.iter_mut().find(|object| object["kind"] == "QueueSignal").context("no QueueSignal")?;
    if framework == Framework::List {
        // An empty list leaves no trace, so it would be kept awake until its first item.
        signal["spec"]["sleepDespite"] = json!(["NeverSeen"]);
    }
    if by_label {
        signal["metadata"]["labels"] = json!({"team": "shop", "queue": PLACEHOLDER});
    }
    objects.insert(0, Worker::idle(PLACEHOLDER).replicas(0).manifest());
    let text = serde_json::to_string(objects)?;
    Ok(if by_label { text.replace(r#"{"signal":"#, r#"{"team":"shop","queue":"#) } else { text })
}

impl Workloads {
    pub fn new(cluster: &Cluster, namespace: &str, count: usize) -> Self {
        let names = (0..count).map(|index| format!("worker-{index}")).collect();
        Self { names, client: cluster.client(), namespace: namespace.to_owned() }
    }

    pub async fn create(&self, template: &str, url: &str) -> Result<()> {
        self.for_each(async |name| {
            let secret = json!({"metadata": {"name": format!("{name}-broker")}, "stringData": {"url": url}});
            let secrets = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
            secrets.create(&PostParams::default(), &serde_json::from_value(secret)?).await?;
            for object in serde_json::from_str::<Vec<DynamicObject>>(&template.replace(PLACEHOLDER, name))? {
                let kind = GroupVersionKind::try_from(object.types.as_ref().context("an object has no kind")?)?;
                let api = Api::namespaced_with(self.client.clone(), &self.namespace, &ApiResource::from_gvk(&kind));
                api.create(&PostParams::default(), &object).await?;
            }
            Ok(())
        })
        .await
    }

    pub async fn start_pods(&self) -> Result<()> {
        self.for_each(async |name| self.start_pod(name, 0).await).await
    }

    /// Starts the workload's next pod, and deletes the one before.
    pub async fn replace_pod(&self, workload: &str, generation: usize) -> Result<()> {
        self.start_pod(workload, generation).await?;
        self.pods().delete(&pod_name(workload, generation - 1), &DeleteParams::default().grace_period(0)).await?;
        Ok(())
    }

    async fn start_pod(&self, workload: &str, generation: usize) -> Result<()> {
        let name = pod_name(workload, generation);
        let pod = json!({
            "metadata": {"name": name, "labels": {"app": workload, "team": "shop", "pod-template-hash": "7d9c"}},
            "spec": {"nodeName": "elsewhere", "containers": [{"name": "worker", "image": "worker"}]},
        });
        self.pods().create(&PostParams::default(), &serde_json::from_value(pod)?).await?;
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
            .map(|condition| json!({"type": condition, "status": "True", "lastTransitionTime": now}));
        let container = json!({"name": "worker", "image": "worker", "imageID": "", "ready": true, "started": true,
            "restartCount": 0, "state": {"running": {"startedAt": now}}});
        let status =
            json!({"status": {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}});
        self.pods().patch_status(&name, &PatchParams::default(), &Patch::Merge(status)).await?;
        Ok(())
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    async fn for_each(&self, change: impl AsyncFn(&str) -> Result<()>) -> Result<()> {
        stream::iter(&self.names).map(|name| change(name)).buffer_unordered(WRITES_AT_ONCE).try_collect().await
    }
}

pub fn pod_name(workload: &str, generation: usize) -> String {
    format!("{workload}-p{generation}")
}
