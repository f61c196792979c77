//! A stand-in for kube-proxy and the EndpointSlice controller, so that the API server reaches pods through a Service.
//!
//! Kubernetes refuses loopback addresses as endpoints, and only root can listen on a Service's port 443. So the API
//! server gets an egress proxy, as it does where Konnectivity runs, and that proxy picks a ready pod.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Endpoints, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{Patch, PatchParams};
use kube::runtime::reflector::Store;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::node::port_number;
use crate::runtime::RUNTIME;
use crate::scratch;

const SOCKET: &str = "services.sock";
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct View {
    services: Store<Service>,
    pods: Store<Pod>,
}

/// Writes the API server's egress settings into its folder, and returns the arguments that it needs.
pub(super) fn arguments(folder: &Path) -> [String; 2] {
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": SOCKET}}});
    let config = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    scratch::write(folder, "egress.json", config.to_string());
    ["--egress-selector-config-file=egress.json".into(), "--service-cluster-ip-range=127.96.0.0/16".into()]
}

/// Routes until the tasks are dropped.
pub(super) fn start(client: Client, folder: &Path) -> JoinSet<()> {
    let _runtime = RUNTIME.enter();
    let listener = UnixListener::bind(folder.join(SOCKET)).expect("listen for the API server's egress");
    let ((services, service_writer), (pods, pod_writer)) = (reflector::store(), reflector::store());
    let changes = stream::select(
        watcher(Api::all(client.clone()), Default::default()).default_backoff().reflect(service_writer).map(drop),
        watcher(Api::all(client.clone()), Default::default()).default_backoff().reflect(pod_writer).map(drop),
    );
    let (view, mut tasks) = (View { services, pods }, JoinSet::new());
    tasks.spawn(accept(listener, view.clone()));
    tasks.spawn(async move {
        let (mut changes, mut written) = (pin!(changes), HashMap::new());
        while timeout(RETRY_PAUSE, changes.next()).await != Ok(None) {
            publish(&client, &view, &mut written).await;
        }
    });
    tasks
}

/// The API server calls an API available only if its Service has a ready endpoint. It never dials these names.
async fn publish(client: &Client, view: &View, written: &mut HashMap<Option<String>, Value>) {
    for service in view.services.state() {
        let Some(spec) = service.spec.as_ref().filter(|spec| spec.selector.is_some()) else { continue };
        let mut names: Vec<_> = view.ready_pods(&service).iter().map(|pod| pod.name_any() + ".localhost").collect();
        names.sort();
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {
                "name": service.name_any(),
                "labels": {"kubernetes.io/service-name": service.name_any()},
                "ownerReferences": [service.owner_ref(&())],
            },
            "addressType": "FQDN",
            "endpoints": Vec::from_iter(names.iter().map(|name| json!({"addresses": [name]}))),
            "ports": Vec::from_iter(spec.ports.iter().flatten().map(|it| json!({"name": it.name, "port": it.port}))),
        });
        if written.get(&service.uid()) != Some(&slice) {
            let slices = Api::<EndpointSlice>::namespaced(client.clone(), &service.namespace().unwrap_or_default());
            let sliced = slices.patch(&service.name_any(), &PatchParams::apply("lab"), &Patch::Apply(&slice)).await;
            if sliced.is_ok() && publish_endpoints(client, &service, &slice).await.is_ok() {
                written.insert(service.uid(), slice);
            }
        }
    }
}

/// The same for Kubernetes 1.31, which reads Endpoints. The address is one for documentation, and is never dialed.
async fn publish_endpoints(client: &Client, service: &Service, slice: &Value) -> kube::Result<Endpoints> {
    let subset =
        slice["endpoints"].get(0).map(|_| json!({"addresses": [{"ip": "192.0.2.1"}], "ports": slice["ports"]}));
    let endpoints =
        json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": slice["metadata"], "subsets": subset.as_slice()});
    let api = Api::namespaced(client.clone(), &service.namespace().unwrap_or_default());
    api.patch(&service.name_any(), &PatchParams::apply("lab"), &Patch::Apply(endpoints)).await
}

async fn accept(listener: UnixListener, view: View) {
    let mut tunnels = JoinSet::new();
    while let Ok((caller, _)) = listener.accept().await {
        tunnels.spawn(tunnel(caller, view.clone()));
        while tunnels.try_join_next().is_some() {}
    }
}

/// Answers one `CONNECT CLUSTER-IP:PORT`. It connects to nothing but a pod.
async fn tunnel(caller: UnixStream, view: View) -> Result<()> {
    let (mut caller, mut head) = (BufReader::new(caller), String::new());
    while caller.read_line(&mut head).await? > "\r\n".len() {}
    let wanted = head.split(' ').nth(1).context("no address")?.parse()?;
    let mut pod = TcpStream::connect(view.route(wanted).context("no ready pod")?).await?;
    pod.set_nodelay(true)?;
    caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut caller, &mut pod).await?;
    Ok(())
}

impl View {
    fn route(&self, wanted: SocketAddr) -> Option<SocketAddr> {
        let ip = Some(wanted.ip().to_string());
        let service = self.services.find(|service| service.spec.as_ref().is_some_and(|spec| spec.cluster_ip == ip))?;
        let port = service.spec.as_ref()?.ports.iter().flatten().find(|port| port.port == i32::from(wanted.port()))?;
        let pod = fastrand::choice(self.ready_pods(&service))?;
        let ip = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok().filter(Ipv4Addr::is_loopback)?;
        Some((ip, port_number(&pod.spec.as_ref()?.containers, port.target_port.as_ref()?)?).into())
    }

    fn ready_pods(&self, service: &Service) -> Vec<std::sync::Arc<Pod>> {
        let Some(selector) = service.spec.as_ref().and_then(|spec| spec.selector.as_ref()) else { return Vec::new() };
        let mut pods = self.pods.state();
        pods.retain(|pod| {
            let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            pod.namespace() == service.namespace()
                && selector.iter().all(|(label, value)| pod.labels().get(label) == Some(value))
                && pod.metadata.deletion_timestamp.is_none()
                && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
        });
        pods
    }
}
