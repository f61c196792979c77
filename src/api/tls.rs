//! The `tls` field of a QueueBroker.

use queuewake_core::{SettingsError, Tls};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::broker::ValueFrom;
use super::rules::rule;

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

pub const OF_BROKER: Fields = ["tls.caFrom", "tls.certFrom", "tls.keyFrom"];
pub const OF_SENTINEL: Fields = ["sentinel.tls.caFrom", "sentinel.tls.certFrom", "sentinel.tls.keyFrom"];

impl TlsSpec {
    pub(super) fn references(&self) -> [&Option<ValueFrom>; 3] {
        [&self.ca_from, &self.cert_from, &self.key_from]
    }

    pub(super) fn resolve(
        &self,
        [ca, certificate, key]: Fields,
        from: impl Fn(&'static str, &Option<ValueFrom>) -> Result<Option<SecretString>, SettingsError>,
    ) -> Result<Tls, SettingsError> {
        Ok(Tls {
            ca: from(ca, &self.ca_from)?,
            certificate: from(certificate, &self.cert_from)?,
            key: from(key, &self.key_from)?,
            server_name: self.server_name.clone(),
        })
    }
}
