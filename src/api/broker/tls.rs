//! The `tls` field of a QueueBroker.

use queuewake_core::{SettingsError, Tls};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secrets::{Resolver, ValueFrom};
use crate::api::schema::rules::rule;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.certFrom) == has(self.keyFrom)", "give both certFrom and keyFrom, or neither"))]
pub struct TlsSpec {
    /// PEM certificates to trust in place of the system's, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_from: Option<ValueFrom>,
    /// A client certificate and its chain as PEM, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cert_from: Option<ValueFrom>,
    /// Its key as PEM, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_from: Option<ValueFrom>,
    /// The name that the server's certificate must bear, in place of the host's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub server_name: Option<String>,
}

/// The paths of `caFrom`, `certFrom` and `keyFrom`, for errors.
pub type Fields = [&'static str; 3];

pub const BROKER_FIELDS: Fields = ["tls.caFrom", "tls.certFrom", "tls.keyFrom"];
pub const SENTINEL_FIELDS: Fields = ["sentinel.tls.caFrom", "sentinel.tls.certFrom", "sentinel.tls.keyFrom"];

impl TlsSpec {
    pub(super) fn references(&self) -> impl Iterator<Item = &ValueFrom> {
        [&self.ca_from, &self.cert_from, &self.key_from].into_iter().flatten()
    }
}

pub fn resolve(spec: &Option<TlsSpec>, fields: Fields, resolver: Resolver) -> Result<Option<Tls>, SettingsError> {
    let Some(spec) = spec else { return Ok(None) };
    let [ca, certificate, key] = fields;
    Ok(Some(Tls {
        ca: resolver.value(ca, &spec.ca_from)?,
        certificate: resolver.value(certificate, &spec.cert_from)?,
        key: resolver.value(key, &spec.key_from)?,
        server_name: spec.server_name.clone(),
    }))
}
