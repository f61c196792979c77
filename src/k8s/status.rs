//! Writes an object's status.

use std::time::Instant;

use kube::api::{Api, PatchParams};
use kube::core::{DeserializeGuard, NamespaceResourceScope};
use serde::Serialize;
use serde_json::json;

use super::{Error, Watchable, json_patch, within_deadline};
use crate::api::Key;

/// Replaces the whole status of the object with this uid, which is safe to repeat, but not after the Lease lapses.
pub async fn replace_status<K: Watchable<Scope = NamespaceResourceScope>>(
    client: &kube::Client,
    key: &Key,
    uid: &str,
    status: &impl Serialize,
    lease_lapses: Instant,
) -> Result<DeserializeGuard<K>, Error> {
    let patch = json_patch(json!([
        {"op": "test", "path": "/metadata/uid", "value": uid},
        {"op": "add", "path": "/status", "value": status},
    ]));
    let params = PatchParams { field_manager: Some("queuewake".into()), ..PatchParams::default() };
    let api = Api::<DeserializeGuard<K>>::namespaced(client.clone(), &key.namespace);
    let write = within_deadline(api.patch_status(&key.name, &params, &patch));
    tokio::time::timeout_at(lease_lapses.into(), write).await.unwrap_or(Err(Error::Deadline))
}
