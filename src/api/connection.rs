//! Joins a QueueBroker with its Secrets into the settings of an adapter.

use std::collections::{BTreeMap, BTreeSet};

use queuewake_core::{ErrorKind, Login, ReadError, SettingsError};
use queuewake_rabbitmq::WakePoll;
use queuewake_redis::{Sentinel, Setup};
use secrecy::{ExposeSecret, SecretSlice, SecretString};

use super::broker::{QueueBrokerSpec, Url, ValueFrom};
use super::tls::{self, TlsSpec};

/// The data of a broker's Secrets, by name and key. A Secret that does not exist is absent.
pub type SecretValues = BTreeMap<String, BTreeMap<String, SecretSlice<u8>>>;

/// Everything that is needed to reach a broker. Equal values can share connections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Connection {
    Redis(queuewake_redis::Settings),
    RabbitMq(queuewake_rabbitmq::Settings),
}

impl Connection {
    pub fn hosts(&self) -> Vec<String> {
        match self {
            Self::Redis(settings) => settings.hosts(),
            Self::RabbitMq(settings) => settings.hosts(),
        }
    }

    pub fn has_same_place(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Redis(ours), Self::Redis(theirs)) => ours.has_same_place(theirs),
            (Self::RabbitMq(ours), Self::RabbitMq(theirs)) => ours.has_same_place(theirs),
            _ => false,
        }
    }

    pub fn rename_hosts(&mut self, rename: impl FnMut(&str) -> Option<String>) {
        match self {
            Self::Redis(settings) => settings.rename_hosts(rename),
            Self::RabbitMq(settings) => settings.rename_hosts(rename),
        }
    }
}

impl QueueBrokerSpec {
    /// The field that is set: `redis` or `rabbitmq`.
    pub fn type_name(&self) -> &'static str {
        if self.redis.is_some() { "redis" } else { "rabbitmq" }
    }

    /// Whether it names the same server as another, and differs at most in logins, TLS and timing.
    pub fn has_same_place(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|spec| {
            let redis = spec.redis.as_ref().map(|redis| {
                let sentinel = redis.sentinel.as_ref().map(|sentinel| (&sentinel.master, &sentinel.addresses));
                (&redis.url, &redis.url_from, redis.database, sentinel, &redis.cluster)
            });
            let rabbitmq = spec.rabbitmq.as_ref();
            (redis, rabbitmq.map(|it| (&it.url, &it.url_from, &it.management_url, &it.management_url_from, &it.vhost)))
        });
        // A URL that is written out may hold the login too.
        let written_out = [self, other].map(|spec| spec.connection(&SecretValues::new()));
        ours == theirs || matches!(&written_out, [Ok(ours), Ok(theirs)] if ours.has_same_place(theirs))
    }

    /// A Secret says where the server is.
    pub fn has_url_from(&self) -> bool {
        self.redis.as_ref().is_some_and(|redis| redis.url_from.is_some())
            || self.rabbitmq.as_ref().is_some_and(|r| r.url_from.is_some() || r.management_url_from.is_some())
    }

    /// The Secrets that it names.
    pub fn secret_names(&self) -> BTreeSet<&str> {
        let redis = self.redis.iter().flat_map(|r| [&r.url_from, &r.username_from, &r.password_from]);
        let rabbitmq = self
            .rabbitmq
            .iter()
            .flat_map(|r| [&r.url_from, &r.management_url_from, &r.username_from, &r.password_from]);
        let sentinel = self.redis.iter().flat_map(|r| &r.sentinel).flat_map(|s| [&s.username_from, &s.password_from]);
        let all = redis.chain(rabbitmq).chain(sentinel).flatten().chain(self.tls_references());
        all.map(|from| from.secret_key_ref.name.as_str()).collect()
    }

    fn tls_references(&self) -> impl Iterator<Item = &ValueFrom> {
        let sentinel = self.redis.iter().flat_map(|r| &r.sentinel).map(|s| &s.tls);
        let all = self.redis.iter().map(|r| &r.tls).chain(self.rabbitmq.iter().map(|r| &r.tls)).chain(sentinel);
        all.flatten().flat_map(TlsSpec::references).flatten()
    }

    /// The adapter's settings. An error names the field, and never a value.
    pub fn connection(&self, secrets: &SecretValues) -> Result<Connection, ReadError> {
        self.settings(|field, from| secret_text(field, from, secrets)).map_err(|error| self.located(error))
    }

    /// Checks what the resource itself says, as if its Secrets held usable values.
    pub fn check_inline(&self) -> Result<(), ReadError> {
        // No text can stand in for a certificate, so the first read checks such a broker.
        if self.tls_references().next().is_some() {
            return Ok(());
        }
        let s = if self.rabbitmq.as_ref().is_some_and(|r| r.tls.is_some()) { "s" } else { "" };
        let stand_in = |field, _: &ValueFrom| {
            Ok(SecretString::from(match field {
                "urlFrom" if self.redis.is_some() => "redis://broker.invalid".to_owned(),
                "urlFrom" => format!("amqp{s}://user:password@broker.invalid"),
                "managementUrlFrom" => format!("http{s}://user:password@broker.invalid"),
                _ => "text".to_owned(),
            }))
        };
        self.settings(stand_in).map(drop).map_err(|error| self.located(error))
    }

    /// An adapter knows only `url`, so point at `urlFrom` where the URL came from there.
    fn located(&self, error: SettingsError) -> ReadError {
        let (redis, rabbitmq) = (self.redis.as_ref(), self.rabbitmq.as_ref());
        let from_secret = match error.field {
            "url" => redis.is_some_and(|r| r.url_from.is_some()) || rabbitmq.is_some_and(|r| r.url_from.is_some()),
            "managementUrl" => rabbitmq.is_some_and(|r| r.management_url_from.is_some()),
            _ => false,
        };
        let suffix = if from_secret { "From" } else { "" };
        let message = format!("spec.{}.{}{suffix}: {}", self.type_name(), error.field, error.problem);
        ReadError::new(error.kind, message)
    }

    fn settings(
        &self,
        look_up: impl Fn(&'static str, &ValueFrom) -> Result<SecretString, SettingsError>,
    ) -> Result<Connection, SettingsError> {
        let from = |field, from: &Option<ValueFrom>| from.as_ref().map(|from| look_up(field, from)).transpose();
        let tls = |spec: &Option<TlsSpec>, fields| spec.as_ref().map(|spec| spec.resolve(fields, from)).transpose();
        let url = |inline: &Option<Url>, field, reference| match inline {
            Some(url) => Ok(Some(SecretString::from(url.0.as_str()))),
            None => from(field, reference),
        };
        let login = |username, password| {
            Ok::<_, SettingsError>(Login {
                username: from("usernameFrom", username)?,
                password: from("passwordFrom", password)?,
            })
        };
        match (&self.redis, &self.rabbitmq) {
            (Some(redis), None) => {
                let texts = |addresses: &[Url]| addresses.iter().map(|address| address.0.clone()).collect();
                let sentinel = redis.sentinel.as_ref().map(|sentinel| {
                    Ok::<_, SettingsError>(Sentinel {
                        master: sentinel.master.clone(),
                        addresses: texts(&sentinel.addresses),
                        login: Login {
                            username: from("sentinel.usernameFrom", &sentinel.username_from)?,
                            password: from("sentinel.passwordFrom", &sentinel.password_from)?,
                        },
                        tls: tls(&sentinel.tls, tls::OF_SENTINEL)?,
                    })
                });
                let setup = Setup {
                    url: url(&redis.url, "urlFrom", &redis.url_from)?,
                    login: login(&redis.username_from, &redis.password_from)?,
                    database: redis.database,
                    tls: tls(&redis.tls, tls::OF_BROKER)?,
                    sentinel: sentinel.transpose()?,
                    cluster: redis.cluster.as_ref().map(|cluster| texts(&cluster.addresses)),
                };
                queuewake_redis::Settings::from_setup(setup).map(Connection::Redis)
            }
            (None, Some(rabbitmq)) => queuewake_rabbitmq::Settings::new(
                url(&rabbitmq.url, "urlFrom", &rabbitmq.url_from)?.as_ref(),
                url(&rabbitmq.management_url, "managementUrlFrom", &rabbitmq.management_url_from)?.as_ref(),
                login(&rabbitmq.username_from, &rabbitmq.password_from)?,
                rabbitmq.vhost.as_deref(),
            )?
            .with_tls(tls(&rabbitmq.tls, tls::OF_BROKER)?)?
            .with_wake_poll(WakePoll {
                interval: rabbitmq.wake_poll_interval.0,
                budget_percent: rabbitmq.wake_budget_percent,
            })
            .map(Connection::RabbitMq),
            _ => Err(SettingsError::new("url", "give exactly one of spec.redis and spec.rabbitmq")),
        }
    }
}

/// One value of a Secret, without the line break that `echo` and editors leave at its end.
pub fn secret_text(
    field: &'static str,
    from: &ValueFrom,
    secrets: &SecretValues,
) -> Result<SecretString, SettingsError> {
    let (name, key) = (&from.secret_key_ref.name, &from.secret_key_ref.key);
    let problem = |problem: String| SettingsError { field, problem, kind: ErrorKind::Secret };
    let secret = secrets.get(name);
    let secret = secret.ok_or_else(|| problem(format!("Secret {name:?} is not in this namespace: create it")))?;
    let value = secret
        .get(key)
        .ok_or_else(|| problem(format!("Secret {name:?} has no key {key:?}: add it, or correct secretKeyRef.key")))?;
    let value = str::from_utf8(value.expose_secret())
        .map_err(|_| problem(format!("key {key:?} of Secret {name:?} is not UTF-8 text: store it again")))?;
    Ok(value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}
