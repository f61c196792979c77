//! The Secret in which the replicas share their CAs.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ObjectMeta, PostParams};

use super::authority::{self, Authority};
use super::signer::is_due;
use crate::k8s::within_deadline;

const CERTIFICATES: &str = "ca.crt";
const KEYS: &str = "ca.key";
/// Whoever loses a race finds the winner's CA on the next try.
const TRIES: usize = 4;

pub struct CaSecret {
    pub api: Api<Secret>,
    pub namespace: String,
    pub name: String,
    pub lifetime: Duration,
}

impl CaSecret {
    /// The CAs from oldest to newest, after adding one that is due and dropping those that have expired.
    pub async fn sync(&self) -> anyhow::Result<Vec<Authority>> {
        let Self { api, namespace, name, .. } = self;
        let failed = |verb| format!("cannot {verb} the Secret {namespace}/{name} (--ca-secret)");
        for _ in 0..TRIES {
            let found = within_deadline(api.get_opt(name)).await.with_context(|| failed("get"))?;
            let stored = found.as_ref().map_or(Ok(Vec::new()), read).map_err(|problem| {
                anyhow!(
                    "the Secret {namespace}/{name} (--ca-secret) holds no usable CA and is left as it is: {problem}. \
                     Delete it to have a new CA made, or name another Secret"
                )
            })?;
            let Some(next) = rotated(&stored, self.lifetime, Timestamp::now())? else { return Ok(stored) };
            let params = PostParams::default();
            let exists = found.is_some();
            let secret = with_authorities(found.unwrap_or_else(|| self.blank()), &next);
            let written = if exists {
                within_deadline(api.replace(name, &params, &secret)).await
            } else {
                within_deadline(api.create(&params, &secret)).await
            };
            match written {
                Ok(_) => {
                    tracing::info!(secret = name, authorities = next.len(), "stored the CAs");
                    return Ok(next);
                }
                Err(error) if error.code() == Some(409) => {}
                Err(error) => return Err(error).context(failed(if exists { "update" } else { "create" })),
            }
        }
        bail!("{}: something else keeps changing it", failed("update"))
    }

    fn blank(&self) -> Secret {
        let labels = [("app.kubernetes.io/name".into(), "queuewake".into())].into();
        let metadata = ObjectMeta { name: Some(self.name.clone()), labels: Some(labels), ..ObjectMeta::default() };
        Secret { metadata, ..Secret::default() }
    }
}

/// An empty Secret is ours to fill. One with other contents may be someone else's.
fn read(secret: &Secret) -> anyhow::Result<Vec<Authority>> {
    let Some(data) = secret.data.as_ref().filter(|data| !data.is_empty()) else { return Ok(Vec::new()) };
    let field = |key| data.get(key).map_or(&[][..], |value| &value.0);
    authority::decode(field(CERTIFICATES), field(KEYS))
}

fn with_authorities(mut secret: Secret, authorities: &[Authority]) -> Secret {
    let (certificates, keys) = authority::encode(authorities);
    let fields = [(CERTIFICATES.into(), ByteString(certificates)), (KEYS.into(), ByteString(keys))];
    secret.data.get_or_insert_default().extend(fields);
    secret
}

/// What to store, if anything changes. A CA stays until it expires, and nothing that it signed outlives it.
pub fn rotated(stored: &[Authority], lifetime: Duration, now: Timestamp) -> anyhow::Result<Option<Vec<Authority>>> {
    let mut next: Vec<_> = stored.iter().filter(|it| it.root.expiry > now).cloned().collect();
    let needs_new = next.last().is_none_or(|newest| is_due(newest.made_at(), newest.root.expiry, lifetime, now));
    if needs_new {
        next.push(Authority::generate(now, lifetime).context("cannot make a CA")?);
    }
    if needs_new || next.len() != stored.len() { Ok(Some(next)) } else { Ok(None) }
}
