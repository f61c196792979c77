//! What people put in `url`: a URL, a list of them, or a .NET connection string such as Azure shows.

use queuewake_core::{Address, Login, Problem, Tls, UrlParts, percent_decoded, trim_and_unquote};
use secrecy::SecretString;

use super::access::Access;
use super::address::{self, DEFAULT_PORT, UNEXPANDED};
use super::options::{UrlOptions, normalised_name, scheme_has_tls, unanimous};

const BAD_DATABASE: Problem = "has a database that is not a number; write it as in redis://host:6379/0";

/// What .NET clients assume with TLS.
const CONNECTION_STRING_TLS_PORT: u16 = 6380;

/// One URL or connection string, taken apart but not decoded.
#[derive(Default)]
pub struct ParsedUrl<'a> {
    pub options: UrlOptions<'a>,
    form: Form,
    username: &'a str,
    password: Option<&'a str>,
    /// Each `host[:port]`. The default port is not known until TLS and Sentinel are.
    hosts: Vec<&'a str>,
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

/// Each URL in the text, of which there is at least one.
pub fn urls(text: &str) -> Result<Vec<ParsedUrl<'_>>, Problem> {
    let text = without_variable_name(trim_and_unquote(text));
    if text.starts_with("redis-cli ") || text.starts_with("valkey-cli ") {
        return Err("is a command line; give the URL alone, and write rediss:// in place of --tls");
    }
    if text.starts_with('$') {
        return Err(UNEXPANDED);
    }
    if !starts_with_scheme(text) && text.contains(',') && text.contains('=') {
        return Ok(vec![ParsedUrl::connection_string(text)?]);
    }
    let mut starts = vec![0];
    let separators = text.match_indices([';', ',']).map(|(at, _)| at + 1);
    starts.extend(separators.filter(|&after| starts_with_scheme(text[after..].trim_start())));
    let ends = starts.iter().skip(1).map(|start| start - 1).chain([text.len()]);
    starts.iter().zip(ends).map(|(&start, end)| ParsedUrl::url(text[start..end].trim())).collect()
}

/// The URL of a line such as `export REDIS_URL="redis://host"`.
fn without_variable_name(text: &str) -> &str {
    let line = text.strip_prefix("export ").unwrap_or(text);
    let is_name = |name: &str| name.trim().chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let value = line.split_once('=').filter(|(name, _)| is_name(name)).map(|(_, value)| trim_and_unquote(value));
    value.filter(|value| starts_with_scheme(value)).unwrap_or(text)
}

fn starts_with_scheme(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphabetic() || "+-".contains(c));
    rest.len() < text.len() && rest.starts_with("://")
}

impl<'a> ParsedUrl<'a> {
    fn url(url: &'a str) -> Result<Self, Problem> {
        if url.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err("has a space or line break inside it; give one URL, and write a space in a password as %20");
        }
        let url = UrlParts::split(url)?;
        let form = if url.scheme == "sentinel" { Form::SentinelUrl } else { Form::Url };
        let mut parsed =
            Self { form, username: url.username.unwrap_or_default(), password: url.password, ..Self::default() };
        if scheme_has_tls(&url.scheme)? {
            parsed.options.tls_switches.push(true);
        }
        // The redis crate takes `/#insecure` to turn verification off. Here it is ignored.
        let is_insecure_mark = url.fragment == Some("insecure") && url.path.ends_with('/') && url.query.is_empty();
        if url.fragment.is_some() && !is_insecure_mark {
            return Err("has a raw #; in a password write it as %23, or use passwordFrom");
        }
        // A list of URLs may end with its separator.
        let path = url.path.strip_prefix('/').unwrap_or_default().trim_end_matches([';', ',']);
        parsed.options.databases.push(path.trim_end_matches('/'));
        for (name, value) in url.options() {
            if value.contains('+') && ["user", "username", "password"].contains(&normalised_name(name).as_str()) {
                return Err("has a + in an option, which could be a space; write %2B or %20, or use passwordFrom");
            }
            parsed.options.add(name, value)?;
        }
        for host in url.hosts.split([',', ';']).filter(|host| !host.is_empty()) {
            parsed.add_host(host)?;
        }
        Ok(parsed)
    }

    fn connection_string(text: &'a str) -> Result<Self, Problem> {
        if text.contains(char::is_control) {
            return Err("has a line break inside it; give one connection string");
        }
        let mut parsed = Self { form: Form::ConnectionString, ..Self::default() };
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            match part.split_once('=') {
                Some((name, value)) => parsed.options.add(name, value.trim())?,
                None if parsed.options.passwords.is_empty() => parsed.add_host(part)?,
                None => {
                    return Err("has a word after the password that could be a host or more of the password; \
                        put hosts first, or use passwordFrom");
                }
            }
        }
        Ok(parsed)
    }

    fn add_host(&mut self, host: &'a str) -> Result<(), Problem> {
        address::parse(host, DEFAULT_PORT)?;
        self.hosts.push(host);
        Ok(())
    }

    pub fn names_sentinels(&self) -> bool {
        self.form == Form::SentinelUrl || !self.options.masters.is_empty()
    }

    pub fn default_port(&self, tls: bool) -> u16 {
        if tls && self.form == Form::ConnectionString { CONNECTION_STRING_TLS_PORT } else { DEFAULT_PORT }
    }

    pub fn addresses(&self, default_port: u16) -> impl Iterator<Item = Address> {
        self.hosts.iter().filter_map(move |host| address::parse(host, default_port).ok())
    }

    /// The given fields, and in place of each absent one what the URL says.
    pub fn access(&self, login: Login, database: Option<u32>, tls: Option<&Tls>) -> Result<Access, Problem> {
        let UrlOptions { usernames, passwords, databases, .. } = &self.options;
        let has_password = self.password.is_some() || login.password.is_some() || !passwords.is_empty();
        if !self.username.is_empty() && !has_password {
            return Err("has one word before the @, which could be a user or a password; \
                write redis://:PASSWORD@host or redis://USER:PASSWORD@host, or use passwordFrom");
        }
        let secret = |field: Option<SecretString>, usual, options| match field {
            Some(field) => Ok(Some(field)),
            None => agreed(usual, options, |text| self.decode(text)).map(|text| text.map(Into::into)),
        };
        let login = Login {
            username: secret(login.username, self.username, usernames)?,
            password: secret(login.password, self.password.unwrap_or_default(), passwords)?,
        };
        let database = match database {
            Some(field) => field,
            None => agreed("", databases, |text| text.parse().or(Err(BAD_DATABASE)))?.unwrap_or(0),
        };
        Ok(Access { login, database, tls: self.options.tls(tls)?, ..Access::default() })
    }

    fn decode(&self, text: &str) -> Result<String, Problem> {
        let placeholders = [("${", "}"), ("$(", ")"), ("{{", "}}"), ("<", ">")];
        if placeholders.iter().any(|(open, close)| text.starts_with(open) && text.ends_with(close)) {
            return Err("has a login that looks like a placeholder; write its value, or use passwordFrom");
        }
        if self.form == Form::ConnectionString {
            return Ok(text.to_owned());
        }
        percent_decoded(text)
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
    unanimous(values, "gives two different databases, users or passwords; remove the option that repeats one")
}
