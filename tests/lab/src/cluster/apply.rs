//! Server-side apply of manifests.

use anyhow::{Context, Result, anyhow};
use kube::api::{DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::discovery::{self, Scope};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use crate::{eventually, with_long_timeout};

pub(super) async fn apply(client: &Client, namespace: &str, manifest: &str) -> Result<Vec<DynamicObject>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(manifest).context("the manifest is not YAML")?;
    let mut applied = Vec::new();
    for document in documents.iter().filter(|document| !document.is_null()) {
        let object = apply_one(client, namespace, document).await;
        applied.push(
            object.with_context(|| format!("cannot apply {} {}", document["kind"], document["metadata"]["name"]))?,
        );
    }
    for definition in documents.iter().filter(|document| document["kind"] == "CustomResourceDefinition") {
        served(client, &definition["spec"]).await;
    }
    Ok(applied)
}

async fn apply_one(client: &Client, namespace: &str, document: &Value) -> Result<DynamicObject> {
    let object: DynamicObject = serde_json::from_value(document.clone())?;
    let kind = GroupVersionKind::try_from(object.types.as_ref().context("it needs an apiVersion and a kind")?)?;
    let api = api(client, &kind, object.metadata.namespace.as_deref().unwrap_or(namespace)).await?;
    let params = PatchParams::apply("queuewake-lab").force().validation_strict();
    api.patch(&object.name_any(), &params, &Patch::Apply(document)).await.map_err(|error| match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => other.into(),
    })
}

async fn api(client: &Client, kind: &GroupVersionKind, namespace: &str) -> Result<Api<DynamicObject>> {
    let (resource, capabilities) = discovery::pinned_kind(client, kind).await?;
    Ok(match capabilities.scope {
        Scope::Namespaced => Api::namespaced_with(client.clone(), namespace, &resource),
        Scope::Cluster => Api::all_with(client.clone(), &resource),
    })
}

/// Waits until the kind that a CRD defines can be used.
async fn served(client: &Client, spec: &Value) {
    let text = |pointer| spec.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let kind = GroupVersionKind::gvk(text("/group"), text("/versions/0/name"), text("/names/kind"));
    with_long_timeout(eventually(&format!("{} is served", kind.kind), async || {
        Ok(api(client, &kind, "default").await?.list(&ListParams::default()).await?)
    }))
    .await;
}
