//! Deletes the APIServices when queuewake's namespace is deleted.
//!
//! Left unanswered, they would hang the deletion of every namespace. Kubernetes stops a namespace's pods before it
//! deletes their accounts and permissions, so a stopping replica can still do this.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};

use super::plan::{Desired, name_of};
use crate::k8s::{self, within_deadline};
use crate::runtime::metrics_api::Api;

pub async fn if_namespace_is_deleted(client: &kube::Client, desired: &Desired) -> Result<(), k8s::Error> {
    let name = desired.service.namespace.as_deref().unwrap_or_default();
    let namespace = within_deadline(kube::Api::<Namespace>::all(client.clone()).get(name)).await?;
    if namespace.metadata.deletion_timestamp.is_none() {
        return Ok(());
    }
    for name in Api::ALL.map(name_of) {
        let found = within_deadline(kube::Api::<APIService>::all(client.clone()).get_opt(&name)).await?;
        if let Some(ours) = found.filter(|found| desired.other_adapter(found).is_none()) {
            // Its status changes as the pods stop, so only its identity can be insisted on.
            match delete(client, &ours, None).await {
                Err(error) if error.code() != Some(404) => return Err(error),
                _ => tracing::info!(api_service = name, "deleted an APIService, since this namespace is being deleted"),
            }
        }
    }
    Ok(())
}

pub async fn delete(client: &kube::Client, found: &APIService, version: Option<String>) -> Result<(), k8s::Error> {
    let params = DeleteParams::default().preconditions(Preconditions { uid: found.uid(), resource_version: version });
    within_deadline(kube::Api::<APIService>::all(client.clone()).delete(&found.name_any(), &params)).await.map(drop)
}
