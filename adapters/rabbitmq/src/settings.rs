//! Where a broker is and how to log in to it.

mod options;
mod urls;

use std::time::Duration;

use queuewake_core::{Address, Login, SettingsError, Tls, UrlParts, trim_line_breaks};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use self::options::TlsOptions;
use self::urls::{MANAGEMENT_URL, URL, decode, parse_address};
use crate::source::MAX_NAME_BYTES;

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
        has_certificate && (self.credentials.is_default || self.options.external)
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
        // reqwest would connect to an IP address in the URL, so only a name goes there. The verifier checks either.
        let name = name.filter(|name| matches!(Host::parse(name), Ok(Host::Domain(_))));
        let name = name.map_or_else(|| host.to_string(), str::to_owned);
        format!("{}://{name}:{port}{}", if self.tls.is_some() { "https" } else { "http" }, self.prefix)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Credentials {
    pub username: SecretString,
    pub password: SecretString,
    /// No login was given anywhere, so this is RabbitMQ's default one.
    pub is_default: bool,
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.username.expose_secret() == other.username.expose_secret()
            && self.password.expose_secret() == other.password.expose_secret()
            && self.is_default == other.is_default
    }
}

impl Eq for Credentials {}

impl Settings {
    /// The hosts that it connects to, as a URL spells them.
    pub fn hosts(&self) -> Vec<String> {
        let amqp = self.amqp.iter().map(|amqp| &amqp.address);
        amqp.chain(self.management.iter().map(|api| &api.address)).map(|address| address.host.to_string()).collect()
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
            let typed = address.host.to_string();
            let Some(new) = rename(&typed) else { continue };
            address.host = Host::Domain(new);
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
        let amqp = url.map(|url| urls::split_amqp(url.expose_secret())).transpose()?;
        let http = management_url.map(|url| urls::split_http(url.expose_secret())).transpose()?;
        if vhost.is_none() && amqp.is_none() && http.as_ref().is_some_and(urls::shows_another_vhost) {
            let problem = "is the address of a page of a vhost other than \"/\"; name the vhost to read in vhost";
            return Err(SettingsError::new(MANAGEMENT_URL, problem));
        }
        let vhost = choose_vhost(vhost, amqp.as_ref())?;

        let mut settings = Self { amqp: None, management: None, wake_poll: WakePoll::default() };
        let amqp_login = amqp.as_ref().and_then(|url| UrlLogin::of(URL, url));
        let http_login = http.as_ref().and_then(|url| UrlLogin::of(MANAGEMENT_URL, url));
        if let Some(url) = &amqp {
            settings.amqp = Some(amqp_settings(url, &vhost, credentials(&login, amqp_login.or(http_login))?)?);
        }
        if let Some(url) = &http {
            settings.management =
                Some(management_settings(url, &vhost, credentials(&login, http_login.or(amqp_login))?)?);
        }
        Ok(settings)
    }

    /// Checks `tls`, and uses it for each URL that is `amqps://` or `https://`.
    /// With `None` they trust the system's roots.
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

fn choose_vhost(given: Option<&str>, url: Option<&UrlParts>) -> Result<String, SettingsError> {
    let in_url = url.and_then(|url| url.path.strip_prefix('/')).unwrap_or_default();
    let (field, vhost) = match given {
        Some(vhost) => ("vhost", trim_line_breaks(vhost).to_owned()),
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

/// The login in a URL, still percent-encoded.
#[derive(Clone, Copy)]
struct UrlLogin<'a> {
    field: &'static str,
    username: &'a str,
    password: Option<&'a str>,
}

impl<'a> UrlLogin<'a> {
    fn of(field: &'static str, url: &UrlParts<'a>) -> Option<Self> {
        Some(Self { field, username: url.username?, password: url.password })
    }
}

fn credentials(login: &Login, in_url: Option<UrlLogin>) -> Result<Credentials, SettingsError> {
    let url_field = in_url.map_or(URL, |url| url.field);
    let choose = |given: &Option<SecretString>, field, encoded: Option<&str>, what| {
        let (field, value) = match (given, encoded) {
            (Some(value), _) => (field, trim_line_breaks(value.expose_secret()).to_owned()),
            (None, Some(value)) => (url_field, decode(url_field, value)?),
            (None, None) => return Ok(None),
        };
        if value.is_empty() || value.contains('\0') {
            return Err(SettingsError::new(field, format!("the {what} is empty or holds a NUL byte; correct it")));
        }
        Ok(Some(SecretString::from(value)))
    };
    let username = choose(&login.username, "usernameFrom", in_url.map(|url| url.username), "user")?;
    let password = choose(&login.password, "passwordFrom", in_url.and_then(|url| url.password), "password")?;
    match (username, password) {
        (Some(username), Some(password)) => Ok(Credentials { username, password, is_default: false }),
        (None, None) => Ok(Credentials { username: "guest".into(), password: "guest".into(), is_default: true }),
        (None, Some(_)) => {
            Err(SettingsError::new("usernameFrom", "there is a password but no user; give one here or in the URL"))
        }
        (Some(_), None) => {
            Err(SettingsError::new("passwordFrom", "there is a user but no password; give one here or in the URL"))
        }
    }
}

fn amqp_settings(url: &UrlParts, vhost: &str, credentials: Credentials) -> Result<AmqpSettings, SettingsError> {
    let options = TlsOptions::parse(url)?;
    let (tls, default_port) = match url.scheme.as_str() {
        "amqps" => (Some(Tls { server_name: options.server_name.clone(), ..Tls::default() }), 5671),
        _ => (None, 5672),
    };
    let address = parse_address(URL, url, default_port)?;
    Ok(AmqpSettings { address, vhost: vhost.to_owned(), credentials, tls, options })
}

fn management_settings(
    url: &UrlParts,
    vhost: &str,
    credentials: Credentials,
) -> Result<ManagementSettings, SettingsError> {
    let refuse = |problem| SettingsError::new(MANAGEMENT_URL, problem);
    if credentials.username.expose_secret().contains(':') {
        return Err(refuse("HTTP cannot log in a user whose name holds ':'; use another user"));
    }
    if matches!(vhost, "." | "..") {
        return Err(refuse("HTTP cannot address a vhost named \".\" or \"..\"; use url alone"));
    }
    let tls = if url.scheme == "https" { Some(Tls::default()) } else { None };
    let address = parse_address(MANAGEMENT_URL, url, if tls.is_some() { 443 } else { 80 })?;
    let path = url.path.trim_end_matches('/');
    let prefix = ["/api", "/api/index.html", "/index.html"].iter().find_map(|page| path.strip_suffix(page));
    let base = Url::parse(&format!("http://{address}{}", prefix.unwrap_or(path)));
    let prefix = base.map_err(|_| refuse("its path is not valid"))?.path().trim_end_matches('/').to_owned();
    Ok(ManagementSettings { address, prefix, vhost: vhost.to_owned(), credentials, tls })
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
