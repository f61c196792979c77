//! What people put in `url`: a URL, a list of them, or a .NET connection string such as Azure shows.
//!
//! A general URL parser will not do: it reads `redis://user:12/34@host` as port 12 of the host `user`.

use queuewake_core::{Login, Tls, percent_decoded, unquoted};
use secrecy::SecretString;
use url::Host;

use super::address::{Address, UNEXPANDED, host_and_port};
use super::options::{Options, plain_name};
use super::{Access, DEFAULT_PORT, Problem, only};

const BAD_SCHEME: Problem = "must start with redis://, or rediss:// for TLS, as in redis://host:6379/0";
const BAD_DATABASE: Problem = "has a database that is not a number; write it as in redis://host:6379/0";

/// What .NET clients assume with TLS.
const CONNECTION_STRING_TLS_PORT: u16 = 6380;

/// One URL or connection string, taken apart but not decoded.
#[derive(Default)]
pub struct Pasted<'a> {
    pub options: Options<'a>,
    form: Form,
    login: &'a str,
    hosts: Vec<(Host, Option<u16>)>,
}

#[derive(Default, PartialEq)]
enum Form {
    #[default]
    Url,
    /// Celery's. The hosts are Sentinels, and the login and database are the primary's.
    SentinelUrl,
    /// `host:6380,password=…,ssl=True`, in which nothing is encoded.
    ConnectionString,
}

/// Each URL in the text. Never none.
pub fn read(text: &str) -> Result<Vec<Pasted<'_>>, Problem> {
    let text = without_variable_name(unwrapped(text));
    if text.starts_with("redis-cli ") || text.starts_with("valkey-cli ") {
        return Err("is a command line; give the URL alone, and write rediss:// in place of --tls");
    }
    if text.starts_with('$') {
        return Err(UNEXPANDED);
    }
    if !starts_with_scheme(text) && text.contains(',') && text.contains('=') {
        return Ok(vec![Pasted::connection_string(text)?]);
    }
    let mut starts = vec![0];
    let separators = text.match_indices([';', ',']).map(|(at, _)| at + 1);
    starts.extend(separators.filter(|&after| starts_with_scheme(text[after..].trim_start())));
    let ends = starts.iter().skip(1).map(|start| start - 1).chain([text.len()]);
    starts.iter().zip(ends).map(|(&start, end)| Pasted::url(text[start..end].trim())).collect()
}

/// Without the whitespace, byte order mark and quotes that files and shells leave around a value.
pub fn unwrapped(text: &str) -> &str {
    unquoted(text.trim_start_matches('\u{feff}').trim()).trim()
}

/// The URL of a line such as `export REDIS_URL="redis://host"`.
fn without_variable_name(text: &str) -> &str {
    let line = text.strip_prefix("export ").unwrap_or(text);
    let is_name = |name: &str| name.trim().chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let value = line.split_once('=').filter(|(name, _)| is_name(name)).map(|(_, value)| unwrapped(value));
    value.filter(|value| starts_with_scheme(value)).unwrap_or(text)
}

fn starts_with_scheme(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphabetic() || "+-".contains(c));
    rest.len() < text.len() && rest.starts_with("://")
}

pub fn scheme_has_tls(scheme: &str) -> Result<bool, Problem> {
    match scheme.to_ascii_lowercase().as_str() {
        "redis" | "valkey" | "tcp" | "sentinel" => Ok(false),
        "rediss" | "valkeys" | "tls" | "redis+ssl" | "redis+tls" => Ok(true),
        "unix" | "socket" | "redis+socket" | "redis+unix" | "redis-socket" => {
            Err("names a Unix socket, which only its own pod can reach; give redis://host:port")
        }
        other if other.contains("sentinel") => Err("has a Sentinel scheme whose login and path differ from client to \
            client; set sentinel.master and sentinel.addresses, and passwordFrom and database for the primary"),
        other if other.contains("cluster") => Err("has a Cluster scheme; list the hosts in cluster.addresses"),
        _ => Err(BAD_SCHEME),
    }
}

impl<'a> Pasted<'a> {
    fn url(url: &'a str) -> Result<Self, Problem> {
        if url.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err("has a space or line break inside it; give one URL, and write a space in a password as %20");
        }
        let (scheme, rest) = url.split_once("://").ok_or(BAD_SCHEME)?;
        let mut options = Options::default();
        options.tls_switches.extend(scheme_has_tls(scheme)?.then_some(true));
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        // The redis crate takes this to turn verification off. It stays on.
        let rest = rest.strip_suffix("/#insecure").filter(|rest| !rest.contains('?')).unwrap_or(rest);
        if login.contains(['#', '/', '?']) || rest.contains('#') {
            return Err("has a raw #, or a raw / or ? before an @; in a password write # as %23, / as %2F, ? as %3F \
                and @ as %40, or use passwordFrom");
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.trim_end_matches([';', ',']).split_once('/').unwrap_or((rest, ""));
        options.databases.push(path.trim_end_matches('/'));
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            if value.contains('+') && ["user", "username", "password"].contains(&plain_name(name).as_str()) {
                return Err("has a + in an option, which could be a space; write %2B or %20, or use passwordFrom");
            }
            options.add(name, value)?;
        }
        let hosts = hosts.split([',', ';']).filter(|host| !host.is_empty()).map(host_and_port);
        let form = if scheme.eq_ignore_ascii_case("sentinel") { Form::SentinelUrl } else { Form::Url };
        Ok(Self { options, form, login, hosts: hosts.collect::<Result<_, _>>()? })
    }

    fn connection_string(text: &'a str) -> Result<Self, Problem> {
        if text.contains(char::is_control) {
            return Err("has a line break inside it; give one connection string");
        }
        let mut pasted = Self { form: Form::ConnectionString, ..Self::default() };
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            match part.split_once('=') {
                Some((name, value)) => pasted.options.add(name, value.trim())?,
                None if pasted.options.passwords.is_empty() => pasted.hosts.push(host_and_port(part)?),
                None => {
                    return Err("has a word after the password that could be a host or more of the password; \
                        put hosts first, or use passwordFrom");
                }
            }
        }
        Ok(pasted)
    }

    pub fn names_sentinels(&self) -> bool {
        self.form == Form::SentinelUrl || !self.options.masters.is_empty()
    }

    pub fn default_port(&self, tls: bool) -> u16 {
        if tls && self.form == Form::ConnectionString { CONNECTION_STRING_TLS_PORT } else { DEFAULT_PORT }
    }

    pub fn addresses(&self, default_port: u16) -> impl Iterator<Item = Address> {
        self.hosts.iter().map(move |(host, port)| Address { host: host.clone(), port: port.unwrap_or(default_port) })
    }

    /// The given fields, and in place of each absent one what the URL says.
    pub fn access(&self, login: Login, database: Option<u32>, tls: Option<&Tls>) -> Result<Access, Problem> {
        let Options { usernames, passwords, databases, .. } = &self.options;
        let (username, password) = match self.login.split_once(':') {
            Some(both) => both,
            None if self.login.is_empty() || login.password.is_some() || !passwords.is_empty() => (self.login, ""),
            None => {
                return Err("has one word before the @, which could be a user or a password; \
                    write redis://:PASSWORD@host or redis://USER:PASSWORD@host, or use passwordFrom");
            }
        };
        let secret = |field: Option<SecretString>, usual, options| match field {
            Some(field) => Ok(Some(field)),
            None => agreed(usual, options, |text| self.decode(text)).map(|text| text.map(Into::into)),
        };
        let login = Login {
            username: secret(login.username, username, usernames)?,
            password: secret(login.password, password, passwords)?,
        };
        let database = match database {
            Some(field) => field,
            None => agreed("", databases, |text| text.parse().or(Err(BAD_DATABASE)))?.unwrap_or(0),
        };
        Ok(Access { login, database, tls: self.options.tls(tls)?, ..Access::default() })
    }

    fn decode(&self, text: &str) -> Result<String, Problem> {
        const UNCLEAR: Problem =
            "has a login in which a % could be an escape or itself; write % as %25, or use passwordFrom";
        let placeholders = [("${", "}"), ("$(", ")"), ("{{", "}}"), ("<", ">")];
        if placeholders.iter().any(|(open, close)| text.starts_with(open) && text.ends_with(close)) {
            return Err("has a login that looks like a placeholder; write its value, or use passwordFrom");
        }
        if self.form == Form::ConnectionString {
            return Ok(text.to_owned());
        }
        percent_decoded(text).ok_or(UNCLEAR)
    }
}

/// The one value that a URL gives in its usual place and in options.
fn agreed<T: PartialEq>(
    usual: &str,
    options: &[&str],
    parse: impl Fn(&str) -> Result<T, Problem>,
) -> Result<Option<T>, Problem> {
    let texts = options.iter().copied().chain([usual]).filter(|text| !text.is_empty());
    let values = texts.map(parse).collect::<Result<_, _>>()?;
    only(values, "gives two different databases, users or passwords; remove the option that repeats one")
}
