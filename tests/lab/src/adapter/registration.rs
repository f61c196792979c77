//! The APIServices through which the API server reaches the adapter.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use super::NAME;
use crate::cluster::ensure_condition;
use crate::{Cluster, unique};

/// Group, version, and the version's priority within its group.
const APIS: [(&str, &str, u32); 3] = [
    ("external.metrics.k8s.io", "v1beta1", 100),
    ("custom.metrics.k8s.io", "v1beta1", 100),
    ("custom.metrics.k8s.io", "v1beta2", 200),
];

pub(super) async fn register(cluster: &Cluster, port: u16) {
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": NAME, "namespace": NAME},
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    });
    cluster.apply(service).await;
    for (group, version, priority) in APIS {
        let api_service = json!({
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": format!("{version}.{group}")},
            "spec": {
                "group": group,
                "version": version,
                "groupPriorityMinimum": 100,
                "versionPriority": priority,
                "service": {"name": NAME, "namespace": NAME, "port": port},
                "caBundle": BASE64_STANDARD.encode(cluster.pki().serving.certificate()),
            },
        });
        cluster.apply(api_service).await;
    }
}

/// Passes once every API answers through the API server.
pub(super) async fn available(client: &Client) -> anyhow::Result<()> {
    let api_services = Api::<APIService>::all(client.clone());
    // Any change makes the API server check at once, where it would otherwise back off for up to 30 s.
    let nudge = Patch::Merge(json!({"metadata": {"annotations": {"lab.queuewake.dev/nudge": unique("check")}}}));
    for (group, version, _) in APIS {
        let name = format!("{version}.{group}");
        if let Err(unavailable) = ensure_condition(&json!(api_services.get(&name).await?), "Available") {
            api_services.patch(&name, &PatchParams::default(), &nudge).await?;
            return Err(unavailable.context(name));
        }
        client.list_api_group_resources(&format!("{group}/{version}")).await?;
    }
    Ok(())
}
