//! Secrets are fetched by name, never listed or watched.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use queuewake_core::{ErrorKind, ReadError};

use super::within_deadline;
use crate::api::SecretValues;

pub async fn fetch_secrets(
    client: &kube::Client,
    namespace: &str,
    names: BTreeSet<&str>,
) -> Result<SecretValues, ReadError> {
    let api = Api::<Secret>::namespaced(client.clone(), namespace);
    let mut secrets = SecretValues::new();
    for name in names {
        let secret = within_deadline(api.get_opt(name)).await.map_err(|error| match error.code() {
            Some(403) => ReadError::new(
                ErrorKind::Secret,
                format!("queuewake may not read Secret {name:?}: grant it `get` on secrets in this namespace"),
            ),
            _ => ReadError::new(ErrorKind::Unavailable, format!("cannot fetch Secret {name:?} from the API server")),
        })?;
        if let Some(secret) = secret {
            let data = secret.data.into_iter().flatten().map(|(key, value)| (key, value.0.into()));
            secrets.insert(name.to_owned(), data.collect());
        }
    }
    Ok(secrets)
}
