//! The `/scale` subresource of any kind.

use std::collections::HashMap;
use std::sync::Arc;

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::json;

use crate::api::{Scale, ScaleTarget};
use crate::k8s::{self, json_patch, within_deadline};

/// How a write up from 0 went.
#[derive(Debug)]
pub enum Raise {
    Raised(Scale),
    AlreadyUp(Scale),
}

/// Reads and writes `/scale`, and remembers where each kind is served.
#[derive(Clone)]
pub struct ScaleClient {
    client: kube::Client,
    kinds: Arc<Mutex<HashMap<GroupVersionKind, ApiResource>>>,
}

impl ScaleClient {
    pub fn new(client: kube::Client) -> Self {
        Self { client, kinds: Arc::default() }
    }

    /// The same kinds through other connections.
    pub fn with_client(&self, client: kube::Client) -> Self {
        Self { client, kinds: Arc::clone(&self.kinds) }
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    pub async fn read(&self, namespace: &str, target: &ScaleTarget) -> Result<Scale, k8s::Error> {
        Ok(self.read_versioned(namespace, target).await?.0)
    }

    pub async fn read_target(&self, namespace: &str, target: &ScaleTarget) -> Result<DynamicObject, k8s::Error> {
        self.call(namespace, target, |api| async move { within_deadline(api.get(&target.name)).await }).await
    }

    /// Writes `to` if the replicas are 0, and never otherwise. That is one request, with no read before it.
    pub async fn raise_from_zero(&self, namespace: &str, target: &ScaleTarget, to: u32) -> Result<Raise, k8s::Error> {
        self.call(namespace, target, |api| raise(api, &target.name, to)).await
    }

    /// Reads the count, with the version that [`Self::lower_to_zero`] needs.
    pub async fn read_versioned(&self, namespace: &str, target: &ScaleTarget) -> Result<(Scale, String), k8s::Error> {
        let read = |api: Api<_>| async move { within_deadline(api.get_scale(&target.name)).await };
        let found = self.call(namespace, target, read).await?;
        let version = found.metadata.resource_version.clone().unwrap_or_default();
        Ok((found.into(), version))
    }

    /// Writes 0 if the workload is still at `from` replicas and at that version. The count alone would also match
    /// after a sleep and a wake, and so let a write that was long delayed stop a busy worker.
    pub async fn lower_to_zero(
        &self,
        namespace: &str,
        target: &ScaleTarget,
        from: u32,
        version: &str,
    ) -> Result<Scale, k8s::Error> {
        let if_unchanged = &json_patch(json!([
            {"op": "test", "path": "/metadata/resourceVersion", "value": version},
            {"op": "test", "path": "/spec/replicas", "value": from},
            {"op": "replace", "path": "/spec/replicas", "value": 0},
        ]));
        let lower =
            |api: Api<_>| async move { within_deadline(api.patch_scale(&target.name, &ours(), if_unchanged)).await };
        Ok(self.call(namespace, target, lower).await?.into())
    }

    /// Looks the kind up anew if its path is gone, as when an upgrade of a CRD stops serving a version.
    async fn call<T, F>(
        &self,
        namespace: &str,
        target: &ScaleTarget,
        call: impl Fn(Api<DynamicObject>) -> F,
    ) -> Result<T, k8s::Error>
    where
        F: Future<Output = Result<T, k8s::Error>>,
    {
        // Like the HPA controller, go by group and kind: the version in the reference may be long gone.
        let kind = GroupVersionKind::gvk(target.group(), "", &target.kind);
        match call(self.api(namespace, &kind).await?).await {
            Err(error) if is_unknown_path(&error) => self.kinds.lock().remove(&kind),
            outcome => return outcome,
        };
        call(self.api(namespace, &kind).await?).await
    }

    async fn api(&self, namespace: &str, kind: &GroupVersionKind) -> Result<Api<DynamicObject>, k8s::Error> {
        let known = self.kinds.lock().get(kind).cloned();
        let resource = match known {
            Some(resource) => resource,
            None => {
                let served = within_deadline(kube::discovery::group(&self.client, &kind.group)).await?;
                let mut resources = served.versions().flat_map(|version| served.versioned_resources(version));
                let found =
                    served.recommended_kind(&kind.kind).or_else(|| resources.find(|(r, _)| r.kind == kind.kind));
                let (resource, _) = found.ok_or_else(|| k8s::Error::UnknownKind(kind.kind.clone()))?;
                self.kinds.lock().insert(kind.clone(), resource.clone());
                resource
            }
        };
        Ok(Api::namespaced_with(self.client.clone(), namespace, &resource))
    }
}

fn ours() -> PatchParams {
    PatchParams { field_manager: Some("queuewake".into()), ..PatchParams::default() }
}

async fn raise(api: Api<DynamicObject>, name: &str, to: u32) -> Result<Raise, k8s::Error> {
    let params = ours();
    // A Scale leaves out a count of 0.
    let if_zero = json_patch(json!([
        {"op": "test", "path": "/spec", "value": {}},
        {"op": "add", "path": "/spec/replicas", "value": to},
    ]));
    match within_deadline(api.patch_scale(name, &params, &if_zero)).await {
        Err(error) if matches!(error.code(), Some(409 | 422)) => {}
        written => return Ok(Raise::Raised(written?.into())),
    }
    let found = within_deadline(api.get_scale(name)).await?;
    let version = found.metadata.resource_version.clone();
    let scale = Scale::from(found);
    if scale.replicas > 0 {
        return Ok(Raise::AlreadyUp(scale));
    }
    // Another server may spell 0 out.
    let if_unchanged = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": to}}));
    Ok(Raise::Raised(within_deadline(api.patch_scale(name, &params, &if_unchanged)).await?.into()))
}

/// A 404 for an object names it.
fn is_unknown_path(error: &k8s::Error) -> bool {
    let k8s::Error::Refused(status) = error else { return false };
    status.code == 404 && status.details.as_ref().is_none_or(|details| details.name.is_empty())
}
