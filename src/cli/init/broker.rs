//! Turns the broker's flags into a QueueBroker's spec that holds no password.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, anyhow, ensure};
use serde_json::{Map, Value, json};

use super::scaling::NAME_RULE;
use crate::api::names::is_object_name;
use crate::api::{Connection, QueueBrokerSpec, SecretValues};
use crate::cli::passwords::may_hold_password;

const URL_VARIABLE: &str = "QUEUEWAKE_BROKER_URL";
const MANAGEMENT_VARIABLE: &str = "QUEUEWAKE_MANAGEMENT_URL";

const AMBIGUOUS_PATH: &str = "the path of an http --broker may be a vhost or a prefix of the API: name the vhost with \
                              --vhost (RabbitMQ's default is /), and leave only a prefix in the URL";

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Broker")]
pub struct Args {
    /// The broker, as in redis://redis:6379/0 or amqp://rabbitmq/vhost. One with a password is never printed
    #[arg(long = "broker", visible_alias = "url", value_name = "URL", env = URL_VARIABLE, hide_env_values = true)]
    url: String,
    /// RabbitMQ's management API, as in http://rabbitmq:15672. Without it, running jobs cannot be seen
    #[arg(long, value_name = "URL", env = MANAGEMENT_VARIABLE, hide_env_values = true)]
    #[allow(rustdoc::bare_urls, reason = "this is the flag's help")]
    management_url: Option<String>,
    /// RabbitMQ's vhost [default: the amqp:// URL's, or /]
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,
    /// The primary's name, for a sentinel:// URL
    #[arg(long, value_name = "NAME")]
    sentinel_master: Option<String>,
    /// A node of a Redis Cluster; the URL then gives only the login and TLS. May be repeated
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "sentinel_master")]
    cluster_node: Vec<String>,
    /// The Secret for a URL that holds a password [default: NAME-broker]
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BrokerKind {
    Redis,
    RabbitMq,
}

impl BrokerKind {
    fn of_scheme(scheme: &str) -> Self {
        // Redis URLs come in many forms, some with no scheme. Its parser refuses what is none of them.
        let is_rabbitmq = scheme.starts_with("http") || scheme.contains("amqp") || scheme.contains("rabbitmq");
        if is_rabbitmq { Self::RabbitMq } else { Self::Redis }
    }

    /// Its field in a QueueBroker's spec.
    pub fn field(self) -> &'static str {
        match self {
            Self::Redis => "redis",
            Self::RabbitMq => "rabbitmq",
        }
    }
}

/// A URL from the flags.
struct UrlFlag<'a> {
    /// Its field in the spec, which is also its key in the Secret.
    field: &'static str,
    /// The environment variable that can give it.
    variable: &'static str,
    url: &'a str,
}

pub struct BrokerConfig {
    pub kind: BrokerKind,
    /// What goes under the kind's field.
    pub fields: Map<String, Value>,
    pub connection: Connection,
    secret: String,
    /// Each key of the Secret, with the variable that would hold its value.
    secret_keys: Vec<(&'static str, &'static str)>,
}

impl Args {
    /// Refuses the flags that do not go with this broker, and returns its URLs.
    fn urls(&self, kind: BrokerKind, scheme: &str) -> anyhow::Result<Vec<UrlFlag<'_>>> {
        let is_http = scheme.starts_with("http");
        let field = if is_http { "managementUrl" } else { "url" };
        let mut urls = vec![UrlFlag { field, variable: URL_VARIABLE, url: self.url.trim() }];
        if let Some(url) = self.management_url.as_deref().map(str::trim)
            && !url.is_empty()
        {
            ensure!(
                kind == BrokerKind::RabbitMq && !is_http,
                "--management-url goes with an amqp:// or amqps:// --broker: remove it, or unset {MANAGEMENT_VARIABLE}"
            );
            urls.push(UrlFlag { field: "managementUrl", variable: MANAGEMENT_VARIABLE, url });
        }
        let topology: Vec<_> = self.sentinel_master.iter().chain(&self.cluster_node).collect();
        match kind {
            BrokerKind::Redis => {
                ensure!(self.vhost.is_none(), "--vhost is for RabbitMQ only");
                ensure!(
                    !topology.iter().any(|text| may_hold_password(text)),
                    "--sentinel-master and --cluster-node take no login: put it in --broker"
                );
                ensure!(
                    scheme != "sentinel" || self.sentinel_master.is_some(),
                    "a sentinel:// URL needs --sentinel-master"
                );
            }
            BrokerKind::RabbitMq => {
                ensure!(topology.is_empty(), "--sentinel-master and --cluster-node are for Redis only")
            }
        }
        Ok(urls)
    }
}

impl BrokerConfig {
    pub fn new(args: &Args, name: &str) -> anyhow::Result<Self> {
        let scheme = args.url.trim().split_once("://").unwrap_or_default().0.to_ascii_lowercase();
        let kind = BrokerKind::of_scheme(&scheme);
        let urls = args.urls(kind, &scheme)?;
        let secret = args.secret.clone().unwrap_or_else(|| format!("{name}-broker"));
        ensure!(is_object_name(&secret), "--secret: a name has {NAME_RULE}");

        let mut fields = Map::new();
        let mut secret_data = BTreeMap::new();
        let mut secret_keys = Vec::new();
        for UrlFlag { field, variable, url } in urls {
            // The whole URL goes into the Secret: nobody has to decode a password, and no part of one can stay behind.
            if may_hold_password(url) {
                fields.insert(format!("{field}From"), json!({"secretKeyRef": {"name": secret, "key": field}}));
                secret_data.insert(field.to_owned(), url.as_bytes().to_vec().into());
                secret_keys.push((field, variable));
            } else {
                fields.insert(field.into(), url.into());
            }
        }
        fields.extend(args.vhost.iter().map(|vhost| ("vhost".into(), json!(vhost))));
        fields.extend(args.sentinel_master.iter().map(|master| ("sentinel".into(), json!({"master": master}))));
        if !args.cluster_node.is_empty() {
            fields.insert("cluster".into(), json!({"addresses": args.cluster_node}));
        }
        let spec: QueueBrokerSpec = serde_json::from_value(json!({kind.field(): fields}))
            .map_err(|_| anyhow!("the broker's flags do not fit together"))?;

        // KEDA's http URLs end in the vhost, as do the UI's. Taking that for a prefix would read the default vhost,
        // which could hold an empty queue of the same name.
        let vhost_may_be_in_path = scheme.starts_with("http") && args.vhost.is_none();
        ensure!(!(vhost_may_be_in_path && args.url.contains("#/queues/")), AMBIGUOUS_PATH);
        let connection = spec.connection(&SecretValues::from([(secret.clone(), secret_data)]));
        let connection = connection.context("--broker or a flag beside it cannot be used")?;
        let has_path = match &connection {
            Connection::Redis(_) => false,
            Connection::RabbitMq(settings) => settings.has_management_prefix(),
        };
        ensure!(!(vhost_may_be_in_path && has_path), AMBIGUOUS_PATH);
        Ok(Self { kind, fields, connection, secret, secret_keys })
    }

    /// A RabbitMQ without its management API, which can neither list queues nor show running jobs.
    pub fn has_only_amqp(&self) -> bool {
        match self.kind {
            BrokerKind::Redis => false,
            BrokerKind::RabbitMq => !self.fields.keys().any(|field| field.starts_with("managementUrl")),
        }
    }

    /// What the user still has to do or know.
    pub fn notes(&self, namespace: Option<&str>) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.secret_keys.is_empty() {
            let variables: Vec<_> = self.secret_keys.iter().map(|(_, variable)| *variable).collect();
            let variables = variables.join(" and ");
            notes
                .push(format!("A URL with a login is kept in a Secret. With the whole URL in {variables}, create it:"));
            let mut command = format!("  kubectl create secret generic {}", self.secret);
            command.extend(namespace.map(|namespace| format!(" -n {namespace}")));
            command
                .extend(self.secret_keys.iter().map(|(key, from)| format!(" --from-literal={key}=\"${{{from}:?}}\"")));
            notes.push(command);
        }
        if self.connection.hosts().iter().any(|host| is_loopback(host)) {
            notes.push(
                "warning: to queuewake's pods, localhost is the pod itself; give the broker's address in the cluster"
                    .into(),
            );
        }
        notes
    }
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical());
    host.trim_end_matches('.').rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}
