//! What the API server accepts, and yet can never be read.

use std::collections::BTreeSet;

use super::{Manifests, Problems};
use crate::api::{Key, QueueBrokerSpec, Source, SourceSpec};

pub fn source_fault(source: &SourceSpec, broker: Option<&QueueBrokerSpec>) -> Option<String> {
    let (needed, checked) = match source.only()? {
        Source::Redis(_) => ("redis", Ok(())),
        Source::RabbitMq(source) => ("rabbitmq", source.check()),
    };
    if let Err(error) = checked {
        return Some(format!("spec.source.{needed}.{}", error.message));
    }
    let found = broker?.type_name();
    (found != needed).then(|| format!("spec.source: it reads {needed}, and its QueueBroker is {found}: correct either"))
}

/// What is wrong with a broker's Secrets. The error says why they cannot be checked.
pub fn secret_fault(manifests: &Manifests, key: &Key, broker: &QueueBrokerSpec) -> Result<Option<String>, String> {
    let wanted: BTreeSet<_> = broker.secret_names().into_iter().map(|name| key.sibling(name)).collect();
    // A Secret in a repository is often encrypted, which is no fault.
    let secrets = manifests.secrets(&wanted, &mut Problems::default()).remove(&key.namespace).unwrap_or_default();
    match wanted.iter().find(|secret| !secrets.contains_key(&secret.name)) {
        Some(secret) => Err(format!("Secret {secret} is not in the input, or not as plain data")),
        None => Ok(broker.connection(&secrets).err().map(|error| error.message)),
    }
}
