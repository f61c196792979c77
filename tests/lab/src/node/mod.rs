//! A stand-in for the kubelet, which cannot run without root.
//!
//! It registers a Node, watches for the pods that the real scheduler binds to it, runs their containers as local
//! processes and reports their status. Images, isolation and resource limits do not exist here.

mod container;
mod image;
mod launch;
mod network;
mod pod;
mod probe;
mod status;
mod volumes;

use std::collections::HashMap;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{self as core, Pod};
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use self::image::{PULL_DELAY, PULL_ERROR};
pub(crate) use self::network::port_number;
use crate::runtime::RUNTIME;

const NAME: &str = "lab-node";

/// Local programs, by the name that a container's command gives them.
type Commands = Arc<Mutex<HashMap<String, PathBuf>>>;

/// The node. Dropping it kills its pods' processes.
pub(crate) struct Node {
    commands: Commands,
    _watch: JoinSet<()>,
}

impl Node {
    pub async fn start(client: Client, api_server: String) -> Self {
        register(&client).await.expect("register the node");
        let (commands, mut watch) = (Commands::default(), JoinSet::new());
        watch.spawn_on(run_pods(client, api_server, commands.clone()), RUNTIME.handle());
        Self { commands, _watch: watch }
    }

    pub fn map_command(&self, name: &str, program: PathBuf) {
        self.commands.lock().insert(name.to_owned(), program);
    }
}

async fn register(client: &Client) -> kube::Result<()> {
    let nodes = Api::<core::Node>::all(client.clone());
    let room = json!({"cpu": "10000", "memory": "100Ti", "ephemeral-storage": "100Ti", "pods": "10000"});
    let node = json!({
        "metadata": {"name": NAME, "labels": {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    });
    nodes.create(&Default::default(), &serde_json::from_value(node).map_err(kube::Error::SerdeError)?).await?;
    // Admission taints a new node as not ready, and the controller that would lift that does not run.
    nodes.patch(NAME, &PatchParams::default(), &Patch::Merge(json!({"spec": {"taints": null}}))).await?;
    Ok(())
}

/// Gives each pod a task and a channel with its latest version. A closed channel means that the pod is gone.
async fn run_pods(client: Client, api_server: String, commands: Commands) {
    let bound_here = watcher::Config::default().fields(&format!("spec.nodeName={NAME}"));
    let mut events = pin!(watcher(Api::<Pod>::all(client.clone()), bound_here).default_backoff());
    let mut pods = HashMap::<Option<String>, watch::Sender<Pod>>::new();
    let mut unlisted = HashMap::new();
    let mut tasks = JoinSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => unlisted.extend(pods.drain()),
            Ok(watcher::Event::InitDone) => unlisted.clear(),
            Ok(watcher::Event::InitApply(pod) | watcher::Event::Apply(pod)) => {
                let uid = pod.uid();
                let updates = pods.remove(&uid).or_else(|| unlisted.remove(&uid)).unwrap_or_else(|| {
                    let (updates, latest) = watch::channel(pod.clone());
                    tasks.spawn(pod::run(client.clone(), api_server.clone(), commands.clone(), latest));
                    updates
                });
                updates.send_replace(pod);
                pods.insert(uid, updates);
            }
            Ok(watcher::Event::Delete(pod)) => drop(pods.remove(&pod.uid())),
            // The watcher tries again by itself, as it must while a test restarts the API server.
            Err(_) => {}
        }
        while tasks.try_join_next().is_some() {}
    }
}
