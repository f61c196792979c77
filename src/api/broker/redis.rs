//! The `redis` field of a QueueBroker.

use queuewake_core::{Login, SettingsError};
use queuewake_redis::{Sentinel, Settings, Setup};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secrets::{Resolver, Url, ValueFrom};
use super::tls::{self, TlsSpec};
use crate::api::schema::rules::{at_most_one, rule, scheme};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = at_most_one("url", "urlFrom"), transform = at_most_one("sentinel", "cluster"))]
#[schemars(transform = rule(
    "has(self.url) || has(self.urlFrom) || has(self.sentinel) || has(self.cluster)",
    "give one of url, urlFrom, sentinel and cluster",
))]
#[schemars(transform = scheme("url", &["redis", "rediss", "valkey", "valkeys", "tls", "redis[+]ssl", "redis[+]tls", "sentinel"]))]
pub struct RedisSpec {
    /// The server, as in redis://redis.shop:6379/0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<Url>,
    /// The URL, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_from: Option<ValueFrom>,
    /// The user, from a Secret. It wins over the URL's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username_from: Option<ValueFrom>,
    /// The password, from a Secret. It wins over the URL's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_from: Option<ValueFrom>,
    /// The database number. It wins over the URL's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = i32::MAX), extend("format" = "int32"))]
    pub database: Option<u32>,
    /// Turns TLS on, as a rediss URL does, and says whom to trust.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,
    /// Sentinels that name the primary. A URL beside them gives only the login, the database and TLS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentinel: Option<SentinelSpec>,
    /// A Redis Cluster. A URL beside it gives only the login and TLS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterSpec>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SentinelSpec {
    /// The name under which the Sentinels know the primary.
    #[schemars(length(min = 1, max = 253))]
    pub master: String,
    /// The Sentinels, as host:port. One entry may hold several, with commas between them. A sentinel URL may give them instead.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub addresses: Vec<Url>,
    /// The Sentinels' own user, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username_from: Option<ValueFrom>,
    /// The Sentinels' own password, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_from: Option<ValueFrom>,
    /// TLS to the Sentinels. Left out, it is as to the primary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterSpec {
    /// Some of its nodes, as host:port. One entry may hold several, with commas between them.
    #[schemars(length(min = 1, max = 32))]
    pub addresses: Vec<Url>,
}

impl RedisSpec {
    pub(super) fn settings(&self, resolver: Resolver) -> Result<Settings, SettingsError> {
        Settings::from_setup(Setup {
            url: resolver.url(&self.url, "urlFrom", &self.url_from, "redis://broker.invalid")?,
            login: Login {
                username: resolver.value("usernameFrom", &self.username_from)?,
                password: resolver.value("passwordFrom", &self.password_from)?,
            },
            database: self.database,
            tls: tls::resolve(&self.tls, tls::BROKER_FIELDS, resolver)?,
            sentinel: self.sentinel.as_ref().map(|sentinel| sentinel.settings(resolver)).transpose()?,
            cluster: self.cluster.as_ref().map(|cluster| texts(&cluster.addresses)),
        })
    }

    /// Whether the fields that name the server are equal.
    pub(super) fn has_same_address(&self, other: &Self) -> bool {
        self.url == other.url
            && self.url_from == other.url_from
            && self.database == other.database
            && self.cluster == other.cluster
            && self.sentinel.as_ref().map(|it| (&it.master, &it.addresses))
                == other.sentinel.as_ref().map(|it| (&it.master, &it.addresses))
    }

    /// The URL fields whose value comes from a Secret.
    pub(super) fn urls_from_secrets(&self) -> Vec<&'static str> {
        if self.url_from.is_some() { vec!["url"] } else { Vec::new() }
    }

    /// The references to Secrets, other than those for TLS.
    pub(super) fn references(&self) -> Vec<&ValueFrom> {
        let mut fields = vec![&self.url_from, &self.username_from, &self.password_from];
        if let Some(sentinel) = &self.sentinel {
            fields.extend([&sentinel.username_from, &sentinel.password_from]);
        }
        fields.into_iter().flatten().collect()
    }

    pub(super) fn tls_references(&self) -> Vec<&ValueFrom> {
        let to_sentinels = self.sentinel.iter().flat_map(|sentinel| &sentinel.tls);
        self.tls.iter().chain(to_sentinels).flat_map(TlsSpec::references).collect()
    }
}

impl SentinelSpec {
    fn settings(&self, resolver: Resolver) -> Result<Sentinel, SettingsError> {
        Ok(Sentinel {
            master: self.master.clone(),
            addresses: texts(&self.addresses),
            login: Login {
                username: resolver.value("sentinel.usernameFrom", &self.username_from)?,
                password: resolver.value("sentinel.passwordFrom", &self.password_from)?,
            },
            tls: tls::resolve(&self.tls, tls::SENTINEL_FIELDS, resolver)?,
        })
    }
}

fn texts(addresses: &[Url]) -> Vec<String> {
    addresses.iter().map(|address| address.0.clone()).collect()
}
