//! Where a broker is and how to log in to it.

mod options;
mod parts;

use std::fmt;
use std::time::Duration;

use queuewake_core::{Login, SettingsError, Tls};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use self::options::TlsOptions;
use self::parts::{Parts, decode};
use crate::source::MAX_NAME_BYTES;

const URL: &str = "url";
const MANAGEMENT_URL: &str = "managementUrl";

/// The checked settings of one broker. Two that are equal may share connections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub(crate) amqp: Option<AmqpSettings>,
    pub(crate) management: Option<ManagementSettings>,
    pub(crate) wake_poll: WakePoll,
}

/// How the queues of sleeping workloads are polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WakePoll {
    /// How often, where the budget allows: 10 ms to a minute.
    pub interval: Duration,
    /// The share of one broker core that it may take, by estimate: up to 100. With 0 there is no such poll.
    pub budget_percent: u32,
}

impl Default for WakePoll {
    fn default() -> Self {
        Self { interval: Duration::from_millis(100), budget_percent: 10 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AmqpSettings {
    pub address: Address,
    pub vhost: String,
    pub credentials: Credentials,
    /// Set for `amqps://`.
    pub tls: Option<Tls>,
    pub options: TlsOptions,
}

impl AmqpSettings {
    /// Whether to use SASL `EXTERNAL`, with which the client certificate names the user.
    pub fn logs_in_by_certificate(&self) -> bool {
        let has_certificate = self.tls.as_ref().is_some_and(|tls| tls.certificate.is_some());
        has_certificate && (self.credentials.implied || self.options.external)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ManagementSettings {
    pub address: Address,
    /// The path before `/api`, with no final slash.
    pub prefix: String,
    pub vhost: String,
    pub credentials: Credentials,
    /// Set for `https://`.
    pub tls: Option<Tls>,
}

impl ManagementSettings {
    /// What comes before `/api`. Its host is the name to ask the server for, which need not be the one to connect to.
    pub fn base(&self) -> String {
        let Address { host, port } = &self.address;
        let name = self.tls.as_ref().and_then(|tls| tls.server_name.as_deref()).map(str::trim);
        // An address in a URL would be connected to. The verifier checks it all the same.
        let name = name.filter(|name| matches!(Host::parse(name), Ok(Host::Domain(_))));
        let name = name.unwrap_or(host);
        format!("{}://{name}:{port}{}", if self.tls.is_some() { "https" } else { "http" }, self.prefix)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// As a URL spells it: an IPv6 address is in brackets.
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Credentials {
    pub username: SecretString,
    pub password: SecretString,
    /// No login was given anywhere, so this is RabbitMQ's default one.
    pub implied: bool,
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.username.expose_secret() == other.username.expose_secret()
            && self.password.expose_secret() == other.password.expose_secret()
            && self.implied == other.implied
    }
}

impl Eq for Credentials {}

impl Settings {
    /// The hosts that it connects to, as a URL spells them.
    pub fn hosts(&self) -> Vec<String> {
        let amqp = self.amqp.iter().map(|amqp| &amqp.address);
        amqp.chain(self.management.iter().map(|api| &api.address)).map(|address| address.host.clone()).collect()
    }

    /// Whether both lead to the same vhost in the same ways, whatever their logins and TLS.
    pub fn has_same_place(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|settings| {
            let amqp = settings.amqp.as_ref().map(|amqp| (&amqp.address, &amqp.vhost));
            (amqp, settings.management.as_ref().map(|api| (&api.address, &api.prefix, &api.vhost)))
        });
        ours == theirs
    }

    /// Whether the management URL has a path before `/api`.
    pub fn has_management_prefix(&self) -> bool {
        self.management.as_ref().is_some_and(|api| !api.prefix.is_empty())
    }

    /// Replaces each host name for which `rename` gives another. A certificate must still bear the name as typed.
    pub fn rename_hosts(&mut self, mut rename: impl FnMut(&str) -> Option<String>) {
        let amqp = self.amqp.as_mut().map(|amqp| (&mut amqp.address, &mut amqp.tls));
        let management = self.management.as_mut().map(|api| (&mut api.address, &mut api.tls));
        for (address, tls) in amqp.into_iter().chain(management) {
            let Some(new) = rename(&address.host) else { continue };
            let typed = std::mem::replace(&mut address.host, new);
            if let Some(tls) = tls {
                tls.server_name.get_or_insert(typed);
            }
        }
    }

    /// Checks the settings of a broker, which needs an AMQP `url`, a `management_url` or both.
    ///
    /// `login` and `vhost` win over what the URLs say. A URL with no login uses the other URL's.
    pub fn new(
        url: Option<&SecretString>,
        management_url: Option<&SecretString>,
        login: Login,
        vhost: Option<&str>,
    ) -> Result<Self, SettingsError> {
        if url.is_none() && management_url.is_none() {
            return Err(SettingsError::new(URL, "give url (amqp://…), managementUrl (http://…) or both"));
        }
        let amqp = url.map(|url| Parts::split(URL, url.expose_secret())).transpose()?;
        let http = management_url.map(|url| Parts::split(MANAGEMENT_URL, url.expose_secret())).transpose()?;
        amqp.as_ref().map(check_amqp).transpose()?;
        http.as_ref().map(check_http).transpose()?;
        if vhost.is_none() && amqp.is_none() && http.as_ref().is_some_and(shows_another_vhost) {
            let problem = "is the address of a page of a vhost other than \"/\"; name the vhost to read in vhost";
            return Err(SettingsError::new(MANAGEMENT_URL, problem));
        }
        let vhost = choose_vhost(vhost, amqp.as_ref())?;

        let amqp_settings = |own: &Parts| {
            let amqps = own.scheme == "amqps";
            let options = TlsOptions::parse(own.query, amqps)?;
            Ok(AmqpSettings {
                credentials: credentials(&login, own, http.as_ref())?,
                address: own.address(if amqps { 5671 } else { 5672 })?,
                vhost: vhost.clone(),
                tls: amqps.then(|| Tls { server_name: options.server_name.clone(), ..Tls::default() }),
                options,
            })
        };
        let management_settings = |own: &Parts| management(own, &vhost, credentials(&login, own, amqp.as_ref())?);
        Ok(Self {
            amqp: amqp.as_ref().map(amqp_settings).transpose()?,
            management: http.as_ref().map(management_settings).transpose()?,
            wake_poll: WakePoll::default(),
        })
    }

    /// Checks `tls`, and uses it for each URL that is `amqps://` or `https://`. With `None` they trust the system's roots.
    pub fn with_tls(mut self, tls: Option<Tls>) -> Result<Self, SettingsError> {
        let amqps = self.amqp.as_mut().filter(|amqp| amqp.tls.is_some());
        let https = self.management.as_mut().filter(|api| api.tls.is_some());
        if amqps.is_none() && https.is_none() {
            let problem = "is set, but no URL is encrypted; write amqps:// or https://, or remove tls";
            return if tls.is_some() { Err(SettingsError::new("tls", problem)) } else { Ok(self) };
        }
        let tls = tls.unwrap_or_default();
        if let Some(amqp) = amqps {
            amqp.options.check_files(&tls)?;
            let server_name = tls.server_name.clone().or_else(|| amqp.options.server_name.clone());
            amqp.tls = Some(Tls { server_name, ..tls.clone() });
        }
        tls.client_config()?;
        if let Some(management) = https {
            management.tls = Some(tls);
        }
        Ok(self)
    }

    /// Checks a wake poll, and puts it in place of the default one.
    pub fn with_wake_poll(self, wake_poll: WakePoll) -> Result<Self, SettingsError> {
        let WakePoll { interval, budget_percent } = wake_poll;
        if !(Duration::from_millis(10)..=Duration::from_secs(60)).contains(&interval) {
            let problem = format!("write a duration from 10ms to 1m, not {interval:?}");
            return Err(SettingsError::new("wakePollInterval", problem));
        }
        if budget_percent > 100 {
            let problem = format!("write a number from 0 to 100, not {budget_percent}");
            return Err(SettingsError::new("wakeBudgetPercent", problem));
        }
        Ok(Self { wake_poll, ..self })
    }
}

fn check_amqp(url: &Parts) -> Result<(), SettingsError> {
    let problem = match url.scheme.as_str() {
        "http" | "https" => "this is an HTTP URL; put it in managementUrl, or start it with amqp:// or amqps://",
        // The last two are how Celery names its AMQP clients.
        scheme if !["amqp", "amqps", "pyamqp", "librabbitmq"].contains(&scheme) => {
            "must start with amqp:// or amqps://, with nothing before it and not encoded again"
        }
        _ if url.fragment.is_some() => "holds a raw '#'; write it as %23, or use passwordFrom or vhost",
        _ => return Ok(()),
    };
    Err(SettingsError::new(URL, problem))
}

fn check_http(url: &Parts) -> Result<(), SettingsError> {
    let problem = match url.scheme.as_str() {
        "amqp" | "amqps" => "this is an AMQP URL; put it in url, or start it with http:// or https://",
        scheme if !["http", "https"].contains(&scheme) => {
            "must start with http:// or https://, with nothing before it and not encoded again"
        }
        // A browser's address bar adds "#/queues".
        _ if url.fragment.is_some_and(|page| !page.is_empty() && !page.starts_with('/')) => {
            "holds a raw '#'; write it as %23, or use passwordFrom"
        }
        _ if !url.query.is_empty() => "takes no options; remove the '?' and what follows it",
        _ => return Ok(()),
    };
    Err(SettingsError::new(MANAGEMENT_URL, problem))
}

/// The address of a queue's page is `#/queues/VHOST/QUEUE`. The default vhost could hold an empty queue of that name.
fn shows_another_vhost(url: &Parts) -> bool {
    let page = url.fragment.and_then(|page| page.strip_prefix("/queues/")?.split_once('/'));
    page.is_some_and(|(vhost, _)| !vhost.is_empty() && !vhost.eq_ignore_ascii_case("%2F"))
}

fn choose_vhost(given: Option<&str>, url: Option<&Parts>) -> Result<String, SettingsError> {
    let in_url = url.and_then(|url| url.path.strip_prefix('/')).unwrap_or_default();
    let (field, vhost) = match given {
        Some(vhost) => ("vhost", without_line_breaks(vhost).to_owned()),
        None if in_url.is_empty() || in_url == "/" => (URL, "/".to_owned()),
        None if in_url.ends_with('/') => {
            let problem = "the final '/' may or may not be part of the vhost; remove it, or write it as %2F";
            return Err(SettingsError::new(URL, problem));
        }
        None => (URL, decode(URL, in_url)?),
    };
    if !(1..=MAX_NAME_BYTES).contains(&vhost.len()) || vhost.contains(['\r', '\n', '\0']) {
        let problem = format!("a vhost has 1 to {MAX_NAME_BYTES} bytes and no line break or NUL; the default is \"/\"");
        return Err(SettingsError::new(field, problem));
    }
    Ok(vhost)
}

fn credentials(login: &Login, own: &Parts, other: Option<&Parts>) -> Result<Credentials, SettingsError> {
    let url = other.filter(|_| own.username.is_none()).unwrap_or(own);
    let choose = |given: &Option<SecretString>, field, in_url: Option<&str>, what| {
        let (field, value) = match (given, in_url) {
            (Some(value), _) => (field, without_line_breaks(value.expose_secret()).to_owned()),
            (None, Some(value)) => (url.field, decode(url.field, value)?),
            (None, None) => return Ok(None),
        };
        if value.is_empty() || value.contains('\0') {
            return Err(SettingsError::new(field, format!("the {what} is empty or holds a NUL byte; correct it")));
        }
        Ok(Some(SecretString::from(value)))
    };
    let username = choose(&login.username, "usernameFrom", url.username, "user")?;
    let password = choose(&login.password, "passwordFrom", url.password, "password")?;
    match (username, password) {
        (Some(username), Some(password)) => Ok(Credentials { username, password, implied: false }),
        (None, None) => Ok(Credentials { username: "guest".into(), password: "guest".into(), implied: true }),
        (None, Some(_)) => {
            Err(SettingsError::new("usernameFrom", "there is a password but no user; give one here or in the URL"))
        }
        (Some(_), None) => {
            Err(SettingsError::new("passwordFrom", "there is a user but no password; give one here or in the URL"))
        }
    }
}

fn management(url: &Parts, vhost: &str, credentials: Credentials) -> Result<ManagementSettings, SettingsError> {
    let refuse = |problem| SettingsError::new(MANAGEMENT_URL, problem);
    if credentials.username.expose_secret().contains(':') {
        return Err(refuse("HTTP cannot log in a user whose name holds ':'; use another user"));
    }
    if matches!(vhost, "." | "..") {
        return Err(refuse("HTTP cannot address a vhost named \".\" or \"..\"; use url alone"));
    }
    let tls = (url.scheme == "https").then(Tls::default);
    let address = url.address(if tls.is_some() { 443 } else { 80 })?;
    let path = url.path.trim_end_matches('/');
    let prefix = ["/api", "/api/index.html", "/index.html"].iter().find_map(|page| path.strip_suffix(page));
    let base = Url::parse(&format!("http://{address}{}", prefix.unwrap_or(path)));
    let prefix = base.map_err(|_| refuse("its path is not valid"))?.path().trim_end_matches('/').to_owned();
    Ok(ManagementSettings { address, prefix, vhost: vhost.to_owned(), credentials, tls })
}

/// `echo` and editors end a Secret's value with a line break. Spaces may be meant, so they stay.
fn without_line_breaks(value: &str) -> &str {
    value.trim_matches(['\r', '\n', '\u{feff}'])
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
