//! The `rabbitmq` field of a QueueBroker.

use queuewake_core::{Login, SettingsError, UrlParts, percent_decoded, trim_and_unquote};
use queuewake_rabbitmq::{Settings, WakePoll};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::secrets::{Resolver, Url, ValueFrom};
use super::tls::{self, TlsSpec};
use crate::api::GoDuration;
use crate::api::schema::rules::{at_most_one, between, rule, scheme};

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
    /// Reads a URL as KEDA reads a trigger's host: urlFrom may hold the management URL, and the last part of that
    /// URL's path is the vhost.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keda_url: bool,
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

impl RabbitMqSpec {
    pub(super) fn settings(&self, resolver: Resolver) -> Result<Settings, SettingsError> {
        // The adapter refuses `tls` beside URLs that do not use it.
        let secure = if self.tls.is_some() { "s" } else { "" };
        let placeholder = |scheme: &str| format!("{scheme}{secure}://user:password@broker.invalid");
        let mut url = resolver.url(&self.url, "urlFrom", &self.url_from, &placeholder("amqp"))?;
        let mut management_url =
            resolver.url(&self.management_url, "managementUrlFrom", &self.management_url_from, &placeholder("http"))?;
        let mut vhost = self.vhost.clone();
        if self.keda_url
            && let Some(whole) = management_url.take().or_else(|| url.take_if(|url| is_http(url)))
        {
            let (base, in_path) = split_vhost(&whole)?;
            management_url = Some(base);
            vhost = vhost.or(in_path);
        }
        let login = Login {
            username: resolver.value("usernameFrom", &self.username_from)?,
            password: resolver.value("passwordFrom", &self.password_from)?,
        };
        Settings::new(url.as_ref(), management_url.as_ref(), login, vhost.as_deref())?
            .with_tls(tls::resolve(&self.tls, tls::BROKER_FIELDS, resolver)?)?
            .with_wake_poll(WakePoll { interval: self.wake_poll_interval.0, budget_percent: self.wake_budget_percent })
    }

    /// Whether the fields that name the server and the vhost are equal.
    pub(super) fn has_same_address(&self, other: &Self) -> bool {
        self.url == other.url
            && self.url_from == other.url_from
            && self.management_url == other.management_url
            && self.management_url_from == other.management_url_from
            && self.vhost == other.vhost
            && self.keda_url == other.keda_url
    }

    /// The URL fields whose value comes from a Secret.
    pub(super) fn urls_from_secrets(&self) -> Vec<&'static str> {
        let fields = [("url", &self.url_from), ("managementUrl", &self.management_url_from)];
        fields.into_iter().filter(|(_, from)| from.is_some()).map(|(field, _)| field).collect()
    }

    /// The references to Secrets, other than those for TLS.
    pub(super) fn references(&self) -> Vec<&ValueFrom> {
        let fields = [&self.url_from, &self.management_url_from, &self.username_from, &self.password_from];
        fields.into_iter().flatten().collect()
    }

    pub(super) fn tls_references(&self) -> Vec<&ValueFrom> {
        self.tls.iter().flat_map(TlsSpec::references).collect()
    }
}

fn is_http(url: &SecretString) -> bool {
    UrlParts::split(trim_and_unquote(url.expose_secret())).is_ok_and(|url| url.scheme.starts_with("http"))
}

/// A URL without the last part of its path, and that part.
fn split_vhost(url: &SecretString) -> Result<(SecretString, Option<String>), SettingsError> {
    let refuse = |problem| SettingsError::new("kedaUrl", problem);
    let text = trim_and_unquote(url.expose_secret());
    let parts = UrlParts::split(text).map_err(refuse)?;
    if !parts.query.is_empty() || parts.fragment.is_some() {
        return Err(refuse("the URL must end with its vhost; remove what begins with '?' or '#'"));
    }
    let last = parts.path.rsplit('/').next().unwrap_or_default();
    let vhost = percent_decoded(last).map_err(refuse)?;
    Ok((text.strip_suffix(last).unwrap_or(text).into(), Some(vhost).filter(|vhost| !vhost.is_empty())))
}
