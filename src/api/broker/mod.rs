//! `QueueBroker`: where a broker is, and how to log in.
//!
//! To add a broker, add its field to `QueueBrokerSpec` and to the `exactly_one` rule on it. The compiler then points to
//! `BrokerType`, `Connection` and every match on them.

#![allow(clippy::duplicated_attributes, reason = "clippy takes two printer columns of one type for a repeat")]

mod connection;
mod rabbitmq;
mod redis;
mod secrets;
mod tls;

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use queuewake_core::{ReadError, SettingsError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::connection::Connection;
use self::rabbitmq::RabbitMqSpec;
use self::redis::RedisSpec;
pub use self::redis::join_ports;
use self::secrets::Resolver;
pub use self::secrets::{SecretValues, Url, ValueFrom, secret_text};
use crate::api::GoDuration;
use crate::api::schema::rules::{between, exactly_one};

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

/// The one broker that a spec describes.
#[derive(Clone, Copy)]
enum BrokerType<'a> {
    Redis(&'a RedisSpec),
    RabbitMq(&'a RabbitMqSpec),
}

impl QueueBrokerSpec {
    /// `None` unless exactly one is set, which the CRD ensures.
    fn broker(&self) -> Option<BrokerType<'_>> {
        // No `..`, so that a new field does not compile until it is handled here.
        let Self { poll_interval: _, redis, rabbitmq } = self;
        let fields = [redis.as_ref().map(BrokerType::Redis), rabbitmq.as_ref().map(BrokerType::RabbitMq)];
        let mut set = fields.into_iter().flatten();
        match (set.next(), set.next()) {
            (only, None) => only,
            (_, Some(_)) => None,
        }
    }

    /// The field that is set: `redis` or `rabbitmq`.
    pub fn type_name(&self) -> &'static str {
        self.broker().map_or("unknown", BrokerType::name)
    }

    /// Whether it names the same server as another, and differs at most in logins, TLS and timing.
    pub fn has_same_place(&self, other: &Self) -> bool {
        if self.broker().zip(other.broker()).is_some_and(|(ours, theirs)| ours.has_same_address(theirs)) {
            return true;
        }
        // Two URLs that are written out may differ only in the login.
        let no_secrets = SecretValues::new();
        match (self.connection(&no_secrets), other.connection(&no_secrets)) {
            (Ok(ours), Ok(theirs)) => ours.has_same_place(&theirs),
            _ => false,
        }
    }

    /// Whether a Secret says where the server is.
    pub fn has_url_from(&self) -> bool {
        self.broker().is_some_and(|broker| !broker.urls_from_secrets().is_empty())
    }

    /// The Secrets that it names.
    pub fn secret_names(&self) -> BTreeSet<&str> {
        let Some(broker) = self.broker() else { return BTreeSet::new() };
        let references = broker.references().into_iter().chain(broker.tls_references());
        references.map(|from| from.secret_key_ref.name.as_str()).collect()
    }

    /// The adapter's settings. An error names the field, and never a value.
    pub fn connection(&self, secrets: &SecretValues) -> Result<Connection, ReadError> {
        self.resolve(Resolver::Secrets(secrets))
    }

    /// Checks what the resource itself says, as if its Secrets held usable values.
    pub fn check_inline(&self) -> Result<(), ReadError> {
        // A certificate has no placeholder, so such a broker is checked by its first read.
        if self.broker().is_some_and(|broker| !broker.tls_references().is_empty()) {
            return Ok(());
        }
        self.resolve(Resolver::Placeholders).map(drop)
    }

    fn resolve(&self, resolver: Resolver) -> Result<Connection, ReadError> {
        let Some(broker) = self.broker() else {
            let error = SettingsError::new("spec", "give exactly one of redis and rabbitmq");
            return Err(ReadError::new(error.kind, error.to_string()));
        };
        broker.connection(resolver).map_err(|error| {
            // An adapter knows only `url`, so point at `urlFrom` where the URL came from there.
            let suffix = if broker.urls_from_secrets().contains(&error.field) { "From" } else { "" };
            ReadError::new(error.kind, format!("spec.{}.{}{suffix}: {}", broker.name(), error.field, error.problem))
        })
    }
}

impl<'a> BrokerType<'a> {
    fn name(self) -> &'static str {
        match self {
            Self::Redis(_) => "redis",
            Self::RabbitMq(_) => "rabbitmq",
        }
    }

    fn connection(self, resolver: Resolver) -> Result<Connection, SettingsError> {
        match self {
            Self::Redis(spec) => spec.settings(resolver).map(Connection::Redis),
            Self::RabbitMq(spec) => spec.settings(resolver).map(Connection::RabbitMq),
        }
    }

    fn has_same_address(self, other: Self) -> bool {
        match (self, other) {
            (Self::Redis(ours), Self::Redis(theirs)) => ours.has_same_address(theirs),
            (Self::RabbitMq(ours), Self::RabbitMq(theirs)) => ours.has_same_address(theirs),
            (Self::Redis(_) | Self::RabbitMq(_), _) => false,
        }
    }

    fn urls_from_secrets(self) -> Vec<&'static str> {
        match self {
            Self::Redis(spec) => spec.urls_from_secrets(),
            Self::RabbitMq(spec) => spec.urls_from_secrets(),
        }
    }

    fn references(self) -> Vec<&'a ValueFrom> {
        match self {
            Self::Redis(spec) => spec.references(),
            Self::RabbitMq(spec) => spec.references(),
        }
    }

    fn tls_references(self) -> Vec<&'a ValueFrom> {
        match self {
            Self::Redis(spec) => spec.tls_references(),
            Self::RabbitMq(spec) => spec.tls_references(),
        }
    }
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
