//! The `redis` field of a QueueBroker.

use queuewake_core::{Address, Login, SettingsError};
use queuewake_redis::{Sentinel, Settings, Setup};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::secrets::{Resolver, Url, ValueFrom};
use super::tls::{self, TlsSpec};
use crate::api::schema::rules::{at_most_one, rule, scheme};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = at_most_one("url", "urlFrom"), transform = at_most_one("sentinel", "cluster"))]
#[schemars(transform = rule(
    "has(self.url) || has(self.urlFrom) || has(self.addressFrom) || has(self.sentinel) || has(self.cluster)",
    "give one of url, urlFrom, sentinel and cluster, or addressFrom",
))]
#[schemars(transform = at_most_one("url", "addressFrom"), transform = at_most_one("urlFrom", "addressFrom"))]
#[schemars(transform = rule("!has(self.portFrom) || has(self.addressFrom)", "give addressFrom beside portFrom"))]
#[schemars(transform = rule(
    "!has(self.cluster) || has(self.cluster.addresses) || has(self.addressFrom)",
    "give cluster.addresses or addressFrom",
))]
#[schemars(transform = scheme("url", &["redis", "rediss", "valkey", "valkeys", "tls", "redis[+]ssl", "redis[+]tls", "sentinel"]))]
pub struct RedisSpec {
    /// The server, as in redis://redis.shop:6379/0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<Url>,
    /// The URL, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_from: Option<ValueFrom>,
    /// The server as host:port, from a Secret. Beside sentinel or cluster, it lists their addresses, with commas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address_from: Option<ValueFrom>,
    /// The port, or one for each host, from a Secret. With it, addressFrom holds only hosts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port_from: Option<ValueFrom>,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 32))]
    pub addresses: Vec<Url>,
}

impl RedisSpec {
    pub(super) fn settings(&self, resolver: Resolver) -> Result<Settings, SettingsError> {
        let stored = self.stored_addresses(resolver)?;
        let url = match stored.first().filter(|_| self.sentinel.is_none() && self.cluster.is_none()) {
            Some(address) => Some(format!("redis://{address}").into()),
            None => resolver.url(&self.url, "urlFrom", &self.url_from, "redis://broker.invalid")?,
        };
        Settings::from_setup(Setup {
            url,
            login: Login {
                username: resolver.value("usernameFrom", &self.username_from)?,
                password: resolver.value("passwordFrom", &self.password_from)?,
            },
            database: self.database,
            tls: tls::resolve(&self.tls, tls::BROKER_FIELDS, resolver)?,
            sentinel: self.sentinel.as_ref().map(|sentinel| sentinel.settings(&stored, resolver)).transpose()?,
            cluster: self.cluster.as_ref().map(|cluster| texts(&cluster.addresses, &stored)),
        })
    }

    /// Each `host:port` that `addressFrom` and `portFrom` give.
    fn stored_addresses(&self, resolver: Resolver) -> Result<Vec<String>, SettingsError> {
        let example = if self.port_from.is_some() { "broker.invalid" } else { "broker.invalid:1" };
        let Some(hosts) = resolver.resolve("addressFrom", &self.address_from, example)? else { return Ok(Vec::new()) };
        let ports = resolver.resolve("portFrom", &self.port_from, "1")?;
        let refuse = |problem| SettingsError::new("addressFrom", problem);
        let addresses = join_ports(hosts.expose_secret(), ports.as_ref().map(SecretString::expose_secret));
        let addresses = addresses.ok_or_else(|| refuse("portFrom must hold one port for each of its hosts"))?;
        // Port 0 stands for one that is missing.
        if !addresses.iter().all(|address| Address::parse(address, 0).is_ok_and(|address| address.port > 0)) {
            return Err(refuse("write host:port, or a host beside portFrom; a URL goes in urlFrom"));
        }
        Ok(addresses)
    }

    /// Whether the fields that name the server are equal.
    pub(super) fn has_same_address(&self, other: &Self) -> bool {
        self.url == other.url
            && self.url_from == other.url_from
            && (&self.address_from, &self.port_from) == (&other.address_from, &other.port_from)
            && self.database == other.database
            && self.cluster == other.cluster
            && self.sentinel.as_ref().map(|it| (&it.master, &it.addresses))
                == other.sentinel.as_ref().map(|it| (&it.master, &it.addresses))
    }

    /// The URL fields whose value comes from a Secret.
    pub(super) fn urls_from_secrets(&self) -> Vec<&'static str> {
        let fields = [("url", &self.url_from), ("address", &self.address_from)];
        fields.into_iter().filter(|(_, from)| from.is_some()).map(|(field, _)| field).collect()
    }

    /// The references to Secrets, other than those for TLS.
    pub(super) fn references(&self) -> Vec<&ValueFrom> {
        let mut fields =
            vec![&self.url_from, &self.address_from, &self.port_from, &self.username_from, &self.password_from];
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
    fn settings(&self, stored: &[String], resolver: Resolver) -> Result<Sentinel, SettingsError> {
        Ok(Sentinel {
            master: self.master.clone(),
            addresses: texts(&self.addresses, stored),
            login: Login {
                username: resolver.value("sentinel.usernameFrom", &self.username_from)?,
                password: resolver.value("sentinel.passwordFrom", &self.password_from)?,
            },
            tls: tls::resolve(&self.tls, tls::SENTINEL_FIELDS, resolver)?,
        })
    }
}

fn texts(written: &[Url], stored: &[String]) -> Vec<String> {
    written.iter().map(|address| &address.0).chain(stored).cloned().collect()
}

/// Pairs the entries of two lists with commas. `None` if their lengths differ.
pub fn join_ports(hosts: &str, ports: Option<&str>) -> Option<Vec<String>> {
    let hosts = hosts.split(',').map(str::trim);
    let Some(ports) = ports else { return Some(hosts.map(String::from).collect()) };
    let ports = ports.split(',').map(str::trim);
    let join = |(host, port): (&str, &str)| {
        if host.contains(':') && !host.starts_with('[') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    };
    (hosts.clone().count() == ports.clone().count()).then(|| hosts.zip(ports).map(join).collect())
}
