//! `QueueBroker`: where a broker is, and how to log in.

#![allow(clippy::duplicated_attributes, reason = "clippy takes two printer columns of one type for a repeat")]

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use queuewake_rabbitmq::WakePoll;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::duration::GoDuration;
use super::rules::{at_most_one, between, exactly_one, object_name, rule, scheme};
use super::tls::TlsSpec;

/// A Redis or RabbitMQ that the QueueSignals of this namespace can read.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "queuewake.dev", version = "v1alpha1", kind = "QueueBroker", namespaced)]
#[kube(status = "QueueBrokerStatus", shortname = "qb", category = "queuewake")]
#[kube(doc = "A Redis or RabbitMQ that the QueueSignals of this namespace can read.")]
#[kube(printcolumn(name = "Type", type_ = "string", json_path = ".status.type"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Signals", type_ = "integer", json_path = ".status.signals"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"))]
#[schemars(transform = exactly_one(&["redis", "rabbitmq"]))]
#[serde(rename_all = "camelCase")]
pub struct QueueBrokerSpec {
    /// How often its queues are read.
    #[serde(default = "default_poll_interval")]
    #[schemars(transform = between("100ms", "24h"))]
    pub poll_interval: GoDuration,
    /// A Redis or Valkey server. Give this or rabbitmq.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redis: Option<RedisSpec>,
    /// A RabbitMQ vhost. Give this or redis.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rabbitmq: Option<RabbitMqSpec>,
}

fn default_poll_interval() -> GoDuration {
    GoDuration::seconds(1)
}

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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = at_most_one("url", "urlFrom"), transform = at_most_one("managementUrl", "managementUrlFrom"))]
#[schemars(transform = rule(
    "has(self.url) || has(self.urlFrom) || has(self.managementUrl) || has(self.managementUrlFrom)",
    "give at least one of url, urlFrom, managementUrl and managementUrlFrom",
))]
#[schemars(transform = scheme("url", &["amqp", "amqps", "pyamqp", "librabbitmq"]), transform = scheme("managementUrl", &["http", "https"]))]
pub struct RabbitMqSpec {
    /// The AMQP address, as in amqp://rabbit.shop:5672/%2f.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<Url>,
    /// The AMQP URL, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_from: Option<ValueFrom>,
    /// The management API, as in `http://rabbit.shop:15672`. Without it, unacknowledged messages cannot be seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub management_url: Option<Url>,
    /// The management URL, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub management_url_from: Option<ValueFrom>,
    /// The user, from a Secret. It wins over the URL's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username_from: Option<ValueFrom>,
    /// The password, from a Secret. It wins over the URL's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_from: Option<ValueFrom>,
    /// The vhost, as typed. It wins over the URL's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub vhost: Option<String>,
    /// Whom to trust on the amqps and https URLs, and a client certificate for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,
    /// How often the queues of sleeping workloads are polled, where wakeBudgetPercent allows.
    #[serde(default = "default_wake_poll_interval")]
    #[schemars(transform = between("10ms", "1m"))]
    pub wake_poll_interval: GoDuration,
    /// The share of one broker core that this polling may take, by estimate. 0 turns it off.
    #[serde(default = "default_wake_budget_percent")]
    #[schemars(range(max = 100), extend("format" = "int32"))]
    pub wake_budget_percent: u32,
}

fn default_wake_poll_interval() -> GoDuration {
    GoDuration(WakePoll::default().interval)
}

fn default_wake_budget_percent() -> u32 {
    WakePoll::default().budget_percent
}

/// A URL or an address, which may hold a password.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Url(#[schemars(length(max = 8192))] pub String);

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Url(..)")
    }
}

/// A value that is kept in a Secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValueFrom {
    /// A key of a Secret in this namespace.
    pub secret_key_ref: SecretKeyRef,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = object_name("name", "Secret"))]
#[schemars(transform = rule(
    "self.key.matches('^[-._a-zA-Z0-9]+$')",
    "write a key of the Secret: letters, digits, '-', '_' and '.'",
).at("key"))]
pub struct SecretKeyRef {
    /// The Secret.
    #[schemars(length(max = 253))]
    pub name: String,
    /// The key in its data.
    #[schemars(length(max = 253))]
    pub key: String,
}

/// What queuewake last found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueBrokerStatus {
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// redis or rabbitmq.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_: Option<String>,
    /// How many QueueSignals read this broker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "int64"))]
    pub signals: Option<u32>,
    /// Ready is True while the broker answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
